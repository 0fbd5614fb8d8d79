"""Geometry in (lon, lat): unwrapping at the antimeridian, repair, and conversion of contours to polygons."""

from typing import Any

import numpy as np
import shapely
from numpy.typing import ArrayLike

from first72.errors import InputError
from first72.geo import Extent, Floats
from first72.streams import create_rng

MAX_CROSSINGS = 10_000  # takes about a second to repair
MAX_SAMPLED_PAIRS, MIN_SAMPLED_CROSSINGS = 200_000, 10
EDGE_TOLERANCE_DEGREES = 0.001  # a contour that ends this near the map's edge was clipped by it


def unwrap_lon(lon: ArrayLike, centre_lon: float) -> Floats:
    """Shift `lon` by multiples of 360 to within 180° of `centre_lon`."""
    return np.add(lon, 360 * np.round(np.subtract(centre_lon, lon) / 360))


def unwrap_shapes(shapes: Any) -> Any:
    """Return `shapes` with continuous longitudes, which exceed 180 across the antimeridian."""
    lon, lat = shapely.get_coordinates(shapes).T
    extent = Extent.from_positions(lat, lon)
    centre_lon = (extent.west + extent.east) / 2
    return shapely.transform(shapes, lambda xy: np.column_stack([unwrap_lon(xy[:, 0], centre_lon), xy[:, 1]]))


def _check_crossing_count(lines: Any, label: object) -> None:
    """Raise InputError naming `label` if a sample of segment pairs shows that `lines` cross too often to repair."""
    xy, line_index = shapely.get_coordinates(lines, return_index=True)
    points, starts = xy[:, 0] + 1j * xy[:, 1], np.flatnonzero(line_index[1:] == line_index[:-1])
    pair_count = len(starts) ** 2 // 2
    if pair_count <= MAX_CROSSINGS:
        return
    first, second = create_rng(0, "tangles").choice(starts, (2, min(pair_count // 10, MAX_SAMPLED_PAIRS)))

    def is_straddled(segment: Any, other_segment: Any) -> Any:
        """Return a mask of the `other_segment`s whose ends lie on opposite sides of `segment`."""
        direction = np.conj(points[segment + 1] - points[segment])
        before, after = ((points[end] - points[segment]) * direction for end in (other_segment, other_segment + 1))
        return before.imag * after.imag < -1e-24

    is_crossing = is_straddled(first, second) & is_straddled(second, first)
    if is_crossing.sum() >= MIN_SAMPLED_CROSSINGS and is_crossing.mean() * pair_count > max(MAX_CROSSINGS, len(starts)):
        raise InputError(
            f"{label}: the edges cross about {is_crossing.mean() * pair_count:,.0f} times, "
            f"past the limit of {MAX_CROSSINGS:,}. Are the vertices out of order?"
        )


def repair_polygons(polygons: Any, label: object) -> Any:
    """Return `polygons` made valid; a self-intersecting ring keeps all enclosed area. Errors name `label`."""
    _check_crossing_count(shapely.get_rings(polygons), label)
    polygons, is_invalid = np.array(polygons), ~shapely.is_valid(polygons)
    for polygon in polygons[is_invalid]:
        _check_crossing_count(shapely.get_rings(polygon), label)
    polygons[is_invalid] = shapely.make_valid(polygons[is_invalid], method="structure", keep_collapsed=False)
    return polygons


def polygonise_contours(lines: Any, levels: Floats) -> tuple[Any, Floats]:
    """Return the polygons enclosed by the contour `lines` at `levels`, and each polygon's level.

    A contour that is clipped by the map's bounding box is closed along that box.
    """
    if not len(lines):
        return lines, levels
    _check_crossing_count(lines, "hazard.file")
    frame = shapely.box(*shapely.total_bounds(lines)).buffer(-EDGE_TOLERANCE_DEGREES, join_style="mitre")
    is_clipped = shapely.disjoint(frame, shapely.boundary(lines)) & ~shapely.is_closed(lines)
    rings = np.array([shapely.LineString([*line.coords, line.coords[0]]) for line in lines])
    lines = np.where(is_clipped, lines, rings)
    peak_area = shapely.polygonize([shapely.node(max(rings[levels == levels.max()], key=shapely.length))])
    if peak_area.is_empty:
        return lines[:0], levels[:0]
    peak, polygons, polygon_levels = peak_area.point_on_surface(), [], []
    for level in np.unique(levels):
        level_lines = lines[levels == level]
        edges = shapely.union_all([*level_lines, frame.boundary] if is_clipped[levels == level].any() else level_lines)
        for face in shapely.polygonize(shapely.get_parts(edges)).geoms:
            # Even-odd rule: a face is inside if the segment to the peak crosses the contour an even number of times.
            ray = shapely.LineString([face.point_on_surface(), peak])
            crossings = shapely.intersection(ray, level_lines[ray.intersects(level_lines)])
            if shapely.get_num_geometries(crossings).sum() % 2 == 0:
                polygons.append(face)
                polygon_levels.append(level)
    return np.array(polygons, dtype=object), np.array(polygon_levels)
