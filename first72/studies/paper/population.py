"""The paper's populations, on the unit line or square."""

from functools import cache

import numpy as np
lazy from scipy.interpolate import CubicSpline

from first72.estimators.base import Answers, Profiles
from first72.geo import Floats, Ints
from first72.streams import create_rng

MAX_CNM_SIGMA = 0.1
_SAMPLED_LOCATION_COUNT = 200
_KNOT_COUNT = 11
_GRID = np.linspace(0, 1, 2001)


class SyntheticCrowd:
    """The ground truth of one experiment. A seed gives the same volunteers for any number of photos."""

    def __init__(self, model: str, photo_count: int, volunteer_count: int, dimensions: int, seed: int) -> None:
        rng = create_rng(seed, "paper", "volunteers")
        if model == "cnm":
            self._curves = MAX_CNM_SIGMA * (1 - rng.random((volunteer_count, 1)))
        else:
            self._curves = np.array([_draw_sigma_curve(rng) for _ in range(volunteer_count)])
        # The paper has no plane. There, each volunteer's curve runs across the square in a direction of their own.
        direction = rng.standard_normal((volunteer_count, 2)) if dimensions == 2 else np.ones((volunteer_count, 1))
        self._direction = direction / np.abs(direction).sum(axis=1, keepdims=True)
        self.locations = create_rng(seed, "paper", "photos").random((photo_count, dimensions))
        self.sampled_locations = self.locations[:_SAMPLED_LOCATION_COUNT]
        self.sampled_sigmas = tabulate_sigmas(self, volunteer_count, self.sampled_locations)

    def sigma_at(self, volunteer: Ints, points: Floats) -> Floats:
        """Return the true sigma of each index in `volunteer` at the corresponding row of `points`."""
        if self._curves.shape[1] == 1:
            return self._curves[:, 0][volunteer]
        projection = 0.5 + ((points - 0.5) * self._direction[volunteer]).sum(axis=1)
        return self._curves[volunteer, np.rint(projection.clip(0, 1) * (len(_GRID) - 1)).astype(int)]


class AnswerSampler:
    """Samples the answers that a policy requests, without exposing the ground truth."""

    def __init__(self, crowd: SyntheticCrowd, volunteer_count: int, budget: int, seed: int) -> None:
        self.photo_count, dimensions = crowd.locations.shape
        self.volunteer_count = volunteer_count
        self.answer_count = 0
        self.rng = create_rng(seed, "paper", "policy")
        self._crowd = crowd
        self._photo, self._volunteer = np.empty(budget, np.int64), np.empty(budget, np.int64)
        self._points = create_rng(seed, "paper", "noise").standard_normal((budget, dimensions))

    def request_answers(self, photo: Ints, volunteer: Ints) -> Floats:
        """Sample, record and return an answer for each pair of indices in `photo` and `volunteer`."""
        rows, locations = slice(self.answer_count, self.answer_count + len(photo)), self._crowd.locations[photo]
        self._photo[rows], self._volunteer[rows] = photo, volunteer
        self._points[rows] = locations + self._points[rows] * self._crowd.sigma_at(volunteer, locations)[:, None]
        self.answer_count += len(photo)
        return self._points[rows]

    def request_team_answers(self, photos: Ints, teams: Ints) -> None:
        """Sample an answer to each of `photos` from every volunteer in the corresponding row of `teams`."""
        self.request_answers(np.repeat(photos, teams.shape[1]), teams.ravel())

    def get_answers(self) -> Answers:
        """Return the answers sampled so far."""
        rows = slice(self.answer_count)
        return Answers(
            self._photo[rows], self._volunteer[rows], self._points[rows], self.photo_count, self.volunteer_count
        )


def tabulate_sigmas(source: SyntheticCrowd | Profiles, volunteer_count: int, locations: Floats) -> Floats:
    """Return the sigmas of `source` as a matrix of `locations` by `volunteer_count` volunteers."""
    sigmas = source.sigma_at(
        np.tile(np.arange(volunteer_count), len(locations)), np.repeat(locations, volunteer_count, axis=0)
    )
    return sigmas.reshape(len(locations), volunteer_count)


@cache
def _compute_spline_basis() -> Floats:
    """Return the matrix that maps knot values to a cubic spline on the grid."""
    return CubicSpline(np.linspace(0, 1, _KNOT_COUNT), np.eye(_KNOT_COUNT))(_GRID)


def _draw_sigma_curve(rng: np.random.Generator) -> Floats:
    """Draw a GNM volunteer's sigma curve from `rng`. A curve below 0.01 is redrawn with a lower maximum."""
    max_sigma = 0.2
    while True:
        max_sigma *= 0.1 + 0.9 * np.sqrt(rng.random())
        curve = _compute_spline_basis() @ (rng.random(_KNOT_COUNT) * (max_sigma - 0.01) + 0.02)
        if curve.min() >= 0.01:
            return curve
