"""A photo's own probability of a gross shared error, which rises with the clicks that dissent: equation (6)."""

from math import exp
from typing import Any

import numpy as np

from first72.compiled import inner_kernel
from first72.estimators.robust import constants as c
from first72.estimators.robust.mixture import compute_distance2, is_copy
from first72.estimators.robust.posterior import Posterior, find_dominant_component


@inner_kernel
def compute_far_ratio(clicks: np.ndarray, rows: np.ndarray, posterior: Posterior, crowd: Any) -> float:
    """Return the factor on the odds of a gross shared error, from the `clicks[rows]` far from the mode of `posterior`.

    It is the posterior mean of a gamma-distributed factor that also multiplies the rate of such clicks. A click counts
    with its volunteer's inlier rate, so that spam has no effect. Copies do not count.
    """
    if len(rows) < 2 or not len(posterior.mixture):
        return 1.0
    lead = posterior.mixture[find_dominant_component(posterior.mixture)]
    min_distance2 = c.DECOY_SIGMAS**2 * exp(2 * crowd.log_sigma)
    click_count, total_weight, dissent_weight = 0, 0.0, 0.0
    for row in rows:
        click = clicks[row]
        if not is_copy(click, crowd):
            weight, dissent_odds = 1 - click.blunder_rate, (compute_distance2(lead, click) / min_distance2) ** 2
            click_count += 1
            total_weight += weight
            dissent_weight += weight * dissent_odds / (1 + dissent_odds)
    if click_count < 2:
        return 1.0
    exposure = total_weight * (1 - 1 / click_count)  # One click defines the mode, and cannot dissent.
    return (c.DISSENT_SHAPE + min(dissent_weight, exposure)) / (c.DISSENT_SHAPE + c.DISSENT_RATE * exposure)


@inner_kernel
def apply_far_ratio(posterior: Posterior, far_ratio: float, crowd: Any) -> Posterior:
    """Return `posterior` with the far share above `BASE_FAR_SHARE` scaled by `far_ratio`. Its mixture is modified."""
    p_no_inlier, misled, placeless = posterior.p_no_inlier, posterior.misled, posterior.placeless
    scale = 1 / (1 + max(crowd.far_share - c.BASE_FAR_SHARE, 0.0) * (far_ratio - 1))
    for h in range(len(posterior.mixture)):
        posterior.mixture[h].weight *= scale
    far = posterior.far + (1 - p_no_inlier - misled - placeless) * (1 - crowd.far_share) * (1 - scale)
    log_likelihood, misleading_ratio = posterior.log_likelihood, posterior.misleading_ratio
    return Posterior(
        posterior.mixture, p_no_inlier, misled, placeless, far, log_likelihood, misleading_ratio, posterior.split
    )
