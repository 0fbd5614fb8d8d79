"""Clicks that follow an anchor, which is a hint, a shown pin or another account's click: equation (15).

For each kind of anchor a volunteer is either independent or a follower, who clicks near it at `FOLLOW_RATE`.
"""

from math import exp, log, pi, sqrt
from typing import Any

import numpy as np

from first72.compiled import inner_kernel
from first72.estimators.robust import constants as c
from first72.estimators.robust.mixture import approximate_decay, normal_pdf
from first72.estimators.robust.records import CLICK_ANCHOR, HINT_ANCHOR, NO_ROW, NODE_WEIGHTS, NODES, UNPLACED


@inner_kernel
def _compute_follower_density(click: Any, anchor: int, crowd: Any) -> float:
    """Return the density of `click` if it follows its anchor of kind `anchor`."""
    distance2, density = click.anchor_distance2[anchor], 0.0
    variance = crowd.anchor_variances[anchor]
    if distance2 > c.MAX_MAHALANOBIS2 * variance or click.rounding > variance:  # Rounded clicks coincide by chance.
        return 0.0
    for ratio in c.JITTER_RATIOS:
        density += normal_pdf(distance2, variance * ratio * ratio + 2 * click.rounding, crowd.dimensions)
    return density * crowd.area / len(c.JITTER_RATIOS) / (click.anchor_count if anchor == CLICK_ANCHOR else 1)


@inner_kernel
def compute_prior_density(click: Any, crowd: Any) -> float:
    """Return the prior density of the true position at `click`: the photo map's, or more near an accurate hint."""
    proximity = approximate_decay(click.anchor_distance2[HINT_ANCHOR] / (8 * crowd.typical_variance))
    return max(click.photo_density, proximity * crowd.near_hint_density * crowd.area)


@inner_kernel
def compute_follow_density(click: Any, volunteer: Any, crowd: Any) -> float:
    """Return the odds that `click` follows an anchor times its density if so, given `volunteer`'s other clicks."""
    total = 0.0
    for anchor in range(2):
        density = _compute_follower_density(click, anchor, crowd)
        if density > 0:
            log_odds = volunteer.follower_evidence[anchor] - click.follower_evidence[anchor]
            independent_odds = exp(min(-log_odds - crowd.follower_log_odds[anchor], 50.0))
            total += density * c.FOLLOW_RATE / (1 + independent_odds - c.FOLLOW_RATE)
    return total


@inner_kernel
def bound_follower_sigma(click: Any, volunteer: Any, crowd: Any) -> None:
    """Raise `click.log_sigma` to the widest jitter if `volunteer` is a follower in a group, as occurs only in a run.

    Otherwise a tiny sigma would explain the agreement of one person's accounts as well as following does.
    """
    is_follower = volunteer.follower_evidence[CLICK_ANCHOR] + crowd.follower_log_odds[CLICK_ANCHOR] > 0
    if is_follower and volunteer.group_root != NO_ROW:
        click.log_sigma = max(click.log_sigma, log(crowd.anchor_variances[CLICK_ANCHOR]) / 2 - crowd.log_sigma)


@inner_kernel
def _compute_agreement_density(click: Any, crowd: Any) -> float:
    """Return the density of `click` around its nearest earlier click, if both are inliers of typical volunteers.

    The volunteer's own sigma is not used, because one person's accounts make one another look precise.
    """
    spread = sqrt(crowd.difficulty_variance + crowd.tail_variance + c.SIGMA_VARIANCE / 2)
    density, distance2 = 0.0, click.anchor_distance2[CLICK_ANCHOR]
    median_variance = crowd.typical_variance * (crowd.home_ratio**2 if click.at_home else 1.0)
    for node in range(c.MAX_NODES):
        scale = exp(2 * (click.difficulty_shift + spread * NODES[c.MAX_NODES, node]))
        variance = 2 * (median_variance * scale + click.rounding)
        density += NODE_WEIGHTS[c.MAX_NODES, node] * normal_pdf(distance2, variance, crowd.dimensions)
    return density * crowd.area / click.anchor_count


@inner_kernel
def update_follower_evidence(click: Any, volunteer: Any, crowd: Any) -> None:
    """Recompute `click`'s log likelihood ratios that `volunteer` is a follower, and their sums in `volunteer`."""
    for anchor in range(2):
        # Among many earlier clicks, one is near by chance.
        if click.anchor_distance2[anchor] < np.inf and (anchor == HINT_ANCHOR or click.anchor_count < c.MAX_PEERS):
            ratio = _compute_follower_density(click, anchor, crowd)
            if anchor == HINT_ANCHOR:
                ratio /= crowd.near_hint_density * crowd.area
            else:  # With the uniform density added, a click far from all others is no evidence either way.
                ratio = (ratio + 1) / (_compute_agreement_density(click, crowd) + 1)
            volunteer.follower_evidence[anchor] -= click.follower_evidence[anchor]
            click.follower_evidence[anchor] = log(1 - c.FOLLOW_RATE + c.FOLLOW_RATE * ratio)
            volunteer.follower_evidence[anchor] += click.follower_evidence[anchor]


@inner_kernel
def compute_trust(click: Any, is_known: bool, volunteer: Any) -> float:
    """Return the factor on the claim of `click` alone, which falls while nothing confirms `volunteer`'s clicks.

    If `is_known`, the photo's true position does not count, so that the audit treats it like any other photo.
    """
    if volunteer.last_confirmed_click >= click.ordinal + is_known or volunteer.true_skill[2] > 0:
        return 1.0
    return 1 / (1 + c.DOUBT_GROWTH ** min(click.unconfirmed_excess, 0))


def fit_anchors(clicks: np.ndarray, evidence: np.ndarray, crowd: Any) -> None:
    """Refit `crowd`'s anchor parameters from a sample of `clicks` and the volunteers' follower `evidence`."""
    variance = crowd["typical_variance"]
    crowd["anchor_variances"] = variance * np.square(c.MAX_JITTER_SIGMAS)
    # Independent clicks are about as dense at the hint as between one and two sigmas from it.
    distances2 = clicks["anchor_distance2"][clicks["kind"] < UNPLACED, HINT_ANCHOR] / variance
    ring_share = (((distances2 > 1) & (distances2 < 4)).sum() + 1) / ((distances2 < np.inf).sum() + 10)
    crowd["near_hint_density"] = ring_share / (3 * pi * variance)
    ratios, prior_share = np.exp(evidence.clip(-50, 50)), np.array(c.FOLLOWER_SHARES)
    share = prior_share
    for _ in range(c.EM_STEPS // 3):
        follower_counts = (share * ratios / (1 - share + share * ratios)).sum(axis=0)
        share = (follower_counts + c.PRIOR_FOLLOWERS * prior_share) / (len(ratios) + c.PRIOR_FOLLOWERS)
    crowd["follower_log_odds"] = np.log(share / (1 - share))
