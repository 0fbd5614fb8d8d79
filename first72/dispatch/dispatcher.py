"""The public Dispatcher API: external ids, validated arguments and an hour with every call."""

from collections import OrderedDict
from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from heapq import nsmallest
from itertools import chain, compress
from math import inf
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from first72.dispatch import arguments
from first72.dispatch.core import DispatcherCore
from first72.error_attribution import attribute_errors
from first72.errors import InputError, check_integer, check_positive
from first72.estimators.beliefs import Estimate, create_beliefs
from first72.estimators.registry import make_estimator
from first72.geo import Extent, Floats
from first72.policies.base import Policy
from first72.policies.board import Allowlist, Board, Member, Photo, Position
from first72.policies.registry import format_policy_label, make_policy
from first72.streams import create_rng

PIN_COLUMNS = ["lat", "lon", "radius90_km", "p_within", "answers", "hour"]
ESTIMATE_COLUMNS = PIN_COLUMNS[:-1]
ANSWER_COLUMNS = ["lat", "lon", "start_hour", "end_hour"]
MAX_ANSWER_COUNT = 10**12
POLL_TIMEOUT_HOURS = 2 / 60  # assumed: an idle volunteer with no request for this long has stopped polling


class Task(NamedTuple):
    """One photo assigned to one volunteer. No field reveals whether the photo is a known one."""

    photo: Any
    volunteer: Any
    hour: float = 0.0  # of assignment
    text: str = ""
    hint: Position | None = None
    attachment: Any = None  # from the policy; an Estimate is a pin to confirm or correct


class Dispatcher(DispatcherCore):
    """Accepts photos, assigns tasks and releases pins. The caller supplies the time, and no call blocks.

    The clock is monotonic: a call with an earlier `hour` than the previous call runs at the previous hour. Every method
    raises InputError for an invalid argument or unknown id, and AgentError if the policy breaks a rule.

    Args:
        policy: A policy specification string, instance or class.
        area: The area of interest, as an Extent or (south, west, north, east) in degrees.
        hours: The duration of the activation.
        radius_km: The largest error of a right pin.
        seed: The seed of the policy's random generator.
        budget: The maximum number of answers, or None.
        forecast: The expected number of photos, or 0 if unknown.
        fresh_hours: The longest delay from posting to release of a fresh pin.
    """

    def __init__(
        self,
        policy: str | Policy | type[Policy] = "adaptive",
        area: Extent | Sequence[float] = (-90, -180, 90, 180),
        hours: float = 72,
        radius_km: float = 1,
        seed: int = 0,
        *,
        budget: int | None = None,
        forecast: int = 0,
        fresh_hours: float = 3,
    ) -> None:
        policy_instance, self.label, self.seed = make_policy(policy), format_policy_label(policy), seed
        board = Board(
            check_positive("hours", hours),
            arguments.validate_area(area),
            check_integer("forecast", forecast, 0, MAX_ANSWER_COUNT),
            None if budget is None else check_integer("budget", budget, 0, MAX_ANSWER_COUNT),
            create_beliefs(make_estimator(policy_instance.estimator), check_positive("radius_km", radius_km)),
            # Seeded by a draw, so that the generator does not carry the world's own seed to the policy.
            create_rng(int(create_rng(seed, "policy").integers(2**63))),
            check_positive("fresh_hours", fresh_hours),
        )
        self._photos_by_id: dict[Hashable, Photo] = {}
        self._current_tasks: dict[Member, list[Task]] = {}  # the last one is current; only `undo` adds a second
        self._poll_deadlines: OrderedDict[Member, float] = OrderedDict()  # in hours, earliest first
        self._discarded_tasks: dict[Member, list[Photo]] = {}  # the photos on which `reopen` discarded an answer
        with attribute_errors(policy_instance):
            super().__init__(policy_instance, board)

    def post(
        self,
        photo: Hashable,
        hour: float,
        priority: float = 1,
        text: str = "",
        hint: Position | None = None,
        known: Position | None = None,
        *,
        guess: Estimate | None = None,
        duplicate_of: Hashable | None = None,
        only_for: Collection[Hashable] | None = None,
    ) -> None:
        """Add a photo at `hour`.

        Args:
            photo: A new photo id, a string or number.
            hour: Hours since the start.
            priority: A non-negative weight; higher is more urgent.
            text: The caption.
            hint: An approximate (latitude, longitude).
            known: The true (latitude, longitude). A known photo measures volunteers and gets no pin.
            guess: A model's position, with its confidence as `p_within`. Volunteers never see it.
            duplicate_of: The id of an earlier photo of the same picture. The two then share their answers and pin,
                and every call with this photo's id acts on the original.
            only_for: The ids of the only volunteers who may be assigned it, or None for all.

        Raises:
            InputError: `photo` was already posted, or an argument is invalid.
        """
        if arguments.validate_id("photo", photo) in self.photos_by_id:
            raise InputError(f"Photo {photo!r} has been posted already.")
        new_photo = Photo(
            len(self.photo_ids),
            arguments.validate_hour(hour),
            arguments.validate_non_negative("priority", priority),
            photo,
        )
        new_photo.hint, new_photo.known = (
            arguments.validate_position("hint", hint),
            arguments.validate_position("known", known),
        )
        new_photo.text, new_photo.guess = str(text or ""), None if guess is None else arguments.validate_guess(guess)
        parent = None if duplicate_of is None else self._get_photo(duplicate_of)
        if only_for is not None:
            new_photo.seen_by = Allowlist((), (self._get_member(volunteer_id).index for volunteer_id in only_for))
        with self._advance_to(hour):
            self.add_photo(new_photo, parent)

    def set_guess(self, photo: Hashable, estimate: Estimate, hour: float) -> None:
        """Replace the model's guess for `photo` at `hour` with `estimate`, whose `p_within` is its confidence."""
        self._set_field(photo, "guess", arguments.validate_guess(estimate), hour)

    def set_priority(self, photo: Hashable, priority: float, hour: float) -> None:
        """Set the priority of `photo` to the non-negative `priority` at `hour`."""
        self._set_field(photo, "priority", arguments.validate_non_negative("priority", priority), hour)

    def split(self, photo: Hashable, hour: float) -> None:
        """Undo the merge of `photo` at `hour`, or raise InputError if it is not merged. Its reposts stay with it."""
        board, duplicate = self.board, self._get_photo(photo)
        if (original := self.groups.get_original(duplicate)) is duplicate:
            raise InputError(f"Photo {photo!r} is not merged into another photo.")
        with self._advance_to(hour):
            previous_guess = original.guess
            self.groups.split_duplicate(duplicate)
            self.update_photo(original, previous_guess)
            self.update_photo(duplicate, None)
            if duplicate.known:
                board.beliefs.set_known_position(duplicate.index, duplicate.known)
            self.reopen_photo(duplicate, "split")
            placement = board.placed.get(original.index)
            if placement and self.groups.get_original(placement.source) is duplicate:
                del board.placed[original.index]
                self.place_photo(placement.source, placement.position)
                self.reopen_photo(original, "split")
            elif original.guess is not previous_guess and self._is_closed_since(original, duplicate.hour):
                self.reopen_photo(original, "split")  # It may have closed on the other picture's guess.
            for other in (*self.groups.duplicates.get(original, ()), *self.groups.duplicates.get(duplicate, ())):
                self._place_original(other)

    def join(
        self, volunteer: Hashable, hour: float, home: Sequence[float] | None = None, max_answers: float | None = None
    ) -> None:
        """Mark a volunteer online at `hour`.

        Args:
            volunteer: A volunteer id, a string or number.
            home: (latitude, longitude) or (latitude, longitude, radius_km). Used on the first call only.
            max_answers: A cap on their total number of answers.
        """
        volunteer_id, home_area = arguments.validate_id("volunteer", volunteer), arguments.validate_home(home)
        answer_cap = (
            max_answers if max_answers in (None, inf) else arguments.validate_non_negative("max_answers", max_answers)
        )
        with self._advance_to(hour):
            self.connect_volunteer(volunteer_id, home_area, answer_cap)

    def leave(self, volunteer: Hashable, hour: float) -> None:
        """Mark `volunteer` offline at `hour`. Their current task keeps its lock; a reservation is undone."""
        member = self._get_member(volunteer)
        with self._advance_to(hour):
            self.disconnect_volunteer(member)

    def request(self, volunteer: Hashable, hour: float) -> Task | None:
        """Request a task for the volunteer with id `volunteer` at `hour`, and mark them online.

        Returns:
            Their current task, the task reserved for them, or a new one. None if there is none: they are then idle, and
                the policy may reserve a task for them, until they leave or make no request for two minutes.
        """
        member = self._get_member(volunteer)
        with self._advance_to(hour):
            if not self._is_policy_active:
                return None
            self.connect_volunteer(volunteer, None, None)
            for task in [] if member.is_set_aside else reversed(self._current_tasks.get(member, [])):
                photo = self.photos_by_id[task.photo]
                if photo.is_open and (photo, member) in self.locks:
                    return task
            self._poll_deadlines.pop(member, None)
            if reserved_photo := self._collect_reservation(member):
                return self._create_task(reserved_photo, member)
            if self.retry_hours.get(member, 0) > self.board.hour:
                return None
            self._restore_exhausted_photos(member)
            if (reply := self.assign_task(member)) is None:
                self._poll_deadlines[member] = self.board.hour + POLL_TIMEOUT_HOURS
            elif isinstance(reply, Photo):
                return self._create_task(reply, member)
            else:
                self._store_reply(member, reply)
        return None

    def skip(self, task: Task) -> None:
        """Let the volunteer of `task` request another. The lock of `task` remains until it expires."""
        tasks = self._current_tasks.get(self._get_member(task.volunteer), [])
        tasks[:] = [other for other in tasks if other.photo != task.photo]

    def answer(self, task: Task, click: Position | None, hour: float) -> bool:
        """Record an answer at `hour`.

        Args:
            task: The Task that `request` returned.
            click: (latitude, longitude), or None for "cannot place".

        Returns:
            False for a duplicate, or a late answer that exceeds the budget or the volunteer's cap; otherwise True.
        """
        (photo, member), click = self._resolve_task(task), arguments.validate_position("click", click)
        with self._advance_to(hour):
            return self.record_answer(photo, member, click)

    def undo(self, task: Task, hour: float) -> bool:
        """Delete the answer to `task` at `hour`, reopen a photo that closed on it, and make `task` current again.

        Returns:
            False if `task` has no answer, or `reopen` has discarded it; otherwise True.
        """
        board, (photo, member) = self.board, self._resolve_task(task)
        with self._advance_to(hour):
            answer = next((answer for answer in board.get_all_answers(photo) if answer.volunteer == member.index), None)
            if answer is None:
                return False
            self.restore_task(photo, member, answer)
            if task.attachment is not None:
                self.attachments[photo, member] = task.attachment
            self._current_tasks.setdefault(member, []).append(task)
            if self._is_closed_since(photo, answer.hour):
                self.reopen_photo(photo, "undo")
            else:
                self._review_photo(photo)
        return True

    def place(self, photo: Hashable, position: Position, hour: float) -> None:
        """Pin `photo` at `hour` at `position`, from a GPS tag or by hand. This replaces any other pin.

        A known photo still goes to volunteers, to measure them. A placed pin is outside the precision claim.
        """
        source, position = self._get_photo(photo), arguments.require_position("position", position)
        with self._advance_to(hour):
            self.place_photo(source, position)

    def reopen(self, photo: Hashable, hour: float, *, keep_answers: bool = False) -> None:
        """Take back any pin of `photo` at `hour` and return the photo to the volunteers.

        A volunteer whose answer is discarded is assigned the photo again only if no other eligible one is online.

        Args:
            photo: The photo's id. If it is open and has no pin, the call has no effect.
            keep_answers: Whether the policy decides again on the same answers. By default those that closed the photo
                are discarded: all, or only the "cannot place" answers if it had no pin and was withdrawn or given
                up on a majority of them.
        """
        board, original = self.board, self._get_original(photo)
        with self._advance_to(hour):
            had_pin = self.get_pin(photo) is not None or board.withdrawn.get(original.index, False)
            if original.is_open and not had_pin:
                return
            if not keep_answers:
                is_unplaceable = 2 * len(original.clicks) < len(original.answers)
                keeps_clicks = not had_pin and (is_unplaceable or original.index in board.withdrawn)
                for answer in board.get_all_answers(original):
                    if not (keeps_clicks and answer.click):
                        board.remove_answer(original, answer)
                        member = self.members_by_id[self.volunteer_ids[answer.volunteer]]
                        self._discarded_tasks.setdefault(member, []).append(original)
                if had_pin:  # Its known position was the pin, and a known photo would get no new one.
                    original.known = None
            if not original.known:
                board.placed.pop(original.index, None)
            self.reopen_photo(original, "requested")

    def confirm(self, photo: Hashable, hour: float) -> None:
        """Record at `hour` that responders found the pin of `photo` right, so that only `reopen` takes it back."""
        original = self._get_original(photo)
        self.advance(hour)
        if original.index in self.board.released:
            self.confirmed.add(original)

    def verify(self, photo: Hashable, position: Position, hour: float, *, audit: bool = True) -> None:
        """Record the true position of a photo at `hour`.

        Args:
            photo: The photo's id.
            position: The true (latitude, longitude).
            audit: Whether it counts in the precision audit. Pass False if the pin was selected for looking wrong.
        """
        board_photo, true_position = self._get_original(photo), arguments.require_position("position", position)
        with self._advance_to(hour):
            self.record_true_position(board_photo, true_position, audit)

    def set_aside(self, volunteer: Hashable, hour: float, aside: bool = True) -> None:
        """Exclude the answers of `volunteer` and assign them no tasks from `hour` on; `aside=False` reverses that.

        Outside `recalling`, pins that no longer hold are taken back and their photos reopened, as are photos that
        were given up on this volunteer's answers.
        """
        member = self._get_member(volunteer)
        with self._advance_to(hour):
            self.board.set_aside(member, aside)
            self._review_changed_photos()

    def withdraw(self, photo: Hashable, hour: float) -> None:
        """Retract the pin of the photo with id `photo` at `hour`, or close the photo without one if it is open."""
        board, original = self.board, self._get_original(photo)
        with self._advance_to(hour):
            had_pin = self.get_pin(photo) is not None or board.withdrawn.get(original.index, False)
            if board.placed.pop(original.index, None) and original.known:  # A retracted GPS tag measures nobody.
                original.known = None
                board.beliefs.remove_known_position(original.index)
            if original.is_open:
                board.give_up(original)
            elif original.index not in board.given_up:
                if board.clear_closure(original):
                    board.beliefs.withdraw_pin(original.index)
                board.given_up[original.index] = board.hour
            board.withdrawn[original.index] = had_pin

    def advance(self, hour: float) -> None:
        """Advance the clock to `hour`, expiring locks and ticking the policy. Every call with an hour does so first."""
        with self._advance_to(hour):
            pass

    def finish(self, hour: float) -> None:
        """End the activation at `hour`, after the policy's final releases. Later answers change no pin."""
        with self._advance_to(hour):
            self.finish_run()

    def extend(self, hours: float, hour: float) -> None:
        """Set the duration to `hours` at `hour`: call the policy's `finish`, then restart the policy."""
        hours = check_positive("hours", hours)
        with self._advance_to(hour):
            if self._is_policy_active:
                self.policy.finish(self.board)
            self.board.hours = hours
            if self._is_policy_active:
                self._start_policy()

    @contextmanager
    def recalling(self, policy: str | Policy | type[Policy] | None = None) -> Iterator[None]:
        """Return a context manager that suspends the policy while past events are entered, and restarts it on exit.

        Args:
            policy: A replacement policy, or None to keep the current one.

        Raises:
            InputError: `policy` uses a different estimator class.
        """
        if policy is not None:
            successor, estimator_class = make_policy(policy), type(self.board.beliefs.estimator)
            if type(make_estimator(successor.estimator)) is not estimator_class:
                raise InputError(
                    f"{format_policy_label(policy)} cannot take over: its estimator is not {estimator_class.__name__}."
                )
            self.policy, self.label = successor, format_policy_label(policy)
        self._is_policy_active = False
        try:
            yield
        finally:
            if not self.is_finished:
                with attribute_errors(self.policy):
                    self._start_policy()

    def assign(self, volunteer: Hashable, photo: Hashable, hour: float, attachment: Any = None) -> Task:
        """Assign the photo with id `photo` to `volunteer` at `hour`, with `attachment`, and return the Task.

        Raises:
            InputError: The volunteer is ineligible; or the call is outside `recalling` and the photo is not a closed
                known photo.
        """
        member, board_photo = self._get_member(volunteer), self._get_original(photo)
        if self._is_policy_active and (board_photo.is_open or not board_photo.known):
            raise InputError("assign must be called inside `with dispatcher.recalling():`.")
        if board_photo in self._discarded_tasks.get(member, ()):
            self._restore_eligibility(board_photo, member)
        if member.index in board_photo.seen_by and self.reservations.get(member) is not board_photo:
            raise InputError(f"Photo {photo!r} cannot be assigned to volunteer {volunteer!r} again.")
        with self._advance_to(hour):
            self.cancel_wait(member)
            self.acquire_lock(board_photo, member)
        if attachment is not None:
            self.attachments[board_photo, member] = attachment
        return self._create_task(board_photo, member)

    def release(self, photo: Hashable, pin: Estimate, hour: float) -> None:
        """Close the open photo with id `photo` at `hour` with the Estimate `pin`, bypassing the policy."""
        self._get_open_photo(photo)  # validate before the clock moves
        if not (isinstance(pin, Estimate) and arguments.parse_position(pin[:2]) and abs(pin.lon) <= 360):
            raise InputError(f"pin must be a first72.Estimate with a position on the globe, got {pin!r:.60}.")
        self.advance(hour)
        self.board.release(self._get_open_photo(photo), pin)

    def give_up(self, photo: Hashable, hour: float) -> None:
        """Close the open photo with id `photo` at `hour` without a pin, bypassing the policy."""
        self._get_open_photo(photo)  # validate before the clock moves
        self.advance(hour)
        self.board.give_up(self._get_open_photo(photo))

    def closed_since(self, count: int) -> list[tuple[Any, Estimate | None]]:
        """Return (photo id, its current pin or None) for each closure after the first `count`.

        Known photos are included, with the pin that audits the policy. A photo that closes twice appears twice.
        """
        board, photos = self.board, self.board.closed[count:]
        indexes = [photo.index for photo in photos if photo.index in board.released]
        pins = dict(zip(indexes, map(Estimate._make, board.beliefs.get_pins(indexes).tolist()), strict=True))
        return [
            (photo_id := self.photo_ids[photo.index], pins.get(photo.index) or self.get_pin(photo_id))
            for photo in photos
        ]

    def reopened_since(self, count: int) -> list[tuple[Any, str]]:
        """Return (photo id, reason) for each reopening after the first `count`. Each took back any pin."""
        return [(self.photo_ids[entry.photo.index], entry.reason) for entry in self.board.reopened[count:]]

    def get_original(self, photo: Hashable) -> Any:
        """Return the id of the photo that `photo` is merged into, or `photo` itself."""
        return self.photo_ids[self._get_original(photo).index]

    def get_duplicates(self, photo: Hashable) -> list[Any]:
        """Return the ids of the photos that are merged into the original of `photo`, in posting order."""
        return [self.photo_ids[other.index] for other in self.groups.duplicates.get(self._get_original(photo), ())]

    def get_status(self, photo: Hashable) -> str:
        """Return the status of `photo`: open, released, placed, given_up, withdrawn or merged."""
        board, index = self.board, self._get_photo(photo).index
        statuses = ("placed", "open", "released", "withdrawn", "given_up")
        return next((status for status in statuses if index in getattr(board, status)), "merged")

    def get_pin(self, photo: Hashable) -> Estimate | None:
        """Return the pin of `photo` for responders, released or placed, or None."""
        board, index = self.board, self._get_original(photo).index
        if index in board.placed:
            return Estimate(*board.placed[index].position, 0.0, 1.0)
        is_sent = index in board.released and index not in board.unsent
        return Estimate(*board.beliefs.get_pins([index])[0].tolist()) if is_sent else None

    def get_estimate(self, photo: Hashable) -> Estimate | None:
        """Return the unconfirmed position of `photo`; None if it has no click, or is pinned, known or withdrawn."""
        original = self._get_original(photo)
        return self.board.estimate(original) if self._has_estimate(original) else None

    def sample_pins(self, count: int) -> list[Any]:
        """Return the ids of up to `count` unchecked released pins, for responders to report on.

        The sample is uniformly random, so it audits precision fairly. Each photo's rank depends only on the seed.
        """
        board = self.board
        ranks = create_rng(self.seed, "audit sample").random(len(board.photos))
        photos = map(board.photos.__getitem__, board.released)
        indexes = (photo.index for photo in photos if not (photo.known or photo in self.confirmed))
        sample = nsmallest(check_integer("count", count, 0, MAX_ANSWER_COUNT), indexes, key=ranks.item)
        return [self.photo_ids[index] for index in sample]

    def get_pin_rows(self) -> tuple[list[int], Floats]:
        """Return the indexes of the pinned photos in release order, and an array of their `PIN_COLUMNS`."""
        board = self.board
        indexes = [index for index in board.released if index not in board.unsent]
        release_hours, answer_counts = (
            np.fromiter(chain.from_iterable(map(board.released.__getitem__, indexes)), float).reshape(-1, 2).T
        )
        rows = np.column_stack([board.beliefs.get_pins(indexes), answer_counts, release_hours])
        if not board.placed:
            return indexes, rows
        rows = np.vstack([rows, [(*position, 0, 1, 0, hour) for position, hour, _ in board.placed.values()]])
        order = np.argsort(rows[:, -1], kind="stable")
        return np.array([*indexes, *board.placed])[order].tolist(), rows[order]

    def get_estimate_rows(self) -> tuple[list[int], Floats]:
        """Return the indexes of the photos that have an estimate, and an array of their `ESTIMATE_COLUMNS`."""
        is_candidate = np.bincount(np.array(self.answer_log[::6], int), minlength=len(self.board.photos))
        is_candidate[list(self.board.released)] = 0
        candidates = map(self.board.photos.__getitem__, np.flatnonzero(is_candidate).tolist())
        photos = list(filter(self._has_estimate, candidates))
        indexes = [photo.index for photo in photos]
        rows = np.column_stack([self.board.beliefs.get_estimates(indexes), [len(photo.answers) for photo in photos]])
        has_position = np.isfinite(rows[:, 0])
        return list(compress(indexes, has_position)), rows[has_position]

    @property
    def remark(self) -> str:
        """The policy's message to the user, such as why it withholds pins. Usually empty."""
        with attribute_errors(self.policy):
            return str(self.policy.remark(self.board))

    @property
    def pins(self) -> pd.DataFrame:
        """The released and placed pins, in order of time."""
        return self._build_photo_table(*self.get_pin_rows(), PIN_COLUMNS)

    @property
    def estimates(self) -> pd.DataFrame:
        """The unconfirmed position of each photo that has a click and no pin, unless it is known or withdrawn."""
        return self._build_photo_table(*self.get_estimate_rows(), ESTIMATE_COLUMNS)

    @property
    def answers(self) -> pd.DataFrame:
        """Every answer, in order of arrival. "Cannot place" has no position."""
        answer_rows = np.array(self.answer_log).reshape(-1, 6)
        answers = pd.DataFrame(answer_rows[:, 2:], columns=ANSWER_COLUMNS)
        for column_index, (column_name, ids) in enumerate(
            [("photo", self.photo_ids), ("volunteer", self.volunteer_ids)]
        ):
            answers.insert(
                column_index, column_name, _select_ids(ids, answer_rows[:, column_index].astype(int).tolist())
            )
        return answers

    @property
    def photos_by_id(self) -> dict[Hashable, Photo]:
        """The Board's photos by id. Updated lazily, because a simulation never reads it."""
        if (cached_count := len(self._photos_by_id)) < len(self.photo_ids):
            self._photos_by_id.update(zip(self.photo_ids[cached_count:], self.board.photos[cached_count:], strict=True))
        return self._photos_by_id

    @contextmanager
    def _advance_to(self, hour: float) -> Iterator[None]:
        """Return a context manager that advances the clock to `hour` and attributes errors to the policy."""
        hour = max(arguments.validate_hour(hour), self.board.hour)
        with attribute_errors(self.policy):
            while (deadline_hour := next(iter(self._poll_deadlines.values()), inf)) < hour:
                self.advance_clock(max(deadline_hour, self.board.hour))
                self.cancel_wait(self._poll_deadlines.popitem(last=False)[0])
            self.advance_clock(hour)
            yield

    def _restore_exhausted_photos(self, member: Member) -> None:
        """Requeue each open photo on which the answer of `member` was discarded, if no online volunteer is eligible."""
        for photo in filter(attrgetter("is_open"), self._discarded_tasks.get(member, ())):
            eligible = (other for other in self.board.online.values() if other.index not in photo.seen_by)
            is_exhausted = all(other.is_set_aside or self._is_at_cap(other) for other in eligible)
            if is_exhausted and self._restore_eligibility(photo, member):
                self.policy.enqueue_photo(photo, self.board)

    def _restore_eligibility(self, photo: Photo, member: Member) -> bool:
        """Make `member` eligible for `photo` and return True, unless they have an answer or a pending task on it."""
        has_answer = any(answer.volunteer == member.index for answer in self.board.get_all_answers(photo))
        if has_answer or (photo, member) in self.locks or (photo, member) in self.expired:
            return False
        photo.restore_eligibility(member.index)
        self.board.allowlist_index.clear()
        return True

    def _has_estimate(self, photo: Photo) -> bool:
        board, index = self.board, photo.index
        is_decided = index in board.released or index in board.placed or index in board.withdrawn
        return bool(photo.clicks) and not (photo.known or is_decided)

    def _build_photo_table(self, indexes: list[int], rows: Floats, columns: list[str]) -> pd.DataFrame:
        """Return `rows` as a table with `columns`, after a column of the ids of the photos at `indexes`."""
        table = pd.DataFrame(rows, columns=columns).astype({"answers": int})
        table.insert(0, "photo", _select_ids(self.photo_ids, indexes))
        return table

    def _collect_reservation(self, member: Member) -> Photo | None:
        """Return the photo reserved for `member` and restart its lock, or None if there is no valid reservation."""
        if (photo := self.reservations.get(member)) is None:
            return None
        if not photo.is_open or (photo, member) not in self.locks or member.is_set_aside or self._is_at_cap(member):
            self.cancel_wait(member)
            return None
        del self.reservations[member], self.locks[photo, member]
        self.locks[photo, member] = self.board.hour
        return photo

    def _create_task(self, photo: Photo, member: Member) -> Task:
        """Return the Task for `photo`, and store it as the current task of `member`."""
        external_ids = self.photo_ids[photo.index], self.volunteer_ids[member.index]
        task = Task(*external_ids, self.board.hour, photo.text, photo.hint, self.attachments.get((photo, member)))
        self._current_tasks[member] = [task]
        return task

    def _get_photo(self, photo_id: Hashable) -> Photo:
        """Return the Photo with `photo_id`, or raise InputError."""
        if arguments.validate_id("photo", photo_id) not in self.photos_by_id:
            raise InputError(f"Unknown photo {photo_id!r}: it has not been posted.")
        return self.photos_by_id[photo_id]

    def _get_original(self, photo_id: Hashable) -> Photo:
        """Return the Photo that `photo_id` is merged into, or else its own."""
        return self.groups.get_original(self._get_photo(photo_id))

    def _set_field(self, photo_id: Hashable, name: str, value: Any, hour: float) -> None:
        """Set the field `name` of the photo with `photo_id` to `value` at `hour`, and inform the policy."""
        photo, original = self._get_photo(photo_id), self._get_original(photo_id)
        with self._advance_to(hour):
            previous_guess = original.guess
            self.groups.set_field(photo, name, value)
            self.update_photo(original, previous_guess)

    def _resolve_task(self, task: Task) -> tuple[Photo, Member]:
        """Return the Photo and Member of `task`, or raise InputError if it was never assigned."""
        if not isinstance(task, Task):
            raise InputError(f"task must be a Task returned by request, got {task!r:.60}.")
        photo, member = self._get_photo(task.photo), self._get_member(task.volunteer)
        if not (tuple.__contains__(photo.seen_by, member.index) or photo in self._discarded_tasks.get(member, ())):
            raise InputError(f"Photo {task.photo!r} was never assigned to volunteer {task.volunteer!r}.")
        return photo, member

    def _get_open_photo(self, photo_id: Hashable) -> Photo:
        """Return the Photo with `photo_id`, or raise InputError if it is unknown or closed."""
        if not (photo := self._get_original(photo_id)).is_open:
            raise InputError(f"Photo {photo_id!r} has been released or given up already.")
        return photo

    def _get_member(self, volunteer_id: Hashable) -> Member:
        """Return the Member with `volunteer_id`, or raise InputError."""
        if arguments.validate_id("volunteer", volunteer_id) not in self.members_by_id:
            raise InputError(f"Unknown volunteer {volunteer_id!r}: they have not joined.")
        return self.members_by_id[volunteer_id]


def _select_ids(ids: list[Any], indexes: list[int]) -> pd.Series:
    """Return `ids` at `indexes` as a Series; of object dtype if types are mixed, so that large integers stay exact."""
    selected_ids = [ids[index] for index in indexes]
    return pd.Series(selected_ids, dtype=object if len(set(map(type, selected_ids))) > 1 else None)
