"""Serialisation of a scenario as commented TOML that loads back to an equal scenario."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tomlkit

from first72.errors import InputError
from first72.plugins import transform_spec_paths
from first72.scenarios.custom_code import CustomClass
from first72.scenarios.keys import SettingsSection, get_default_source, get_leaf_fields, iter_sections
from first72.scenarios.overrides import format_path
from first72.scenarios.provenance import NOTE_PATTERN, format_number
from first72.scenarios.scenario import Scenario, to_json_value

HEADER = """\
# A first72 scenario. Run it with `first72 run FILE` or `first72 compare FILE`. Paths are relative to this file.
# Other keys have their defaults. `first72 new FILE --from SCENARIO --all-keys` lists them, commented out.
# A remark such as "measured at 20" holds for that value only: once you edit the value, it counts as set by you.
"""
EVENTS_EXAMPLE = """
# Timed events each have a table. The kinds are outage, surge, leave and aftershock. For example:
# [events.blackout]
# kind = "outage"
# hour = 24
# duration_hours = 3"""
RANGES_HEADER = """
[uncertain]
# `plan` and `sensitivity` sample each key uniformly from its range, as in "noise.sigma_scale" = [0.5, 2]."""


def format_scenario(
    scenario: Scenario,
    notes: Mapping[str, str] | None = None,
    base_directory: Path | None = None,
    all_keys: bool = False,
) -> str:
    """Return `scenario` as TOML, with paths relative to `base_directory`, or absolute without it.

    `notes` are comments by dotted key. One that starts with "fitted", "measured" or "assumed" sets the value's status.
    With `all_keys`, the keys that `scenario` leaves unset are included as comments.
    """
    comments = {row.key: f"{row.status}: {row.note}" for row in scenario.describe() if row.status != "set"}
    comments |= notes or {}
    explicit_keys = {
        "format",
        "photos.known",
        *scenario.explicit_values,
        *(key.rpartition(".")[0] for key in scenario.explicit_values),
        *(notes or {}),
    }
    listed_keys = {
        key for key, value in scenario.values().items() if value != [] and (all_keys or key in explicit_keys)
    }
    lines = [HEADER]
    for prefix, section in iter_sections(scenario.settings):
        section_lines = list(_format_section(prefix, section, listed_keys, explicit_keys, comments, base_directory))
        if prefix and (section_lines or prefix[:-1] in scenario.explicit_values):
            name = ".".join(tomlkit.key(part).as_string() for part in prefix[:-1].split("."))
            lines += ["", f"[{name}]"]
        lines += section_lines
    lines += [EVENTS_EXAMPLE, RANGES_HEADER] if all_keys and not scenario.settings.events else [RANGES_HEADER]
    lines += [
        f"{tomlkit.key(key).as_string()} = {_format_value(bounds, base_directory)}"
        for key, bounds in scenario.uncertain.items()
    ]
    return "\n".join(lines) + "\n"


def _format_section(
    prefix: str,
    section: SettingsSection,
    listed_keys: set[str],
    explicit_keys: set[str],
    comments: Mapping[str, str],
    base_directory: Path | None,
) -> Iterator[str]:
    """Yield the TOML lines of the `listed_keys` in `section`, commenting out those that are not in `explicit_keys`."""
    keys = get_leaf_fields(type(section))
    names = [name for name in keys if prefix + name in listed_keys]
    for name in sorted(names, key=lambda name: name not in type(section).__annotations__):
        field, key, value = keys[name], prefix + name, getattr(section, name)
        if key == "policy" and value:
            value = transform_spec_paths(value, lambda path: format_path(path, base_directory))
        yield f"# {field.description}"
        if value is None or value == ():
            yield f"# {name} = {_format_value((field.examples or [None])[0] or [], base_directory)}"
        elif key in explicit_keys or field.is_required():
            yield f"{name} = {_format_value(value, base_directory)}{_format_comment(comments.get(key), value)}"
        else:
            status = f"measured: {get_default_source(field)}" if get_default_source(field) else "assumed"
            yield f"# {name} = {_format_value(value, base_directory)}" + (
                f"  # {status}" if value == field.default else ""
            )


def _format_comment(text: str | None, value: Any) -> str:
    """Return `text` as the trailing comment of `value`, or "" if there is no text."""
    if not text:
        return ""
    text = "".join(character if character.isprintable() else " " for character in text)
    if match := NOTE_PATTERN.match(text):
        text = (
            match[1].lower()
            + (f" at {format_number(value)}" if format_number(value) else "")
            + (f": {match[3]}" if match[3] else "")
        )
    return f"  # {text}"


def _format_value(value: Any, base_directory: Path | None) -> str:
    """Return `value` as a TOML literal, with paths relative to `base_directory`."""
    if isinstance(value, CustomClass):
        if value.file is None or not all(
            isinstance(argument, int | float | str) and "," not in str(argument) for argument in value.values.values()
        ):
            raise InputError(f"A scenario file cannot name {value.cls.__name__}: it needs a file and plain parameters.")
        value = str(value).replace(str(value.file), format_path(value.file, base_directory), 1)
    elif isinstance(value, Path):
        value = format_path(value, base_directory)
    elif isinstance(value, SettingsSection | dict):
        return (
            "{ "
            + ", ".join(f"{name} = {_format_value(item, base_directory)}" for name, item in dict(value).items())
            + " }"
        )
    elif isinstance(value, tuple) and isinstance(value[0], SettingsSection):
        return "[\n" + "".join(f"    {_format_value(item, base_directory)},\n" for item in value) + "]"
    elif isinstance(value, float):
        return str(format_number(value))
    return tomlkit.item(to_json_value(value)).as_string()
