"""The hit rate of a model's guesses, by stated confidence and order of arrival: equation (14).

A hidden Markov model runs over blocks of measured guesses. Its state is a logistic calibration curve, or the null
state, in which guesses carry no information. The state is occasionally redrawn, so a change is found within a block.
"""

from itertools import product
from typing import Any, NamedTuple

import numpy as np

from first72.estimators.robust import constants as c
from first72.estimators.robust.records import NO_ROW
from first72.geo import Floats, Ints

_LOGITS = np.linspace(-6, 6, 49)  # of the stated confidence, by bin
_BIN_EDGES = 1 / (1 + np.exp(-(_LOGITS[1:] + _LOGITS[:-1]) / 2))
_SLOPES, _INTERCEPTS = np.array(list(product(c.CALIBRATION_SLOPES, c.CALIBRATION_INTERCEPTS))).T
_STATE_PRIOR = np.append(np.full(len(_SLOPES), (1 - c.NULL_STATE_PRIOR) / len(_SLOPES)), c.NULL_STATE_PRIOR)
_HITS, _MISSES = slice(c.HIT_SCALE_COUNT), slice(c.HIT_SCALE_COUNT, None)


class GuessCalibration(NamedTuple):
    """Rates by block of guesses. The default is for an unmeasured model."""

    block_ends: Ints = np.empty(0, np.int64)  # the row at which each block but the last ends
    hit_rates: Floats = np.zeros((1, len(_LOGITS)))  # by block and confidence bin
    informative_rates: Floats = np.zeros(1)  # the probability of any state but the null state

    def get_rates(self, rows: Any, confidence_bins: Any) -> tuple[Floats, Floats]:
        """Return the (hit, miss) rates of the guesses at `rows` of the clicks, which have `confidence_bins`."""
        blocks = self.block_ends.searchsorted(rows, "right")
        hit_rates = self.hit_rates[blocks, confidence_bins]
        return hit_rates, self.informative_rates[blocks] - hit_rates


def get_confidence_bins(confidence: Any) -> Ints:
    """Return the bin of each stated `confidence`; NaN counts as the highest."""
    return _BIN_EDGES.searchsorted(confidence)


def _compute_state_posteriors(likelihoods: Floats) -> Floats:
    """Return each block's state distribution from `likelihoods` by block and state, by the forward-backward method."""
    stay, jump = 1 - c.STATE_CHANGE_RATE, c.STATE_CHANGE_RATE * _STATE_PRIOR
    posteriors, forward, backward = np.empty_like(likelihoods), _STATE_PRIOR, np.ones(len(_STATE_PRIOR))
    for block, likelihood in enumerate(likelihoods):
        posteriors[block] = forward = forward * likelihood
        forward = forward * (stay / forward.sum()) + jump
    for block in range(len(likelihoods) - 1, 0, -1):
        backward = backward * likelihoods[block]
        backward = backward * (stay / (backward @ jump) * c.STATE_CHANGE_RATE) + c.STATE_CHANGE_RATE
        posteriors[block - 1] *= backward
    return stay * posteriors / posteriors.sum(axis=1, keepdims=True) + jump


def fit_calibration(photos: np.ndarray, weights: Floats) -> GuessCalibration:
    """Return the calibration given `photos`, sorted by guess row, and update the scales' `weights` in place by EM.

    The likelihood is conditional on the confidence and the clicks, so it holds however a policy selects photos.
    """
    densities, bins = photos["guess_densities"].astype(float), photos["confidence_bin"]
    # Clicks cannot tell the two finest scales apart, since their own shared offset is uncertain.
    densities[:, 0] = np.where(photos["truth"] == NO_ROW, densities[:, 1], densities[:, 0])
    hit_densities, miss_densities, background = densities[:, _HITS], densities[:, _MISSES], densities[:, -1]
    curves = 1 / (1 + np.exp(-np.outer(_LOGITS - _LOGITS[bins].mean(), _SLOPES) - _INTERCEPTS))
    starts = np.arange(0, len(photos), c.GUESS_BLOCK_SIZE)
    hit, miss = hit_densities @ weights[_HITS] / background, miss_densities @ weights[_MISSES] / background
    ratios = curves[bins] * (hit - miss)[:, None] + miss[:, None]  # to the likelihood in the null state
    likelihoods = np.column_stack([np.multiply.reduceat(ratios, starts), np.ones(len(starts))])
    posteriors = _compute_state_posteriors(likelihoods)[:, :-1]
    calibration = GuessCalibration(photos["guess"][starts[1:]], posteriors @ curves.T, posteriors.sum(axis=1))
    hit_rates, miss_rates = calibration.get_rates(photos["guess"], bins)
    for _ in range(c.EM_STEPS // 3):
        totals = hit_rates * (hit_densities @ weights[_HITS]) + miss_rates * (miss_densities @ weights[_MISSES])
        totals += (1 - hit_rates - miss_rates) * background
        for scales, rates in ((_HITS, hit_rates), (_MISSES, miss_rates)):
            counts = weights[scales] * ((rates / totals) @ densities[:, scales]) + c.PRIOR_GUESS_COUNTS[scales]
            weights[scales] = counts / counts.sum()
    return calibration


def get_prior_weights() -> Floats:
    """Return the prior weights of the scales, normalised separately for hits and for misses."""
    return np.concatenate([c.PRIOR_GUESS_COUNTS[part] / c.PRIOR_GUESS_COUNTS[part].sum() for part in (_HITS, _MISSES)])
