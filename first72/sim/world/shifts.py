"""The intervals in which volunteers plan to be online."""

from math import ceil
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy import networkx as nx

from first72.geo import Floats, Ints
from first72.scenarios.scenario import Scenario
from first72.sim.world.arrivals import compute_activity, compute_arrival_hours
from first72.sim.world.volunteers import GroupMembers
from first72.streams import create_rng

SLEEP_HOURS = 8


class ShiftArrays(NamedTuple):
    """Parallel arrays with one element for each shift."""

    volunteer: Ints
    start_hour: Floats
    end_hour: Floats

    @classmethod
    def concatenate_parts(cls, parts: list[ShiftArrays]) -> ShiftArrays:
        """Return the concatenation of `parts`."""
        empty = cls(np.empty(0, dtype=np.int64), np.empty(0), np.empty(0))
        return cls(*map(np.concatenate, zip(empty, *parts, strict=True)))

    def select_rows(self, rows: Any) -> ShiftArrays:
        """Return the shifts at `rows`, a mask or an index array."""
        return ShiftArrays(*(column[rows] for column in self))

    def merge_overlaps(self, hours: float) -> ShiftArrays:
        """Return the shifts clipped to `hours` and sorted, with each volunteer's overlapping shifts merged."""
        shifts = self._replace(end_hour=np.minimum(self.end_hour, hours))
        shifts = shifts.select_rows(shifts.end_hour > shifts.start_hour)
        volunteer, start, end = shifts.select_rows(np.lexsort((shifts.start_hour, shifts.volunteer)))
        latest_end = pd.Series(end).groupby(volunteer).cummax().to_numpy()
        is_first = np.ones(len(start), dtype=bool)
        is_first[1:] = (volunteer[1:] != volunteer[:-1]) | (start[1:] > latest_end[:-1])
        return ShiftArrays(volunteer[is_first], start[is_first], latest_end[np.roll(is_first, -1)])


def draw_shifts(scenario: Scenario, groups: list[GroupMembers], count: int, seed: int, stream_name: str) -> ShiftArrays:
    """Draw the shifts of the `count` volunteers in `groups`, from the streams `stream_name` under `seed`."""
    first_hour, clock_hours = np.zeros((2, count))
    is_visitor = np.zeros(count, dtype=bool)
    for members in groups:
        clock_hours[members.rows] = _draw_clock_hours(scenario, members)
        first_hour[members.rows] = _draw_first_hours(members, clock_hours[members.rows], scenario.hours)
        is_visitor[members.rows] = members.group.schedule == "visits"
    is_recruit = is_visitor & (
        create_rng(seed, stream_name, "recruited").random(count) < scenario.crowd.recruited_share
    )
    if is_recruit.any():
        first_hour = _delay_recruits(first_hour, is_recruit, scenario.crowd.recruit_delay_hours, seed, stream_name)
    parts = []
    for members in groups:
        rows, start = members.rows, first_hour[members.rows]
        if members.group.schedule == "visits":
            parts.append(_draw_visits(members, start, clock_hours[rows], is_recruit[rows]))
        elif members.group.schedule == "roster":
            days = ceil(scenario.hours / 24)
            starts = (start[:, None] + 24 * np.arange(days)).ravel()
            parts.append(ShiftArrays(rows.repeat(days), starts, starts + members.group.roster_shift_hours))
        else:
            parts.append(ShiftArrays(rows, start, start + scenario.hours))
    return ShiftArrays.concatenate_parts(parts)


def _draw_clock_hours(scenario: Scenario, members: GroupMembers) -> Floats:
    """Return the local time of day at hour 0 for each of `members`."""
    group, area = members.group, scenario.area
    offset_hours = 0 if group.utc_offset_hours is None else group.utc_offset_hours - area.utc_offset_hours
    zones = np.floor(members.create_rng("time zone").random(len(members.rows)) * (2 * group.utc_spread_hours + 1))
    return area.local_hour + offset_hours + zones - group.utc_spread_hours


def _draw_first_hours(members: GroupMembers, clock_hours: Floats, hours: float) -> Floats:
    """Return the first arrival hour of each of `members`, given their `clock_hours` at hour 0."""
    group, first_hour = members.group, np.zeros(len(members.rows))
    if group.schedule == "roster":
        return group.roster_start_hour + np.arange(len(clock_hours)) % group.roster_teams * 24 / group.roster_teams
    if group.schedule == "visits":
        quantiles = members.create_rng("arrival").random(len(clock_hours))
        for zone in np.unique(clock_hours):
            first_hour[clock_hours == zone] = compute_arrival_hours(group, quantiles[clock_hours == zone], hours, zone)
    return first_hour


def _delay_recruits(
    first_hour: Floats, is_recruit: Any, mean_delay_hours: float, seed: int, stream_name: str
) -> Floats:
    """Return `first_hour` with each recruit arriving an exponential delay after their recruiter.

    Recruiters follow a growing network with redirection, which gives preferential attachment.
    """
    contacts = nx.gnr_graph(len(first_hour), 0.5, seed=int(create_rng(seed, stream_name, "contacts").integers(2**63)))
    delays = create_rng(seed, stream_name, "recruit delay").exponential(mean_delay_hours, len(first_hour)).tolist()
    hours = first_hour.tolist()
    for person in np.flatnonzero(is_recruit).tolist():
        for recruiter in contacts.successors(person):
            hours[person] = hours[recruiter] + delays[person]
    return np.array(hours)


def _draw_visits(members: GroupMembers, first_hour: Floats, clock_hours: Floats, is_recruit: Any) -> ShiftArrays:
    """Draw the visits of `members`, who first arrive at `first_hour` and have `clock_hours` at hour 0."""
    group = members.group
    visit_counts = members.create_rng("returns").geometric(1 - group.return_rate, len(first_hour))
    if group.later_return_rate is not None:
        visit_counts = 1 + (visit_counts > 1) * members.create_rng("later returns").geometric(
            1 - group.later_return_rate, len(visit_counts)
        )
    person, total_count = np.arange(len(visit_counts)).repeat(visit_counts), int(visit_counts.sum())
    median_hours = members.draw_lognormal("keenness", group.visit_minutes / 60, group.keenness_spread)
    duration_hours = members.draw_lognormal("visit length", median_hours[person], group.visit_spread, total_count)
    cycle_hours = duration_hours + members.draw_lognormal(
        "return gap", group.return_gap_hours, group.return_gap_spread, total_count
    )
    start = first_hour[person] + pd.Series(cycle_hours).groupby(person).cumsum().to_numpy() - cycle_hours
    if group.arrivals == "surge" and not group.hourly_weights:
        # The arrival curve has a diurnal cycle already; return visits and recruits at night are postponed.
        is_unplanned = is_recruit[person] | (np.diff(person, prepend=-1) == 0)
        is_asleep = members.create_rng("sleep").random(total_count) > compute_activity(
            clock_hours[person] + start, group.night_activity
        )
        start = start + SLEEP_HOURS * (is_unplanned & is_asleep)
    start = start.clip(min=first_hour[person])
    return ShiftArrays(members.rows[person], start, start + duration_hours)
