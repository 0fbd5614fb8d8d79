"""The response model of one task: its duration, abandonment and click position."""

from math import cos, isnan, log, pi, radians, sin, sqrt
from typing import Any

import numpy as np

from first72 import geo
from first72.compiled import kernel
from first72.geo import KM_PER_DEGREE

_TRUTH_FIELDS = ("lat", "lon", "difficulty", "twin_lat", "twin_lon", "twin_share")
_SHARED_ERROR_FIELDS = ("offset_north_km", "offset_east_km", "decoy_lat", "decoy_lon", "misled_share")
TRUE_PHOTO_FIELDS = (*_TRUTH_FIELDS, *_SHARED_ERROR_FIELDS, "hint_lat", "hint_lon", "reject_seconds")
TRUE_PHOTO_DTYPE = np.dtype([(name, "f8") for name in TRUE_PHOTO_FIELDS])
TRAITS = (
    "sigma_km",
    "blunder_rate",
    "seconds",
    "home_lat",
    "home_lon",
    "home_radius_km",
    "home_sharpness",
    "abandon_rate",
    "cannot_place_rate",
    "guess_rate",
    "spam_rate",
    "hint_rate",
    "accept_rate",
)
# Equal for all volunteers. A task_log_deviation of NaN means exponential times; tail_degrees of NaN, normal noise.
_NOISE_FIELDS = ("task_log_deviation", "tail_degrees", "lookalike_sigma_km")
_AREA_FIELDS = ("south", "west", "north", "east", "centre_lat", "centre_lon")
PERSON_DTYPE = np.dtype([("key", "u8"), *((name, "f8") for name in TRAITS + _NOISE_FIELDS + _AREA_FIELDS)])

_DURATION, _DURATION_ANGLE, _ABANDON, _CAN_LOCATE, _BLUNDER, _TWIN, _DISTANCE, _BEARING = range(8)
_SPAM, _HINT, _MISLED, _ACCEPT = range(2**40, 2**40 + 4)  # disjoint from the draw indexes above
SPAM_SPEEDUP = 6  # assumed: the factor by which a spam answer is faster
_near_km = kernel(geo.approximate_distance_km)


@kernel
def _draw_uniform(key: Any, task_index: int, draw_index: int) -> float:
    """Return a uniform draw in (0, 1) determined by `key`, `task_index` and `draw_index` (SplitMix64)."""
    bits = key + np.uint64(8 * task_index + draw_index + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (((bits ^ (bits >> np.uint64(31))) >> np.uint64(12)) + 0.5) / 2.0**52


@kernel
def _draw_noisy_position(lat: float, lon: float, sigma_km: float, person: Any, task_index: int) -> tuple[float, float]:
    """Return (`lat`, `lon`) plus normal or Student's t noise of scale `sigma_km`, for `person` at `task_index`."""
    uniform, tail_degrees = _draw_uniform(person.key, task_index, _DISTANCE), person.tail_degrees
    distance_degrees = (
        sqrt(-2 * log(uniform) if isnan(tail_degrees) else tail_degrees * (uniform ** (-2 / tail_degrees) - 1))
        * sigma_km
        / KM_PER_DEGREE
    )
    bearing = 2 * pi * _draw_uniform(person.key, task_index, _BEARING)
    lat, lon = lat + distance_degrees * cos(bearing), lon + distance_degrees * sin(bearing) / cos(radians(lat))
    if abs(lat) > 90:  # wrap across the pole
        wrapped_lat = (lat + 90) % 360
        return (wrapped_lat - 90, lon) if wrapped_lat <= 180 else (270 - wrapped_lat, lon + 180)
    return lat, lon


@kernel
def _draw_click(photo: Any, person: Any, task_index: int) -> tuple[float, float]:
    """Return the (lat, lon) that `person` clicks for `photo` at `task_index`; NaN for "cannot place"."""
    key, is_unplaceable = person.key, isnan(photo.lat)
    if not isnan(photo.hint_lat) and _draw_uniform(key, task_index, _HINT) < person.hint_rate:
        return photo.hint_lat, photo.hint_lon
    if _draw_uniform(key, task_index, _CAN_LOCATE) > (
        person.guess_rate if is_unplaceable else (1 - person.cannot_place_rate) ** photo.difficulty
    ):
        return np.nan, np.nan
    if not is_unplaceable and _draw_uniform(key, task_index, _BLUNDER) > person.blunder_rate:
        is_at_home = _near_km(person.home_lat, person.home_lon, photo.lat, photo.lon) <= person.home_radius_km
        sharpness = person.home_sharpness if is_at_home else 1
        lat = photo.lat + photo.offset_north_km / sharpness / KM_PER_DEGREE
        lon = photo.lon + photo.offset_east_km / sharpness / KM_PER_DEGREE / cos(radians(photo.lat))
        if _draw_uniform(key, task_index, _MISLED) < photo.misled_share:
            lat, lon = photo.decoy_lat, photo.decoy_lon
        return _draw_noisy_position(lat, lon, person.sigma_km * photo.difficulty / sharpness, person, task_index)
    if _draw_uniform(key, task_index, _TWIN) < photo.twin_share:
        return _draw_noisy_position(photo.twin_lat, photo.twin_lon, person.lookalike_sigma_km, person, task_index)
    north_fraction, east_fraction = _draw_uniform(key, task_index, _DISTANCE), _draw_uniform(key, task_index, _BEARING)
    return person.south + north_fraction * (person.north - person.south), person.west + east_fraction * (
        person.east - person.west
    )


@kernel
def simulate_task(
    photos: np.ndarray, people: np.ndarray, person_row: int, photo_row: int, task_index: int
) -> tuple[float, bool, float, float]:
    """Return (seconds, is_abandoned, lat, lon) of `person_row` on `photo_row`; NaN coordinates for "cannot place"."""
    person = people[person_row]
    duration_factor = -log(_draw_uniform(person.key, task_index, _DURATION))
    if not isnan(person.task_log_deviation):
        duration_factor = np.exp(
            person.task_log_deviation
            * sqrt(2 * duration_factor)
            * cos(2 * pi * _draw_uniform(person.key, task_index, _DURATION_ANGLE))
        )
    if _draw_uniform(person.key, task_index, _SPAM) < person.spam_rate:
        return person.seconds * duration_factor / SPAM_SPEEDUP, False, person.centre_lat, person.centre_lon
    lat, lon = _draw_click(photos[photo_row], person, task_index)
    is_abandoned = _draw_uniform(person.key, task_index, _ABANDON) < person.abandon_rate
    reject_seconds = photos[photo_row].reject_seconds
    seconds = min(reject_seconds, person.seconds) if isnan(lat) and not isnan(reject_seconds) else person.seconds
    return seconds * duration_factor, is_abandoned, lat, lon - 360 * np.rint(lon / 360)


@kernel
def accepts_shown_pin(people: np.ndarray, person_row: int, task_index: int) -> bool:
    """Return whether `people[person_row]` accepts the pin shown with task `task_index` without checking it."""
    return _draw_uniform(people[person_row].key, task_index, _ACCEPT) < people[person_row].accept_rate
