"""The point estimate from a photo's posterior, and its uncertainty: equations (6) and (9)."""

from math import atan2, degrees, erf, exp, hypot, log, log1p, pi, sqrt
from typing import Any, NamedTuple

import numpy as np

from first72.compiled import inner_kernel, kernel
from first72.estimators.base import ReviewReason
from first72.estimators.coordinates import chord_to_arc_km
from first72.estimators.robust import constants as c
from first72.estimators.robust.anchors import compute_trust
from first72.estimators.robust.dissent import apply_far_ratio, compute_far_ratio
from first72.estimators.robust.groups import is_isolated
from first72.estimators.robust.guesses import apply_guess, compute_guess_p_within, fill_known_densities
from first72.estimators.robust.maps import compute_photo_density
from first72.estimators.robust.mixture import TINY, approximate_decay, compute_distance2, is_copy, normal_pdf
from first72.estimators.robust.posterior import Posterior, compute_posterior, decoy_pdf
from first72.estimators.robust.records import NO_ROW, as_int
from first72.estimators.robust.skills import gather_clicks
from first72.estimators.uncertainty import REVIEW_THRESHOLD
from first72.geo import EARTH_RADIUS_KM

Point = tuple[float, float, float]


class PinPosterior(NamedTuple):
    point: Point
    mode_mass: float  # the posterior mass of the cluster around the point
    bandwidth: float
    rounding: float  # a variance that more clicks do not average out
    offset_scale: float  # of the offset's variance: below 1 if the clicks are from home areas
    posterior: Posterior


@inner_kernel
def compute_distance2_to(component: Any, point: Point) -> float:
    """Return the squared distance from the record `component` to `point`."""
    return (component.x - point[0]) ** 2 + (component.y - point[1]) ** 2 + (component.z - point[2]) ** 2


@inner_kernel
def _take_mean_shift_step(mixture: np.ndarray, start: Point, bandwidth: float, dimensions: int) -> tuple[float, Point]:
    """Return the density of `mixture` at `start`, smoothed by `bandwidth`, and the next mean-shift point."""
    density, total, x, y, z = 0.0, 1e-300, 0.0, 0.0, 0.0
    for h in range(len(mixture)):
        component = mixture[h]
        height = component.weight * normal_pdf(
            compute_distance2_to(component, start), component.variance + bandwidth, dimensions
        )
        gain = height / (component.variance + bandwidth)
        density, total = density + height, total + gain
        x = x + gain * (component.x - start[0])
        y = y + gain * (component.y - start[1])
        z = z + gain * (component.z - start[2])
    return density, (start[0] + x / total, start[1] + y / total, start[2] + z / total)


@inner_kernel
def _find_mode(mixture: np.ndarray, is_single_click: bool, crowd: Any) -> tuple[Point, float, float]:
    """Return the mean of the dominant cluster of `mixture`, that cluster's mass, and the bandwidth used."""
    mass = log_variance = max_height = 0.0
    dimensions, offset = crowd.dimensions, exp(2 * crowd.log_offset)
    for h in range(len(mixture)):
        mass += mixture[h].weight
        log_variance += mixture[h].weight * log(mixture[h].variance + mixture[h].scale * offset)
    bandwidth = c.BANDWIDTH_RATIO * exp(log_variance / mass)
    if is_single_click:
        return (mixture[0].x, mixture[0].y, mixture[0].z), mass, bandwidth
    for h in range(len(mixture)):
        max_height = max(max_height, mixture[h].weight * normal_pdf(0.0, mixture[h].variance + bandwidth, dimensions))
    best_density, mode = -1.0, (0.0, 0.0, 0.0)
    for h in range(len(mixture)):
        component = mixture[h]
        is_candidate = (
            component.weight * normal_pdf(0.0, component.variance + bandwidth, dimensions)
            > c.MIN_START_HEIGHT * max_height
        )
        if is_candidate and (best_density < 0 or compute_distance2_to(component, mode) > bandwidth):
            density, point = _take_mean_shift_step(
                mixture, (component.x, component.y, component.z), bandwidth, dimensions
            )
            if density > best_density * (1 + 1e-6):  # The margin keeps rounding errors from breaking ties.
                best_density, mode = density, point
    mass, x, y, z = TINY, 0.0, 0.0, 0.0
    for h in range(len(mixture)):
        component = mixture[h]
        if compute_distance2_to(component, mode) < c.MODE_EXTENT * bandwidth + 2 * component.variance:
            mass, x = mass + component.weight, x + component.weight * (component.x - mode[0])
            y, z = y + component.weight * (component.y - mode[1]), z + component.weight * (component.z - mode[2])
    return (mode[0] + x / mass, mode[1] + y / mass, mode[2] + z / mass), mass, bandwidth


@inner_kernel
def compute_p_within(radius: float, pin: PinPosterior, crowd: Any) -> float:
    """Return the probability that the true position is within `radius` of `pin`: equation (9)."""
    posterior, is_line, squared_radius = pin.posterior, crowd.dimensions == 1, radius * radius
    min_distance2 = c.DECOY_SIGMAS**2 * exp(2 * crowd.log_sigma)
    map_squared = (crowd.area / 2) ** 2 if is_line else crowd.area / pi
    probability = posterior.p_no_inlier * min(
        1.0, sqrt(squared_radius / map_squared) if is_line else squared_radius / map_squared
    )
    probability += posterior.far * min(1.0, log1p(squared_radius / min_distance2) / log1p(map_squared / min_distance2))
    for h in range(len(posterior.mixture)):
        component = posterior.mixture[h]
        distance2 = compute_distance2_to(component, pin.point)
        component_variance = component.variance + pin.rounding
        scale = component.scale * pin.offset_scale
        coverage = 0.0
        if (
            not is_line and distance2 < c.RAYLEIGH_LIMIT * component_variance
        ):  # Rice's distribution is close to Rayleigh's near the centre...
            for j in range(len(c.OFFSET_RATIOS)):
                coverage += crowd.offset_weights[j] * (
                    1
                    - approximate_decay(
                        squared_radius / (2 * (component_variance + scale * crowd.offset_variances[j]) + distance2)
                    )
                )
        else:
            for j in range(len(c.OFFSET_RATIOS)):
                variance = component_variance + scale * crowd.offset_variances[j]
                if is_line:
                    width = sqrt(2 * variance)
                    share = (erf((radius - sqrt(distance2)) / width) + erf((radius + sqrt(distance2)) / width)) / 2
                elif distance2 < c.RAYLEIGH_LIMIT * variance:
                    share = 1 - approximate_decay(squared_radius / (2 * variance + distance2))
                else:  # ...and to a normal far from it.
                    z_score = (radius - sqrt(distance2 + variance)) / sqrt(2 * variance)
                    share = (1 + erf(z_score)) / 2 if abs(z_score) < 3 else 1.0 * (z_score > 0)
                coverage += crowd.offset_weights[j] * share
        probability += component.weight * coverage
    return min(probability, 1.0)


@inner_kernel
def _compute_radius90(pin: PinPosterior, crowd: Any) -> float:
    """Return the radius around `pin` with probability 0.9, conditional on the photo having a position."""
    placeable = 1 - pin.posterior.placeless * crowd.placeless[2]
    radius = c.INITIAL_RADIUS_SIGMAS * sqrt(pin.bandwidth / c.BANDWIDTH_RATIO)
    low, high, low_excess, high_excess, step = 0.0, np.inf, 0.0, 0.0, 0.95 * c.RADIUS_BRACKET
    for _ in range(20):
        log_excess = log(
            0.1 / max(1 - compute_p_within(radius, pin, crowd) / placeable, 1e-9)
        )  # for a normal, linear in r²
        low, low_excess, high, high_excess = (
            (radius, log_excess, high, high_excess) if log_excess < 0 else (low, low_excess, radius, log_excess)
        )
        if high < c.RADIUS_BRACKET * low:
            break
        radius, step = high / step if low == 0 else low * step if high == np.inf else sqrt(low * high), step**1.5
    radius = sqrt(low**2 + (high**2 - low**2) * low_excess / (low_excess - high_excess)) if high < np.inf else low
    return chord_to_arc_km(radius) if crowd.on_globe else radius


@inner_kernel
def _fill_truth_densities(truth: Any, pin: PinPosterior, crowd: Any, densities: np.ndarray) -> None:
    """Fill `densities` with equation (6) at `truth` for each offset ratio, and last for a distant position."""
    posterior, far_density = pin.posterior, decoy_pdf(compute_distance2_to(truth, pin.point), crowd)
    for j in range(len(densities)):
        densities[j] = posterior.p_no_inlier + (posterior.misled + posterior.placeless) * far_density
        for h in range(len(posterior.mixture)):
            component, density = posterior.mixture[h], far_density
            if j < len(c.OFFSET_RATIOS):
                variance = (
                    component.variance + pin.rounding + component.scale * pin.offset_scale * crowd.offset_variances[j]
                )
                density = crowd.area * normal_pdf(compute_distance2(component, truth), variance, crowd.dimensions)
            densities[j] += component.weight * density


@inner_kernel
def _get_review_reason(
    clicks: np.ndarray, rows: np.ndarray, has_guess: bool, pin: PinPosterior, p_within: float, crowd: Any
) -> int:
    """Return the `ReviewReason` value for `pin` and its `p_within`, given `clicks[rows]` and any supporting guess."""
    independent_count, is_repeated, other_mass = int(has_guess), False, 0.0
    for row in rows:
        click = clicks[row]
        independent_count += not is_copy(click, crowd)
        if compute_distance2_to(click, pin.point) < c.MODE_EXTENT * pin.bandwidth:
            is_repeated |= click.blunder_density > c.HOTSPOT_DENSITY_RATIO * click.photo_density
    for h in range(len(pin.posterior.mixture)):
        other_mass += pin.posterior.mixture[h].weight
    other_mass -= pin.mode_mass
    if independent_count > 1 and min(p_within, pin.mode_mass) >= REVIEW_THRESHOLD:
        return ReviewReason.NONE.value
    if pin.posterior.placeless > max(other_mass, (1 - p_within) / 2):
        return ReviewReason.UNPLACED.value
    if is_repeated:
        return ReviewReason.REPEATED.value
    if independent_count - has_guess < 2:
        return ReviewReason.SINGLE_CLICK.value if len(rows) == 1 else ReviewReason.COPIED.value
    return ReviewReason.MULTIMODAL.value if other_mass > (1 - p_within) / 3 else ReviewReason.WIDE.value


@inner_kernel
def _find_pin(
    clicks: np.ndarray, rows: np.ndarray, posterior: Posterior, is_single_click: bool, query_point: Any, crowd: Any
) -> PinPosterior:
    """Return the pin at the dominant mode of `posterior` given `clicks[rows]`, or at `query_point` unless NaN."""
    point, mode_mass, bandwidth = _find_mode(posterior.mixture, is_single_click, crowd)
    if not np.isnan(query_point[0]):
        point = query_point[0], query_point[1], query_point[2]
    rounding, total, offset_total = np.inf, TINY, TINY
    for row in rows:
        click = clicks[row]
        rounding = min(rounding, click.rounding)
        weight = exp(-2 * click.log_sigma) if compute_distance2_to(click, point) < c.MODE_EXTENT * bandwidth else 0.0
        total, offset_total = total + weight, offset_total + weight * (crowd.home_ratio if click.at_home else 1.0)
    rounding *= 1 - 1 / len(rows)
    return PinPosterior(point, mode_mass, bandwidth, rounding, (offset_total / total) ** 2, posterior)


@inner_kernel
def _compute_pin_trust(
    clicks: np.ndarray, rows: np.ndarray, pin: PinPosterior, photo: Any, volunteers: np.ndarray, crowd: Any
) -> float:
    """Return the trust in the only independent click of `clicks[rows]` near `pin`, or 1 if there is not just one."""
    trust, independent_count = 1.0, 0
    for row in rows:
        click = clicks[row]
        is_near = compute_distance2_to(click, pin.point) < c.MODE_EXTENT * pin.bandwidth
        if is_near and not is_copy(click, crowd) and not (independent_count and _is_probable_follow(click, crowd)):
            trust = compute_trust(click, photo.truth != NO_ROW, volunteers[click.volunteer])
            trust = min(trust, c.ISOLATED_TRUST) if is_isolated(click, volunteers, crowd) else trust
            independent_count += 1
    return trust if independent_count == 1 else 1.0


@inner_kernel
def _is_probable_follow(click: Any, crowd: Any) -> bool:
    """Return whether following an anchor explains `click` better than agreement at the median sigma does."""
    return click.follow_density > crowd.area * normal_pdf(0.0, 2 * exp(2 * crowd.log_sigma), crowd.dimensions)


@kernel
def locate_photos(
    clicks: np.ndarray,
    photos: np.ndarray,
    volunteers: np.ndarray,
    crowd_array: np.ndarray,
    radius: float,
    located: np.ndarray,
    full_output: bool,
    first: int,
) -> tuple[float, float, float, float]:
    """Fill `located` for the photos from index `first`; the point, radius90 and reason only if `full_output`.

    Return the last photo's `Estimate` fields if `full_output`, otherwise its `Beliefs.prospects`. Only the returned
    probabilities are reduced by the trust in a lone click.
    """
    crowd, summary = crowd_array[0], (np.nan, np.nan, np.nan, np.nan)
    for n in range(len(located)):
        photo, result = photos[first + n], located[n]
        rows, unplaced = gather_clicks(clicks, photo, as_int(photo.answers), volunteers, crowd)
        posterior = compute_posterior(clicks, rows, unplaced, crowd.misleading_share, crowd)
        has_click, has_guess, is_known = len(posterior.mixture) > 0, photo.guess != NO_ROW, photo.truth != NO_ROW
        result.far_ratio = compute_far_ratio(clicks, rows, posterior, crowd)
        if has_click and is_known:
            result.log_likelihood = posterior.log_likelihood
            pin = _find_pin(clicks, rows, posterior, len(rows) == 1, result.query_point, crowd)
            _fill_truth_densities(clicks[photo.truth], pin, crowd, result.truth_densities)
        posterior = apply_far_ratio(posterior, result.far_ratio, crowd)
        if has_guess and (has_click or is_known):
            guess = clicks[photo.guess]
            background = compute_photo_density(guess, photo, crowd)
            if has_click:
                posterior = apply_guess(posterior, guess, background, photo, crowd, result.guess_densities)
            if is_known:
                fill_known_densities(guess, clicks[photo.truth], background, crowd, result.guess_densities)
        if not has_click:
            placeable = 1 - posterior.placeless
            p_within = placeable * compute_guess_p_within(radius, photo, crowd) if has_guess else np.nan
            summary = np.nan if full_output else p_within, placeable * photo.hit_rate, posterior.placeless, 1.0
            continue
        pin = _find_pin(clicks, rows, posterior, len(rows) == 1 and photo.hit_rate == 0, result.query_point, crowd)
        result.p_within = compute_p_within(radius, pin, crowd)
        is_near_guess = photo.hit_rate > c.MIN_SUPPORTING_HIT_RATE and (
            compute_distance2_to(clicks[photo.guess], pin.point) < c.MODE_EXTENT * pin.bandwidth
        )
        trust = 1.0 if is_near_guess else _compute_pin_trust(clicks, rows, pin, photo, volunteers, crowd)
        if full_output:
            x, y, z = pin.point
            surface_scale = EARTH_RADIUS_KM / sqrt(x * x + y * y + z * z) if crowd.on_globe else 1.0
            result.point[0], result.point[1], result.point[2] = x * surface_scale, y * surface_scale, z * surface_scale
            result.radius90 = _compute_radius90(pin, crowd)
            result.review_reason = _get_review_reason(clicks, rows, is_near_guess, pin, result.p_within, crowd)
            summary = degrees(atan2(z, hypot(x, y))), degrees(atan2(y, x)), result.radius90, trust * result.p_within
        else:
            log_difficulty = 0.0
            for h in range(len(posterior.mixture)):
                log_difficulty += posterior.mixture[h].weight * posterior.mixture[h].log_difficulty
            summary = trust * result.p_within, trust * pin.mode_mass, posterior.placeless, exp(log_difficulty)
    return summary
