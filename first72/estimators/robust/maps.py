"""The spatial densities of photos and of blunders: equation (3).

A map is a mixture of histograms at several resolutions, over one point from each sampled photo. Cells are numbered
along a Z-order curve, so the points in a cell of any size are contiguous.
"""

from math import log1p, pi, sqrt
from typing import Any

import numpy as np

from first72.compiled import inner_kernel, kernel
from first72.estimators.robust import constants as c
from first72.estimators.robust.mixture import compute_distance2
from first72.estimators.robust.records import BLUNDER_MAP, HINT, NO_ROW, PHOTO_MAP, UNPLACED, as_int
from first72.geo import EARTH_RADIUS_KM, Floats


@inner_kernel
def _project_point(x: float, y: float, z: float, crowd: Any) -> tuple[float, float]:
    """Return the map coordinates of (`x`, `y`, `z`); on the globe, by Lambert's equal-area projection."""
    if not crowd.on_globe:
        return x, y
    axes = crowd.axes
    up = (x * axes[2, 0] + y * axes[2, 1] + z * axes[2, 2]) / EARTH_RADIUS_KM
    scale = sqrt(2 / max(1 + up, 1e-12))
    return scale * (x * axes[0, 0] + y * axes[0, 1]), scale * (x * axes[1, 0] + y * axes[1, 1] + z * axes[1, 2])


@kernel
def _project_points(points: Floats, crowd_array: np.ndarray) -> Floats:
    """Return the map coordinates of `points`, as two rows."""
    projected = np.empty((2, len(points)))
    for n in range(len(points)):
        projected[0, n], projected[1, n] = _project_point(points[n, 0], points[n, 1], points[n, 2], crowd_array[0])
    return projected


def set_bounds(points: Floats, crowd_array: np.ndarray) -> None:
    """Set the maps' projection and bounds in `crowd_array` to cover `points`, trimmed by `TRIM_SHARE` per side."""
    crowd = crowd_array[0]
    if crowd["on_globe"]:
        up = np.sort(points, axis=0)[len(points) // 2] + 1e-9
        east = np.array([-up[1], up[0], 0])
        axes = np.array([east, up[2] * np.array([-up[0], -up[1], 0]) + (0, 0, east @ east), up])
        crowd["axes"] = axes / np.linalg.norm(axes, axis=1, keepdims=True)
    trim_count = int(c.TRIM_SHARE * len(points))
    low, high = np.sort(_project_points(points, crowd_array))[:, [trim_count, -1 - trim_count]].T
    crowd["sides"] = sides = np.maximum(c.MAP_MARGIN * (high - low), c.MIN_MAP_SIGMAS * np.exp(crowd["log_sigma"]))
    crowd["corner"], crowd["area"] = (low + high - sides) / 2, sides[: crowd["dimensions"]].prod()


@inner_kernel
def _compute_cell(click: Any, crowd: Any) -> int:
    """Return the Z-order code of the finest cell that contains `click`."""
    projected, cell = _project_point(click.x, click.y, click.z, crowd), 0
    for axis in range(crowd.dimensions):
        bits = int(min(max((projected[axis] - crowd.corner[axis]) / crowd.sides[axis], 0), 1 - 1e-9) * 2**c.MAP_LEVELS)
        for shift, mask in ((8, 0x00FF00FF), (4, 0x0F0F0F0F), (2, 0x33333333), (1, 0x55555555)):
            bits = (bits | bits << shift) & mask  # spaces the bits for interleaving
        cell |= bits << axis
    return cell


@inner_kernel
def _bisect_cells(cell: int, map_index: int, low: int, high: int, crowd: Any) -> int:
    """Return the first index in [`low`, `high`) of map `map_index` whose cell is at least `cell`, or `high`."""
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if crowd.map_cells[map_index, middle] < cell else (low, middle)
    return low


@inner_kernel
def _compute_density(cell: int, map_index: int, photo: Any, crowd: Any, by_level: np.ndarray) -> float:
    """Return the density of map `map_index` in `cell` without `photo`'s point; fill `by_level` up to its length."""
    density = crowd.level_weights[map_index, 0]
    low = as_int(0)
    high = crowd.map_points
    excluded_weight = photo.weight[map_index]
    total = max(crowd.map_sums[map_index, high] - excluded_weight, 1.0)
    for level in range(1, crowd.map_depth[map_index] + 1):
        shift = 2 * (c.MAP_LEVELS - level)
        low = _bisect_cells(cell >> shift << shift, map_index, low, high, crowd)
        high = _bisect_cells((cell >> shift) + 1 << shift, map_index, low, high, crowd)
        weight = crowd.map_sums[map_index, high] - crowd.map_sums[map_index, low]
        weight -= excluded_weight if photo.cell[map_index] >> shift == cell >> shift else 0.0
        weight -= c.MIN_HOTSPOT_SHARE * total if map_index == BLUNDER_MAP else 0.0
        if weight < 1e-9:
            break
        level_density = weight / total * (1 << level * crowd.dimensions)
        density += crowd.level_weights[map_index, level] * level_density
        if level < len(by_level):
            by_level[level] = level_density
    return density


@inner_kernel
def compute_photo_density(point: Any, photo: Any, crowd: Any) -> float:
    """Return the density of the photo map at the record `point`, without `photo`'s own point."""
    return _compute_density(_compute_cell(point, crowd), as_int(PHOTO_MAP), photo, crowd, np.empty(0))


@inner_kernel
def log_uniform_pdf(distance2: float, min_distance2: float, crowd: Any) -> float:
    """Return the density of equation (2) at the squared distance `distance2`, with ε² = `min_distance2`."""
    if crowd.dimensions == 1:
        return crowd.area / (sqrt(distance2 + min_distance2) * log1p(4 * crowd.area**2 / min_distance2))
    return crowd.area / (pi * (distance2 + min_distance2) * log1p(crowd.area / (pi * min_distance2)))


@inner_kernel
def set_click_densities(
    clicks: np.ndarray, row: int, photo: Any, volunteer: Any, crowd: Any, empty_levels: np.ndarray
) -> None:
    """Set the photo and blunder densities of `clicks[row]`; the latter includes `volunteer`'s repeated blunders."""
    click, cell = clicks[row], _compute_cell(clicks[row], crowd)
    min_distance2, blunder_total, repeat_total = (c.REPEAT_SIGMAS * np.exp(crowd.log_sigma)) ** 2, 1.0, 0.0
    for n in range(min(volunteer.clicks, c.RECENT_CLICKS)):
        if volunteer.recent_rows[n] != row:
            other = clicks[volunteer.recent_rows[n]]
            closeness = min_distance2 / (compute_distance2(click, other) + min_distance2)
            blunder_total += other.blunder_responsibility
            repeat_total += other.blunder_responsibility * (closeness if crowd.dimensions == 2 else sqrt(closeness))
    repeat_density = c.REPEAT_SHARE * log_uniform_pdf(0.0, min_distance2, crowd) * repeat_total / blunder_total
    click.photo_density = _compute_density(cell, as_int(PHOTO_MAP), photo, crowd, empty_levels)
    photo_map_density = crowd.photo_map_share * click.photo_density
    click.blunder_density = (
        _compute_density(cell, as_int(BLUNDER_MAP), photo, crowd, empty_levels) + photo_map_density + repeat_density
    )


@kernel
def select_points(
    clicks: np.ndarray, photos: np.ndarray, sample: np.ndarray, volunteers: np.ndarray, crowd_array: np.ndarray
) -> None:
    """Set the map points of each photo in `sample`: its most probable inlier and its most probable blunder."""
    for photo_index in sample:
        photo, row = photos[photo_index], photos[photo_index].last_row
        while row != NO_ROW:
            click = clicks[row]
            if click.kind != UNPLACED and click.kind != HINT and not volunteers[click.volunteer].aside:
                for map_index in (PHOTO_MAP, BLUNDER_MAP):
                    weight = click.blunder_weight if map_index == BLUNDER_MAP else 1 - click.blunder_responsibility
                    # The margin keeps rounding errors from breaking ties.
                    if weight > photo.weight[map_index] * (1 + 1e-3):
                        photo.weight[map_index], photo.cell[map_index] = weight, _compute_cell(click, crowd_array[0])
            row = click.previous_row


@kernel
def compute_leave_one_out_densities(sample: np.ndarray, map_index: int, crowd_array: np.ndarray) -> Floats:
    """Return each `sample` point's leave-one-out density at each level of map `map_index`, then on the photo map."""
    crowd = crowd_array[0]
    densities = np.zeros((len(sample), crowd.map_depth[map_index] + 2))
    for n in range(len(sample)):
        photo, cell = sample[n], sample[n].cell[map_index]
        _compute_density(cell, map_index, photo, crowd, densities[n])
        densities[n, 0] = 1
        densities[n, -1] = (
            _compute_density(cell, as_int(PHOTO_MAP), photo, crowd, densities[n, :0]) if map_index == BLUNDER_MAP else 0
        )
    return densities


@kernel
def set_all_densities(clicks: np.ndarray, photos: np.ndarray, volunteers: np.ndarray, crowd_array: np.ndarray) -> None:
    """Set the photo and blunder densities of each of `clicks`."""
    for row in range(len(clicks)):
        set_click_densities(
            clicks, row, photos[clicks[row].photo], volunteers[clicks[row].volunteer], crowd_array[0], np.empty(0)
        )
