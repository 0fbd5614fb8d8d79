"""Searches for the minimum staffing of each shift that gives a share of the photos a fresh pin."""

from collections.abc import Callable, Sequence
from math import ceil
from typing import Any

import numpy as np
import pandas as pd

from first72 import limits
from first72.geo import Ints
from first72.policies.base import Policy
from first72.scenarios.scenario import Scenario
from first72.studies.plan.messages import format_percent
from first72.studies.plan.search import CrowdSearch, SearchTolerance, WorldSample
from first72.studies.plan.staffing import identify_limit
from first72.studies.plan.worlds import derive_world_seeds
from first72.studies.runs.diagnosis import diagnose, simulate_counts
from first72.studies.runs.runner import Runner, Trial
from first72.studies.shifts.request import ShiftRequest
from first72.studies.shifts.result import Outcome, Shifts
from first72.studies.shifts.roster import apportion_slots, build_roster, build_roster_scenario

SEARCH_TOLERANCE = SearchTolerance(min_runs=6, answer_budget=150_000, near_ratio=1.2)
PER_MILLE = 1000  # a search counts pins, so it is given those of this many placeable photos
# Person-hours are searched for as multiples of the time that one answer to each photo takes.
INITIAL_MULTIPLE, MAX_MULTIPLE = 4, 100
INITIAL_FLAT_RATIO = 1.3  # where the search for uniform staffing starts, as a multiple of the solution
MIN_STAFFING_CAP = 20  # lower bound on the search's maximum volunteers per shift


def find_staffing(request: ShiftRequest, runner: Runner, share: float, confidence: float) -> Shifts:
    """Return the shifts that reach `share` in `confidence` of runs: proportional to the photos, or uniform."""
    scenario, policy = request.scenario, request.policy.create_policy()
    edges, seeds = request.compute_edges(request.shift_hours), derive_world_seeds(request.seed, confidence, "shifts")
    # The work on a photo is spread over the first half of the time for which it is fresh.
    delays = np.linspace(0, min(scenario.fresh_hours, edges[1]) / 2, 8)
    workload = np.mean([request.count_photos(edges, delay) for delay in delays], axis=0)
    is_staffed, durations = workload > 0, np.diff(edges)

    def build_scenario(staffing: Ints) -> Scenario:
        return build_roster_scenario(scenario, build_roster(scenario, edges, staffing), runner.directory / "roster.csv")

    def search_staffing(allocate: Callable[[int], Ints], initial_size: float, max_size: float) -> CrowdSearch:
        def simulate_size(size: int, worlds: Sequence[int]) -> list[dict[str, Any]]:
            roster_scenario = build_scenario(allocate(size))
            trials = [Trial(roster_scenario, policy, seeds[world]) for world in worlds]
            return runner.run_trials(trials, _simulate_fresh_share)

        worlds = WorldSample("shifts", simulate_size, np.empty((len(seeds), 0)))
        sizes = ceil(initial_size), 1, max(int(max_size), 1)
        search = CrowdSearch(worlds, PER_MILLE * share, confidence, SEARCH_TOLERANCE, [], *sizes)
        search.refine_crowd_size()
        return search

    def allocate_by_workload(slot_count: int) -> Ints:
        return apportion_slots(slot_count, workload / durations)

    single_pass_slots = workload.sum() * _compute_median_task_hours(scenario) / durations[0]
    max_size = min(max(MAX_MULTIPLE * single_pass_slots, MIN_STAFFING_CAP * len(workload)), limits.MAX_VOLUNTEERS)
    search = search_staffing(allocate_by_workload, INITIAL_MULTIPLE * share * single_pass_slots, max_size)
    staffing, flat_people, flat_hours, diagnosis = allocate_by_workload(search.size), None, None, None
    if search.is_enough:
        flat_search = search_staffing(
            lambda per_shift: per_shift * is_staffed,
            INITIAL_FLAT_RATIO * search.size / is_staffed.sum(),
            max_size / is_staffed.sum(),
        )
        if flat_search.is_enough:
            flat_people, flat_hours = flat_search.size, float(flat_search.size * durations @ is_staffed)
            if flat_hours <= staffing @ durations:
                search, staffing = flat_search, flat_search.size * is_staffed
    else:
        diagnosis = diagnose(
            build_scenario(staffing), policy, request.policy.label, runner, request.seed, metric="fresh"
        )
    roster = build_roster(scenario, edges, staffing)
    sheet = request.build_sheet(edges, roster)
    runs, shares = search.get_runs_near(search.size), search.predict_pins(search.size) / PER_MILLE
    outcome = Outcome.from_runs(runs, shares)
    goal = (
        f"give {format_percent(share)} of the placeable photos a right pin within {scenario.fresh_hours:g} hours, "
        f"in {format_percent(confidence)} of runs"
    )
    if diagnosis:
        reachable = min(np.floor(100 * np.quantile(shares, 1 - confidence)), ceil(100 * share) - 1) / 100
        largest_hours = allocate_by_workload(search.runs["size"].max()) @ durations
        finding = (
            f"With {request.policy.label}, no shifts of up to {largest_hours:,g} person-hours {goal}. "
            f"The reachable share is about {reachable:.0%}, with {staffing @ durations:,g} person-hours. "
            f"{outcome.text} {diagnosis.text}"
        )
        if outcome.share < share and reachable:
            finding += f" For a sheet, ask for a share of {reachable:g} or less."
    else:
        finding = f"With {request.policy.label}, {staffing @ durations:,g} person-hours {goal}. "
        finding += f"{_describe_staffing(sheet, float(staffing @ durations), flat_hours)} {outcome.text}"
    return Shifts(
        request,
        sheet,
        roster,
        finding,
        [runs["remark"].mode()[0]],
        diagnosis,
        *outcome,
        target_share=share,
        confidence=confidence,
        limit=identify_limit(search, scenario.settings.budget),
        flat_people=flat_people,
        flat_person_hours=flat_hours,
    )


def _describe_staffing(sheet: pd.DataFrame, person_hours: float, flat_hours: float | None) -> str:
    """Return sentences on how the `person_hours` of `sheet` compare with `flat_hours`, and on its busiest shift."""
    if flat_hours is None:
        comparison = "Even staffing does not reach the share."
    elif flat_hours == person_hours:
        comparison = "Following the photos saves nothing, so the staffing is even."
    else:
        comparison = (
            f"That is {1 - person_hours / flat_hours:.0%} fewer than the {flat_hours:,g} that even staffing takes."
        )
    busiest = sheet.loc[sheet["people"].idxmax()]
    return f"{comparison} The busiest shift needs {busiest['people']:,}, from {busiest['start']}."


def _compute_median_task_hours(scenario: Scenario) -> float:
    """Return the median task duration in `scenario`, in hours."""
    seconds = [group.seconds for group in scenario.groups.values()]
    if scenario.roster is not None and "seconds" in scenario.roster:
        seconds = scenario.roster["seconds"].tolist()
    return float(np.median(seconds)) * scenario.crowd.seconds_scale / 3600


def _simulate_fresh_share(scenario: Scenario, policy: Policy, seed: int) -> dict[str, Any]:
    """Return the metrics of one run of `scenario` under `policy` and `seed`, with the fresh share per mille as pins."""
    metrics = simulate_counts(scenario.hours, scenario, policy, seed)
    share = metrics["fresh"] / metrics["placeable"] if metrics["placeable"] else 1
    return metrics | {"pins": PER_MILLE * share, "placeable": PER_MILLE}
