"""Scenario values under dotted keys, and the overrides that change them."""

import os
import re
import tomllib
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from first72.errors import InputError, check_mapping, make_unknown_name_error
from first72.scenarios.custom_code import resolve_code, resolve_policy

# Values by dotted key. Each group and event also has a key with the value {}, so that an empty one exists.
FlatValues = dict[str, Any]

COLLECTIONS = ("crowd.groups", "events")
PATH_KEYS = ("hazard.file", "towns.file", "towns.roads", "photos.file", "crowd.file", "crowd.shifts")
CODE_KEY_PATTERN = re.compile(r"photos\.source|crowd(\.groups\.[^.]+)?\.volunteer")
RANGE_PREFIX = "uncertain."  # followed by the key that the range applies to
EVENT_KINDS = ("outage", "surge", "leave", "aftershock")
_EPICENTRE_KEYS = ("hazard.lat", "hazard.lon", "hazard.magnitude", "hazard.depth_km")
_CURVE_KEYS = ("arrivals", "peak_hour", "decay_hours", "night_activity")
# Overriding a key unsets the keys that are mutually exclusive with it.
CONFLICTING_KEYS = {
    "start": ("hazard.local_hour",),
    "hazard.file": (
        "hazard.features",
        "hazard.intensity_column",
        "hazard.outline",
        "hazard.local_hour",
        *_EPICENTRE_KEYS,
    ),
    "hazard.outline": ("hazard.file",),
    "hazard.lat": ("hazard.file", "hazard.outline"),
    "towns.file": ("towns.places", "towns.villages"),
    "towns.places": ("towns.file", "towns.villages"),
    "photos.file": ("photos.source", "photos.known_stock"),
    "photos.source": ("photos.file", "photos.known_stock"),
    **{f"photos.{name}": ("photos.known",) for name in ("known_share", "known_stock", "report_share")},
    "crowd.file": ("crowd.size",),
    "crowd.shifts": ("crowd.size",),
}


def flatten_values(values: Mapping[str, Any], prefix: str = "") -> FlatValues:
    """Return the nested `values` under dotted keys that start with `prefix`."""
    flat: FlatValues = {}
    for name, value in values.items():
        dotted_key = f"{prefix}{name}"
        if prefix[:-1] in COLLECTIONS and "." in name:
            raise InputError(f"{prefix[:-1]}: the name '{name}' may not hold a dot.")
        if not isinstance(value, Mapping):
            flat[dotted_key] = value
        else:
            flat |= ({dotted_key: {}} if prefix[:-1] in COLLECTIONS or not value else {}) | flatten_values(
                value, f"{dotted_key}."
            )
    return flat


def nest_values(flat_values: FlatValues) -> dict[str, Any]:
    """Return `flat_values` as nested dictionaries. An event named after a kind defaults to that kind."""
    nested: dict[str, Any] = {}
    for dotted_key, value in flat_values.items():
        *path, name = dotted_key.split(".")
        table = nested
        for component in path:
            table = table.setdefault(component, {})
            if not isinstance(table, dict):
                raise InputError(f"Unknown key '{dotted_key}': '{component}' holds a value, not a table.")
        if isinstance(value, dict):
            table.setdefault(name, {})
        else:
            table[name] = value
    for name in get_member_names(flat_values, "events"):
        if name in EVENT_KINDS and isinstance(nested["events"][name], dict):
            nested["events"][name].setdefault("kind", name)
    return nested


def get_member_names(keys: Iterable[str], collection: str) -> list[str]:
    """Return the names of the groups or events of `collection` that occur in the dotted `keys`."""
    relative_keys = (key.removeprefix(f"{collection}.") for key in keys if key.startswith(f"{collection}."))
    return list(dict.fromkeys(key.partition(".")[0] for key in relative_keys))


def resolve_references(flat_values: FlatValues, base_directory: Path | None) -> FlatValues:
    """Return `flat_values` with paths and code resolved against `base_directory`, which is None for overrides."""
    values = dict(flat_values)
    for key, value in flat_values.items():
        if key in PATH_KEYS and value is not None:
            if not isinstance(value, str | Path) or "\0" in str(value):
                raise InputError(f"{key} should be the path of a file.")
            values[key] = ((base_directory or Path()) / Path(str(value).replace("\\", "/")).expanduser()).resolve()
        elif CODE_KEY_PATTERN.fullmatch(key) and value is not None:
            values[key] = resolve_code(key, value, base_directory)
        elif key == "policy" and isinstance(value, str):
            values[key] = resolve_policy(value, base_directory)
    return values


def format_path(path: Path, base_directory: Path | None) -> str:
    """Format the absolute `path` relative to `base_directory`, or as it is if that is None."""
    if base_directory is not None:
        with suppress(ValueError):  # on another drive
            path = Path(os.path.relpath(path, base_directory.resolve()))
    return path.as_posix()


def normalise_overrides(overrides: Mapping[str, Any], groups: Collection[str]) -> FlatValues:
    """Return `overrides` as flat values, parsing text as TOML and expanding `*` to each of `groups`."""
    values = {}
    for key, value in check_mapping("overrides", overrides, '{"crowd.size": 200}').items():
        key = key.replace('"', "") if key.startswith(RANGE_PREFIX) else key
        for name in groups if key.startswith("crowd.groups.*.") else ["*"]:
            values[key.replace("*", name, 1)] = (
                _parse_value(key, value) if isinstance(value, str) else _convert_numpy(value)
            )
    # Overriding a collection replaces all of its members.
    cleared = {key: None for key in (*COLLECTIONS, "uncertain") if isinstance(values.get(key), Mapping)}
    return resolve_references(cleared | flatten_values(values), None)


def _convert_numpy(value: Any) -> Any:
    """Convert a NumPy `value` to the equivalent Python value."""
    return value.tolist() if hasattr(value, "tolist") else value


def _parse_value(key: str, text: str) -> Any:
    """Parse the override `text` as a TOML value, unless `key` takes a string. "none" gives None."""
    if text.strip().lower() == "none" or (key in PATH_KEYS and not text.strip()):
        return None
    if key not in (*PATH_KEYS, "name") and not re.search(r"\.(group$|intensity_column$|(shift_)?columns\.)", key):
        with suppress(ValueError, RecursionError):
            return tomllib.loads(f"value = {text}")["value"]
    return text


def apply_overrides(flat_values: FlatValues, changes: FlatValues, groups: Collection[str]) -> FlatValues:
    """Return `flat_values` with `changes` applied, for a scenario that has `groups`.

    None unsets a key or removes a table. Setting a key removes its uncertainty range.
    """
    unset_keys = [key for key, value in changes.items() if value is None]
    unset_keys += [RANGE_PREFIX + key for key, value in changes.items() if value != {}]
    for key in (key for key, value in changes.items() if value is not None):
        prefix, _, name = key.rpartition(".")
        unset_keys += [f"{prefix}.hourly_weights"] if name in _CURVE_KEYS else CONFLICTING_KEYS.get(key, ())
    replaced_prefixes = tuple(f"{key}." for key in (*unset_keys, *(key for key in changes if changes[key] != {})))
    retained = {
        key: value
        for key, value in flat_values.items()
        if key not in unset_keys and not key.startswith(replaced_prefixes)
    }
    if get_member_names(retained, "crowd.groups"):
        _check_group_names(groups, changes)
    merged = retained | {key: value for key, value in changes.items() if value is not None}
    merged = {f"{table}.{name}": {} for table in COLLECTIONS for name in get_member_names(merged, table)} | merged
    if any(re.fullmatch(r"crowd\.groups\.[^.]+(\.share)?", key) for key in changes):
        merged |= _rescale_shares(merged, changes)
    return merged


def _check_group_names(group_names: Collection[str], changes: FlatValues) -> None:
    """Raise InputError if `changes` add a group without a size, or with a name close to one in `group_names`."""
    for name in (name for name in get_member_names(changes, "crowd.groups") if name not in group_names):
        is_sized = any(f"crowd.groups.{name}.{key}" in changes for key in ("share", "extra"))
        if not is_sized or get_close_matches(name.lower(), group_names, cutoff=0.9):
            raise InputError(f"{make_unknown_name_error('group', name, group_names)} To add a group, give its share.")


def _rescale_shares(merged: FlatValues, changes: FlatValues) -> FlatValues:
    """Return the group shares in `merged` that are not in `changes`, rescaled so that all sum to 1."""
    keys = [f"crowd.groups.{name}.share" for name in get_member_names(merged, "crowd.groups")]
    fixed_shares = [changes[key] for key in keys if changes.get(key) is not None]
    free_shares = {key: merged[key] for key in keys if key not in changes and key in merged}
    if len(fixed_shares) + len(free_shares) < len(keys) or not all(
        isinstance(share, int | float) and 0 <= share <= 1 for share in fixed_shares
    ):
        return {}
    remainder, total = max(1 - sum(fixed_shares), 0), sum(free_shares.values())
    return {
        key: round(remainder * (share / total if total else 1 / len(free_shares)), 12)
        for key, share in free_shares.items()
    }
