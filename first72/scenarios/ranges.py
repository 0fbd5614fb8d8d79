"""The [uncertain] table: lower and upper bounds of uncertain keys."""

from typing import Any

from first72.errors import InputError, make_unknown_name_error
from first72.scenarios.keys import SettingsSection, get_leaf_fields, iter_sections, validate_section
from first72.scenarios.overrides import RANGE_PREFIX, FlatValues
from first72.scenarios.schema import Settings

Range = tuple[float, float]


def remove_ranges(flat_values: FlatValues) -> FlatValues:
    """Return `flat_values` without the keys of [uncertain]."""
    if flat_values.get("uncertain", {}) != {}:
        raise InputError('uncertain should be a table of ranges, such as "noise.sigma_scale" = [0.5, 2].')
    return {key: value for key, value in flat_values.items() if not f"{key}.".startswith(RANGE_PREFIX)}


def read_ranges(flat_values: FlatValues, settings: Settings) -> dict[str, Range]:
    """Return the ranges in `flat_values` by dotted key, with bounds typed like that key of `settings`."""
    section_by_key = {
        prefix + name: section for prefix, section in iter_sections(settings) for name in get_leaf_fields(type(section))
    }
    ranges = {
        key.removeprefix(RANGE_PREFIX): bounds for key, bounds in flat_values.items() if key.startswith(RANGE_PREFIX)
    }
    if unknown_keys := [key for key in ranges if key not in section_by_key]:
        raise InputError(
            str(make_unknown_name_error("key in [uncertain]:", unknown_keys[0], section_by_key)).partition(" Valid:")[0]
        )
    return {key: _validate_range(key, bounds, section_by_key[key]) for key, bounds in ranges.items()}


def _validate_range(key: str, bounds: Any, section: SettingsSection) -> Range:
    """Return `bounds` as (low, high), validated as values of `key` in `section`."""
    is_pair = isinstance(bounds, list | tuple) and len(bounds) == 2
    if not is_pair or not all(isinstance(bound, int | float) for bound in bounds) or bounds[0] > bounds[1]:
        raise InputError(f"{RANGE_PREFIX}{key} = {str(bounds)[:60]}: should be two numbers, [low, high].")
    name = key.rpartition(".")[2]
    try:
        low, high = (getattr(validate_section(type(section), dict(section) | {name: bound}), name) for bound in bounds)
    except InputError as error:
        raise InputError(f"{RANGE_PREFIX}{key.removesuffix(name)}{error}") from None
    if isinstance(low, bool):
        raise InputError(f"{RANGE_PREFIX}{key}: only a number can have a range.")
    return low, high
