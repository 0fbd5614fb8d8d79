"""Scalar coordinate conversions for kernels, and detection of rounded coordinates."""

from math import cos, pi, radians, sin

import numpy as np

from first72.compiled import inner_kernel, kernel
from first72.geo import EARTH_RADIUS_KM, KM_PER_DEGREE, Floats, Ints

_STEPS_PER_UNIT = (1.0, 10.0, 100.0, 1000.0)  # rounding finer than 0.001 is negligible beside a click's error


@kernel
def compute_xyz(lat: float, lon: float) -> tuple[float, float, float]:
    """Return the Earth-centred Cartesian point of (`lat`, `lon`), in km."""
    parallel_radius_km = EARTH_RADIUS_KM * cos(radians(lat))
    return (
        parallel_radius_km * cos(radians(lon)),
        parallel_radius_km * sin(radians(lon)),
        EARTH_RADIUS_KM * sin(radians(lat)),
    )


@inner_kernel
def chord_to_arc_km(chord_km: float) -> float:
    """Return the great-circle distance that corresponds to the straight-line distance `chord_km`."""
    return 2 * EARTH_RADIUS_KM * np.arcsin(min(chord_km / (2 * EARTH_RADIUS_KM), 1.0))


def arc_to_chord_km(arc_km: float) -> float:
    """Return the straight-line distance that corresponds to the great-circle distance `arc_km`."""
    return 2 * EARTH_RADIUS_KM * sin(min(arc_km / (2 * EARTH_RADIUS_KM), pi / 2))


@inner_kernel
def compute_rounding_variance(lat_or_x: float, lon_or_y: float, in_degrees: bool) -> float:
    """Return the quantisation variance per axis implied by the decimals of a position; in km² if `in_degrees`."""
    for steps in _STEPS_PER_UNIT:
        remainder = abs(lat_or_x * steps - np.rint(lat_or_x * steps)) + abs(
            lon_or_y * steps - np.rint(lon_or_y * steps)
        )
        if remainder < 1e-6 and abs(lat_or_x) + abs(lon_or_y) > 0.5 / steps:
            return (KM_PER_DEGREE**2 * (1 + cos(radians(lat_or_x)) ** 2) / 2 if in_degrees else 1.0) / (12 * steps**2)
    return 0.0


@kernel
def estimate_rounding_variances(volunteer: Ints, points: Floats, n_volunteers: int) -> Floats:
    """Return each volunteer's quantisation variance: the minimum over their `points`, as any may end in zeros."""
    min_variances, axis_count = np.full(n_volunteers, np.inf), points.shape[1]
    for row in range(len(volunteer)):
        if min_variances[volunteer[row]] > 0:
            lat_or_x, lon_or_y = points[row, 0], points[row, min(1, axis_count - 1)]
            if axis_count == 3:
                lat = np.degrees(np.arctan2(points[row, 2], np.hypot(lat_or_x, lon_or_y)))
                lat_or_x, lon_or_y = lat, np.degrees(np.arctan2(lon_or_y, lat_or_x))
            min_variances[volunteer[row]] = min(
                min_variances[volunteer[row]], compute_rounding_variance(lat_or_x, lon_or_y, axis_count == 3)
            )
    for index in range(n_volunteers):
        min_variances[index] = min_variances[index] if min_variances[index] < np.inf else 0.0
    return min_variances
