"""A model's guess as evidence on a photo's true position: equation (13)."""

from math import exp, log
from typing import Any

import numpy as np

from first72.compiled import inner_kernel
from first72.estimators.robust import constants as c
from first72.estimators.robust.mixture import TINY, compute_distance2, normal_pdf
from first72.estimators.robust.posterior import Posterior, decoy_pdf, find_dominant_component
from first72.estimators.robust.records import COMPONENT

SCALE_COUNT = len(c.GUESS_SCALES)
_SCALE_VARIANCES, _LOG_SCALES = c.GUESS_SCALES**2, np.log(c.GUESS_SCALES)


@inner_kernel
def _get_scale_weight(scale_index: int, photo: Any, crowd: Any) -> float:
    """Return the probability that the error of `photo`'s guess has the scale at `scale_index`."""
    return (photo.hit_rate if scale_index < c.HIT_SCALE_COUNT else photo.miss_rate) * crowd.guess_weights[scale_index]


@inner_kernel
def _get_background_weight(photo: Any, crowd: Any) -> float:
    """Return the probability that `photo`'s guess is independent of its true position."""
    return 1 - photo.hit_rate - photo.miss_rate * (1 - crowd.guess_weights[SCALE_COUNT])


@inner_kernel
def compute_guess_p_within(radius: float, photo: Any, crowd: Any) -> float:
    """Return the probability that the true position of the placeable `photo` is within `radius` of its guess."""
    probability, exponent = 0.0, radius * radius / (2 * crowd.typical_variance)
    for k in range(SCALE_COUNT):
        probability += _get_scale_weight(k, photo, crowd) * (1 - exp(-exponent / _SCALE_VARIANCES[k]))
    return probability


@inner_kernel
def set_guess_as_peer(clicks: np.ndarray, rows: np.ndarray, photo: Any, crowd: Any) -> None:
    """Make `photo`'s guess act as a click if it hits, and as the prior density of `clicks[rows]` if it misses."""
    guess, median_variance, log_scale = clicks[photo.guess], crowd.typical_variance, 0.0
    for k in range(c.HIT_SCALE_COUNT):
        log_scale += crowd.guess_weights[k] * _LOG_SCALES[k]
    guess.rounding = exp(2 * log_scale) * median_variance
    guess.blunder_rate = 1 - photo.hit_rate * (1 - crowd.far_share)
    for row in rows:
        click, distance2 = clicks[row], compute_distance2(clicks[row], guess)
        density = (guess.blunder_rate - 1 + photo.hit_rate + _get_background_weight(photo, crowd)) * click.prior_density
        for k in range(c.HIT_SCALE_COUNT, SCALE_COUNT):
            variance = (_SCALE_VARIANCES[k] + 1) * median_variance
            density += (
                _get_scale_weight(k, photo, crowd) * crowd.area * normal_pdf(distance2, variance, crowd.dimensions)
            )
        click.prior_density = density / guess.blunder_rate


@inner_kernel
def fill_known_densities(guess: Any, truth: Any, background: float, crowd: Any, densities: np.ndarray) -> None:
    """Fill `densities` with the density of `guess` around `truth` at each scale, and last with `background`."""
    for k in range(SCALE_COUNT):
        variance = _SCALE_VARIANCES[k] * crowd.typical_variance
        densities[k] = crowd.area * normal_pdf(compute_distance2(guess, truth), variance, crowd.dimensions)
    densities[SCALE_COUNT] = background


@inner_kernel
def _condition_component(source: Any, guess: Any, guess_variance: float, crowd: Any, result: Any) -> float:
    """Set `result` to `source` plus its offset, conditioned on `guess`; return the density of `guess`."""
    distance2, density, gain, gain_squared = compute_distance2(source, guess), TINY, 0.0, 0.0
    for j in range(len(c.OFFSET_RATIOS)):
        variance = source.variance + source.scale * crowd.offset_variances[j]
        term = crowd.offset_weights[j] * normal_pdf(distance2, variance + guess_variance, crowd.dimensions)
        node_gain = variance / (variance + guess_variance)
        density, gain, gain_squared = density + term, gain + term * node_gain, gain_squared + term * node_gain**2
    gain, gain_squared = gain / density, gain_squared / density
    result.x = source.x + gain * (guess.x - source.x)
    result.y = source.y + gain * (guess.y - source.y)
    result.z = source.z + gain * (guess.z - source.z)
    result.variance = gain * guess_variance + (gain_squared - gain * gain) * distance2 / crowd.dimensions
    result.scale, result.log_difficulty = 0.0, source.log_difficulty
    return density * crowd.area


@inner_kernel
def apply_guess(
    posterior: Posterior, guess: Any, background: float, photo: Any, crowd: Any, densities: np.ndarray
) -> Posterior:
    """Return `posterior` conditioned on `guess`, where the photo map has the density `background`.

    `densities` is filled with the guess's density at each scale given the clicks alone, which measures the model.
    """
    sources, median_variance = posterior.mixture, crowd.typical_variance
    mixture, size = np.empty((len(sources) + 1) * (c.HIT_SCALE_COUNT + 1), COMPONENT), len(sources)
    background_likelihood, near_share = _get_background_weight(photo, crowd) * background, 1 - crowd.far_share
    far = posterior.far - posterior.placeless * (1 - crowd.placeless[2])
    near = TINY
    for h in range(len(sources)):
        mixture[h] = sources[h]
        mixture[h].weight *= background_likelihood
        near += sources[h].weight * near_share
    lead_distance2 = compute_distance2(sources[find_dominant_component(sources)], guess)
    # If the clicks share a distant error, the guess either shares it or is independent evidence of the truth.
    p_shared = min(crowd.far_share / c.FULLY_SHARED_FAR_SHARE, 1.0)
    sharing, independent = far * p_shared / near, far * (1 - p_shared)
    far_weight = far * background_likelihood
    for k in range(SCALE_COUNT):
        variance, weight = _SCALE_VARIANCES[k] * median_variance, _get_scale_weight(k, photo, crowd)
        near_density = 0.0
        for h in range(len(sources)):
            density = sources[h].weight * _condition_component(sources[h], guess, variance, crowd, mixture[size])
            near_density += density
            if k < c.HIT_SCALE_COUNT:
                mixture[size].weight, size = weight * density / near_share, size + 1
            else:  # A miss is too wide to move the component.
                mixture[h].weight += weight * density / near_share
        far_density = independent * decoy_pdf(lead_distance2 + 2 * variance, crowd)
        densities[k] = (1 + sharing) * near_density + far_density
        densities[k] += (posterior.p_no_inlier + posterior.placeless) * background
        far_weight += weight * (sharing * near_density + far_density * (k >= c.HIT_SCALE_COUNT))
        if k < c.HIT_SCALE_COUNT:  # The guess is right and every click is wrong.
            component, size = mixture[size], size + 1
            component.x, component.y, component.z, component.variance = guess.x, guess.y, guess.z, variance
            component.scale = component.log_difficulty = 0.0
            component.weight = weight * (posterior.p_no_inlier * background + far_density) / near_share
    densities[SCALE_COUNT] = background
    if photo.hit_rate + photo.miss_rate == 0:
        return posterior
    p_no_inlier, placeless = posterior.p_no_inlier * (1 - photo.hit_rate) * background, posterior.placeless * background
    near, kept_count = 0.0, 0
    for h in range(size):
        near += mixture[h].weight
    placeable = near * near_share + far_weight + p_no_inlier
    total = placeable + placeless
    for h in range(size):
        if mixture[h].weight >= c.MIN_PROBABILITY * near:
            mixture[h].weight /= total
            mixture[kept_count], kept_count = mixture[h], kept_count + 1
    far = (far_weight + placeless * (1 - crowd.placeless[2])) / total
    log_likelihood = posterior.log_likelihood + log((placeable + TINY) / (1 - posterior.placeless) / background)
    return Posterior(mixture[:kept_count], p_no_inlier / total, 0.0, placeless / total, far, log_likelihood, 1.0, 0.0)
