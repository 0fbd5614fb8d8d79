"""The base class of all policies."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

from pydantic import Field

from first72.estimators.base import Estimator
from first72.policies.board import Board, Member, Photo, Wait
from first72.policies.queues import Order, PhotoQueue

Count = Annotated[int, Field(ge=1, le=1000)]
Chance = Annotated[float, Field(gt=0, lt=1)]
Share = Annotated[float, Field(ge=0, le=1)]


class Policy:
    """Base class of policies. Override any decision or hook; none needs to call `super()`.

    By default it assigns the highest-priority and then the oldest photo, locks one slot for each of `redundancy`
    answers, and releases the pin once they have arrived.
    """

    estimator: str | Estimator = "robust"
    redundancy: int = 3
    order: Order = "oldest"
    lock_minutes: ClassVar[float] = 60
    """The timeout after which an unanswered task loses its lock."""
    reads_text: ClassVar[bool] = True
    """Set to False to skip generating `photo.text`."""
    precision_target: float | None = None
    """The share of right pins that the policy aims at now, or None if it has no target."""

    _queue: PhotoQueue

    def choose_photo(self, volunteer: Member, board: Board) -> Photo | Wait | None:
        """Return an open photo of `board` that `volunteer` has not seen, a Wait, or None to leave them idle."""
        return self._queue.find_first(volunteer, self.wants_answer)

    def choose_volunteer(self, photo: Photo, idle: Sequence[Member], board: Board) -> Member | None:
        """Return the member of `idle` (longest wait first) to pass to `choose_photo` for `photo`, or None."""
        return idle[0]

    def attach(self, photo: Photo, volunteer: Member, board: Board) -> Any:
        """Return any object to show `volunteer` with `photo`. An Estimate is displayed as a pin on their map."""
        return None

    def should_release(self, photo: Photo, board: Board) -> bool:
        """Return whether to release a pin for `photo`. Called after each answer to an open photo that has a click."""
        answer_count = len(photo.answers)
        return (answer_count >= self.redundancy or photo.is_exhausted) and 2 * len(photo.clicks) >= answer_count

    def should_give_up(self, photo: Photo, board: Board) -> bool:
        """Return whether to close `photo` without a pin. Called after each answer that causes no release."""
        return len(photo.answers) >= self.redundancy and 2 * len(photo.clicks) < len(photo.answers)

    def wants_answer(self, photo: Photo) -> bool:
        """Return whether the default `choose_photo` may assign `photo` now."""
        return not photo.under_way or len(photo.answers) + photo.under_way < self.redundancy

    def start(self, board: Board) -> None:
        """Handle the start of the run on `board`, or the takeover of a run in progress."""

    def posted(self, photo: Photo, board: Board) -> None:
        """Handle `photo`, which was just posted or reopened, or was open at takeover."""

    def answered(self, photo: Photo, volunteer: Member, board: Board) -> None:
        """Handle an answer by `volunteer` to `photo`, which may be closed. The estimator is already updated."""

    def abandoned(self, photo: Photo, volunteer: Member, board: Board) -> None:
        """Handle the timeout of the task or reservation of `volunteer` on `photo`. A late answer may still arrive."""

    def tick(self, board: Board) -> None:
        """Handle the timer that fires every five minutes of `board.hour`."""

    def finish(self, board: Board) -> None:
        """Handle the end of the run: the last call in which pins can be released on `board`."""

    def remark(self, board: Board) -> str:
        """Return a status message about `board` for the user, in whole sentences, or an empty string."""
        return ""

    # The queue interface is separate from the hooks above, so that a subclass can override a hook without super().

    def reset_queue(self, board: Board) -> None:
        """Create an empty queue for `board`. Called before `start`."""
        # A subclass may be a frozen dataclass, or use `order` for another purpose.
        order = self.order if self.order in ("newest", "random") else "oldest"
        object.__setattr__(self, "_queue", PhotoQueue(order, board))

    def review_photo(self, photo: Photo, board: Board) -> None:
        """Release the open `photo`, give it up, or queue it. Called after any change to a photo that has answers."""
        if photo.clicks and self.should_release(photo, board):
            board.release(photo)
        elif self.should_give_up(photo, board):
            board.give_up(photo)
        elif self.wants_answer(photo):
            self.enqueue_photo(photo, board)

    def enqueue_photo(self, photo: Photo, board: Board) -> None:
        """Queue `photo`, which is new or changed, needs another answer, or has an expired task. It may be queued."""
        self._queue.add_photo(photo, len(photo.seen_by) > 0)

    def discard_queue(self) -> None:
        """Free the queue after `finish`, so that a retained policy does not reference every photo."""
        vars(self).pop("_queue", None)

    def has_queued_photos(self) -> bool:
        """Return False if `choose_photo` has no photo for any volunteer, so that idle volunteers need not be polled.

        A class that defines this also declares that its `choose_photo` returns only photos for which `wants_answer`
        is true. Neither is assumed of a subclass that overrides `choose_photo` without overriding this method.
        """
        return bool(self._queue.priorities)
