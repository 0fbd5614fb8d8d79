"""The `adaptive` policy: each answer goes where it adds the most expected right pins."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from math import nan, sqrt
from typing import Literal

from first72.estimators.base import Estimator
from first72.policies.adaptive import constants as c
from first72.policies.adaptive.budget import BudgetPrice
from first72.policies.adaptive.heaps import ANSWERED
from first72.policies.adaptive.queue import GainQueue
from first72.policies.adaptive.target import PrecisionTarget
from first72.policies.base import Chance, Count, Policy, Share
from first72.policies.board import Board, Member, Photo, Wait

_BLANK_PROSPECTS = (nan, 0.0, 0.0, 1.0)


@dataclass
class Adaptive(Policy):
    """Maximises the expected right pins, subject to a mean `p_within` of at least the precision target.

    Args:
        precision: The target, which is never lowered. By default 0.90 while assumed, and 0.95 once checked.
        max_answers: The most answers to one photo.
        estimator: The estimator whose posterior gives the gain from an answer.
        answer_cost: The least gain, in right pins, for which a photo that has an answer gets another.
        order: Whether the newest or the oldest photo goes first, at equal gain and priority.
    """

    precision: Chance | None = None
    max_answers: Count = 12
    estimator: str | Estimator = "robust"
    answer_cost: Share | None = None
    order: Literal["newest", "oldest"] = "newest"

    def reset_queue(self, board: Board) -> None:
        # With order=oldest a pin keeps its value, and age only breaks ties.
        self._queue_by_gain = GainQueue(c.HALF_LIFE_HOURS if self.order == "newest" else -1e6)
        self._target, self._budget = PrecisionTarget(self.precision), BudgetPrice(board.hour)
        self._hold_hours = c.HOLD_SHARE * (board.fresh_hours if self.order == "newest" else board.hours)
        self._known_photos: OrderedDict[Photo, None] = OrderedDict()  # those without an answer
        self._audit_rate = c.AUDIT_RATE if board.budget is None else c.BUDGET_AUDIT_RATE
        self._audit_count = sum(bool(photo.known and photo.answers) for photo in board.photos)
        self._held: list[tuple[float, int]] = []  # a heap of the due hours and indexes of releasable photos
        self._last_chosen: Photo | None = None
        self._checked_p_within = self._next_review_answers = self._next_review_audits = 0.0
        self._review: tuple[Photo | None, Sequence[float], bool] = (None, (), False)
        """The photo under review, its prospects, and whether it is worth another answer."""
        self._update_model(board)

    def has_queued_photos(self) -> bool:
        return bool(self._known_photos) or any(self._queue_by_gain.get_sizes())

    def wants_answer(self, photo: Photo) -> bool:
        return not (photo.under_way or photo.is_exhausted) and len(photo.answers) < self.max_answers

    def choose_photo(self, volunteer: Member, board: Board) -> Photo | Wait | None:
        queue = self._queue_by_gain
        if (last_chosen := self._last_chosen) and last_chosen.under_way:  # A subclass may have declined it.
            queue.remove_photo(last_chosen.index)
        if board.answers > self._next_review_answers:
            self._review_open_photos(board)
        is_audit_due = self._known_photos and self._audit_count < self._audit_rate * sqrt(board.answers)
        if is_audit_due and (photo := self._choose_known_photo(volunteer)):
            return photo
        photo, gain = queue.select_photo(volunteer, board)
        self._last_chosen = photo
        if board.budget is None:
            return photo or self._choose_known_photo(volunteer)
        if photo and not self._budget.admit_request(gain):
            return Wait(max(60 * board.hours_on_tasks / max(board.answers, 1), 1))
        return photo

    def should_release(self, photo: Photo, board: Board) -> bool:
        """Return whether the target allows the pin of `photo`, and no further answer is worth waiting for."""
        _, prospects, is_worth_answer = self._get_assessment(photo, board)
        if not prospects[0] >= self._target.min_p_within:
            return False
        if self._target.is_final or not is_worth_answer:
            return True
        # The pin waits for another answer, but is released in time to be fresh if it still can be.
        first_hour = photo.answers[0].hour
        due_hour = (photo.hour if first_hour < photo.hour + board.fresh_hours else first_hour) + self._hold_hours
        if board.hour < due_hour:
            heappush(self._held, (due_hour, photo.index))
        return board.hour >= due_hour

    def should_give_up(self, photo: Photo, board: Board) -> bool:
        """Return whether `photo` has no position, or has `max_answers` and is still more likely wrong than right."""
        p_within, _, p_placeless, _ = self._get_assessment(photo, board)[1]
        if (1 - p_placeless) * max(photo.priority, 1) < c.PLACELESS_LIMIT:
            return True
        return len(photo.answers) >= self.max_answers and not p_within > c.MIN_P_WITHIN

    def enqueue_photo(self, photo: Photo, board: Board) -> None:
        if not photo.is_open:
            return
        if photo.known and not photo.answers:
            self._known_photos[photo] = None
        elif photo.answers or photo.guess:
            self._assess_photo(photo, board)
        else:
            self._queue_by_gain.update_photo(photo, _BLANK_PROSPECTS, self.wants_answer(photo))

    def review_photo(self, photo: Photo, board: Board) -> None:
        if not photo.answers:
            return self.enqueue_photo(photo, board)
        if photo.known:
            self._known_photos.pop(photo, None)
        self._review = self._assess_photo(photo, board)
        if photo.clicks and self.should_release(photo, board):
            board.release(photo)
            if not photo.known:
                self._target.add_pin(self._review[1][0], len(board.released))
                self._queue_by_gain.set_threshold(self._target.threshold)
        elif self.should_give_up(photo, board):
            board.give_up(photo)
        self._review = (None, (), False)
        if not photo.is_open:
            self._queue_by_gain.remove_photo(photo.index)

    def tick(self, board: Board) -> None:
        self._queue_by_gain.set_hour(board.hour)
        if board.budget is not None:
            self._queue_by_gain.set_budget_price(self._budget.update_price(board))
        if board.beliefs.population.audited_photos > self._next_review_audits:
            self._review_open_photos(board)
        indexes = []
        if (min_p_within := self._target.min_p_within) < self._checked_p_within - c.THRESHOLD_STEP:
            indexes, self._checked_p_within = self._queue_by_gain.find_photos_above(min_p_within), min_p_within
        self._checked_p_within = max(self._checked_p_within, min_p_within)
        while self._held and self._held[0][0] <= board.hour:
            indexes.append(heappop(self._held)[1])
        for index in indexes:
            if (photo := board.photos[index]).is_open and not photo.under_way:
                self.review_photo(photo, board)

    def finish(self, board: Board) -> None:
        """Spend the remaining slack on the most probable of the open photos of `board`."""
        self._target.is_final = True
        self._update_model(board)
        p_withins = {photo: board.beliefs.prospects(photo.index)[0] for photo in board.open.values() if photo.clicks}
        for photo in sorted(p_withins, key=p_withins.__getitem__, reverse=True):
            if p_withins[photo] >= self._target.min_p_within:
                self.review_photo(photo, board)

    def remark(self, board: Board) -> str:
        if self._queue_by_gain.get_sizes()[ANSWERED] <= max(2 * len(board.released), c.MIN_WITHHELD_COUNT):
            return self._target.describe()
        return (
            f"{self._target.describe()} Most answered photos do not reach it yet, and remain estimates. "
            "More answers or known photos, a lower precision or a wider radius would release more pins."
        )

    def _get_assessment(self, photo: Photo, board: Board) -> tuple[Photo | None, Sequence[float], bool]:
        """Return the result of `_assess_photo` for `photo`, reusing it if the photo is under review."""
        return self._review if self._review[0] is photo else self._assess_photo(photo, board)

    def _assess_photo(self, photo: Photo, board: Board) -> tuple[Photo, Sequence[float], bool]:
        """Queue `photo` if it can take an answer. Return it, its prospects, and whether it is worth an answer."""
        prospects = board.beliefs.prospects(photo.index)
        return photo, prospects, self._queue_by_gain.update_photo(photo, prospects, self.wants_answer(photo))

    def _choose_known_photo(self, volunteer: Member) -> Photo | None:
        """Return a waiting known photo for `volunteer`. It is played like any other, so that it audits the pins."""
        for photo in self._known_photos:
            if photo.is_open and not photo.under_way and volunteer.index not in photo.seen_by:
                self._audit_count += 1
                return photo
        return None

    def _update_model(self, board: Board) -> None:
        """Update the target and the lookahead from the estimator of `board`, and schedule the next review."""
        self._target.revise(board, len(self._known_photos))
        self.precision_target, self._checked_p_within = self._target.precision, self._target.min_p_within
        answer_cost = c.DEFAULT_ANSWER_COST if self.answer_cost is None else self.answer_cost
        self._queue_by_gain.set_model(board, answer_cost if board.answers >= c.WARMUP_ANSWERS else 0.0)
        self._queue_by_gain.set_hour(board.hour)
        self._queue_by_gain.set_threshold(self._target.threshold)
        self._next_review_answers = c.REVIEW_GROWTH * board.answers + c.MIN_REVIEW_INTERVAL
        self._next_review_audits = c.REVIEW_GROWTH * board.beliefs.population.audited_photos + c.MIN_REVIEW_INTERVAL

    def _review_open_photos(self, board: Board) -> None:
        """Update the model, and review the open photos of `board` that have an answer or a guess."""
        self._update_model(board)
        for photo in [photo for photo in board.open.values() if (photo.answers or photo.guess) and not photo.under_way]:
            self.review_photo(photo, board)
