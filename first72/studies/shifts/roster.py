"""Converts shift staffing into a roster and a scenario that simulates it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from first72.files.write import write_table
from first72.geo import Floats, Ints
from first72.scenarios.scenario import Scenario
from first72.sim.world.sampling import apportion_indices
from first72.streams import create_rng


def apportion_slots(slot_count: int, workload: Floats) -> Ints:
    """Divide `slot_count` in proportion to `workload` by the Sainte-Laguë method, monotonic in `slot_count`."""
    return np.bincount(apportion_indices(workload, slot_count), minlength=len(workload))


def build_roster(scenario: Scenario, edges: Floats, staffing: Ints) -> pd.DataFrame:
    """Return one row per slot of `staffing` between `edges`, with traits from the crowd file of `scenario`, if any."""
    shift = np.arange(len(staffing)).repeat(staffing)
    names = [f"shift {number} person {index + 1}" for number, count in enumerate(staffing, 1) for index in range(count)]
    roster = pd.DataFrame({"volunteer": names, "start_hour": edges[shift], "end_hour": edges[shift + 1]})
    if (listed_volunteers := scenario.roster) is None:
        return roster
    templates = listed_volunteers.iloc[
        np.resize(create_rng(0, "roster").permutation(len(listed_volunteers)), len(roster))
    ]
    return roster.join(
        templates.drop(columns=["volunteer", "patience_minutes"], errors="ignore").reset_index(drop=True)
    )


def build_roster_scenario(scenario: Scenario, roster: pd.DataFrame, path: Path) -> Scenario:
    """Write `roster` to `path`, and return `scenario` with only that crowd, working full shifts."""
    write_table(roster, path)
    # A roster of the people in crowd.file keeps that file. A roster of generated slots carries their traits itself.
    has_own_traits = scenario.crowd.file and roster["volunteer"].str.fullmatch(r"shift \d+ person \d+").all()
    has_all_groups = scenario.crowd.file and not has_own_traits
    absent_groups = (
        set() if has_all_groups else set(scenario.crowd.groups) - set(roster.get("group", scenario.crowd.groups))
    )
    overrides: dict[str, object] = {key: None for key in scenario.explicit_values if key.endswith(".patience_minutes")}
    overrides |= {f"crowd.groups.{name}": None for name in absent_groups}
    overrides |= {
        f"events.{name}.volunteers": 0 for name, event in scenario.settings.events.items() if event.volunteers
    }
    overrides |= {
        f"events.{name}": None for name, event in scenario.settings.events.items() if event.group in absent_groups
    }
    overrides |= {"crowd.shifts": path, "crowd.shift_columns": None}
    overrides |= {"crowd.file": path, "crowd.columns": None} if has_own_traits else {}
    with _suppress_info_logs():
        return scenario.with_overrides(overrides)


@contextmanager
def _suppress_info_logs() -> Iterator[None]:
    """Suppress INFO logs, which report how input files were parsed and do not apply to a generated roster."""
    previous_level = logging.root.manager.disable
    logging.disable(max(previous_level, logging.INFO))
    try:
        yield
    finally:
        logging.disable(previous_level)
