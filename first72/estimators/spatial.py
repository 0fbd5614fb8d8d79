"""Spatial OneShot: each volunteer's sigma is a smooth function of position."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from first72.compiled import kernel
from first72.estimators.base import Answers, Estimator, Profiles
from first72.estimators.constant_normal import MIN_OVERLAPPING_PHOTOS
from first72.estimators.uncertainty import Scatter
from first72.geo import Floats, Ints

LINE_REFERENCE_COUNT = 15
MAX_REFERENCES = 48
_CLICKS_PER_REFERENCE = 6  # of a typical click's volunteer
_MAX_CLUSTERED_PHOTOS = 2000
_KERNEL_PRECISION = 3.0  # the kernel is exp(−precision × (distance ÷ spacing of the reference points)²)


@dataclass
class SpatialProfiles(Profiles):
    """`sigma` is each volunteer's constant; `ratios[row[volunteer]]` multiplies it at each reference point."""

    references: Floats
    kappa: float
    row: Ints
    ratios: Floats

    def sigma_at(self, volunteer: Ints, points: Floats) -> Floats:
        points = np.ascontiguousarray(points, dtype=float)
        return self.sigma[volunteer] * _smooth_values(
            self.row[volunteer], points, self.references, self.ratios, self.kappa
        )

    def compute_photo_sigmas(self, answers: Answers) -> Floats:
        """Return the sigma of each click in `answers` at its photo's weighted mean, a less noisy position."""
        locations = answers.compute_means(self.sigma[answers.volunteer])[0]
        return self.sigma_at(answers.volunteer, locations[answers.photo])

    @cached_property
    def scatter(self) -> Scatter:
        return self.evidence.fit_scatter(self.compute_photo_sigmas(self.evidence)) if self.evidence else Scatter()


class Spatial(Estimator):
    """Estimates each volunteer's sigma as a function of position.

    Model: a click is normal around the true position. Its variance at each reference point is lognormal around the
    volunteer's constant, and is smoothed with a Gaussian kernel. The constructor takes no arguments.
    """

    def learn(self, answers: Answers) -> Profiles:
        shared = answers.shared
        if not len(shared.volunteer):
            return super().learn(answers)
        variance = shared.estimate_variances(answers.n_volunteers)
        locations, _, clicks, _ = answers.compute_means(np.sqrt(variance)[answers.volunteer])
        locations, clicks = locations[clicks > 1], clicks[clicks > 1]
        counts = np.bincount(shared.volunteer, minlength=answers.n_volunteers)
        references = _choose_reference_points(locations, float(counts @ counts / counts.sum()))

        # Row 0 is flat, for those with too few photos to have a surface; each keeps one key for their constant.
        has_surface = counts >= MIN_OVERLAPPING_PHOTOS
        row, surface_size = np.where(has_surface, np.cumsum(has_surface), 0), len(references)
        first_key = np.where(has_surface, len(variance) + (row - 1) * surface_size, np.arange(len(variance)))
        cell = np.repeat(_find_nearest_references(locations, references), clicks)
        key = first_key[shared.volunteer] + cell * has_surface[shared.volunteer]
        prior = np.concatenate([variance, np.repeat(variance[has_surface], surface_size)])
        local_ratios = np.sqrt(shared.estimate_shrunk_variances(key.astype(np.uint32), prior) / prior)[len(variance) :]
        ratios = np.concatenate([np.ones(surface_size), local_ratios]).reshape(-1, surface_size)

        constant_sigma = np.sqrt(np.where(has_surface, variance, counts @ variance / counts.sum()))
        return SpatialProfiles(constant_sigma, references, _compute_kappa(references), row, ratios, evidence=answers)

    def compute_click_sigmas(self, answers: Answers, profiles: Profiles) -> Floats:
        return (
            profiles.compute_photo_sigmas(answers)
            if isinstance(profiles, SpatialProfiles)
            else profiles.sigma[answers.volunteer]
        )


def _choose_reference_points(locations: Floats, clicks_per_volunteer: float) -> Floats:
    """Return reference points for `locations`: evenly spaced on a line, otherwise k-means centroids."""
    if locations.shape[1] == 1:
        first, last = np.quantile(locations, [0.01, 0.99])
        return np.linspace(first, last, LINE_REFERENCE_COUNT)[:, None].copy()
    locations = locations[np.lexsort(locations.T)][:: 1 + len(locations) // _MAX_CLUSTERED_PHOTOS].copy()
    reference_count = min(
        max(int(clicks_per_volunteer / _CLICKS_PER_REFERENCE), 12), MAX_REFERENCES, 1 + len(locations) // 4
    )
    references = _initialize_centroids(locations, reference_count)
    for _ in range(6):
        _, cell, cluster_sizes = np.unique(
            _find_nearest_references(locations, references), return_inverse=True, return_counts=True
        )
        references = np.column_stack([np.bincount(cell, axis) / cluster_sizes for axis in locations.T])
    return references


def _initialize_centroids(locations: Floats, reference_count: int) -> Floats:
    """Return up to `reference_count` of `locations` by k-means++ seeding with a golden-ratio sequence."""
    chosen, squared_distances = [0], ((locations - locations[0]) ** 2).sum(axis=1)
    while len(chosen) < reference_count and squared_distances.any():
        total = np.cumsum(squared_distances)
        chosen.append(int(np.searchsorted(total, len(chosen) * 0.6180339887 % 1 * total[-1])))
        squared_distances = np.minimum(squared_distances, ((locations - locations[chosen[-1]]) ** 2).sum(axis=1))
    return locations[chosen]


def _compute_kappa(references: Floats) -> float:
    """Return the Gaussian kernel's coefficient from the median nearest-neighbour spacing of `references`."""
    squared_distances = ((references[:, None] - references) ** 2).sum(axis=2)
    return _KERNEL_PRECISION / float(np.median(np.where(squared_distances > 0, squared_distances, np.inf).min(axis=1)))


@kernel
def _fill_squared_distances(points: Floats, row: int, references: Floats, squared_distances: Floats) -> int:
    """Fill `squared_distances` from `points[row]` to each of `references`; return the index of the nearest."""
    nearest = 0
    for reference in range(len(references)):
        total = 0.0
        for axis in range(points.shape[1]):
            total += (points[row, axis] - references[reference, axis]) ** 2
        squared_distances[reference] = total
        nearest = reference if total < squared_distances[nearest] else nearest
    return nearest


@kernel
def _find_nearest_references(points: Floats, references: Floats) -> Ints:
    """Return the index of the nearest of `references` for each of `points`."""
    nearest, squared_distances = np.empty(len(points), np.int64), np.empty(len(references))
    for i in range(len(points)):
        nearest[i] = _fill_squared_distances(points, i, references, squared_distances)
    return nearest


@kernel
def _smooth_values(row: Ints, points: Floats, references: Floats, values: Floats, kappa: float) -> Floats:
    """Return the kernel average of `values[row[i]]` at each `points[i]`; consecutive equal points reuse weights."""
    smoothed, weights = np.empty(len(row)), np.empty(len(references))
    for i in range(len(row)):
        is_new_point = i == 0
        for axis in range(points.shape[1]):
            is_new_point |= points[i, axis] != points[i - 1, axis]
        if is_new_point:
            min_squared_distance = weights[_fill_squared_distances(points, i, references, weights)]
            for reference in range(len(weights)):
                exponent = kappa * (weights[reference] - min_squared_distance)
                weights[reference] = math.exp(-exponent) if exponent < 20 else 0.0
        total = moment = 0.0
        for reference in range(len(weights)):
            total += weights[reference]
            moment += weights[reference] * values[row[i], reference]
        smoothed[i] = moment / total
    return smoothed
