"""The inputs that both kinds of shift planning share, and the tables that follow from them."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from first72.errors import InputError
from first72.geo import Floats
from first72.scenarios.scenario import Scenario
from first72.sim.world.photos import draw_photos
from first72.studies.runs.policies import LabelledPolicy
from first72.studies.runs.seeds import derive_seeds
from first72.studies.shifts.clock import format_clock_times

MAX_SHIFTS = 500
PHOTO_DRAWS = 16


@dataclass(frozen=True)
class ShiftRequest:
    """The validated arguments of `shifts`."""

    scenario: Scenario
    policy: LabelledPolicy
    shift_hours: float
    zones: list[ZoneInfo]
    seed: int

    def compute_edges(self, step_hours: float) -> Floats:
        """Return the boundary hours of periods of `step_hours`. The last period ends with the scenario."""
        count = ceil(self.scenario.hours / step_hours - 1e-9)
        if count > MAX_SHIFTS:
            raise InputError(f"shift_hours = {step_hours:g} gives {count:,} shifts, above the limit of {MAX_SHIFTS}.")
        return np.append(np.arange(max(count, 1)) * float(step_hours), self.scenario.hours).round(9)

    @cached_property
    def _posting_hours(self) -> Floats:
        """The posting hours of the photos that need a pin, pooled over PHOTO_DRAWS worlds."""
        tables = [draw_photos(self.scenario, seed)[0] for seed in derive_seeds(self.seed, PHOTO_DRAWS, "photos")]
        if not any((photos["lat"].notna() & ~photos["known"]).any() for photos in tables):
            raise InputError(
                "The scenario has no photo that can be placed and needs a pin, so there is nothing to staff."
            )
        return np.concatenate([photos["hour"][~photos["known"]] for photos in tables])

    def count_photos(self, edges: Floats, delay_hours: float = 0) -> Floats:
        """Return the mean number of photos between `edges`, with each posting delayed by `delay_hours`."""
        return np.histogram(np.minimum(self._posting_hours + delay_hours, self.scenario.hours), edges)[0] / PHOTO_DRAWS

    def add_clock_times(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return `table` with its start_hour and end_hour as clock times, at the disaster and in each zone."""
        return table.assign(
            **{
                f"{side} {zone}" if zone else side: format_clock_times(self.scenario, table[f"{side}_hour"], zone)
                for zone in (None, *self.zones)
                for side in ("start", "end")
            }
        )

    def build_sheet(self, edges: Floats, roster: pd.DataFrame) -> pd.DataFrame:
        """Return a row for each period between `edges`, with the people of `roster` on duty and the photos."""
        started, ended = (
            np.sort(roster[column]).searchsorted(edges[:-1], "right") for column in ("start_hour", "end_hour")
        )
        sheet = pd.DataFrame({"shift": np.arange(1, len(edges)), "people": started - ended})
        sheet = self.add_clock_times(sheet.assign(start_hour=edges[:-1], end_hour=edges[1:]))
        hours = sheet.pop("start_hour"), sheet.pop("end_hour")
        return sheet.assign(start_hour=hours[0], end_hour=hours[1], photos=self.count_photos(edges).round().astype(int))
