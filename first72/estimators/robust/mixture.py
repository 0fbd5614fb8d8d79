"""The posterior of a photo's position as a mixture of normals: equations (1) and (4).

There is a component for each difficulty node, each click that may be the first inlier, and each scale node of that
click. Every later click updates each component by moment matching (assumed density filtering), so the cost is linear in
the clicks instead of exponential. Weights are relative to the hypothesis that every click is a blunder.
"""

from math import exp, log, pi, sqrt
from typing import Any

import numpy as np

from first72.compiled import inner_kernel
from first72.estimators.robust import constants as c
from first72.estimators.robust.records import COINCIDENT, COMPONENT, HINT, NODE_WEIGHTS, NODES, SHOWN, TRUTH

TINY = 1e-250
MAX_COMPONENTS = c.MAX_NODES * c.MAX_LEVEL_COMPONENTS
NO_PERTURBATION = (0.0, 0.0, 0.0, 0.0)


@inner_kernel
def allocate_mixture() -> np.ndarray:
    """Return an uninitialised component array with capacity for three mixtures."""
    return np.empty(3 * MAX_COMPONENTS, COMPONENT)


@inner_kernel
def approximate_decay(exponent: float) -> float:
    """Return exp(-`exponent`), to 0.1 % at 3 and 4 % at 10. Unlike `math.exp`, it vectorises."""
    step = min(exponent / 64, 1.0)
    value = 1 - step + 0.5 * step * step
    for _ in range(6):
        value *= value
    return value


@inner_kernel
def normal_pdf(distance2: float, variance: float, dimensions: int) -> float:
    """Return the isotropic normal density with `variance` per axis at the squared distance `distance2`."""
    precision = 1 / variance
    peak = precision / (2 * pi)
    return (peak if dimensions == 2 else sqrt(peak)) * approximate_decay(0.5 * distance2 * precision)


@inner_kernel
def compute_distance2(first: Any, other: Any) -> float:
    """Return the squared distance between the records `first` and `other`."""
    return (first.x - other.x) ** 2 + (first.y - other.y) ** 2 + (first.z - other.z) ** 2


@inner_kernel
def count_nodes(variance: float) -> int:
    """Return the number of quadrature nodes for a lognormal scale whose log has `variance`."""
    exceeded_count = 0
    for limit in c.NODE_LIMITS:
        exceeded_count += variance >= limit
    return max(exceeded_count + 1, 2 * exceeded_count - 1)


@inner_kernel
def is_copy(click: Any, crowd: Any) -> bool:
    """Return whether `click` repeats a displayed pin, a hint or, beyond rounding, an earlier click."""
    if click.kind == COINCIDENT:
        return click.rounding < c.COPY_ROUNDING * exp(2 * crowd.log_sigma)
    return SHOWN <= click.kind <= HINT


@inner_kernel
def compute_follow_ratio(click: Any) -> float:
    """Return the weight of the hypothesis that `click` follows an anchor, relative to its blunder density."""
    return click.follow_density / np.float64(click.blunder_density)


@inner_kernel
def compute_log_outlier_share(click: Any) -> float:
    """Return the log ratio of `click`'s density as a non-inlier on a placeable photo to that on a placeless one."""
    follow_ratio = compute_follow_ratio(click)
    return log((click.blunder_rate + follow_ratio) / (1 + follow_ratio))


@inner_kernel
def compute_inlier_odds(click: Any) -> float:
    """Return the prior odds that `click` is an inlier, divided by its density otherwise."""
    return (1 - click.blunder_rate) / (click.blunder_rate * np.float64(click.blunder_density) + click.follow_density)


@inner_kernel
def fill_click_variances(click: Any, crowd: Any, perturbation: tuple[float, ...], variances: np.ndarray) -> int:
    """Fill `variances` with `click`'s quadrature nodes, relative to the median variance; return their count."""
    variance = click.log_sigma_variance + (0.0 if click.kind >= TRUTH else crowd.tail_variance)
    nodes, spread = count_nodes(variance * c.CLICK_NODE_FACTOR + perturbation[3]), sqrt(variance + perturbation[2])
    for node in range(nodes):
        variances[node] = exp(2 * (click.log_sigma + perturbation[0] + spread * NODES[nodes, node]))
    return nodes


@inner_kernel
def compute_inlier_moments(
    component: Any, click: Any, variances: np.ndarray, nodes: int, crowd: Any
) -> tuple[float, float, float]:
    """Return `click`'s inlier density under `component`, and that density times the mean gain and squared gain."""
    distance2, density, first_moment, second_moment = compute_distance2(component, click), 0.0, 0.0, 0.0
    if distance2 < c.MAX_MAHALANOBIS2 * (component.variance + component.scale * variances[nodes - 1] + click.rounding):
        for node in range(nodes):
            total_variance = component.variance + component.scale * variances[node] + click.rounding
            term = NODE_WEIGHTS[nodes, node] * normal_pdf(distance2, total_variance, crowd.dimensions)
            gain = component.variance / total_variance
            density = density + term
            first_moment = first_moment + term * gain
            second_moment = second_moment + term * gain * gain
    return density * crowd.area, first_moment * crowd.area, second_moment * crowd.area


@inner_kernel
def _update_component(component: Any, click: Any, variances: np.ndarray, nodes: int, crowd: Any) -> float:
    """Update `component` with `click` by moment matching; return the weight added by the inlier hypothesis."""
    odds = compute_inlier_odds(click)
    density, first_moment, second_moment = compute_inlier_moments(component, click, variances, nodes, crowd)
    if density == 0:
        return 0.0
    growth, inlier_weight = 1 + odds * density, component.weight * odds * density
    gain, gain_squared = odds * first_moment / growth, odds * second_moment / growth
    distance2 = compute_distance2(component, click)
    component.variance += (gain_squared - gain * gain) * distance2 / crowd.dimensions - gain * component.variance
    component.x += gain * (click.x - component.x)
    component.y += gain * (click.y - component.y)
    component.z += gain * (click.z - component.z)
    component.weight += inlier_weight
    component.clicks += 1 - 1 / growth
    return inlier_weight


@inner_kernel
def _apply_copy(component: Any, click: Any, variance: float) -> float:
    """Reweight `component` for the copy `click`, keeping its variance; return the weight that explains the copy."""
    proximity = approximate_decay(
        0.5 * compute_distance2(component, click) / (component.variance + component.scale * variance)
    )
    odds_increase = 0.0 if click.kind == HINT else proximity * min(c.COPY_ODDS_INCREASE, 1 / click.blunder_rate - 1)
    component.weight *= 1 + odds_increase
    component.clicks += odds_increase / (1 + c.COPY_ODDS_INCREASE)
    return component.weight * proximity / c.MIN_RELATIVE_WEIGHT


@inner_kernel
def compute_mixture(
    clicks: np.ndarray, rows: np.ndarray, crowd: Any, perturbation: tuple[float, ...], mixture: np.ndarray
) -> tuple[int, float, float]:
    """Fill `mixture` with the posterior given `clicks[rows]`, which should be sorted by increasing sigma.

    Return the component count, the probability that no click is an inlier (which sums to 1 with the weights), and the
    log likelihood. `perturbation` is added to log sigma, to the variances of difficulty and of the tails, and to both
    variances when counting nodes, since a one-node rule does not depend on the variance.
    """
    levels = count_nodes(crowd.difficulty_variance + perturbation[3])
    spread = sqrt(crowd.difficulty_variance + perturbation[1])
    scratch = np.zeros((3, c.MAX_NODES))
    variances, scales, sizes = scratch[0], scratch[1], scratch[2]
    log_sigma = crowd.log_sigma + (clicks[rows[0]].difficulty_shift if len(rows) else 0.0)
    for level in range(levels):
        scales[level] = exp(2 * (log_sigma + spread * NODES[levels, level]))
    p_no_inlier, normalizer, log_likelihood = 1.0, 1.0, 0.0
    for row in rows:
        click = clicks[row]
        nodes, is_copied = fill_click_variances(click, crowd, perturbation, variances), is_copy(click, crowd)
        new_weight = (
            p_no_inlier
            * compute_inlier_odds(click)
            * click.prior_density
            * (c.COPY_INLIER_FACTOR if is_copied else 1.0)
        )
        total = p_no_inlier
        for level in range(levels):
            first, explained_weight = level * c.MAX_LEVEL_COMPONENTS, 0.0
            end = first + int(sizes[level])
            for h in range(first, end):
                component = mixture[h]
                component.weight = max(component.weight * normalizer, TINY)
                if is_copied:
                    explained_weight += _apply_copy(component, click, variances[nodes // 2])
                else:
                    explained_weight += _update_component(component, click, variances, nodes, crowd)
                total += component.weight
            weight = new_weight * NODE_WEIGHTS[levels, level]
            for node in range(nodes if weight > c.MIN_RELATIVE_WEIGHT * explained_weight else 0):
                slot = end
                if end - first == c.MAX_LEVEL_COMPONENTS:
                    slot = first
                    for h in range(first, end):
                        slot = h if mixture[h].weight < mixture[slot].weight else slot
                end, component = max(end, slot + 1), mixture[slot]
                component.weight = weight * NODE_WEIGHTS[nodes, node]
                component.x = click.x
                component.y = click.y
                component.z = click.z
                component.variance, component.scale = scales[level] * variances[node] + click.rounding, scales[level]
                component.log_difficulty = click.difficulty_shift + spread * NODES[levels, level]
                component.clicks, component.photo_density = 1.0, click.prior_density
                total += component.weight
            sizes[level] = end - first
        normalizer = 1 / total
        p_no_inlier, log_likelihood = max(p_no_inlier * normalizer, TINY), log_likelihood + log(total)

    size, total, min_weight = 0, 0.0, c.MIN_PROBABILITY * (1 - p_no_inlier) + TINY
    for level in range(levels):
        for h in range(level * c.MAX_LEVEL_COMPONENTS, level * c.MAX_LEVEL_COMPONENTS + int(sizes[level])):
            if mixture[h].weight * normalizer > min_weight:
                mixture[size] = mixture[h]
                size, total = size + 1, total + mixture[h].weight
    for h in range(size):
        mixture[h].weight *= (1 - p_no_inlier) / total
    return size, p_no_inlier, log_likelihood


@inner_kernel
def compute_p_placeless(
    clicks: np.ndarray, rows: np.ndarray, unplaced: int, extra_clicks: int, log_likelihood: float, crowd: Any
) -> float:
    """Return equation (7) from the mixture's `log_likelihood`; `extra_clicks` are counted without their positions."""
    share, if_placeable, if_placeless = crowd.placeless[0], crowd.placeless[1], crowd.placeless[2]
    if share == 0:
        return 0.0
    log_odds = log(share / (1 - share)) + unplaced * log(if_placeless / if_placeable) - log_likelihood
    log_odds += (len(rows) + extra_clicks) * log((1 - if_placeless) / (1 - if_placeable))
    for row in rows:
        log_odds -= compute_log_outlier_share(clicks[row])
    return 1 / (1 + exp(-min(log_odds, 30.0)))
