"""The expected gain from the next answer to a photo, by a short lookahead from the estimator's posterior.

A pin with probability p of being right pays max(0, p - threshold) / (1 - threshold), which is the Lagrangian of
"the most right pins at the target precision". The gain is the best rate of expected payoff over 1, 2 or 4 more
answers. The lookahead treats a pin's log error as normal, with its mean set to reproduce the posterior's p.
"""

from math import exp, log, sqrt
from typing import Any

import numpy as np

from first72.compiled import inner_kernel
from first72.policies.adaptive import constants as c

# Variances are in units of the squared median sigma. `log_margin` is log(radius / median error of a median click).
_ESTIMATED_FIELDS = (
    *("log_median_sigma", "log_margin", "shared_variance", "difficulty_variance"),
    *("blunder_rate", "max_p_within", "p_placeless", "guess_rate"),
)
MODEL = np.dtype(
    [(name, "f8") for name in ("threshold", "answer_cost", "budget_price", "log_decay", *_ESTIMATED_FIELDS)]
)
LOOKAHEADS = (1, 2, 4)  # in answers
_PROBIT_TO_LOGIT = 1.7


@inner_kernel
def _compute_payoff(p_within: float, model: Any) -> float:
    """Return the smoothed payoff of a photo whose pin is right with probability `p_within`."""
    excess = (p_within - model.threshold) / (1 - model.threshold)
    return (excess + sqrt(excess * excess + c.PAYOFF_SMOOTHING**2)) / 2


@inner_kernel
def _compute_difficulty_variance(click_count: float, model: Any) -> float:
    """Return the posterior variance of a photo's log difficulty after `click_count` clicks."""
    prior = model.difficulty_variance
    return prior / (1 + prior * c.DIFFICULTY_INFORMATION * max(click_count - 1, 0.0))


@inner_kernel
def _expect_payoff(p_cluster: float, log_margin: float, click_count: float, added_clicks: float, model: Any) -> float:
    """Return the payoff at `p_cluster` and `log_margin`, averaged over what `added_clicks` reveal of the difficulty."""
    variance = _compute_difficulty_variance(click_count + added_clicks, model)
    slope = _PROBIT_TO_LOGIT / sqrt(c.LOG_ERROR_VARIANCE + variance)
    miss_odds, limit = exp(-slope * log_margin), p_cluster * model.max_p_within
    # Three-point Gauss-Hermite quadrature.
    step = exp(slope * sqrt(3 * max(_compute_difficulty_variance(click_count, model) - variance, 0.0)))
    payoff = 4 * _compute_payoff(limit / (1 + miss_odds), model)
    payoff += _compute_payoff(limit / (1 + miss_odds * step), model)
    return (payoff + _compute_payoff(limit / (1 + miss_odds / step), model)) / 6


@inner_kernel
def count_answers(step: int, photo: Any) -> float:
    """Return the expected answers to `photo` in lookahead `step`; one without a position is dropped after the first."""
    return 1 + (LOOKAHEADS[step] - 1) * (1 - photo.p_placeless)


@inner_kernel
def compute_gains(
    photo: Any, variance: float, blunder_rate: float, shared_scale: float, model: Any, gains: np.ndarray
) -> float:
    """Fill `gains` with the expected payoff added to `photo` by each lookahead, and return the best gain per answer.

    The first answer has `variance` and `blunder_rate`, and the others come from median volunteers. `shared_scale` is
    the first one's part in the error that everyone shares: below 1 in a home area.
    """
    clicks, p_cluster = photo.click_count, photo.p_cluster
    p_elsewhere = max(1 - photo.p_placeless - p_cluster, 0.0)
    base_margin = model.log_margin - log(photo.difficulty)
    own_variance = shared_variance = best_gain = 0.0
    if p_cluster > 0:
        p_hit = min(max(photo.p_within / p_cluster / model.max_p_within, 0.01), 0.995)
        deviation = sqrt(c.LOG_ERROR_VARIANCE + _compute_difficulty_variance(clicks, model))
        total_variance = exp(2 * (base_margin - log(p_hit / (1 - p_hit)) * deviation / _PROBIT_TO_LOGIT))
        own_variance = max(total_variance - model.shared_variance, c.MIN_OWN_VARIANCE_SHARE * total_variance)
        shared_variance = total_variance - own_variance
    payoff_now, payoff_if_disputed = _compute_payoff(photo.p_within * (clicks > 0), model), _compute_payoff(0.0, model)
    for step in range(len(LOOKAHEADS)):
        others, rate = LOOKAHEADS[step] - 1, model.blunder_rate
        p_others_none, p_others_one = rate**others, others * (1 - rate) * rate ** max(others - 1, 0)
        p_none = blunder_rate * p_others_none
        p_one = (1 - blunder_rate) * p_others_none + blunder_rate * p_others_one
        honest_count, gain = 1 - blunder_rate + others * (1 - rate), payoff_if_disputed - payoff_now
        first_precision = (1 - blunder_rate) / variance
        precision = first_precision + others * (1 - rate)
        scale, click_variance = 1 + (shared_scale - 1) * first_precision / precision, honest_count / precision
        if p_cluster > 0:  # Honest clicks confirm the leading position.
            added = honest_count / (1 - p_none)
            p_confirmed = 1 - min(1 - p_cluster, c.RESIDUAL_RISK) * 0.5**added
            weight = own_variance / (own_variance + click_variance / added)
            new_variance = own_variance * (1 - weight) + shared_variance * (1 - weight + weight * scale) ** 2
            payoff = _expect_payoff(p_confirmed, base_margin - log(new_variance) / 2, max(clicks, 1.0), added, model)
            gain += p_cluster / p_confirmed * (1 - p_none) * (payoff - payoff_if_disputed)
        if others or clicks == 0:  # They find another position: two or more of them, or the photo's first click.
            if others:
                probability = 1 - p_none - p_one
                added = (honest_count - p_one) / probability
                probability, p_found = probability * p_elsewhere, 1 - c.RESIDUAL_RISK * 0.5 ** (added - 1)
            else:
                probability, added = p_elsewhere + photo.p_placeless * model.guess_rate + 1e-9, 1.0
                p_found = (1 - blunder_rate) * (1 - c.RESIDUAL_RISK / 2) * p_elsewhere / probability
            margin = base_margin - log(click_variance / added + model.shared_variance * scale**2) / 2
            gain += probability * (_expect_payoff(p_found, margin, clicks, added, model) - payoff_if_disputed)
        gains[step] = gain
        best_gain = max(best_gain, gains[step] / count_answers(step, photo))
    return best_gain
