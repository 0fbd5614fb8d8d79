"""Estimators that weight all volunteers equally."""

import math

import numpy as np

from first72.compiled import kernel
from first72.estimators import uncertainty
from first72.estimators.base import Answers, Estimator, Profiles
from first72.geo import Floats, Ints

_INLIER_DISTANCE_RATIO = 16.0  # on a line, in typical distances: the farthest click used to fit sigma; half on a plane
_OUTLIER_SIGMAS = 6.0
_OUTLIER_DISTANCE_RATIO = 3.0  # in units of the median distance of the photo's clicks


class Mean(Estimator):
    """The arithmetic mean of a photo's clicks.

    Model: every click is normal around the true position, with one pooled sigma. The constructor takes no arguments.
    """


class Median(Estimator):
    """The geometric median of a photo's clicks, which has a breakdown point of one half.

    Model: as `Mean`, except that a minority of clicks may be outliers, which are excluded from the pooled sigma and the
    radius. The constructor takes no arguments.
    """

    def learn(self, answers: Answers) -> Profiles:
        _, distances, median_distances = _compute_medians(answers.points, *answers.group_by_photo())
        if not median_distances.any():
            return super().learn(answers)
        typical_distance = float(np.median(median_distances[median_distances > 0]))
        inliers = answers.filter_clicks(distances <= _INLIER_DISTANCE_RATIO / answers.dimensions * typical_distance)
        profiles, sigma = super().learn(inliers), np.sqrt(inliers.shared.estimate_variances(answers.n_volunteers))
        sigmas = _mask_outliers(
            sigma[answers.volunteer], profiles.sigma[answers.volunteer], distances, median_distances
        )
        profiles.scatter = answers.fit_scatter(sigmas)._replace(sigma=sigma)
        profiles.evidence = answers
        return profiles

    def _estimate_points(
        self, answers: Answers, profiles: Profiles, radius: float
    ) -> tuple[Floats, uncertainty.WeightedMeans]:
        medians, distances, median_distances = _compute_medians(answers.points, *answers.group_by_photo())
        scatter = profiles.scatter
        sigma = profiles.sigma if scatter.sigma is None else scatter.sigma
        sigmas = uncertainty.impute_sigmas(sigma[answers.volunteer], scatter, radius)
        sigmas = _mask_outliers(sigmas, profiles.sigma[answers.volunteer], distances, median_distances)
        return medians, answers.compute_means(sigmas)


def _mask_outliers(sigmas: Floats, pooled_sigmas: Floats, distances: Floats, median_distances: Floats) -> Floats:
    """Return `sigmas`, with infinity for clicks whose `distances` from the median mark them as outliers."""
    threshold = np.maximum(_OUTLIER_DISTANCE_RATIO * median_distances, _OUTLIER_SIGMAS * np.fmax(sigmas, pooled_sigmas))
    return np.where(distances > threshold, np.inf, sigmas)


@kernel
def _compute_medians(points: Floats, order: Ints, starts: Ints) -> tuple[Floats, Floats, Floats]:
    """Return each photo's median of `points`, each click's distance to it, and that distance's median per click."""
    n_photos = len(starts) - 1
    medians = np.zeros((n_photos, points.shape[1]))
    distances = np.empty(len(points))
    median_distances = np.empty(len(points))
    for photo in range(n_photos):
        rows = order[starts[photo] : starts[photo + 1]]
        if len(rows) == 0:
            continue
        clicks = points[rows]
        medians[photo] = clicks[0] + _compute_geometric_median(clicks - clicks[0])
        residuals = np.sqrt(((clicks - medians[photo]) ** 2).sum(axis=1))
        distances[rows] = residuals
        median_distances[rows] = np.sort(residuals)[len(rows) // 2]
    return medians, distances, median_distances


@kernel
def _compute_geometric_median(clicks: Floats) -> Floats:
    """Return the geometric median of `clicks` by Weiszfeld's iteration, treating the nearest click exactly."""
    click_count, axis_count = clicks.shape
    if axis_count == 1:
        sorted_values = np.sort(clicks[:, 0])
        return np.full(1, (sorted_values[(click_count - 1) // 2] + sorted_values[click_count // 2]) / 2)
    centre = clicks.sum(axis=0) / click_count
    if click_count < 3:
        return centre
    residuals, gradient = np.empty(click_count), np.empty(axis_count)
    for _ in range(300):
        for i in range(click_count):
            squared = 0.0
            for axis in range(axis_count):
                squared += (clicks[i, axis] - centre[axis]) ** 2
            residuals[i] = math.sqrt(squared)
        nearest = residuals.argmin()
        gradient[:] = 0
        coincident_count = weight = 0.0
        for i in range(click_count):
            is_coincident = True
            for axis in range(axis_count):
                is_coincident &= clicks[i, axis] == clicks[nearest, axis]
            if is_coincident:
                coincident_count += 1
                continue
            weight += 1 / residuals[i]
            for axis in range(axis_count):
                gradient[axis] += (clicks[i, axis] - clicks[nearest, axis]) / residuals[i]
        if weight == 0:
            break
        squared_gradient = 0.0
        for axis in range(axis_count):
            squared_gradient += gradient[axis] ** 2
        step_size = max(0.0, 1 - coincident_count / math.sqrt(squared_gradient)) / weight
        squared_step = 0.0
        for axis in range(axis_count):
            step = clicks[nearest, axis] + step_size * gradient[axis] - centre[axis]
            centre[axis] += step
            squared_step += step * step
        if math.sqrt(squared_step) * weight < 1e-9:
            break
    return centre
