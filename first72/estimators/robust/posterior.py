"""A photo's posterior, including the hypothesis of a decoy position: equation (5)."""

from math import exp, lgamma, log
from typing import Any, NamedTuple

import numpy as np

from first72.compiled import inner_kernel
from first72.estimators.robust import constants as c
from first72.estimators.robust.maps import log_uniform_pdf
from first72.estimators.robust.mixture import (
    NO_PERTURBATION,
    TINY,
    allocate_mixture,
    compute_distance2,
    compute_inlier_moments,
    compute_inlier_odds,
    compute_mixture,
    compute_p_placeless,
    fill_click_variances,
)
from first72.estimators.robust.records import as_int


class Posterior(NamedTuple):
    """The posterior of a photo's position. The components' weights and the next three probabilities sum to 1."""

    mixture: np.ndarray
    p_no_inlier: float  # every click is a blunder
    misled: float  # every inlier is at a decoy
    placeless: float
    far: float  # the true position exists and is far from every click; it overlaps the probabilities above
    log_likelihood: float
    misleading_ratio: float  # the likelihood ratio of a misleading photo to an ordinary one
    split: float  # the part of the weights in which the clicks are split between the truth and a decoy


@inner_kernel
def decoy_pdf(distance2: float, crowd: Any) -> float:
    """Return the density of a decoy at the squared distance `distance2` from the true position."""
    return log_uniform_pdf(distance2, c.DECOY_SIGMAS**2 * exp(2 * crowd.log_sigma), crowd)


@inner_kernel
def _compute_min_squared_separation(crowd: Any) -> float:
    return 2 * c.DECOY_SIGMAS**2 * exp(2 * crowd.log_sigma)


@inner_kernel
def second_mode_pdf(distance2: float, crowd: Any) -> float:
    """Return the density of a second, distinguishable mode at the squared distance `distance2` from the first."""
    min_distance2 = _compute_min_squared_separation(crowd)
    return log_uniform_pdf(max(distance2 - min_distance2, 0.0), min_distance2, crowd)


@inner_kernel
def find_dominant_component(mixture: np.ndarray) -> int:
    """Return the index of the component of `mixture` with the largest weight."""
    best = 0
    for h in range(len(mixture)):
        best = h if mixture[h].weight > mixture[best].weight else best
    return best


@inner_kernel
def _compute_log_split_probability(right_count: float, misled_count: float, crowd: Any) -> float:
    """Return the log probability that `right_count` specific clicks are right and `misled_count` are misled."""
    a, b = crowd.misled_beta[0], crowd.misled_beta[1]
    return (
        lgamma(a + misled_count)
        + lgamma(b + right_count)
        - lgamma(a + b + misled_count + right_count)
        - lgamma(a)
        - lgamma(b)
        + lgamma(a + b)
    )


@inner_kernel
def _compute_unanimous_probability(click_count: float, side: int, crowd: Any) -> float:
    """Return the probability that all `click_count` clicks are misled (`side` 0) or right (`side` 1)."""
    probability, beta = 1.0, crowd.misled_beta
    for n in range(int(click_count) + 1):  # The last factor is interpolated for a fractional count.
        probability *= 1 - min(click_count - n, 1.0) * beta[1 - side] / (beta[0] + beta[1] + n)
    return probability


@inner_kernel
def _partition_clicks(clicks: np.ndarray, rows: np.ndarray, lead: Any, crowd: Any) -> tuple[np.ndarray, np.ndarray]:
    """Split `rows` into those that belong to the component `lead` and the rest.

    If `lead` explains all clicks, it may cover two modes, so the clicks are split between its two extremes.
    """
    explains_all, first_click, farthest_click = lead.clicks > len(rows) - 0.5, clicks[rows[0]], clicks[rows[0]]
    for row in rows:
        farthest_click = (
            clicks[row]
            if compute_distance2(clicks[row], first_click) > compute_distance2(farthest_click, first_click)
            else farthest_click
        )
    if explains_all and compute_distance2(first_click, farthest_click) < _compute_min_squared_separation(crowd):
        return rows, rows[:0]
    lead_rows, other_rows, variances, count = np.empty_like(rows), np.empty_like(rows), np.empty(c.MAX_NODES), 0
    for n in range(len(rows)):
        click = clicks[rows[n]]
        if explains_all:
            is_member = compute_distance2(click, first_click) <= compute_distance2(click, farthest_click)
        else:
            nodes = fill_click_variances(click, crowd, NO_PERTURBATION, variances)
            is_member = compute_inlier_odds(click) * compute_inlier_moments(lead, click, variances, nodes, crowd)[0] > 1
        if is_member:
            lead_rows[count], count = rows[n], count + 1
        else:
            other_rows[n - count] = rows[n]
    return lead_rows[:count], other_rows[: len(rows) - count]


@inner_kernel
def _compute_split_mixture(
    clicks: np.ndarray, lead_rows: np.ndarray, other_rows: np.ndarray, crowd: Any, mixture: np.ndarray
) -> tuple[int, float]:
    """Fill `mixture` given modes at `lead_rows` and at `other_rows`; return its size and the log likelihood."""
    lead_size, p_no_inlier, log_likelihood = compute_mixture(clicks, lead_rows, crowd, NO_PERTURBATION, mixture)
    other_size, _, other_log_likelihood = compute_mixture(
        clicks, other_rows, crowd, NO_PERTURBATION, mixture[lead_size:]
    )
    if not lead_size or not other_size:
        return 0, -np.inf
    lead = mixture[find_dominant_component(mixture[:lead_size])]
    alternatives = mixture[lead_size : lead_size + other_size]
    click_count = alternatives[find_dominant_component(alternatives)].clicks
    log_reference = _compute_log_split_probability(lead.clicks, click_count, crowd)
    lead_weight, total, click_count, if_lead_is_right, if_lead_is_decoy = 0.0, TINY, -1.0, 0.0, 0.0
    for h in range(other_size):
        alternative = alternatives[h]
        if abs(alternative.clicks - click_count) > 0.25:  # Components with similar counts share these costly terms.
            click_count = alternative.clicks
            log_ratio = _compute_log_split_probability(lead.clicks, click_count, crowd) - log_reference
            if_lead_is_right = exp(min(log_ratio, 300.0))
            log_ratio = _compute_log_split_probability(click_count, lead.clicks, crowd) - log_reference
            if_lead_is_decoy = exp(min(log_ratio, 300.0))
        weight = alternative.weight * second_mode_pdf(compute_distance2(lead, alternative), crowd)
        lead_weight += weight / alternative.photo_density * if_lead_is_right
        weight *= (1 - p_no_inlier) / lead.photo_density * if_lead_is_decoy
        alternative.weight, total = weight, total + weight
    total += lead_weight * (1 - p_no_inlier)
    for h in range(lead_size + other_size):
        mixture[h].weight *= (lead_weight if h < lead_size else 1.0) / total
    return lead_size + other_size, log_likelihood + other_log_likelihood + log_reference + log(total)


@inner_kernel
def compute_posterior(clicks: np.ndarray, rows: np.ndarray, unplaced: int, share: float, crowd: Any) -> Posterior:
    """Return the posterior of a photo with `clicks[rows]` and `unplaced` "cannot place" answers.

    `share` is the prior probability that the photo is misleading.
    """
    mixture = allocate_mixture()
    size, p_no_inlier, log_likelihood = compute_mixture(clicks, rows, crowd, NO_PERTURBATION, mixture)
    # Likelihoods on a misleading photo, relative to that one: none, all or some of the clicks are misled.
    none_misled, all_misled, log_some_misled, split_size = 1.0, 0.0, -np.inf, 0
    if size:
        lead = mixture[find_dominant_component(mixture[:size])]
        none_misled = _compute_unanimous_probability(lead.clicks, as_int(1), crowd)
        all_misled = (1 - p_no_inlier) * _compute_unanimous_probability(lead.clicks, as_int(0), crowd)
        lead_rows, other_rows = _partition_clicks(clicks, rows, lead, crowd)
        if len(lead_rows) and len(other_rows):
            split_size, log_some_misled = _compute_split_mixture(clicks, lead_rows, other_rows, crowd, mixture[size:])
    some_misled = exp(min(log_some_misled - log_likelihood, 300.0))
    ratio = p_no_inlier + (1 - p_no_inlier) * none_misled + all_misled + some_misled
    total = 1 - share + share * ratio
    log_likelihood += log(total)
    placeless = compute_p_placeless(clicks, rows, unplaced, as_int(0), log_likelihood, crowd)
    scale, kept_count = (1 - placeless) / total, 0
    for h in range(size + split_size):
        mixture[h].weight *= scale * (1 - share + share * none_misled if h < size else share * some_misled)
        if mixture[h].weight > c.MIN_PROBABILITY * (1 - placeless) * (1 - p_no_inlier) / 10:
            mixture[kept_count], kept_count = mixture[h], kept_count + 1
    p_no_inlier, misled = scale * p_no_inlier, scale * share * all_misled
    return Posterior(
        mixture[:kept_count],
        p_no_inlier,
        misled,
        placeless,
        misled + placeless * (1 - crowd.placeless[2]) + (1 - p_no_inlier - misled - placeless) * crowd.far_share,
        log_likelihood,
        ratio,
        scale * share * some_misled,
    )
