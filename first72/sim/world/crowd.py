"""The crowd of a world: generated or read from tables, then modified by events."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from first72.geo import Ints
from first72.scenarios.scenario import Scenario
from first72.scenarios.schema import EventSettings
from first72.sim.world.shifts import ShiftArrays, draw_shifts
from first72.sim.world.volunteers import adjust_traits, apportion_groups, draw_traits, iter_group_members
from first72.streams import create_rng

ID_BLOCK_SIZE = 10_000  # ids are shuffled within blocks, so that a larger crowd keeps those of a smaller one


class Cohort(NamedTuple):
    """Volunteers that are drawn together. `shifts.volunteer` holds row indices of `volunteers`."""

    volunteers: pd.DataFrame
    shifts: ShiftArrays


def draw_crowd(scenario: Scenario, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the volunteer table and the shift table of `scenario` under `seed`."""
    events = scenario.settings.events
    # Cohorts of fixed size come first, so that a larger crowd.size only appends rows.
    cohorts = [_draw_extra_cohort(scenario, name, seed) for name, group in scenario.groups.items() if group.extra]
    cohorts += [_draw_surge_cohort(scenario, name, event, seed) for name, event in events.items() if event.volunteers]
    volunteers, shifts = _concatenate_cohorts(
        [*cohorts, _draw_cohort(scenario, scenario.crowd.attending_count, seed, "crowd")]
    )
    if scenario.roster is None:
        volunteers["volunteer"] = _draw_ids(len(volunteers), seed)
    shifts = shifts.merge_overlaps(scenario.hours)
    for event in sorted(events.values(), key=lambda event: event.hour):
        if event.kind in ("outage", "leave"):
            is_affected = (volunteers["group"] == event.group).to_numpy() | (event.group is None)
            shifts = _interrupt_shifts(shifts, event, is_affected).merge_overlaps(scenario.hours)
    return volunteers, pd.DataFrame(shifts._asdict())


def _draw_ids(count: int, seed: int) -> Ints:
    """Return `count` distinct random ids. Policies see ids, and a row number would reveal a group."""
    block_count = count // ID_BLOCK_SIZE + 1
    blocks = np.arange(block_count * ID_BLOCK_SIZE).reshape(block_count, ID_BLOCK_SIZE)
    return create_rng(seed, "volunteer ids").permuted(blocks, axis=1).ravel()[:count]


def _concatenate_cohorts(cohorts: list[Cohort]) -> Cohort:
    """Concatenate `cohorts` into one, offsetting the volunteer indices of their shifts."""
    if len(cohorts) == 1:
        return cohorts[0]
    offsets = np.cumsum([0, *(len(volunteers) for volunteers, _ in cohorts[:-1])])
    shifts = [
        cohort_shifts._replace(volunteer=cohort_shifts.volunteer + offset)
        for (_, cohort_shifts), offset in zip(cohorts, offsets, strict=True)
    ]
    volunteers = pd.concat([volunteers.astype({"volunteer": str}) for volunteers, _ in cohorts], ignore_index=True)
    return Cohort(volunteers, ShiftArrays.concatenate_parts(shifts))


def _draw_volunteers(
    scenario: Scenario, group_names: Any, seed: int, stream_name: str, roster: pd.DataFrame | None = None
) -> Cohort:
    """Draw a volunteer for each of `group_names` from the streams `stream_name`. Values in `roster` take precedence."""
    count, groups = len(group_names), list(iter_group_members(scenario, group_names, seed, stream_name))
    columns = {"volunteer": np.arange(count), "group": pd.array(group_names, dtype=str)}
    traits = draw_traits(scenario, groups, count)
    if roster is not None:
        columns["volunteer"] = roster["volunteer"].array
        for name in traits.keys() & set(roster):
            traits[name] = np.where(roster[name].isna(), traits[name], roster[name])
    if scenario.shifts is None:
        shifts = draw_shifts(scenario, groups, count, seed, stream_name)
    else:
        shifts = ShiftArrays(*(scenario.shifts[name].to_numpy() for name in ShiftArrays._fields))
    return Cohort(pd.DataFrame(columns | adjust_traits(scenario, traits)), shifts)


def _draw_cohort(scenario: Scenario, size: int, seed: int, stream_name: str) -> Cohort:
    """Draw a cohort of `size` volunteers from the streams `stream_name`, using the scenario's roster if any."""
    roster = scenario.roster
    if roster is None:
        return _draw_volunteers(scenario, apportion_groups(scenario, size), seed, stream_name)
    group_names = roster["group"].to_numpy() if "group" in roster else apportion_groups(scenario, len(roster))
    cohort = _draw_volunteers(scenario, group_names, seed, stream_name, roster)
    return cohort if size == len(roster) else _resize_cohort(cohort, size, create_rng(seed, stream_name, "resized"))


def _resize_cohort(cohort: Cohort, size: int, rng: np.random.Generator) -> Cohort:
    """Return `cohort` with `size` volunteers: a random subset drawn with `rng`, or all of them plus copies."""
    roster_size = len(cohort.volunteers)
    order = rng.permutation(roster_size)
    rows: Ints = (
        np.sort(order[:size])
        if size < roster_size
        else np.append(np.arange(roster_size), np.resize(order, size - roster_size))
    )
    volunteers = cohort.volunteers.iloc[rows].reset_index(drop=True)
    copy_number = pd.Series(np.arange(size) // roster_size)
    volunteers["volunteer"] = volunteers["volunteer"].mask(
        copy_number > 0, volunteers["volunteer"] + " copy " + copy_number.astype(str)
    )
    shifts = pd.DataFrame({"volunteer": rows, "row": np.arange(size)}).merge(pd.DataFrame(cohort.shifts._asdict()))
    return Cohort(volunteers, ShiftArrays(*(shifts[name].to_numpy() for name in ("row", "start_hour", "end_hour"))))


def _prefix_ids(volunteers: pd.DataFrame, label: str) -> pd.DataFrame:
    """Return `volunteers` with `label` prefixed to each id."""
    return volunteers.assign(volunteer=f"{label} " + volunteers["volunteer"].astype(str))


def _draw_extra_cohort(scenario: Scenario, name: str, seed: int) -> Cohort:
    """Draw the `extra` volunteers of the group `name`."""
    volunteers, shifts = _draw_volunteers(
        scenario, np.full(scenario.groups[name].extra, name, dtype=object), seed, "extra"
    )
    return Cohort(_prefix_ids(volunteers, f"extra {name}"), shifts)


def _draw_surge_cohort(scenario: Scenario, name: str, event: EventSettings, seed: int) -> Cohort:
    """Draw the volunteers of the surge `event` called `name`, who arrive after an exponential delay."""
    volunteers, shifts = _draw_cohort(scenario, event.volunteers, seed, f"surge {name}")
    first_hour = np.full(len(volunteers), np.inf)
    np.minimum.at(first_hour, shifts.volunteer, shifts.start_hour)
    arrival_hour = event.hour + create_rng(seed, "surge arrivals", name).exponential(
        event.duration_hours, len(volunteers)
    )
    delay_hours = (arrival_hour - first_hour)[shifts.volunteer]
    return Cohort(
        _prefix_ids(volunteers, name),
        ShiftArrays(shifts.volunteer, shifts.start_hour + delay_hours, shifts.end_hour + delay_hours),
    )


def _interrupt_shifts(shifts: ShiftArrays, event: EventSettings, is_affected: Any) -> ShiftArrays:
    """Return `shifts` without the time that the outage or leave `event` removes where `is_affected`."""
    resume_hour = event.hour + event.duration_hours
    if event.kind == "leave":
        planned_hours = np.bincount(shifts.volunteer, shifts.end_hour - shifts.start_hour, len(is_affected))
        ranked = np.argsort(np.where(is_affected, -planned_hours, np.inf), kind="stable")
        is_affected = np.isin(np.arange(len(is_affected)), ranked[: round(event.share * is_affected.sum())])
        resume_hour = np.inf
    affected_shifts = shifts.select_rows(is_affected[shifts.volunteer])
    before = affected_shifts._replace(end_hour=np.minimum(affected_shifts.end_hour, event.hour))
    after = affected_shifts._replace(start_hour=np.maximum(affected_shifts.start_hour, resume_hour))
    return ShiftArrays.concatenate_parts([shifts.select_rows(~is_affected[shifts.volunteer]), before, after])
