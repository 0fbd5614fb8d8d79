"""The simulated volunteers of a world: their shifts, and their response to each task."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property, partial
from inspect import getattr_static
from math import isnan, nan
from typing import Any, NamedTuple

import numpy as np

from first72.compiled import specialize_kernel
from first72.error_attribution import attribute_errors
from first72.errors import AgentError
from first72.estimators.beliefs import Estimate
from first72.scenarios.custom_code import CustomClass
from first72.sim import noise, volunteer_validation
from first72.sim.volunteer import TruePhoto, Volunteer
from first72.sim.world.tables import World
from first72.streams import create_rng

TaskResult = tuple[float, bool, float, float]  # seconds, whether abandoned, and the click: NaN for "cannot place"
_RUNTIME_ATTRIBUTES = ("hour", "shift_start_hour", "tasks", "reads_text")  # attributes that are not traits


class Attendance(NamedTuple):
    """A volunteer's shifts, idle timeout, answer cap and declared home."""

    row: int  # in the world's volunteers
    name: Any
    shifts: list[tuple[float, float]]
    patience_minutes: float
    max_answers: float
    home: tuple[float, float, float] | None


def _build_records(dtype: np.dtype, row_count: int, columns: Any) -> np.ndarray:
    """Return a structured array of `dtype` with `row_count` rows, filled by name from `columns`."""
    records = np.empty(row_count, dtype)
    for name in dtype.names or ():
        records[name] = columns[name]
    return records


class SimulatedCrowd:
    """Indexes photos and volunteers by their rows in `world`. `code` maps a group to its custom Volunteer class."""

    def __init__(
        self, world: World, seed: int, code: Mapping[str, CustomClass] | None = None, texts: Sequence[str] | None = None
    ) -> None:
        self.world, self.texts, self._seed = world, texts, seed
        habits, volunteer_count = world.behaviour, len(world.volunteers)
        self.truth = _build_records(noise.TRUE_PHOTO_DTYPE, len(world.photos), world.photos.assign(reject_seconds=nan))
        if habits.irrelevant_seconds:
            self.truth["reject_seconds"][world.photos["kind"] == "irrelevant"] = habits.irrelevant_seconds
        columns = {name: world.volunteers[name].to_numpy() for name in noise.TRAITS} | asdict(world.extent)
        columns |= dict(zip(("centre_lat", "centre_lon"), world.area.centre, strict=True)) | {
            "key": create_rng(seed, "tasks").bit_generator.random_raw(volunteer_count),
            "task_log_deviation": habits.task_log_deviation if habits.task_time == "lognormal" else nan,
            "tail_degrees": habits.tail_degrees or nan,
            "lookalike_sigma_km": habits.lookalike_sigma_km,
        }
        self.people = _build_records(noise.PERSON_DTYPE, volunteer_count, columns)
        self.simulate_builtin_task = partial(
            specialize_kernel(noise.simulate_task, self.truth, self.people, 0, 0, 0), self.truth, self.people
        )
        self._rows = list(self._iter_rows("volunteer", "group", "patience_minutes", "max_answers"))
        self.custom_volunteers = {
            row: self._create_custom_volunteer(row, code[volunteer_row[1]])
            for row, volunteer_row in enumerate(self._rows)
            if code and volunteer_row[1] in code
        }

    def iter_attendances(self) -> Iterator[Attendance]:
        """Yield an Attendance for each volunteer who has a shift."""
        shifts, table = defaultdict(list), self.world.shifts
        for row, *hours in zip(*(table[key].tolist() for key in ("volunteer", "start_hour", "end_hour")), strict=True):
            shifts[row].append(tuple(hours))
        homes = list(self._iter_rows("home_lat", "home_lon", "home_radius_km"))
        for row, volunteer_shifts in shifts.items():
            (key, _, patience_minutes, max_answers), home = self._rows[row], homes[row]
            if custom_volunteer := self.custom_volunteers.get(row):
                patience_minutes, max_answers = (
                    custom_volunteer.patience_minutes,
                    min(max_answers, custom_volunteer.max_answers),
                )
                home = (custom_volunteer.home_lat, custom_volunteer.home_lon, custom_volunteer.home_radius_km)
            yield Attendance(
                row, key, volunteer_shifts, patience_minutes, max_answers, None if isnan(home[0]) else home
            )

    def simulate_task(
        self, row: int, photo: int, task: int, attachment: Any = None, hour: float = 0, shift_start_hour: float = 0
    ) -> TaskResult:
        """Return (seconds, is_abandoned, lat, lon) for task number `task` of volunteer `row`, on the row `photo`."""
        volunteer = self.custom_volunteers.get(row)
        if volunteer is None:
            attempt = self.simulate_builtin_task(row, photo, task)
            if isinstance(attachment, Estimate) and noise.accepts_shown_pin(self.people, row, task):
                return *attempt[:2], attachment.lat, attachment.lon
            return attempt
        true_photo = TruePhoto._make(
            (*self.truth[photo].item(), self._photo_ids[photo], self.texts[photo] if self.texts else "", attachment)
        )
        volunteer.tasks, volunteer.hour, volunteer.shift_start_hour = task, hour, shift_start_hour
        with attribute_errors(volunteer):
            volunteer_validation.check_traits(volunteer)
            seconds = volunteer_validation.validate_task_seconds(volunteer.task_seconds(true_photo), volunteer)
            if volunteer.abandons(true_photo):
                return seconds, True, nan, nan
            return (
                seconds,
                False,
                *(volunteer_validation.validate_click(volunteer.answer(true_photo), volunteer) or (nan, nan)),
            )

    def get_custom_traits(self) -> dict[int, dict[str, Any]]:
        """Return the public scalar attributes of each custom volunteer, by row."""
        return {
            row: {
                name: value
                for name in dir(volunteer)
                if name[0] != "_" and name not in _RUNTIME_ATTRIBUTES
                if isinstance(value := getattr_static(volunteer, name), str | int | float | np.generic)
            }
            for row, volunteer in self.custom_volunteers.items()
        }

    @cached_property
    def _photo_ids(self) -> list[Any]:
        return self.world.photos["photo"].tolist()

    def _iter_rows(self, *column_names: str) -> Iterator[tuple[Any, ...]]:
        """Return an iterator over the rows of the volunteer table, restricted to `column_names`."""
        return zip(*(self.world.volunteers[name].tolist() for name in column_names), strict=True)

    def _create_custom_volunteer(self, row: int, code: CustomClass) -> Volunteer:
        """Return an instance of `code` whose unset attributes are filled from volunteer `row`."""
        if not issubclass(code.cls, Volunteer):
            raise AgentError("must be a subclass of first72.Volunteer.", code.cls)
        volunteer = code.create_instance()
        traits = {name: float(self.people[name][row]) for name in noise.TRAITS}
        group_attributes = dict(zip(("group", "patience_minutes", "max_answers"), self._rows[row][1:], strict=True))
        with attribute_errors(volunteer):
            for name, value in (traits | group_attributes).items():
                if not hasattr(code.cls, name) and name not in vars(volunteer):
                    setattr(volunteer, name, value)
            volunteer.area, volunteer._person = self.world.extent, self.people[row : row + 1]
            volunteer._truth, volunteer._simulate_task = np.zeros(1, self.truth.dtype), self.simulate_builtin_task.func
            volunteer._stream_name = (self._seed, "custom volunteer", row)
            volunteer_validation.check_traits(volunteer)
        return volunteer
