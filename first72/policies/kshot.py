"""K-Shot (Ballester et al.) in continuous time: estimate sigmas per batch, and prefer accurate volunteers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from first72.estimators.base import Estimator
from first72.geo import Floats, Ints
from first72.policies.board import Board, Member, Photo, Wait
from first72.policies.fixed_redundancy import Random
from first72.policies.selection import Batches, Greediness, compute_preferences, estimate_relative_probability

_FIRST_REFIT_ANSWERS = 10
_MAX_COMPETITORS = 50  # the number of online volunteers that a requester is compared with
_MIN_WAIT_MINUTES = 0.25


@dataclass
class KShot(Random):
    """Assigns the first batch at random, then prefers idle volunteers with a small sigma, by `greediness`."""

    greediness: Greediness = 1.1
    batches: Batches = 10
    estimator: str | Estimator = "conservative2"

    def start(self, board: Board) -> None:
        planned_answer_count = min(board.forecast * self.redundancy, math.inf if board.budget is None else board.budget)
        self._batch_size = max(planned_answer_count / self.batches, _FIRST_REFIT_ANSWERS)
        self._next_refit: float = _FIRST_REFIT_ANSWERS
        board.beliefs.next_refit = math.inf
        self._first_answer_hour = math.inf
        self._scored_offer: tuple[Photo, float] | None = None  # the photo and hour of `_scores`
        self._scores: dict[Member, float] = {}
        self._pending_assignment: tuple[Member, Photo] | None = None

    def answered(self, photo: Photo, volunteer: Member, board: Board) -> None:
        self._first_answer_hour = min(self._first_answer_hour, board.hour)
        if board.answers < self._next_refit:
            return
        board.beliefs.refit()
        if board.answers < self._batch_size:
            self._next_refit = min(2 * board.answers, self._batch_size)
        else:  # Batches grow once the answer count exceeds the forecast.
            self._next_refit = board.answers + max(self._batch_size, board.answers / self.batches)

    def choose_volunteer(self, photo: Photo, idle: Sequence[Member], board: Board) -> Member | None:
        # One draw per volunteer fills all the photo's free slots, as in the paper.
        if self._scored_offer != (photo, board.hour) or any(member not in self._scores for member in idle):
            scores = self._compute_preferences(idle, photo, board) * board.rng.random(len(idle))
            self._scored_offer, self._scores = (photo, board.hour), dict(zip(idle, scores.tolist(), strict=True))
        chosen = max(idle, key=self._scores.__getitem__)
        self._pending_assignment = (chosen, photo)
        return chosen

    def choose_photo(self, volunteer: Member, board: Board) -> Photo | Wait | None:
        pending_assignment, self._pending_assignment = self._pending_assignment, None
        if pending_assignment and pending_assignment[0] is volunteer:
            self._queue.add_photo(pending_assignment[1], is_started=True)
            return pending_assignment[1]
        photo = self._find_next_photo(volunteer, board)
        if photo is None or not self._is_budget_scarce(board) or self._draw_admission(volunteer, photo, board):
            return photo
        task_minutes = 60 * volunteer.hours_on_tasks / volunteer.answers if volunteer.answers else 1
        return Wait(max(task_minutes, _MIN_WAIT_MINUTES))

    def has_queued_photos(self) -> bool:
        return super().has_queued_photos()  # also true of this class's choose_photo

    def _find_next_photo(self, volunteer: Member, board: Board) -> Photo | None:
        """Return the next queued photo that `volunteer` is eligible for, or None."""
        return self._queue.find_first(volunteer, self.wants_answer)

    def _is_budget_scarce(self, board: Board) -> bool:
        """Return whether the budget of `board` runs out before the end at the answer rate so far."""
        if board.budget_left is None or board.answers < self._batch_size:
            return False
        return board.budget_left * (board.hour - self._first_answer_hour) <= board.answers * (board.hours - board.hour)

    def _draw_admission(self, volunteer: Member, photo: Photo, board: Board) -> bool:
        """Draw whether `volunteer` gets `photo`, with their selection probability relative to the best one online."""
        competitors = [member for member in islice(board.online.values(), _MAX_COMPETITORS) if member is not volunteer]
        preference = self._compute_preferences([volunteer, *competitors], photo, board)
        return board.rng.random() < estimate_relative_probability(preference, 0, self.redundancy, board.rng)

    def _compute_preferences(self, members: Sequence[Member], photo: Photo, board: Board) -> Floats:
        """Return the selection preference of each of `members` for `photo`; uniform during the first batch."""
        if board.answers < self._batch_size:
            return np.ones(len(members))
        return compute_preferences(
            self._get_sigmas(np.array([member.index for member in members]), photo, board), self.greediness
        )

    def _get_sigmas(self, volunteer_indexes: Ints, photo: Photo, board: Board) -> Floats:
        """Return the estimated sigma in km of each of `volunteer_indexes` for `photo`."""
        return board.beliefs.profiles.sigma[volunteer_indexes]
