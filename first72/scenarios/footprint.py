"""The affected area and its intensity field."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike
lazy from scipy.spatial import KDTree

from first72.errors import InputError
from first72.files.hazards import ShakeMap
from first72.geo import KM_PER_DEGREE, Extent, Floats, to_xyz, wrap_lon
from first72.scenarios.geometry import repair_polygons, unwrap_lon, unwrap_shapes
from first72.scenarios.schema import HazardSettings
from first72.scenarios.zones import Zones

MAX_RADIUS_KM = 500
BOUNDARY_POINT_COUNT = 10_000


def build_kdtree(lat: Any, lon: Any) -> Any:
    """Return a KDTree of the points (`lat`, `lon`) in Cartesian km."""
    return KDTree(to_xyz(lat, lon))


def predict_mmi(magnitude: float, hypocentre_km: ArrayLike) -> Floats:
    """Return the MMI at `hypocentre_km` from an earthquake of `magnitude` (Allen, Wald and Worden 2012)."""
    near_field_km = -0.209 + 2.042 * np.exp(magnitude - 5)
    far_field = 0.078 * np.log(np.maximum(hypocentre_km, 50) / 50)
    return 2.085 + 1.428 * magnitude - 1.402 * np.log(np.hypot(hypocentre_km, near_field_km)) + far_field


@dataclass(frozen=True)
class Footprint:
    """An area of uniform intensity. `geometry` is in (lon, lat); lon exceeds 180 across the antimeridian."""

    geometry: Any

    @property
    def extent(self) -> Extent:
        west, south, east, north = self.geometry.bounds
        lon_shift = float(wrap_lon(west)) - west
        return Extent(south, west + lon_shift, north, east + lon_shift)

    def _unwrap_lon(self, lon: Floats) -> Floats:
        """Shift `lon` by multiples of 360 into the geometry's longitude range."""
        west, _, east, _ = self.geometry.bounds
        return unwrap_lon(lon, (west + east) / 2)

    def contains_points(self, lat: Floats, lon: Floats) -> Any:
        """Return a mask of the points (`lat`, `lon`) that are inside the footprint."""
        shapely.prepare(self.geometry)
        return shapely.contains_xy(self.geometry, self._unwrap_lon(lon), lat)

    def compute_intensity(self, lat: Floats, lon: Floats) -> Floats:
        """Return the MMI at (`lat`, `lon`), or else a level of at most 0. Each unit doubles the photo rate."""
        return np.zeros(np.shape(lat))

    def find_nearest(self, points: Any, count: int) -> list[tuple[int, float]]:
        """Return (index, approximate km) for the `count` rows of `points` nearest to the boundary."""
        boundary = shapely.get_coordinates(
            shapely.segmentize(self.geometry, self.geometry.length / BOUNDARY_POINT_COUNT)
        )
        boundary = boundary[:: len(boundary) // BOUNDARY_POINT_COUNT]
        neighbours = build_kdtree(points["lat"], points["lon"]).query(
            to_xyz(boundary[:, 1], boundary[:, 0]), min(count, len(points))
        )
        distances_km, rows = map(np.ravel, neighbours)
        return list(pd.Series(distances_km).groupby(rows).min().nsmallest(count).items())

    def is_near(self, lat: Any, lon: Any, distance_km: Any) -> Any:
        """Return a mask of all points (`lat`, `lon`) within `distance_km`, and of some slightly farther."""
        shapely.prepare(self.geometry)
        degrees = distance_km / KM_PER_DEGREE / np.maximum(np.cos(np.radians(lat)), 0.01)
        return shapely.dwithin(self.geometry, shapely.points(self._unwrap_lon(lon), lat), degrees)

    def sample_points(self, rng: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        """Return the latitudes and longitudes of `count` points drawn uniformly inside with `rng`."""
        parts = shapely.get_parts(self.geometry)
        sampled_parts = parts[rng.choice(len(parts), count, p=shapely.area(parts) / self.geometry.area)]
        points = np.empty((count, 2))
        for part in dict.fromkeys(sampled_parts):
            rows = np.flatnonzero(sampled_parts == part)
            triangles = shapely.get_parts(shapely.constrained_delaunay_triangles(part))
            areas = shapely.area(triangles)
            vertices = shapely.get_coordinates(rng.choice(triangles, len(rows), p=areas / areas.sum())).reshape(
                -1, 4, 2
            )
            points[rows] = np.einsum("nk,nkd->nd", rng.dirichlet([1, 1, 1], len(rows)), vertices[:, :3])
        return points[:, 1], wrap_lon(points[:, 0])


@dataclass(frozen=True)
class EpicentreFootprint(Footprint):
    hazard: HazardSettings

    def compute_intensity(self, lat: Floats, lon: Floats) -> Floats:
        surface_km = np.linalg.norm(to_xyz(lat, lon) - to_xyz(self.hazard.lat or 0, self.hazard.lon or 0), axis=-1)
        return predict_mmi(self.hazard.magnitude, np.hypot(surface_km, self.hazard.depth_km))


@dataclass(frozen=True)
class GridFootprint(Footprint):
    lat_edges: Floats
    lon_edges: Floats
    mmi: Floats

    def compute_intensity(self, lat: Floats, lon: Floats) -> Floats:
        return self.mmi[
            self.lat_edges[1:-1].searchsorted(lat), self.lon_edges[1:-1].searchsorted(self._unwrap_lon(lon))
        ]


@dataclass(frozen=True)
class BandedFootprint(Footprint):
    bands: dict[float, Any]  # geometry by intensity level, ascending in steps of 0.5

    def compute_intensity(self, lat: Floats, lon: Floats) -> Floats:
        lowest, *higher = self.bands
        intensity = np.full(np.shape(lat), lowest)
        for level in higher:
            intensity[Footprint(self.bands[level]).contains_points(lat, lon)] = level
        return intensity


def _get_threshold_mmi(hazard: HazardSettings, peak_mmi: float) -> float:
    """Return the MMI at the boundary: `hazard.min_intensity`, but at least 1 below `peak_mmi`."""
    return min(hazard.min_intensity, peak_mmi - 1)


def build_from_epicentre(hazard: HazardSettings, lat: float, lon: float) -> Footprint:
    """Return the circular footprint of the earthquake `hazard` with its epicentre at (`lat`, `lon`)."""
    distances_km = np.linspace(0, MAX_RADIUS_KM, 5001)
    mmi = predict_mmi(hazard.magnitude, np.hypot(distances_km, hazard.depth_km))
    radius_degrees = np.interp(-_get_threshold_mmi(hazard, mmi[0]), -mmi, distances_km) / KM_PER_DEGREE
    angles = np.linspace(0, 2 * np.pi, 96, endpoint=False)
    ring = (lon + radius_degrees * np.cos(angles) / np.cos(np.radians(lat)), lat + radius_degrees * np.sin(angles))
    return EpicentreFootprint(shapely.Polygon(np.column_stack(ring)), hazard)


def _compute_cell_edges(centres: Floats) -> Floats:
    """Return the edges of the grid cells at `centres`. The outer cells end at their nodes."""
    return np.concatenate([centres[:1], (centres[1:] + centres[:-1]) / 2, centres[-1:]])


def build_from_shakemap(hazard: HazardSettings, shakemap: ShakeMap) -> Footprint:
    """Return the footprint of the cells of `shakemap` that reach the threshold of `hazard`."""
    lats, rows = np.unique(shakemap.lat, return_inverse=True)
    lons, columns = np.unique(unwrap_lon(shakemap.lon, shakemap.lon[0]), return_inverse=True)
    if min(len(lats), len(lons)) < 2 or len(lats) * len(lons) > 2 * len(shakemap.mmi):
        raise InputError("hazard.file: the ShakeMap's nodes should form a grid of at least 2 by 2.")
    mmi = np.zeros((len(lats), len(lons)))
    mmi[rows, columns] = shakemap.mmi
    lat_edges, lon_edges = _compute_cell_edges(lats), _compute_cell_edges(lons)
    # One box for each run of consecutive cells at or above the threshold in a grid row.
    transitions = np.diff((mmi >= _get_threshold_mmi(hazard, mmi.max())).astype(int), axis=1, prepend=0, append=0)
    (row, first), (_, last) = np.nonzero(transitions == 1), np.nonzero(transitions == -1)
    boxes = shapely.box(lon_edges[first], lat_edges[row], lon_edges[last], lat_edges[row + 1])
    return GridFootprint(shapely.union_all(boxes), lat_edges, lon_edges, mmi)


def _union_polygons(polygons: Any) -> Any:
    """Return the union of `polygons`; raise InputError if it has no area."""
    geometry = shapely.union_all(polygons)
    if not geometry.area > 0:
        raise InputError("hazard: the outline or polygons enclose no area.")
    return geometry


def build_from_outline(vertices: Any) -> Footprint:
    """Return the uniform footprint of the polygon with (lat, lon) `vertices`."""
    return Footprint(
        _union_polygons(repair_polygons(unwrap_shapes([shapely.Polygon(np.fliplr(vertices))]), "hazard.outline"))
    )


def build_from_zones(hazard: HazardSettings, zones: Zones) -> Footprint:
    """Return the footprint of the `zones` that reach the threshold of `hazard`."""
    is_affected = zones.intensity >= (_get_threshold_mmi(hazard, zones.intensity.max()) if zones.in_mmi else -np.inf)
    polygons, levels = zones.polygons[is_affected], np.floor(2 * zones.intensity[is_affected]) / 2
    bands = {float(level): _union_polygons(polygons[levels == level]) for level in np.unique(levels)}
    return BandedFootprint(_union_polygons(list(bands.values())) if len(bands) > 1 else bands[levels[0]], bands)


def expand_extent(extent: Extent, margin_km: float) -> Extent:
    """Return `extent` expanded by `margin_km` on each side."""
    lat_margin = margin_km / KM_PER_DEGREE
    lon_margin = lat_margin / max(np.cos(np.radians(extent.centre[0])), 0.1)
    south, north = max(extent.south - lat_margin, -90), min(extent.north + lat_margin, 90)
    return Extent(south, extent.west - lon_margin, north, extent.east + lon_margin)


def build_from_points(lat: ArrayLike, lon: ArrayLike, margin_km: float) -> Footprint:
    """Return the bounding box of the points (`lat`, `lon`), expanded by `margin_km`, as a footprint."""
    box = expand_extent(Extent.from_positions(lat, lon), margin_km)
    return Footprint(shapely.box(box.west, box.south, box.east, box.north))
