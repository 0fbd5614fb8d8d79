"""The estimators of Ballester et al. for the constant normal model: one sigma per volunteer."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from first72.compiled import kernel
from first72.estimators.base import Answers, Estimator, Profiles
from first72.estimators.uncertainty import MIN_SIGMA
from first72.geo import Floats, Ints

MIN_OVERLAPPING_PHOTOS = 5  # a volunteer with fewer gets the pooled sigma
_MAX_WEIGHT_RATIO = 1000.0
_MIN_VARIANCE_RATIO = 1e-8  # of the pooled variance; keeps the weight finite for a volunteer who only copies
_TOLERANCE = 1e-8


class _FixedPointEstimator(Estimator):
    """Alternates between weighted means and sigmas, starting from equal sigmas.

    Model: a click is normal around the true position, with its volunteer's sigma. Constructors take no arguments.
    """

    max_iterations: ClassVar[int] = 1000
    leave_one_out: ClassVar[bool] = False
    caps_best_weight: ClassVar[bool] = False
    lags_weights: ClassVar[bool] = False
    max_weight_ratio: ClassVar[float] = _MAX_WEIGHT_RATIO

    def learn(self, answers: Answers) -> Profiles:
        if not len(answers.shared.volunteer):
            return super().learn(answers)
        previous, sigma = np.sqrt(self._iterate_variances(answers))
        return (
            _LaggedProfiles(sigma, previous, evidence=answers)
            if self.lags_weights
            else Profiles(sigma, evidence=answers)
        )

    def _iterate_variances(self, answers: Answers) -> tuple[Floats, Floats]:
        """Iterate on `answers` and return the volunteers' variances before and after the last step."""
        starts, volunteer, offsets = answers.shared
        overlap_counts = np.bincount(volunteer, minlength=answers.n_volunteers)
        has_enough_photos = overlap_counts >= MIN_OVERLAPPING_PHOTOS
        dof = answers.dimensions * np.maximum(overlap_counts - self.leave_one_out, 1)
        previous = variance = np.ones(answers.n_volunteers)
        for step in range(self.max_iterations):
            weight = 1 / variance
            if weight.max() > self.max_weight_ratio * weight.min():
                break
            residual_ss = _sum_squared_residuals(starts, volunteer, offsets, weight, self._compute_self_weights(weight))
            pooled = max(residual_ss.sum() / (answers.dimensions * len(volunteer)), MIN_SIGMA**2)
            previous = variance
            variance = np.where(has_enough_photos, np.maximum(residual_ss / dof, _MIN_VARIANCE_RATIO * pooled), pooled)
            if step and np.abs(variance / previous - 1).max() < _TOLERANCE:
                break
        return previous, variance

    def _compute_self_weights(self, weight: Floats) -> Floats:
        """Return, from `weight`, each volunteer's weight in the means from which their residuals are taken."""
        if self.leave_one_out:
            return np.zeros_like(weight)
        return np.minimum(weight, np.partition(weight, -2)[-2]) if self.caps_best_weight else weight


class Direct(_FixedPointEstimator):
    """The constant normal model, with sigmas from the residuals around unweighted means, in one pass."""

    max_iterations = 1


@dataclass
class _LaggedProfiles(Profiles):
    """Profiles that weight clicks by the sigmas before the last iteration."""

    previous_sigma: Floats

    def sigma_at(self, volunteer: Ints, points: Floats) -> Floats:
        return self.previous_sigma[volunteer]


class Iterative(_FixedPointEstimator):
    """The constant normal model, with sigmas from the residuals around weighted means. It overfits the best one."""

    lags_weights = True


class Conservative(_FixedPointEstimator):
    """The constant normal model, with sigmas from the residuals around leave-one-out weighted means."""

    leave_one_out = True
    max_weight_ratio = np.inf


class Conservative2(_FixedPointEstimator):
    """As `Iterative`, but the best volunteer's residuals are computed with the second-largest weight."""

    caps_best_weight = True


@kernel
def _sum_squared_residuals(
    starts: Ints, volunteer: Ints, offsets: Floats, weight: Floats, self_weight: Floats
) -> Floats:
    """Return each volunteer's sum of squared residuals from means under `weight`, with `self_weight` as their own."""
    residual_ss, excluded_weight = np.zeros(len(weight)), weight - self_weight
    for axis in range(len(offsets)):
        x = offsets[axis]
        for photo in range(len(starts) - 1):
            total = moment = 0.0
            for i in range(starts[photo], starts[photo + 1]):
                total += weight[volunteer[i]]
                moment += weight[volunteer[i]] * x[i]
            for i in range(starts[photo], starts[photo + 1]):
                residual_ss[volunteer[i]] += ((total * x[i] - moment) / (total - excluded_weight[volunteer[i]])) ** 2
    return residual_ss
