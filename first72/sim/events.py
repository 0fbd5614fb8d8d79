"""A recorder of what happens to each photo. It wraps a Dispatcher's methods, so an unrecorded run pays nothing."""

from collections.abc import Callable
from math import nan
from typing import Any

import pandas as pd

from first72.dispatch.dispatcher import Dispatcher
from first72.estimators.beliefs import Estimate
from first72.policies.board import Member, Photo, Position

EVENT_COLUMNS = ["hour", "event", "photo", "volunteer", "p_within", "reason"]


class EventRecorder:
    """Collects one row of `EVENT_COLUMNS` per event of the Dispatcher given to `attach`."""

    def __init__(self) -> None:
        self._rows: list[list[Any]] = []
        self._triggers = ["on a request"]  # a stack of the Dispatcher calls in progress, in words

    def attach(self, dispatcher: Dispatcher) -> None:
        """Start recording the events of `dispatcher`."""
        self._dispatcher, self._board = dispatcher, dispatcher.board
        self._wrap_method(dispatcher, "add_photo", self._record_posting, "on posting")
        self._wrap_method(dispatcher, "acquire_lock", lambda photo, member: self._add_row("assigned", photo, member))
        self._wrap_method(dispatcher, "_expire_lock", lambda photo, member: self._add_row("expired", photo, member))
        self._wrap_method(dispatcher, "assign_task", trigger="on a request")
        self._wrap_method(dispatcher, "record_answer", trigger="after an answer")
        self._wrap_method(dispatcher, "record_true_position", lambda photo, _: self._add_row("verified", photo))
        self._wrap_method(dispatcher, "place_photo", self._record_placement)
        self._wrap_method(
            dispatcher, "reopen_photo", lambda photo, reason: self._add_row("reopened", photo, None, reason)
        )
        self._wrap_method(dispatcher, "_run_tick", trigger="on a tick")
        self._wrap_method(dispatcher, "finish_run", trigger="at the end")
        self._wrap_method(self._board, "release", self._record_release)
        self._wrap_method(
            self._board, "give_up", lambda photo: self._add_row("given_up", photo, None, self._describe(photo))
        )
        add_answer = self._board.beliefs.add_answer

        def record_answer(photo_index: int, volunteer_index: int, click: Position | None, *shown: Position) -> None:
            add_answer(photo_index, volunteer_index, click, *shown)  # first, so that p_within includes the answer
            member = dispatcher.members_by_id[dispatcher.volunteer_ids[volunteer_index]]
            self._add_row("answered", self._board.photos[photo_index], member, "click" if click else "cannot place")

        vars(self._board.beliefs)["add_answer"] = record_answer

    def build_table(self) -> pd.DataFrame:
        """Return the recorded events in order of occurrence."""
        table = pd.DataFrame(self._rows, columns=EVENT_COLUMNS, dtype=object)
        return table.convert_dtypes().astype({"hour": float, "event": str, "p_within": float, "reason": str})

    def _wrap_method(
        self, owner: object, name: str, callback: Callable[..., None] | None = None, trigger: str = ""
    ) -> None:
        """Make the method `name` of `owner` pass its arguments to `callback` first, and run under `trigger`."""
        method = getattr(owner, name)

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if callback:
                callback(*args, **kwargs)
            self._triggers.append(trigger or self._triggers[-1])
            result = method(*args, **kwargs)
            self._triggers.pop()
            return result

        setattr(owner, name, wrapper)

    def _add_row(
        self, event: str, photo: Photo, member: Member | None = None, reason: str = "", pin: Estimate | None = None
    ) -> None:
        """Record `event` with the `p_within` of `pin`, or else of the current estimate of `photo`."""
        estimate = pin or (self._board.estimate(photo) if photo.clicks else None)
        self._rows.append(
            [self._board.hour, event, photo.id, member and member.id, estimate.p_within if estimate else nan, reason]
        )

    def _record_posting(self, photo: Photo, parent: Photo | None) -> None:
        self._add_row("posted", photo, None, "known" if photo.known else "")
        if parent:
            self._add_row("merged", photo, None, f"duplicate of {parent}")

    def _record_placement(self, source: Photo, position: Position) -> None:
        original = self._dispatcher.groups.get_original(source)
        self._add_row("placed", original, None, f"at the position of {source}", Estimate(*position, 0, 1))

    def _record_release(self, photo: Photo, at: Estimate | None = None) -> None:
        target = self._dispatcher.policy.precision_target
        reason = self._describe(photo) + (f", for a precision target of {target:g}" if target else "")
        self._add_row("audited" if photo.known else "released", photo, None, reason, at)

    def _describe(self, photo: Photo) -> str:
        """Return what prompted the policy to close `photo`, and the evidence that it had."""
        evidence = f"{len(photo.clicks)} of {len(photo.answers)} answers were clicks"
        return f"{self._triggers[-1]}: {evidence}{', with a guess' if photo.guess else ''}"
