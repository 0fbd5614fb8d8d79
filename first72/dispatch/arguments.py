"""Validation of Dispatcher arguments. It precedes any state change, so a rejected call has no effect."""

from collections.abc import Sequence
from dataclasses import astuple
from math import inf, remainder
from numbers import Real
from typing import Any

from first72.errors import InputError, check_positive
from first72.estimators.beliefs import Estimate
from first72.geo import Extent
from first72.policies.board import Position

MAX_HOUR = 100_000  # over ten years; a larger value is probably a timestamp, and would run billions of ticks
HOME_RADIUS_KM = 10.0  # assumed, for a home that is given as a point


def validate_id(kind: str, value: Any) -> Any:
    """Return `value`, the id of a `kind` (photo or volunteer), or raise InputError if it is not a string or number."""
    if not isinstance(value, str | Real) or value != value:
        raise InputError(f"A {kind} id must be a string or a number, got {value!r:.60}.")
    return value


def validate_hour(value: Any) -> float:
    """Return `value` as a float, or raise InputError if it is outside [0, MAX_HOUR]."""
    if not (isinstance(value, Real) and 0 <= float(value) <= MAX_HOUR):
        raise InputError(f"hour must be in [0, {MAX_HOUR}], got {value!r:.60}.")
    return float(value)


def validate_non_negative(parameter_name: str, value: Any) -> float:
    """Return `value` as a float, or raise InputError naming `parameter_name` unless it is finite and >= 0."""
    if not (isinstance(value, Real) and 0 <= float(value) < inf):
        raise InputError(f"{parameter_name} must be a finite number >= 0, got {value!r:.60}.")
    return float(value)


def parse_position(value: Any) -> Position | None:
    """Return `value` as (latitude, longitude in [-180, 180]), or None if it is not a valid position."""
    try:
        lat, lon = map(float, () if isinstance(value, str) else value)
    except TypeError, ValueError:
        return None
    return (lat, remainder(lon, 360)) if abs(lat) <= 90 and abs(lon) < inf else None


def validate_position(parameter_name: str, value: Any) -> Position | None:
    """Return `value` as a position or None, or raise InputError naming `parameter_name`."""
    return None if value is None else require_position(parameter_name, value)


def require_position(parameter_name: str, value: Any) -> Position:
    """Return `value` as a position, or raise InputError naming `parameter_name`."""
    if (coordinates := parse_position(value)) is None:
        raise InputError(f"{parameter_name} must be a latitude and a longitude on the globe, got {value!r:.60}.")
    return coordinates


def validate_guess(value: Any) -> Estimate:
    """Return `value`, or raise InputError unless it is an Estimate on the globe with `p_within` NaN or in [0, 1]."""
    if not isinstance(value, Estimate):
        raise InputError(f"guess must be a first72.Estimate, got {value!r:.60}.")
    if not isinstance(value.p_within, Real) or value.p_within < 0 or value.p_within > 1:
        raise InputError(f"The p_within of a guess must be in [0, 1], got {value.p_within!r:.60}.")
    return Estimate(*require_position("guess", value[:2]), value.radius90_km, float(value.p_within))


def validate_home(value: Sequence[float] | None) -> tuple[float, float, float] | None:
    """Return `value` as (latitude, longitude, radius_km) or None, or raise InputError."""
    if value is None:
        return None
    if not hasattr(value, "__len__") or len(value) not in (2, 3) or not (centre := parse_position(value[:2])):
        raise InputError(f"home must be (lat, lon) or (lat, lon, radius_km), got {value!r:.60}.")
    return *centre, check_positive("home radius_km", value[2]) if len(value) == 3 else HOME_RADIUS_KM


def validate_area(value: Any) -> Extent:
    """Return `value`, an Extent or (south, west, north, east), as an Extent, or raise InputError."""
    try:
        south, west, north, east = map(float, astuple(value) if isinstance(value, Extent) else value)
    except TypeError, ValueError:
        south = west = north = east = inf
    if not (-90 <= south <= north <= 90 and abs(west) <= 360 and abs(east) <= 720):
        raise InputError(f"area must be (south, west, north, east) in degrees, got {value!r:.60}.")
    return Extent(south, west, north, east + 360 * (east < west))
