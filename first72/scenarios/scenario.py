"""A validated scenario with the contents of its input files."""

import logging
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from first72.errors import InputError, make_unknown_name_error
from first72.files import gis
from first72.plugins import transform_spec_paths
from first72.scenarios import checks
from first72.scenarios.area import Area, build_area
from first72.scenarios.crowd_tables import build_crowd_tables, resolve_groups
from first72.scenarios.custom_code import CustomClass
from first72.scenarios.inputs import InputFile, read_inputs
from first72.scenarios.keys import (
    SettingsSection,
    format_datetime,
    get_default_source,
    iter_fields,
    iter_sections,
    validate_section,
)
from first72.scenarios.overrides import (
    COLLECTIONS,
    RANGE_PREFIX,
    FlatValues,
    apply_overrides,
    flatten_values,
    format_path,
    get_member_names,
    nest_values,
    normalise_overrides,
)
from first72.scenarios.provenance import parse_notes
from first72.scenarios.ranges import Range, read_ranges, remove_ranges
from first72.scenarios.schema import CrowdSettings, Group, PhotoStreamSettings, Settings, Town

BUILT_IN_DIRECTORY = Path(__file__).parent / "built_in"
LOCATION_KEYS = ("hazard.file", "hazard.outline", "hazard.lat", "hazard.lon")


class KeyDescription(NamedTuple):
    """A key with its value and provenance."""

    key: str
    value: Any
    status: str  # measured, assumed, fitted or set
    note: str


@dataclass(frozen=True)
class ScenarioFile:
    """The path and text of a scenario file."""

    path: Path
    text: str

    @property
    def is_built_in(self) -> bool:
        return self.path.parent == BUILT_IN_DIRECTORY


@dataclass(frozen=True, eq=False, repr=False)
class Scenario:
    """An immutable scenario from `first72.load_scenario`. It holds its inputs in memory, so workers need no files."""

    origin: ScenarioFile
    explicit_values: FlatValues
    settings: Settings
    inputs: Mapping[str, InputFile]
    area: Area
    groups: Mapping[str, Group]
    roster: pd.DataFrame | None  # the volunteers in crowd.file or crowd.shifts
    shifts: pd.DataFrame | None
    uncertain: Mapping[str, Range]  # by dotted key

    @property
    def name(self) -> str:
        return self.settings.name or self.origin.path.stem

    @property
    def hours(self) -> float:
        return self.settings.hours

    @property
    def radius_km(self) -> float:
        return self.settings.radius_km

    @property
    def start(self) -> datetime | None:
        return self.settings.start

    @property
    def fresh_hours(self) -> float:
        return self.settings.fresh_hours

    @property
    def policy(self) -> str:
        """The default policy spec, with paths relative to the working directory."""
        return transform_spec_paths(self.settings.policy or "adaptive", lambda path: format_path(path, Path()))

    @property
    def photos(self) -> PhotoStreamSettings:
        return self.settings.photos

    @property
    def crowd(self) -> CrowdSettings:
        return self.settings.crowd

    def with_overrides(self, overrides: Mapping[str, Any] | None) -> Scenario:
        """Return a copy of the scenario with some keys changed.

        Args:
            overrides: New values by dotted key. Text is parsed as on the command line; None unsets a key.

        Returns:
            The new scenario, or this one if `overrides` is empty.

        Raises:
            InputError: If a key is unknown or has no effect, or a value is invalid.
        """
        if not overrides:
            return self
        changes = normalise_overrides(overrides, self.groups)
        self._check_keys_exist([key for key, value in changes.items() if value is None])
        return build_scenario(
            self.origin, apply_overrides(self.explicit_values, changes, self.groups), set(changes), self
        )

    def values(self) -> dict[str, Any]:
        """Return the JSON-compatible value of every key that has an effect, by dotted key."""
        return {key: to_json_value(value) for key, value, _ in self._iter_effective_fields()}

    def get_nested_values(self) -> dict[str, Any]:
        """Return `values()` nested as in a scenario file."""
        return nest_values(self.values())

    def describe(self) -> list[KeyDescription]:
        """List the scenario's values with their provenance.

        Returns:
            A named tuple for each key: `key`, `value`, `status` (measured, assumed, fitted or set) and `note`.
        """
        notes, file_values = parse_notes(self.origin.text), flatten_values(tomllib.loads(self.origin.text))
        rows = []
        for key, value, field in self._iter_effective_fields():
            status, note = "measured" if get_default_source(field) else "assumed", get_default_source(field)
            if key in notes and notes[key][0] == self.explicit_values.get(key):
                _, status, note = notes[key]
                if status == "measured" and self._is_from_other_disaster(key, note):
                    status, note = "assumed", f"as in another disaster; {note}"
            elif key in self.explicit_values:
                is_built_in_value = self.origin.is_built_in and file_values.get(key) == self.explicit_values[key]
                status, note = "assumed" if is_built_in_value else "set", ""
            elif value != field.default:  # implied by a table or an event's name
                status, note = "set", ""
            if value not in (None, ()) and key != "format":
                rows.append(KeyDescription(key, to_json_value(value), status, note))
        return rows

    def sources(self) -> list[str]:
        """Describe the scenario's input data.

        Returns:
            A sentence on the columns or features read from each file, and one on the source of the towns.
        """
        sentences = [f"Read {file.path.name}: {file.summary}." for file in self.inputs.values() if file.summary]
        return sentences + [self.area.town_source] * bool(self.area.town_source)

    def get_input_paths(self) -> list[Path]:
        """Return the paths of the user's scenario file, input files and code files."""
        scenario_paths = [] if self.origin.is_built_in else [self.origin.path]
        return (
            scenario_paths
            + [part for file in self.inputs.values() for part in gis.list_dataset_files(file.path)]
            + [code.file for code in self._get_custom_classes().values() if code.file]
        )

    def get_input_hashes(self) -> dict[str, str]:
        """Return the SHA-256 of each table, hazard, road and code file, by key."""
        code = {key: code.file_hash for key, code in self._get_custom_classes().items() if code.file}
        return {key: file.sha256 for key, file in self.inputs.items()} | code

    def get_volunteer_classes(self) -> dict[str, CustomClass]:
        """Return the custom volunteer class of each group that has one, by group name."""
        code_by_group = {name: group.volunteer or self.crowd.volunteer for name, group in self.groups.items()}
        return {name: code for name, code in code_by_group.items() if code}

    def _uses_listed_towns(self) -> bool:
        """Return whether the area has towns from `towns.places`."""
        names = [town.name for town in self.settings.towns.places]
        return not self.area.town_source and bool(self.area.towns["town"].isin(names).any())

    def _is_from_other_disaster(self, key: str, note: str) -> bool:
        """Return whether `note` on `key` comes from a built-in scenario with a different hazard."""
        return not key.startswith("noise.") and any(
            parse_notes(text).get(key, ())[2:] == (note,) and not _has_same_location(self.explicit_values, values)
            for text, values in _load_built_ins().items()
        )

    def _check_keys_exist(self, keys: list[str]) -> None:
        """Raise InputError if any of the dotted `keys` is unknown."""
        valid_keys = [key for key, _, _ in iter_fields(self.settings)]
        valid_keys += [prefix[:-1] for prefix, _ in iter_sections(self.settings)]
        valid_keys += [*COLLECTIONS, "uncertain", *self.explicit_values]
        if unknown_keys := [key for key in keys if key not in valid_keys]:
            raise InputError(str(make_unknown_name_error("key", unknown_keys[0], valid_keys)).partition(" Valid:")[0])

    def _get_custom_classes(self) -> dict[str, CustomClass]:
        return {key: value for key, value in self.explicit_values.items() if isinstance(value, CustomClass)}

    def _iter_effective_fields(self) -> Iterator[tuple[str, Any, Any]]:
        """Yield (dotted key, value, field) for each key that has an effect."""
        unused = checks.find_unused_keys(self.settings, self.inputs)
        for key, value, field in iter_fields(self.settings):
            if key not in unused:
                is_inherited = key == "towns.places" and not self._uses_listed_towns()  # from another footprint
                yield key, () if is_inherited else value, field

    def _get_comparison_key(self) -> tuple[Any, ...]:
        return self.values(), self.get_input_hashes(), self.uncertain

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Scenario) and self._get_comparison_key() == other._get_comparison_key()

    def __hash__(self) -> int:
        return hash((self.hours, self.photos.count, self.crowd.size))

    def __repr__(self) -> str:
        sizes = f"{self.photos.count:,} photos, {self.crowd.size:,} volunteers"
        return f"<Scenario {self.name}: {self.hours:g} hours, {sizes}>"


def to_json_value(value: Any) -> Any:
    """Convert the setting `value` to JSON-compatible types."""
    if isinstance(value, tuple):
        return [to_json_value(item) for item in value]
    if isinstance(value, datetime):
        return format_datetime(value)
    if isinstance(value, SettingsSection):
        return value.model_dump()
    return str(value) if isinstance(value, Path | CustomClass) else value


@cache
def _load_built_ins() -> dict[str, FlatValues]:
    """Return the flat values of each built-in scenario, keyed by the text of its file."""
    texts = (path.read_text(encoding="utf-8") for path in BUILT_IN_DIRECTORY.glob("*.toml"))
    return {text: flatten_values(tomllib.loads(text)) for text in texts}


@cache
def _load_built_in_towns() -> set[Town]:
    return {Town(**town) for values in _load_built_ins().values() for town in values["towns.places"]}


def _has_same_location(flat_values: FlatValues, built_in_values: FlatValues) -> bool:
    """Return whether `flat_values` and `built_in_values` locate the hazard identically."""
    return all(to_json_value(flat_values.get(key)) == built_in_values.get(key) for key in LOCATION_KEYS)


def build_scenario(
    origin: ScenarioFile, flat_values: FlatValues, explicit_keys: set[str], previous: Scenario | None = None
) -> Scenario:
    """Validate `flat_values` from `origin`, read their files and return the Scenario.

    A key without effect is dropped, or raises InputError if it is in `explicit_keys`. Unchanged inputs are reused from
    `previous`.
    """
    settings = validate_section(Settings, nest_values(remove_ranges(flat_values)))
    inputs = read_inputs(settings, previous.inputs if previous else {})
    unused = checks.find_unused_keys(settings, inputs)
    unused |= {RANGE_PREFIX + key: reason for key, reason in unused.items()}
    unused |= {
        key: unused[table]
        for key in flat_values
        if (table := key.rpartition(".")[0]).endswith("columns") and table in unused
    }
    # This one key disables the others, which may stay in the file.
    if disabled_keys := sorted(
        key for key in explicit_keys & set(flat_values) if unused.get(key) == checks.NO_KNOWN_PHOTOS
    ):
        logging.getLogger("first72").warning(f"Ignored {checks.NO_KNOWN_PHOTOS}: {', '.join(disabled_keys)}.")
    if rejected_keys := [key for key in flat_values if key in unused and key in explicit_keys - set(disabled_keys)]:
        same_reason_keys = [key for key in rejected_keys if unused[key] == unused[rejected_keys[0]]]
        raise InputError(
            f"{', '.join(same_reason_keys)} would have no effect {unused[rejected_keys[0]]}. Leave it out."
        )
    # An event whose `kind` has no effect is removed entirely.
    flat_values = {
        key: value for key, value in flat_values.items() if key not in unused and f"{key}.kind" not in unused
    }
    inputs = {key: file for key, file in inputs.items() if key in flat_values}
    roster, shifts = build_crowd_tables(inputs, settings)
    settings = validate_section(
        Settings, nest_values(_infer_values(flat_values, inputs, roster) | remove_ranges(flat_values))
    )
    groups = resolve_groups(settings, roster)
    checks.check_consistency(settings, groups, has_group_column=roster is not None and "group" in roster)
    checks.check_sizes(settings, groups, roster, shifts)
    if previous and _select_area_values(flat_values) == _select_area_values(previous.explicit_values):
        area = previous.area
    else:
        area = build_area(
            settings,
            inputs,
            _load_built_in_towns(),
            is_land=any(
                _has_same_location(flat_values, built_in_values) for built_in_values in _load_built_ins().values()
            ),
        )
    return Scenario(
        origin, flat_values, settings, inputs, area, groups, roster, shifts, read_ranges(flat_values, settings)
    )


def _infer_values(flat_values: FlatValues, inputs: Mapping[str, InputFile], roster: pd.DataFrame | None) -> FlatValues:
    """Return the values implied by the tables in `inputs` and `roster`: sizes, and the default group."""
    implied: FlatValues = {} if roster is None else {"crowd.size": len(roster)}
    if "photos.file" in inputs:
        implied["photos.count"] = len(inputs["photos.file"].content)
    if not get_member_names(flat_values, "crowd.groups") and (roster is None or roster.empty or "group" not in roster):
        implied["crowd.groups.everyone"] = {}
    return implied


def _select_area_values(flat_values: FlatValues) -> FlatValues:
    """Return those `flat_values` on which the Area depends."""
    return {
        key: value
        for key, value in flat_values.items()
        if key.startswith(("start", "hazard.", "towns.", "photos.file"))
    }
