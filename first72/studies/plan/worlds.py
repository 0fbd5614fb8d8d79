"""The worlds of a plan, and their covariates: the inputs, and the crowd's task capacity.

The capacity explains most of the variance between runs, and needs no simulation.
"""

from collections.abc import Mapping, Sequence
from math import ceil

import numpy as np
import pandas as pd

from first72.geo import Floats
from first72.scenarios.scenario import Scenario
from first72.sim.world.crowd import draw_crowd
from first72.streams import create_rng
from first72.studies.runs.ranges import scale_to_ranges
from first72.studies.runs.seeds import derive_seeds

MIN_WORLD_COUNT, MIN_FAILING_WORLDS = 200, 16
DRAWN_CROWD_SIZE = 400  # each further volunteer adds the mean capacity
PROBE_WORLD_COUNT = 16  # equal capacity in this many worlds implies that it is not random


def derive_world_seeds(seed: int, confidence: float, purpose: str) -> list[int]:
    """Return seeds derived from `seed` and `purpose`, enough to resolve the failure rate 1 - `confidence`."""
    return derive_seeds(seed, max(MIN_WORLD_COUNT, ceil(MIN_FAILING_WORLDS / (1 - confidence))), purpose)


def draw_uncertain_inputs(scenario: Scenario, seed: int, count: int) -> pd.DataFrame:
    """Return a Latin hypercube of `count` rows from `seed`, over the uncertain ranges of `scenario`."""
    ranges = {key: (low, high) for key, (low, high) in scenario.uncertain.items() if key != "crowd.size" and low < high}
    ranks = create_rng(seed, "plan", "ranges").random((count, len(ranges))).argsort(axis=0)
    return scale_to_ranges(ranges, (ranks + 0.5) / count)


def scale_inputs(scenario: Scenario, overrides: Mapping[str, pd.DataFrame]) -> dict[str, Floats]:
    """Return the inputs of each table in `overrides`, on one scale with a range of 1. Positive inputs are logged.

    An input that a table lacks has its value in `scenario`. If it has none, a further column marks those rows.
    """
    table = pd.concat(overrides)
    nominal_values = pd.to_numeric(pd.Series(scenario.values()).reindex(table.columns), errors="coerce")
    table = table.astype(float).fillna(nominal_values)
    values = np.column_stack([table.fillna(table.mean()), table.isna()]).astype(float)
    values = values[:, np.ptp(values, axis=0) > 0]
    np.log(values, out=values, where=(values > 0).all(axis=0))
    return dict(zip(overrides, np.split(values / np.ptp(values, axis=0), len(overrides)), strict=True))


def compute_task_capacity(scenario: Scenario, seed: int, hour: float) -> Floats:
    """Return how many tasks each volunteer of `scenario` and `seed` has time for by `hour`."""
    volunteers, shifts = draw_crowd(scenario, seed)
    shift_hours = np.maximum(np.minimum(shifts["end_hour"].to_numpy(), hour) - shifts["start_hour"].to_numpy(), 0)
    hours = np.bincount(shifts["volunteer"].to_numpy(), shift_hours, len(volunteers))
    return np.minimum(3600 * hours / volunteers["seconds"].to_numpy(), volunteers["max_answers"].to_numpy())


class CrowdCapacity:
    """The tasks that a crowd of any size has time for by `hour`, in the world of `scenario` and each of `seeds`."""

    def __init__(self, scenario: Scenario, seeds: Sequence[int], hour: float) -> None:
        self._crowd = scenario.crowd
        # One draw serves all smaller crowds, which are prefixes of it.
        drawn_scenario = scenario.with_overrides({"crowd.size": DRAWN_CROWD_SIZE, "crowd.turnout": 1})
        rows = [compute_task_capacity(drawn_scenario, seed, hour) for seed in seeds[:PROBE_WORLD_COUNT]]
        self.tasks_per_volunteer = float(np.mean([row[-DRAWN_CROWD_SIZE:] for row in rows]))
        if scenario.roster is not None:  # a smaller crowd is a random subset of the roster, not a prefix
            rows = [np.full(DRAWN_CROWD_SIZE, self.tasks_per_volunteer)]
        elif np.ptp(rows, axis=0).any():
            rows += [compute_task_capacity(drawn_scenario, seed, hour) for seed in seeds[PROBE_WORLD_COUNT:]]
        totals = np.array([np.append(0, row.cumsum())[-DRAWN_CROWD_SIZE - 1 :] for row in rows])
        self._totals = np.resize(totals, (len(seeds), DRAWN_CROWD_SIZE + 1))

    def count_tasks(self, overrides: pd.DataFrame, size: int) -> Floats:
        """Return the capacity at crowd size `size` in each world, given its row of `overrides`."""
        turnout = np.asarray(overrides.get("crowd.turnout", self._crowd.turnout))
        seconds_scale = np.asarray(overrides.get("crowd.seconds_scale", self._crowd.seconds_scale))
        attending_count = np.round(size * turnout).astype(int)
        drawn_count = np.minimum(attending_count, DRAWN_CROWD_SIZE)
        tasks = self._totals[np.arange(len(self._totals)), drawn_count]
        tasks += self.tasks_per_volunteer * (attending_count - drawn_count)
        return tasks * self._crowd.seconds_scale / seconds_scale
