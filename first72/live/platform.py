"""The commands of an activation. Each validates its arguments, and changes the state only through journal events."""

import secrets
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import astuple
from hashlib import sha256
from typing import Any

from first72.dispatch.dispatcher import Task
from first72.dispatch.journal_replay import JournalEvent
from first72.errors import InputError
from first72.estimators.beliefs import Estimate
from first72.geo import Extent
from first72.live.journal import Journal
from first72.live.photo_index import OPEN_STATUSES
from first72.live.state import PLAUSIBLE_MARGIN_KM, ActivationState, get_uncertainty
from first72.policies.board import Position

EXTENSION_HOURS = 24  # added to the activation each time the clock reaches its end
OFFLINE_TIMEOUT_HOURS = 10 / 60  # since a volunteer's last request; longer than nearly every task


class NotAssignedError(Exception):
    """A caller referred to a task or an image that is not theirs."""


class ConflictError(Exception):
    """A valid request contradicts the state of the activation."""


class Platform(ActivationState):
    """The activation in `journal`. Commands run at the hour of `advance_clock`; `commit_events` saves them."""

    def __init__(self, journal: Journal) -> None:
        super().__init__(journal)
        self._last_request_hours: OrderedDict[int, float] = OrderedDict()  # by volunteer, earliest first
        with ExitStack() as exit_stack:
            exit_stack.enter_context(self.dispatcher.recalling())
            for event in journal.read_events():
                self.apply_event(event)
            self._skip_recorded_decisions()
            self.advance_clock(self.board.hour)
            # A newer policy may decide otherwise on an upgraded activation, so it waits until work resumes.
            self._suspension = exit_stack.pop_all() if journal.settings.get("is_suspended") else None

    def advance_clock(self, hour: float) -> None:
        """Advance to `hour`, extend the activation if it has ended, and take timed-out volunteers offline."""
        dispatcher, request_hours = self.dispatcher, self._last_request_hours
        while hour >= self.board.hours:
            dispatcher.extend(self.board.hours + EXTENSION_HOURS, self.board.hours)
        dispatcher.advance(hour)
        while request_hours and next(iter(request_hours.values())) < hour - OFFLINE_TIMEOUT_HOURS:
            dispatcher.leave(request_hours.popitem(last=False)[0], hour)

    def commit_events(self) -> None:
        """Write all pending events to disk, or raise sqlite3.Error."""
        self.record_decisions()
        self.journal.commit_changes()

    def register_volunteer(self, name: str | None, home: Sequence[float] | None) -> tuple[int, str]:
        """Add a volunteer with `name` and `home` (lat, lon, radius_km). Return their number and token."""
        volunteer, token = len(self.volunteer_names) + 1, secrets.token_urlsafe(16)
        details = {"name": name or "", "home": home, "token_hash": hash_key(token)}
        self.record_event("join", None, volunteer, None, details)
        return volunteer, token

    def request_task(self, volunteer: int) -> tuple[int, Task] | None:
        """Return the number and Task of the current or next task of `volunteer`, or None if there is none."""
        self._resume_policy()
        self._last_request_hours[volunteer] = self.board.hour
        self._last_request_hours.move_to_end(volunteer)
        if (task := self.dispatcher.request(volunteer, self.board.hour) or self._assign_drill_task(volunteer)) is None:
            return None
        if task[:2] not in self.unanswered_task_numbers:
            self.record_decisions()
            self.journal.append_event(JournalEvent("task", task.hour, task.photo, volunteer, get_attached_pin(task)))
            self.register_task(task)
        return self.unanswered_task_numbers[task[:2]], task

    def submit_answer(self, volunteer: int, task_number: int, click: Position | None, irrelevant: bool = False) -> None:
        """Record `click`, or None, as the answer of `volunteer` to `task_number`; a different one conflicts."""
        task = self._get_assigned_task(volunteer, task_number)
        if self.unanswered_task_numbers.get(task[:2]) == task_number:
            self._resume_policy()
            self.record_event("answer", task.photo, volunteer, click, {"irrelevant": True} if irrelevant else {})
        elif click != self.clicks_by_volunteer[volunteer][task_number]:
            raise ConflictError("You have already sent a different answer for this photo, and that one counts.")

    def undo_answer(self, volunteer: int, task_number: int) -> Task:
        """Delete the last answer of `volunteer`, which must be to `task_number`, and return its Task."""
        task = self._get_assigned_task(volunteer, task_number)
        if self.unanswered_task_numbers.get(task[:2]) != task_number:
            if self.last_answered_tasks.get(volunteer) != task_number:
                raise ConflictError("Only your last answer can be undone.")
            index, photo = self.dispatcher.members_by_id[volunteer].index, self.get_photo(task.photo)
            if not any(answer.volunteer == index for answer in self.board.get_all_answers(photo)):
                raise ConflictError("That answer no longer counts, so there is nothing to undo.")
            self.record_event("undo", task.photo, volunteer, get_attached_pin(task))
        return task

    def skip_task(self, volunteer: int, task_number: int) -> None:
        self.dispatcher.skip(self._get_assigned_task(volunteer, task_number))

    def check_position(self, photo_id: str, position: Position) -> None:
        """Raise ConflictError if `position` is far outside the area or, without one, far from the pin of `photo_id`."""
        pin, area = self.feed.by_photo.get(self.get_original_id(photo_id)), self.board.area
        if pin and position == (pin["lat"], pin["lon"]):
            return
        if pin and not self.has_area:
            area = Extent.from_positions([pin["lat"]], [pin["lon"]])
        if (distance_km := area.compute_distance_km(*position)) > PLAUSIBLE_MARGIN_KM:
            lat, lon = position
            is_swapped = abs(lon) <= 90 and area.compute_distance_km(lon, lat) <= PLAUSIBLE_MARGIN_KM
            question = "Are latitude and longitude swapped?" if is_swapped else "Is that right?"
            raise ConflictError(f"{lat:g}, {lon:g} is {distance_km:,.0f} km outside the area. {question}")

    def verify_photo(self, photo_id: str, position: Position, audit: bool = True, publish: bool = False) -> None:
        """Record `position` as the truth for `photo_id`, and move or create its pin.

        `audit` says whether the photo is an unbiased sample. A photo that only measures volunteers is pinned only if
        `publish` is true. A position equal to the pin's only confirms the pin: as ground truth it would imply a crowd
        with zero error.
        """
        self.record_decisions()
        photo_id = self.get_original_id(photo_id)
        pin = self.feed.by_photo.get(photo_id)
        is_crowd_pin = pin and self.dispatcher.get_status(photo_id) == "released"
        if pin and position == (pin["lat"], pin["lon"]):
            if pin["status"] == "released":
                self.record_event("confirm", photo_id)
        elif is_crowd_pin or (self.get_status(photo_id) == "known" and not publish):
            self.record_event("verify", photo_id, None, position, {"audit": audit})
        else:
            self.record_event("place", photo_id, None, position, {"status": "verified"})

    def withdraw_photo(self, photo_id: str) -> None:
        """Remove the pin of `photo_id`, or close the photo without one."""
        self.record_event("withdraw", self.get_original_id(photo_id))

    def reopen_photo(self, photo_id: str) -> None:
        """Return `photo_id` to the volunteers, without its pin and the answers that closed it."""
        self.record_decisions()
        if self.get_status(photo_id := self.get_original_id(photo_id)) == "known":
            raise InputError(f"Photo {photo_id!r:.60} only measures volunteers, and its position is known.")
        if self.get_status(photo_id) not in OPEN_STATUSES:
            self.record_event("reopen", photo_id)

    def split_photo(self, photo_id: str) -> None:
        """Separate the duplicate `photo_id` from its original."""
        if self.get_original_id(photo_id) == photo_id:
            raise InputError(f"Photo {photo_id!r:.60} is not merged into another photo.")
        self.record_event("split", photo_id)
        if photo_id in self.geotagged_ids and self.get_status(photo_id) == "known":
            self.record_event("place", photo_id, None, self.get_photo(photo_id).known, {"status": "geotagged"})

    def set_priority(self, photo_id: str, priority: float) -> None:
        self.get_photo(photo_id)
        self.record_event("priority", photo_id, None, None, {"priority": priority})

    def set_guess(self, photo_id: str, position: Position, confidence: float) -> None:
        """Record a model's `position` and `confidence` for `photo_id`, replacing any earlier guess."""
        self.get_photo(photo_id)
        self.record_event("guess", photo_id, None, position, {"confidence": confidence})

    def set_volunteer_aside(self, volunteer: int, is_set_aside: bool) -> list[str]:
        """Exclude `volunteer` if `is_set_aside`, or else restore them. Return the ids of the retracted pins."""
        if volunteer not in self.dispatcher.members_by_id:
            raise InputError(f"There is no volunteer {volunteer}.")
        self._resume_policy()
        self.record_decisions()
        pinned_ids = [photo_id for photo_id in self.get_answered_ids(volunteer) if photo_id in self.feed.by_photo]
        self.record_event("set_aside", None, volunteer, None, {"aside": is_set_aside})
        return [photo_id for photo_id in pinned_ids if photo_id not in self.feed.by_photo]

    def update_area(self) -> None:
        """Fit the area to the photos' hints and positions, unless a scenario gives it."""
        if self.catalogue.grid_cells and not self.journal.settings["scenario"]:
            self.board.area = self.catalogue.compute_area()
            self.journal.update_settings(area=astuple(self.board.area))

    def record_event(self, kind: str, *fields: Any) -> None:
        """Journal an event of `kind` with the `fields` after its hour, then apply it: a policy error cannot lose it."""
        self.record_decisions()
        self.journal.append_event(event := JournalEvent(kind, self.board.hour, *fields))
        self.apply_event(event)

    def record_decisions(self) -> None:
        """Journal the photos that the Dispatcher has reopened, released or given up since the last call."""
        board, dispatcher = self.board, self.dispatcher
        if (len(board.reopened), len(board.closed)) == self._recorded_counts:
            return
        (reopened_count, closed_count), events = self._recorded_counts, []
        for photo_id, reason in dispatcher.reopened_since(reopened_count):
            if reason in ("set_aside", "undo"):  # The coordinator's reopenings and splits are events already.
                details = {"keep_answers": True, "reason": reason}
                events.append(JournalEvent("reopen", board.hour, photo_id, None, None, details))
        for photo_id, pin in dict(dispatcher.closed_since(closed_count)).items():
            index = self.get_photo(photo_id).index
            if pin and index in board.released:
                hour, answer_count = board.released[index]
                details = get_uncertainty(pin) | {"answers": answer_count, "is_sent": index not in board.unsent}
                events.append(JournalEvent("pin", hour, photo_id, None, pin[:2], details))
            elif index in board.given_up and index not in board.withdrawn:
                events.append(JournalEvent("give_up", board.given_up[index], photo_id))
        self._skip_recorded_decisions()
        for event in events:
            self.journal.append_event(event)
            self.apply_event(event, is_decision=True)

    def _resume_policy(self) -> None:
        if suspension := self._suspension:
            self._suspension = None
            self.journal.update_settings(is_suspended=False)
            suspension.close()

    def _skip_recorded_decisions(self) -> None:
        self._recorded_counts = len(self.board.reopened), len(self.board.closed)

    def _assign_drill_task(self, volunteer: int) -> Task | None:
        """In a drill, assign `volunteer` a known photo that is new to them, closed and least seen first, or None."""
        member = self.dispatcher.members_by_id[volunteer]
        if not self.is_drill or member.is_set_aside or self.board.budget is not None:
            return None
        photos = (photo for photo in map(self.get_photo, self.catalogue.known_ids) if member.index not in photo.seen_by)
        if (photo := min(photos, key=lambda photo: (photo.is_open, len(photo.seen_by)), default=None)) is None:
            return None
        # The policy may want no more answers to a photo, and yet never close it.
        with self.dispatcher.recalling() if photo.is_open else nullcontext():
            return self.dispatcher.assign(volunteer, photo.id, self.board.hour)

    def has_finished_drill(self, volunteer: int) -> bool:
        """Return whether this is a drill, and `volunteer` has been assigned every one of its known photos."""
        index, photo_by_id = self.dispatcher.members_by_id[volunteer].index, self.dispatcher.photos_by_id
        return self.is_drill and all(index in photo_by_id[photo_id].seen_by for photo_id in self.catalogue.known_ids)

    def _get_assigned_task(self, volunteer: int, task_number: int) -> Task:
        """Return the task with `task_number`, or raise NotAssignedError if `volunteer` was not assigned it."""
        if not 0 < task_number <= len(self.tasks) or self.tasks[task_number - 1].volunteer != volunteer:
            raise NotAssignedError(f"Task {task_number} was not assigned to you.")
        return self.tasks[task_number - 1]


def hash_key(key: str) -> str:
    """Return the SHA-256 digest of `key`, an API key or token, in hexadecimal."""
    return sha256(key.encode()).hexdigest()


def get_attached_pin(task: Task) -> Position | None:
    """Return the position that `task` asks the volunteer to confirm, or None."""
    return task.attachment[:2] if isinstance(task.attachment, Estimate) else None
