"""The `adaptive` policy without a clock: it allocates the budget to minimise error, under a cap on each load."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from first72.estimators.base import Estimator, Profiles
from first72.estimators.spatial import Spatial
from first72.geo import Floats, Ints
from first72.studies.paper.clockless import estimate_locations
from first72.studies.paper.population import AnswerSampler

_CALIBRATION_SHARES = (0.015, 0.025, 0.04)  # of the budget
_TEAM_SIZE = 3  # the minimum for which pairwise differences identify each sigma
_ALLOCATION_ROUNDS = 2
_THRESHOLD_DECAY = 0.8


@dataclass
class ClocklessAdaptive:
    """Ranks volunteers in calibration rounds, then assigns the best ones so as to equalise precision across photos.

    It uses spatial sigma surfaces, which are flat where the answers show no effect of location.
    """

    max_load: Annotated[float, Field(ge=1)] = 2.0
    estimator: str = "robust"

    def allocate_budget(self, sampler: AnswerSampler, redundancy: int, estimator: Estimator) -> None:
        """Request `redundancy` answers per photo, on average, from `sampler`. `estimator` is unused."""
        budget = sampler.photo_count * redundancy
        # Every photo needs an answer, even if the cap on load would not allow it.
        max_answers = max(
            int(min(self.max_load * budget / sampler.volunteer_count, sampler.photo_count)),
            -(-sampler.photo_count // sampler.volunteer_count),
        )
        allocator = _Allocator(sampler, min(budget, max_answers * sampler.volunteer_count), max_answers)
        allocator.run_calibration_rounds()
        allocator.assign_first_answers()
        for rounds_left in range(_ALLOCATION_ROUNDS, 0, -1):
            allocator.equalize_precision((allocator.budget - sampler.answer_count) // rounds_left)


class _Allocator:
    """Tracks the remaining budget and each volunteer's capacity while answers are allocated."""

    def __init__(self, sampler: AnswerSampler, budget: int, max_answers: int) -> None:
        """Allow `budget` answers from `sampler` in total, and `max_answers` from each volunteer."""
        self.sampler, self.budget = sampler, budget
        self.capacity = np.full(sampler.volunteer_count, max_answers)
        self.is_assigned = np.zeros((sampler.volunteer_count, sampler.photo_count), dtype=bool)
        self.next_photo = 0  # photos are first assigned in index order
        self.finalist_count = min(math.ceil(budget / max_answers), sampler.volunteer_count)

    def run_calibration_rounds(self) -> None:
        """Assign shared photos to teams: first at random, then among the best volunteers by similar rank."""
        sampler = self.sampler
        team_size, spare_budget = min(_TEAM_SIZE, sampler.volunteer_count), self.budget - sampler.photo_count
        for round_index, share in enumerate(_CALIBRATION_SHARES):
            ranked = self._rank_volunteers()[
                : sampler.volunteer_count if round_index == 0 else max(self.finalist_count, team_size)
            ]
            answers_each = max(share * self.budget / len(ranked), 5)
            answers_each = int(
                min(
                    answers_each,
                    spare_budget / 6 / len(ranked),
                    self.capacity.min() / 3,
                    sampler.photo_count * team_size / 4 / len(ranked),
                )
            )
            rank_noise = len(ranked) * (100 if round_index == 0 else 0.3)
            order = np.argsort(
                np.arange(len(ranked)) + rank_noise * sampler.rng.random((answers_each, len(ranked))), axis=1
            )
            included = np.argsort(sampler.rng.random(order.shape), axis=1)[:, len(ranked) % team_size :]
            assigned = ranked[np.take_along_axis(order, np.sort(included, axis=1), axis=1)].ravel()
            self._request_answers(self.next_photo + np.arange(len(assigned)) // team_size, assigned)
            self.next_photo += len(assigned) // team_size

    def assign_first_answers(self) -> None:
        """Assign each unanswered photo to one volunteer, in order of increasing sigma."""
        ranked = self._rank_volunteers()
        unanswered = np.arange(self.next_photo, self.sampler.photo_count)
        self._request_answers(
            unanswered,
            ranked[np.searchsorted(np.cumsum(self.capacity[ranked]), unanswered - self.next_photo, side="right")],
        )

    def equalize_precision(self, answer_count: int) -> None:
        """Request `answer_count` answers greedily, by lowering a threshold on the reduction in expected error."""
        sampler, profiles = self.sampler, self._fit_profiles()
        locations, answers = estimate_locations(sampler, profiles), sampler.get_answers()
        precision = answers.compute_means(profiles.sigma_at(answers.volunteer, locations[answers.photo]))[1]
        weights: dict[int, Floats] = {}
        best_gain = np.where(self.capacity > 0, np.inf, 0)  # gains only decrease, so this is an upper bound
        error = 1 / np.sqrt(precision)
        threshold, ranked = error.max(), np.argsort(profiles.sigma, kind="stable")
        while answer_count and best_gain.any():
            threshold = min(threshold * _THRESHOLD_DECAY, best_gain.max())
            for volunteer in ranked[best_gain[ranked] >= threshold]:
                if volunteer not in weights:
                    weights[volunteer] = 1 / profiles.sigma_at(np.full(sampler.photo_count, volunteer), locations) ** 2
                # The floor ensures that the budget is spent even when all remaining gains underflow.
                gain = np.maximum(error - 1 / np.sqrt(precision + weights[volunteer]), 1e-300)
                gain[self.is_assigned[volunteer]] = 0
                selected = _select_largest(gain, threshold, min(answer_count, self.capacity[volunteer]))
                self._request_answers(selected, np.full(len(selected), volunteer))
                precision[selected] += weights[volunteer][selected]
                error[selected] = 1 / np.sqrt(precision[selected])
                gain[selected], answer_count = 0, answer_count - len(selected)
                best_gain[volunteer] = gain.max() if self.capacity[volunteer] else 0

    def _request_answers(self, photo: Ints, volunteer: Ints) -> None:
        """Request an answer for each pair of indices in `photo` and `volunteer`, and record the assignment."""
        self.sampler.request_answers(photo, volunteer)
        self.is_assigned[volunteer, photo] = True
        np.subtract.at(self.capacity, volunteer, 1)

    def _fit_profiles(self) -> Profiles:
        """Return spatial profiles fitted to the answers so far, or equal sigmas if the fit is undefined."""
        profiles = Spatial().learn(self.sampler.get_answers())
        return Profiles(np.ones(self.sampler.volunteer_count)) if np.isnan(profiles.sigma).any() else profiles

    def _rank_volunteers(self) -> Ints:
        """Return the volunteer indices in order of increasing estimated sigma."""
        return np.argsort(self._fit_profiles().sigma, kind="stable")


def _select_largest(gain: Floats, threshold: float, max_count: int) -> Ints:
    """Return the indices of the at most `max_count` largest values of `gain` that reach `threshold`."""
    candidates = np.flatnonzero(gain >= threshold)
    return (
        candidates
        if len(candidates) <= max_count
        else candidates[np.argpartition(-gain[candidates], max_count)[:max_count]]
    )
