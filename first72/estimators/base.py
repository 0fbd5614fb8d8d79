"""The estimator interface and its input and output types."""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from first72.errors import AgentError
from first72.estimators import uncertainty
from first72.estimators.coordinates import estimate_rounding_variances
from first72.estimators.uncertainty import Offset, Scatter, WeightedMeans
from first72.estimators.variance_components import OverlappingClicks, select_overlapping_clicks
from first72.geo import Floats, Ints

Space = Literal["line", "plane", "globe"]
_MIN_CALIBRATION_CLICKS = 1000


@dataclass(frozen=True)
class Answers:
    """Clicks as arrays, at most one per volunteer and photo. A photo or volunteer may have no click.

    Args:
        photo: Each click's photo index, from 0.
        volunteer: Each click's volunteer index, from 0.
        points: One row per click: one column on a line, two on a plane, three on the globe (`geo.to_xyz`, in km).
        n_photos: The number of photos.
        n_volunteers: The number of volunteers.
        unplaced: Each photo's count of "cannot place" answers, if available.
        known: One row per photo with its true point, or NaN.
        audited: Per photo, whether its known point belongs to an unbiased sample; by default all do.
        guesses: One row per photo with a model's point followed by its stated confidence, or NaN.
    """

    photo: Ints
    volunteer: Ints
    points: Floats
    n_photos: int
    n_volunteers: int
    unplaced: Ints | None = None
    known: Floats | None = None
    audited: NDArray[np.bool_] | None = None
    guesses: Floats | None = None

    @property
    def space(self) -> Space:
        spaces: tuple[Space, ...] = ("line", "plane", "globe")
        return spaces[self.points.shape[1] - 1]

    @property
    def dimensions(self) -> int:
        """The number of independent error axes: 1 on a line, otherwise 2."""
        return min(self.points.shape[1], 2)

    @cached_property
    def shared(self) -> OverlappingClicks:
        return OverlappingClicks(*select_overlapping_clicks(self.photo, self.volunteer, self.points, self.n_photos))

    def group_by_photo(self) -> tuple[Ints, Ints]:
        """Return (order, starts) as `group_rows` does, with each photo's clicks sorted by coordinates, not by row."""
        counts = np.bincount(self.photo, minlength=self.n_photos)
        return np.lexsort((*self.points.T, self.photo)), np.append(0, counts.cumsum())

    def filter_clicks(self, mask: NDArray[np.bool_]) -> Answers:
        """Return these answers with only the clicks where `mask` is true."""
        return self.take_clicks(np.flatnonzero(mask))

    def take_clicks(self, rows: Ints) -> Answers:
        """Return these answers with only the clicks at `rows`, in that order."""
        return replace(self, photo=self.photo[rows], volunteer=self.volunteer[rows], points=self.points.take(rows, 0))

    def select_audited_photos(self) -> Answers | None:
        """Return the clicks on audited known photos, with those photos reindexed from 0; None if there are none."""
        if self.known is None:
            return None
        audited = ~np.isnan(self.known[:, 0]) & (True if self.audited is None else self.audited)
        subset = self.filter_clicks(audited[self.photo])
        photos, photo = np.unique(subset.photo, return_inverse=True)
        if not len(photos):
            return None
        return Answers(photo, subset.volunteer, subset.points, len(photos), self.n_volunteers, known=self.known[photos])

    def compute_means(self, sigmas: Floats) -> WeightedMeans:
        """Return each photo's mean weighted by `sigmas`⁻², one per click; an infinite sigma excludes its click."""
        return uncertainty.compute_weighted_means(self.photo, self.points, sigmas, self.n_photos)

    def fit_scatter(self, sigmas: Floats) -> Scatter:
        """Fit and return the prior on photos' variance factors, relative to `sigmas`, one per click."""
        _, _, clicks, residual_ss = self.compute_means(sigmas)
        return Scatter.from_residuals(residual_ss, self.dimensions * (clicks - 1))


@dataclass
class Profiles:
    """The volunteers' estimated parameters.

    Args:
        sigma: Each volunteer's standard deviation per axis; NaN while it is not identifiable.
        blunder_rate: Each volunteer's probability of an outlier click, if the estimator models it.
    """

    sigma: Floats
    blunder_rate: Floats | None = field(default=None, kw_only=True)
    evidence: Answers | None = field(default=None, kw_only=True, repr=False, compare=False)
    """The training answers, from which the default `locate` calibrates its radii."""
    offset: Offset | None = field(default=None, init=False, repr=False, compare=False)
    """The shared error's parameters, once the default `locate` has fitted it."""

    def sigma_at(self, volunteer: Ints, points: Floats) -> Floats:
        """Return the sigma of each index in `volunteer` at the matching row of `points`."""
        return self.sigma[volunteer]

    @cached_property
    def scatter(self) -> Scatter:
        """The prior on photos' variance factors, fitted with unbiased sigmas because `sigma` may be biased."""
        if self.evidence is None:
            return Scatter()
        if not len(self.evidence.shared.volunteer):
            return Scatter.from_extent(self.evidence.points)
        sample = _sample_calibration_answers(self.evidence)
        unbiased = np.sqrt(sample.shared.estimate_variances(len(self.sigma)))
        return sample.fit_scatter(unbiased[sample.volunteer])._replace(sigma=unbiased)


def _sample_calibration_answers(answers: Answers) -> Answers:
    """Return a sample of the photos in `answers` that leaves each volunteer `_MIN_CALIBRATION_CLICKS` clicks."""
    counts = np.bincount(answers.shared.volunteer)
    share = _MIN_CALIBRATION_CLICKS / counts[counts > 0].min()
    if share > 0.5:
        return answers
    return answers.filter_clicks(
        uncertainty.sample_by_value(np.bincount(answers.photo, answers.points[:, -1]), share)[answers.photo]
    )


class ReviewReason(IntEnum):
    """Why a photo is flagged for review."""

    NONE, NO_CLICK, UNPLACED, REPEATED, MULTIMODAL, SINGLE_CLICK, COPIED, WIDE, OTHER = range(9)


@dataclass(frozen=True)
class Locations:
    """Estimated locations, one row per photo; NaN for a photo without a click.

    Args:
        points: The estimates, in the coordinates of `Answers.points`.
        radius90: The radius that contains the true position with probability 0.9.
        p_within: The probability that the true position is within the requested radius.
        review: Whether the photo is flagged for review.
    """

    points: Floats
    radius90: Floats
    p_within: Floats
    review: NDArray[np.bool_]
    review_reason: Ints | None = field(default=None, kw_only=True)
    """The `ReviewReason` of each flag, if the estimator provides one."""


class Estimator:
    """Base class of estimators, which map answers to locations. Override any of `learn`, `place` and `locate`."""

    def learn(self, answers: Answers) -> Profiles:
        """Estimate the volunteers' parameters. By default every volunteer gets the pooled sigma.

        Args:
            answers: All answers so far.

        Returns:
            Profiles with one row per volunteer.
        """
        _, _, clicks, residual_ss = answers.compute_means(np.ones(len(answers.photo)))
        dof = answers.dimensions * np.maximum(clicks - 1, 0)
        if not dof.any():
            return Profiles(np.full(answers.n_volunteers, np.nan), evidence=answers)
        variance = max(residual_ss.sum() / dof.sum(), uncertainty.MIN_SIGMA**2)
        return Profiles(np.full(answers.n_volunteers, variance**0.5), evidence=answers)

    def place(self, points: Floats, sigmas: Floats) -> Floats:
        """Estimate one photo's location. By default it is the inverse-variance weighted mean.

        Args:
            points: The photo's clicks, one per row.
            sigmas: Each click's sigma.

        Returns:
            One point, in the coordinates of `points`.
        """
        return np.average(points, axis=0, weights=sigmas**-2.0)

    def locate(self, answers: Answers, profiles: Profiles, radius: float) -> Locations:
        """Estimate each photo's location and its uncertainty.

        Args:
            answers: The answers to locate; during a run, only those of the requested photos.
            profiles: The result of an earlier `learn`.
            radius: The distance that `p_within` refers to, in the unit of `answers.points`.

        Returns:
            Locations with one row per photo.

        Raises:
            AgentError: If `place` does not return one point.
        """
        points, means = self._estimate_points(answers, profiles, radius)
        scatter, offset = profiles.scatter, profiles.offset or self._fit_offset(answers, profiles, radius)
        profiles.offset = offset if profiles.evidence else None
        points, radius90, p_within, review = uncertainty.compute_uncertainty(
            points, *means, scatter.scale, scatter.degrees, offset, float(radius)
        )
        if answers.unplaced is not None:
            review |= answers.unplaced >= means[2]
        return Locations(points, radius90, p_within, review)

    def compute_click_sigmas(self, answers: Answers, profiles: Profiles) -> Floats:
        """Return the sigma that `profiles` assigns to each click in `answers`."""
        return profiles.sigma_at(answers.volunteer, answers.points)

    def _estimate_points(self, answers: Answers, profiles: Profiles, radius: float) -> tuple[Floats, WeightedMeans]:
        """Return the location of each photo in `answers`, and the weighted means used for its uncertainty."""
        scatter = profiles.scatter
        sigmas = uncertainty.impute_sigmas(self.compute_click_sigmas(answers, profiles), scatter, radius)
        means = answers.compute_means(sigmas)
        points = means[0] if type(self).place is Estimator.place else self._place_each_photo(answers, sigmas)
        return points, means if scatter.sigma is None else answers.compute_means(scatter.sigma[answers.volunteer])

    def _fit_offset(self, answers: Answers, profiles: Profiles, radius: float) -> Offset:
        """Return the shared error fitted on the known photos in `profiles.evidence`, or else in `answers`."""
        evidence, scatter = profiles.evidence or answers, profiles.scatter
        active_volunteers = np.flatnonzero(np.bincount(evidence.volunteer))
        sigmas = uncertainty.impute_sigmas(
            (profiles.sigma if scatter.sigma is None else scatter.sigma)[active_volunteers], scatter, radius
        )
        rounding_variances = estimate_rounding_variances(evidence.volunteer, evidence.points, evidence.n_volunteers)[
            active_volunteers
        ]
        sigma, rounding = (
            np.median([sigmas, rounding_variances], axis=1).tolist() if len(active_volunteers) else (radius, 0)
        )
        if (audited := evidence.select_audited_photos()) and audited.known is not None:
            means = self._estimate_points(audited, profiles, radius)[1]
            return Offset.from_known_photos(sigma, rounding, means[0] - audited.known, means, scatter)
        return Offset.from_prior(sigma, rounding)

    def _place_each_photo(self, answers: Answers, sigmas: Floats) -> Floats:
        """Call `place` on each photo in `answers` with its clicks' `sigmas`; return one point per photo, or NaN."""
        order, starts = answers.group_by_photo()
        locations = np.full((answers.n_photos, answers.points.shape[1]), np.nan)
        for photo in np.flatnonzero(np.diff(starts)):
            rows = order[starts[photo] : starts[photo + 1]]
            point = self.place(answers.points[rows], sigmas[rows])
            try:
                locations[photo] = np.asarray(point, dtype=float).reshape(locations.shape[1])
            except TypeError, ValueError:
                message = f"must return one point with {locations.shape[1]} coordinates from place(), not {point!r}."
                raise AgentError(message, self) from None
        return locations
