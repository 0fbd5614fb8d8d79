"""Builds the roster of a named team, and simulates it beside even shifts and a larger team."""

from dataclasses import replace
from functools import partial
from math import ceil

import numpy as np
import pandas as pd

from first72.errors import InputError, check_positive
from first72.files.addresses import quote_value
from first72.geo import Floats
from first72.scenarios.scenario import Scenario
from first72.sim.world.shifts import ShiftArrays
from first72.studies.runs.diagnosis import diagnose, is_poor_result, simulate_counts
from first72.studies.runs.runner import Runner, Trial
from first72.studies.runs.seeds import derive_seeds
from first72.studies.shifts.assignment import EPSILON, AssignmentProblem
from first72.studies.shifts.request import ShiftRequest
from first72.studies.shifts.result import Outcome, Shifts
from first72.studies.shifts.roster import build_roster_scenario
from first72.studies.shifts.team import Team

DEFAULT_REST_HOURS = 8
MAX_SLOT_COUNT = 200  # above this, shifts start at multiples of their length instead of every hour
WORLD_COUNT = 8
ADDED_PEOPLE = 5
EVEN_ANSWERS_PER_PHOTO = 3  # a breakpoint of the pin function, so that any uneven staffing costs pins
MAX_LISTED_NAMES = 10


def assign_team(
    request: ShiftRequest, runner: Runner, team: Team, max_hours: float | None, rest_hours: float | None
) -> Shifts:
    """Return the roster of `team` within `max_hours` and `rest_hours`, with its simulated fresh pins."""
    scenario, policy = request.scenario, request.policy.create_policy()
    problem = build_problem(request, team, max_hours, rest_hours)
    if (shifts := problem.solve()).empty:
        raise InputError(
            "No shift could be assigned. Check that the team is available during the run, for at least an hour "
            "within max_hours, and that two people's times overlap."
        )

    def build_scenario(person_shifts: pd.DataFrame) -> Scenario:
        return build_roster_scenario(scenario, name_shifts(person_shifts, team), runner.directory / "roster.csv")

    def simulate_worlds(roster_scenario: Scenario) -> pd.DataFrame:
        trials = [Trial(roster_scenario, policy, seed) for seed in derive_seeds(request.seed, WORLD_COUNT, "team")]
        return pd.DataFrame(runner.run_trials(trials, partial(simulate_counts, scenario.hours)))

    roster_scenario, diagnosis = build_scenario(shifts), None
    runs = simulate_worlds(roster_scenario)
    outcome = Outcome.from_runs(runs, (runs["fresh"] / runs["placeable"].clip(lower=1)).to_numpy())
    # A crowd.size above the roster's adds copies of its people, with their shifts.
    larger_runs = simulate_worlds(
        roster_scenario.with_overrides({"crowd.size": roster_scenario.crowd.size + ADDED_PEOPLE})
    )
    gains = larger_runs["fresh"] - runs["fresh"]
    if is_poor_result(outcome.fresh, outcome.precision, runs["placeable"].mean()):
        diagnosis = diagnose(roster_scenario, policy, request.policy.label, runner, request.seed, metric="fresh")
    even_shifts = solve_even_shifts(problem, shifts)
    even_fresh = float(simulate_worlds(build_scenario(even_shifts))["fresh"].mean()) if len(even_shifts) else 0.0
    roster, notes = request.add_clock_times(name_shifts(shifts, team)), [*team.notes, runs["remark"].mode()[0]]
    if len(idle_names := team.people["volunteer"].drop(shifts["person"])):
        names = ", ".join(map(quote_value, idle_names[:MAX_LISTED_NAMES])) + ", ..." * (
            len(idle_names) > MAX_LISTED_NAMES
        )
        notes.append(f"Without a shift, as unavailable or not needed ({len(idle_names):,}): {names}.")
    person_hours = (shifts["end_hour"] - shifts["start_hour"]).sum()
    finding = (
        f"With {request.policy.label}, this roster gives {_format_mean(runs['fresh'])} fresh pins, from "
        f"{shifts['person'].nunique():,} people and {person_hours:,g} person-hours. "
        f"Even shifts with the same people and hours give {even_fresh:,.0f} in the same worlds. {outcome.text} "
        f"Five more people like these would add {_format_mean(gains)} fresh pins."
    )
    edges = np.unique([0, scenario.hours, *shifts["start_hour"], *shifts["end_hour"]])
    return Shifts(
        request,
        request.build_sheet(edges, roster),
        roster,
        f"{finding} {diagnosis.text}" if diagnosis else finding,
        notes,
        diagnosis,
        *outcome,
        even_fresh=even_fresh,
        five_more_fresh=float(gains.mean()),
    )


def _format_mean(values: pd.Series) -> str:
    """Return the mean of `values` with two standard errors."""
    return f"{values.mean():z,.0f} ± {2 * values.sem():,.0f}"


def build_problem(
    request: ShiftRequest, team: Team, max_hours: float | None, rest_hours: float | None
) -> AssignmentProblem:
    """Return the problem of assigning `team`. A person's own limit lowers `max_hours`, or replaces its default."""
    scenario, shift_hours, own_hours = request.scenario, request.shift_hours, team.people["max_hours"]
    if max_hours is None:
        hour_limits = own_hours.fillna(shift_hours * ceil(scenario.hours / 24))
    else:
        hour_limits = np.fmin(own_hours, check_positive("max_hours", max_hours))
    rest_hours = DEFAULT_REST_HOURS if rest_hours is None else rest_hours and check_positive("rest_hours", rest_hours)
    slot_hours = shift_hours / ceil(shift_hours)
    edges = request.compute_edges(slot_hours if scenario.hours <= MAX_SLOT_COUNT * slot_hours else shift_hours)
    is_available = np.zeros((len(team.people), len(edges) - 1), dtype=bool)
    for person, start, end in zip(
        *ShiftArrays(*team.windows.to_numpy(float).T).merge_overlaps(scenario.hours), strict=True
    ):
        is_available[int(person)] |= (edges[:-1] >= start - EPSILON) & (edges[1:] <= end + EPSILON)
    return AssignmentProblem(
        edges,
        request.count_photos(edges),
        scenario.fresh_hours,
        shift_hours,
        rest_hours,
        is_available,
        hour_limits.to_numpy(float),
        _compute_answer_rates(scenario, team),
    )


def _compute_answer_rates(scenario: Scenario, team: Team) -> Floats:
    """Return the mean answers per hour of each person of `team`, from their group in `scenario`."""
    seconds = pd.Series({name: group.seconds for name, group in scenario.groups.items()})
    median_seconds = (
        team.people["group"].map(seconds) if "group" in team.people else [seconds.mean()] * len(team.people)
    )
    return 3600 / (
        np.asarray(median_seconds) * scenario.crowd.seconds_scale * np.exp(scenario.crowd.task_spread**2 / 2)
    )


def solve_even_shifts(problem: AssignmentProblem, shifts: pd.DataFrame) -> pd.DataFrame:
    """Return the most even staffing that `problem` allows, with each person's hours in `shifts`."""
    hours = np.bincount(shifts["person"], shifts["end_hour"] - shifts["start_hour"], len(problem.max_hours))
    photo_counts = hours @ problem.answer_rates / EVEN_ANSWERS_PER_PHOTO * np.diff(problem.edges) / problem.edges[-1]
    return replace(problem, photo_counts=photo_counts, fresh_hours=problem.edges[1], max_hours=hours).solve()


def name_shifts(shifts: pd.DataFrame, team: Team) -> pd.DataFrame:
    """Return `shifts` with the name and any group of each person of `team`, in place of their index."""
    people = team.people.drop(columns="max_hours").iloc[shifts["person"]].reset_index(drop=True)
    return people.join(shifts.drop(columns="person"))
