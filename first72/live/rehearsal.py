"""Connects the SimPy engine to the live platform, so that a scenario's photos and crowd arrive as real ones do."""

from collections.abc import Callable, Hashable
from typing import Any

from first72.dispatch.core import CAP_REACHED, TICK_HOURS
from first72.dispatch.dispatcher import Dispatcher
from first72.live.platform import Platform
from first72.live.schemas import NewPhoto
from first72.policies.board import Member, Photo, Position, Wait
from first72.sim.crowd import SimulatedCrowd
from first72.sim.engine import Engine

POLL_INTERVAL = Wait(minutes=1)  # of a simulated volunteer who has no task


class Rehearsal(Dispatcher):
    """A proxy that forwards the engine's calls to `platform` and `add_photos`, which journal them like any request.

    Its own Board holds only the simulated photos and volunteers of `crowd`, and its own policy is never consulted.
    It starts at `hour`, and reuses the volunteers that `platform` already has under the same names.
    """

    def __init__(
        self, crowd: SimulatedCrowd, platform: Platform, add_photos: Callable[[list[NewPhoto]], object], hour: float
    ) -> None:
        super().__init__("locked", hours=crowd.world.hours)
        self._platform, self._add_photos, self.board.hour = platform, add_photos, hour
        self._photo_ids = [str(photo_id) for photo_id in crowd.world.photos["photo"].tolist()]
        self._simulated_photos: dict[str, Photo] = {}
        self._number_by_name = {name: number for number, name in enumerate(platform.volunteer_names, 1)}
        self._volunteer_numbers: dict[Member, int] = {}
        self._task_numbers: dict[Member, int] = {}  # of unanswered tasks
        self._feed_offset = len(platform.feed.changed_photo_ids)
        self._engine = Engine(crowd, self, list(range(len(self._photo_ids))))
        self._engine.start_processes()

    def run_until(self, hour: float) -> None:
        """Simulate up to `hour`, or up to the end of the scenario if that is earlier."""
        if self.board.hour < (hour := min(hour, self.board.hours)):
            self._engine.advance_to(hour)

    def advance_clock(self, hour: float) -> None:
        """Advance the platform to `hour`. Once per tick, copy its new pins to the Board for responders' reports."""
        self._platform.advance_clock(hour)
        if hour // TICK_HOURS > self.board.hour // TICK_HOURS:
            for photo_id in self._platform.feed.changed_photo_ids[self._feed_offset :]:
                self._feed_offset += 1
                if (photo := self._simulated_photos.get(photo_id)) and photo.index not in self.board.released:
                    self.board.released[photo.index] = (hour, 0)
                    self.board.closed.append(photo)
        self.board.hour = hour

    def add_photo(self, photo: Photo, parent: Photo | None = None) -> None:
        """Post `photo` with its guess, as a duplicate of any `parent`."""
        self._simulated_photos[photo_id := self._photo_ids[photo.index]] = photo
        self.board.photos.append(photo)
        fields: dict[str, Any] = {"photo": photo_id, "priority": photo.priority}
        for prefix, position in (("", photo.known), ("hint_", photo.hint), ("guess_", photo.guess)):
            fields |= {f"{prefix}lat": position[0], f"{prefix}lon": position[1]} if position else {}
        fields["guess_confidence"] = photo.guess and photo.guess.p_within
        fields["duplicate_of"] = parent and self._photo_ids[parent.index]
        self._add_photos([NewPhoto.model_validate(fields)])

    def connect_volunteer(self, name: Hashable, home: Any, max_answers: float | None) -> Member:
        if (member := super().connect_volunteer(name, home, max_answers)) not in self._volunteer_numbers:
            label = f"sim-{name}"
            number = self._number_by_name.get(label) or self._platform.register_volunteer(label, home)[0]
            self._volunteer_numbers[member] = number
        return member

    def assign_task(self, member: Member) -> Photo | Wait:
        """Request a task for `member`, skipping one that they abandoned and any real photo, which they cannot see."""
        volunteer = self._volunteer_numbers[member]
        if abandoned_task_number := self._task_numbers.pop(member, None):
            self._platform.skip_task(volunteer, abandoned_task_number)
        if self._is_at_cap(member):
            return CAP_REACHED
        while assignment := self._platform.request_task(volunteer):
            task_number, task = assignment
            if photo := self._simulated_photos.get(task.photo):
                self._task_numbers[member], self.attachments[photo, member] = task_number, task.attachment
                return photo
            self._platform.skip_task(volunteer, task_number)
        return POLL_INTERVAL

    def record_answer(self, photo: Photo, member: Member, click: Position | None) -> bool:
        del self.attachments[photo, member]
        member.answers += 1
        self._platform.submit_answer(self._volunteer_numbers[member], self._task_numbers.pop(member), click)
        return True

    def record_true_position(self, photo: Photo, position: Position, is_fair_sample: bool = True) -> None:
        self._platform.verify_photo(self._photo_ids[photo.index], position, is_fair_sample)
