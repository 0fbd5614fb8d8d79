"""Distances and coordinate frames."""

from dataclasses import dataclass
from functools import cache
from math import cos, hypot, pi, radians
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy from pyproj import Geod

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

EARTH_RADIUS_KM = 6371.0088
KM_PER_DEGREE = EARTH_RADIUS_KM * pi / 180


def wrap_lon(lon: Any) -> Any:
    """Return `lon` wrapped into [-180, 180] degrees; values in that range are returned unchanged."""
    return lon - 360 * np.round(lon / 360)


@cache
def _get_wgs84_ellipsoid() -> Any:
    return Geod(ellps="WGS84")


def geodesic_km(lat1: ArrayLike, lon1: ArrayLike, lat2: ArrayLike, lon2: ArrayLike) -> Floats:
    """Return the WGS84 distances from (`lat1`, `lon1`) to (`lat2`, `lon2`); NaN where a coordinate is NaN."""
    coordinates = np.broadcast_arrays(*(np.asarray(value, dtype=float) for value in (lon1, lat1, lon2, lat2)))
    distance_m = _get_wgs84_ellipsoid().inv(*(coordinate.flatten() for coordinate in coordinates))[2]
    return np.reshape(distance_m, coordinates[0].shape) / 1000


def approximate_distance_km(lat1: float, lon1: float, lat2: float, lon2: float) -> float:
    """Return the equirectangular distance from (`lat1`, `lon1`) to (`lat2`, `lon2`); for short distances only."""
    return KM_PER_DEGREE * hypot(lat2 - lat1, ((lon2 - lon1 + 180) % 360 - 180) * cos(radians((lat1 + lat2) / 2)))


def to_xyz(lat: ArrayLike, lon: ArrayLike) -> Floats:
    """Convert `lat` and `lon` to Earth-centred Cartesian points in km, with x, y, z along the last axis."""
    phi, lam = np.radians(lat), np.radians(lon)
    return EARTH_RADIUS_KM * np.stack([np.cos(phi) * np.cos(lam), np.cos(phi) * np.sin(lam), np.sin(phi)], axis=-1)


def to_lat_lon(points: Floats) -> tuple[Floats, Floats]:
    """Convert Earth-centred Cartesian `points` to (latitudes, longitudes) in degrees."""
    x, y, z = np.moveaxis(points, -1, 0)
    return np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))


def shift_position(lat: ArrayLike, lon: ArrayLike, north_km: ArrayLike, east_km: ArrayLike) -> tuple[Floats, Floats]:
    """Return (latitudes, longitudes) of `lat` and `lon` displaced by small distances `north_km` and `east_km`."""
    moved_lat = np.add(lat, np.divide(north_km, KM_PER_DEGREE))
    moved_lon = np.add(lon, np.divide(east_km, KM_PER_DEGREE * np.cos(np.radians(lat))))
    return np.clip(moved_lat, -90, 90), wrap_lon(moved_lon)


@dataclass(frozen=True)
class Extent:
    """A bounding box in degrees. `east` exceeds 180 if the box crosses the antimeridian."""

    south: float
    west: float
    north: float
    east: float

    @classmethod
    def from_positions(cls, lat: ArrayLike, lon: ArrayLike) -> Extent:
        """Return the smallest box that contains every finite position in `lat` and `lon`."""
        lats, lons = np.asarray(lat, dtype=float), np.asarray(lon, dtype=float)
        is_finite = np.isfinite(lats) & np.isfinite(lons)
        if not is_finite.any():
            return cls(0.0, 0.0, 0.0, 0.0)
        sorted_lons = np.sort(wrap_lon(lons[is_finite]))
        gaps = np.diff(sorted_lons, prepend=sorted_lons[-1] - 360)
        widest_gap_index = int(gaps.argmax())
        west = float(sorted_lons[widest_gap_index])
        return cls(
            float(lats[is_finite].min()), west, float(lats[is_finite].max()), west + 360 - float(gaps[widest_gap_index])
        )

    def compute_distance_km(self, lat: float, lon: float) -> float:
        """Return the approximate distance from (`lat`, `lon`) to the box, which is 0 inside it."""
        lon = self.centre[1] + float(wrap_lon(lon - self.centre[1]))
        half_width = (self.east - self.west) / 2
        nearest_lon = min(max(lon, self.centre[1] - half_width), self.centre[1] + half_width)
        return approximate_distance_km(lat, lon, min(max(lat, self.south), self.north), nearest_lon)

    @property
    def centre(self) -> tuple[float, float]:
        return (self.south + self.north) / 2, float(wrap_lon((self.west + self.east) / 2))

    @property
    def size_km(self) -> tuple[float, float]:
        """The (height, width) of the box at its central latitude."""
        width = (self.east - self.west) * KM_PER_DEGREE * float(np.cos(np.radians(self.centre[0])))
        return (self.north - self.south) * KM_PER_DEGREE, width
