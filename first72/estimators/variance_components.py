"""Unbiased variances from the clicks that share a photo, by restricted maximum likelihood."""

from typing import NamedTuple

import numpy as np

from first72.compiled import kernel
from first72.estimators.grouping import group_rows
from first72.estimators.uncertainty import MIN_SIGMA
from first72.geo import Floats, Ints

_SCORING_ITERATIONS = 6
_DAMPING = 0.7  # volunteers on one photo all correct the same residual, so a full step overshoots


class OverlappingClicks(NamedTuple):
    """The clicks on photos that have at least two, grouped by photo. Only these identify sigma."""

    starts: Ints
    volunteer: Ints
    offsets: Floats  # one row per axis, measured from the photo's first click

    @property
    def dimensions(self) -> int:
        return min(len(self.offsets), 2)

    def estimate_variances(self, n_volunteers: int) -> Floats:
        """Return the variance of each of `n_volunteers`, shrunk towards the pooled variance."""
        residual_ss, dof, _ = _compute_sufficient_statistics(
            self.starts, self.volunteer, self.offsets, np.ones(n_volunteers)
        ).sum(axis=0)
        pooled = max(residual_ss / (self.dimensions * dof), MIN_SIGMA**2)
        return self.estimate_shrunk_variances(self.volunteer, np.full(n_volunteers, pooled))

    def estimate_shrunk_variances(self, key: Ints, prior: Floats) -> Floats:
        """Return a variance per value of `key` by Fisher scoring, under a lognormal prior with median `prior`."""
        log_ratio, prior_variance = np.zeros(len(prior)), 2.0
        for _ in range(_SCORING_ITERATIONS):
            weight = np.exp(-log_ratio) / prior
            residual_ss, dof, information = _compute_sufficient_statistics(self.starts, key, self.offsets, weight).T
            information = information * self.dimensions / 2
            score = (weight * residual_ss - self.dimensions * dof) / 2 - log_ratio / prior_variance
            # Newton step in the variance; in its logarithm, small variances converge slowly.
            log_ratio += np.log1p(np.maximum(score / (information / _DAMPING + 1 / prior_variance), -0.9))
            shrinkage = information / (information + 1 / prior_variance)
            prior_variance = (log_ratio @ log_ratio + 1) / (shrinkage.sum() + 1)
        return prior * np.exp(log_ratio)


@kernel
def select_overlapping_clicks(photo: Ints, volunteer: Ints, points: Floats, n_photos: int) -> tuple[Ints, Ints, Floats]:
    """Return the fields of `OverlappingClicks` for the clicks given by `photo`, `volunteer` and `points`."""
    order, starts = group_rows(photo, n_photos)
    kept_starts, kept_volunteer = np.zeros(n_photos + 1, np.uint32), np.empty(len(photo), np.uint32)
    offsets = np.empty((points.shape[1], len(photo)))
    photo_count = row_count = 0
    for photo_index in range(n_photos):
        if starts[photo_index + 1] - starts[photo_index] < 2:
            continue
        for i in range(starts[photo_index], starts[photo_index + 1]):
            kept_volunteer[row_count] = volunteer[order[i]]
            for axis in range(points.shape[1]):
                offsets[axis, row_count] = points[order[i], axis] - points[order[starts[photo_index]], axis]
            row_count += 1
        photo_count += 1
        kept_starts[photo_count] = row_count
    # Unsigned indexes avoid numba's wraparound check in the inner loops.
    return kept_starts[: photo_count + 1], kept_volunteer[:row_count], offsets  # type: ignore[return-value]


@kernel
def _compute_sufficient_statistics(starts: Ints, key: Ints, offsets: Floats, weight: Floats) -> Floats:
    """Return, per `key`, the sums of squared residuals under `weight`, of degrees of freedom and of their squares."""
    statistics = np.zeros((len(weight), 3))
    for axis in range(len(offsets)):
        x = offsets[axis]
        for photo_index in range(len(starts) - 1):
            total = moment = 0.0
            for i in range(starts[photo_index], starts[photo_index + 1]):
                total += weight[key[i]]
                moment += weight[key[i]] * x[i]
            variance = 1 / total
            for i in range(starts[photo_index], starts[photo_index + 1]):
                k = key[i]
                statistics[k, 0] += (x[i] - moment * variance) ** 2
                if axis == 0:
                    dof = 1 - weight[k] * variance
                    statistics[k, 1] += dof
                    statistics[k, 2] += dof * dof
    return statistics
