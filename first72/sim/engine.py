"""The SimPy driver: one process per volunteer, which requests tasks from the Dispatcher and answers them."""

from collections.abc import Generator
from math import isfinite, nan
from typing import Any

import numpy as np
import simpy
from simpy import Timeout
from simpy.events import NORMAL

from first72.dispatch.core import CAP_REACHED, TICK_HOURS, DispatcherCore
from first72.estimators.beliefs import Estimate
from first72.policies.board import Member, Photo, Wait
from first72.sim.crowd import Attendance, SimulatedCrowd

Process = Generator[simpy.Event, Any, Any]


class Engine:
    def __init__(self, crowd: SimulatedCrowd, dispatcher: DispatcherCore, photo_rows: list[int]) -> None:
        """`photo_rows` holds the world row of each photo in posting order, including those already posted."""
        self.env = simpy.Environment(dispatcher.board.hour)
        self.crowd, self.dispatcher, self.photo_rows = crowd, dispatcher, photo_rows
        self.abandoned_count = 0
        self._wake_events: dict[Member, simpy.Event] = {}
        self._idle_event = self.env.event()
        self._unposted_photos = self._build_unposted_photos()
        self._originals = self._find_detected_originals()
        self._next_sync_hour = 0.0  # no posting or Dispatcher timer is due before this hour

    def run_until(self, until: float) -> None:
        """Run the simulation from the Dispatcher's hour to the hour `until`."""
        dispatcher, processes = self.dispatcher, self.start_processes()
        self.advance_to(until)
        dispatcher.idle.clear()
        dispatcher.on_wake = None
        for process in processes:  # Break reference cycles, so that reference counting frees the run.
            process.close()

    def start_processes(self) -> list[Process]:
        """Take every volunteer offline, then schedule the SimPy processes and return them."""
        env, dispatcher = self.env, self.dispatcher
        dispatcher.idle.clear()
        for member in list(dispatcher.board.online.values()):
            dispatcher.disconnect_volunteer(member)
        self.abandoned_count = len(dispatcher.locks) + len(dispatcher.expired)  # tasks from before this run
        dispatcher.on_wake = lambda member, reply: self._wake_events.pop(member).succeed(reply)
        processes = [
            self._sync_while_idle(),
            self._report_true_positions(),
            *map(self._simulate_volunteer, self.crowd.iter_attendances()),
        ]
        for process in processes:
            env.process(process).callbacks.append(_raise_process_error)
        return processes

    def advance_to(self, hour: float) -> None:
        """Run the started processes, and the Dispatcher's clock, up to `hour`."""
        if hour > self.env.now:
            self.env.run(hour)
        self._sync_dispatcher()

    def _simulate_volunteer(self, volunteer: Attendance) -> Process:
        """Simulate every shift of `volunteer`, as a SimPy process."""
        env, dispatcher, board, crowd = self.env, self.dispatcher, self.dispatcher.board, self.crowd
        row, is_builtin = volunteer.row, volunteer.row not in crowd.custom_volunteers
        task_count = previous_member.answers if (previous_member := dispatcher.members_by_id.get(volunteer.name)) else 0
        for start_hour, end_hour in volunteer.shifts:
            yield (timer := Timeout(env, max(start_hour - env.now, 0)))  # reused for each task, for speed
            if env.now >= end_hour:
                continue
            self._sync_dispatcher()
            member = dispatcher.connect_volunteer(volunteer.name, volunteer.home, volunteer.max_answers)
            while (hour := board.hour) < end_hour:
                photo = dispatcher.assign_task(member)
                if photo is CAP_REACHED:
                    return dispatcher.disconnect_volunteer(member)
                if type(photo) is not Photo:
                    leave_hour = min(end_hour, env.now + volunteer.patience_minutes / 60)
                    if (photo := (yield from self._wait_for_task(member, photo, leave_hour))) is None:
                        break
                    hour = board.hour
                photo_row = self.photo_rows[photo.index]
                if is_builtin and not dispatcher.attachments:  # fast path of the branch below
                    seconds, is_abandoned, lat, lon = crowd.simulate_builtin_task(row, photo_row, task_count)
                else:
                    attachment = dispatcher.attachments.get((photo, member))
                    seconds, is_abandoned, lat, lon = crowd.simulate_task(
                        row, photo_row, task_count, attachment, hour, start_hour
                    )
                task_count += 1
                timer.callbacks = []
                env.schedule(timer, NORMAL, task_hours := seconds / 3600)
                yield timer
                if (hour := hour + task_hours) < self._next_sync_hour:
                    board.hour = hour
                else:
                    self._sync_dispatcher()
                if is_abandoned or not dispatcher.record_answer(photo, member, (lat, lon) if lat == lat else None):
                    self.abandoned_count += 1
            dispatcher.disconnect_volunteer(member)

    def _wait_for_task(self, member: Member, reply: Photo | Wait | None, leave_hour: float) -> Process:
        """Wait, starting from `reply`, until `member` is assigned a photo and return it; or None at `leave_hour`."""
        env = self.env
        while not isinstance(reply, Photo):
            if reply is None:
                reply = yield self._create_wake_event(member, leave_hour)
                self._sync_dispatcher()
                if reply is None:
                    break
            else:
                retry_hour = env.now + reply.minutes / 60
                yield Timeout(env, max(min(retry_hour, leave_hour) - env.now, 0))
                self._sync_dispatcher()
                if retry_hour >= leave_hour:
                    return None
                reply = self.dispatcher.assign_task(member)
        return reply

    def _create_wake_event(self, member: Member, leave_hour: float) -> simpy.Event:
        """Return an event whose value is the Dispatcher's next reply to `member`, or None at `leave_hour`."""
        wake_event = self._wake_events[member] = self.env.event()

        def handle_timeout(_: simpy.Event) -> None:
            if not wake_event.triggered:
                self.dispatcher.cancel_wait(member)
                self._wake_events.pop(member).succeed()

        Timeout(self.env, max(leave_hour - self.env.now, 0)).callbacks.append(handle_timeout)
        if not self._idle_event.triggered:
            self._idle_event.succeed()
        return wake_event

    def _sync_dispatcher(self) -> None:
        """Post the photos that are due and advance the Dispatcher to the SimPy clock, without scheduling an event."""
        dispatcher, photos, hour = self.dispatcher, self._unposted_photos, self.env.now
        board, originals = dispatcher.board, self._originals
        while photos and (posting_hour := photos[-1].hour) <= hour:
            if posting_hour >= dispatcher.next_timer_hour:
                dispatcher.advance_clock(max(posting_hour, board.hour))
            elif posting_hour > board.hour:
                board.hour = posting_hour
            dispatcher.add_photo(photo := photos.pop(), None if originals is None else originals.get(photo))
        if hour >= dispatcher.next_timer_hour:
            dispatcher.advance_clock(hour)
        board.hour, timer_hour = hour, dispatcher.next_timer_hour
        self._next_sync_hour = posting_hour if photos and posting_hour < timer_hour else timer_hour

    def _sync_while_idle(self) -> Process:
        """Synchronise the Dispatcher at each posting and timer while any volunteer is idle, as a SimPy process."""
        while True:
            if self.dispatcher.idle:
                yield Timeout(self.env, max(self._next_sync_hour - self.env.now, 0))
                self._sync_dispatcher()
            else:
                self._idle_event = self.env.event()
                yield self._idle_event

    def _report_true_positions(self) -> Process:
        """Report the true positions of the pins that responders visit, as a SimPy process."""
        board, truth, closed_count = self.dispatcher.board, self.crowd.truth, 0
        delay_hours = np.where(np.isnan(truth["lat"]), nan, self.crowd.world.photos["report_hours"])  # NaN: no report

        def report_position(photo: Photo, row: int, release: tuple[float, int]) -> Process:
            yield Timeout(self.env, max(release[0] + delay_hours[row] - self.env.now, 0))
            self._sync_dispatcher()
            if board.released.get(photo.index) is release and not photo.known:  # else the pin was taken back
                self.dispatcher.record_true_position(photo, (float(truth["lat"][row]), float(truth["lon"][row])))

        has_reports = np.isfinite(delay_hours).any()
        while has_reports:
            for photo in board.closed[closed_count:]:
                row, closed_count = self.photo_rows[photo.index], closed_count + 1
                if isfinite(delay_hours[row]) and (release := board.released.get(photo.index)) and not photo.known:
                    self.env.process(report_position(photo, row, release)).callbacks.append(_raise_process_error)
            yield Timeout(self.env, TICK_HOURS)

    def _build_unposted_photos(self) -> list[Photo]:
        """Return the unposted photos in reverse order of posting."""
        table, first_index = self.crowd.world.photos, len(self.dispatcher.photo_ids)
        rows = np.array(self.photo_rows[first_index:], dtype=int)

        def select_columns(selection: Any, *names: str) -> list[list[Any]]:
            return [table[name].to_numpy()[rows[selection]].tolist() for name in names]

        def select_photos(mask: Any, *names: str) -> Any:
            selection = np.flatnonzero(mask.to_numpy()[rows])
            return zip(map(photos.__getitem__, selection.tolist()), *select_columns(selection, *names), strict=True)

        ids, hours, priorities = select_columns(..., "photo", "hour", "priority")
        photos = list(map(Photo, range(first_index, first_index + len(rows)), hours, priorities, ids, strict=True))
        for photo, lat, lon in select_photos(table["hint_lat"].notna(), "hint_lat", "hint_lon"):
            photo.hint = (lat, lon)
        for photo, lat, lon in select_photos(table["known"], "lat", "lon"):
            photo.known = (lat, lon)
        for photo, lat, lon, confidence in select_photos(
            table["guess_lat"].notna(), "guess_lat", "guess_lon", "guess_confidence"
        ):
            photo.guess = Estimate(lat, lon, nan, confidence)
        if texts := self.crowd.texts:
            for photo, row in zip(photos, rows.tolist(), strict=True):
                photo.text = texts[row]
        return photos[::-1]

    def _find_detected_originals(self) -> dict[Photo, Photo] | None:
        """Return the original of each photo that the platform detects as a duplicate, or None if there is none."""
        table, photos = self.crowd.world.photos, [*self.dispatcher.board.photos, *reversed(self._unposted_photos)]
        original = table["original"].to_numpy()
        rows = np.flatnonzero(table["detected"].to_numpy() & (original >= 0))
        if not len(rows):
            return None
        photos_by_row = dict(zip(self.photo_rows, photos, strict=True))
        pairs = zip(rows.tolist(), original[rows].tolist(), strict=True)
        return {photos_by_row[row]: photos_by_row[original_row] for row, original_row in pairs}


def _raise_process_error(process: simpy.Event) -> None:
    """Raise the original exception of a failed `process`; SimPy would raise a copy, or fail to construct one."""
    if not process.ok:
        raise process.value  # type: ignore[misc]
