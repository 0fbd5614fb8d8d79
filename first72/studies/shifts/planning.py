"""The entry point of shift planning: staffing for a target share of fresh pins, or a roster for a given team."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from first72.errors import InputError, check_positive
from first72.scenarios.load import load_scenario
from first72.scenarios.scenario import Scenario
from first72.studies.plan.planning import check_confidence
from first72.studies.runs.arguments import check_share
from first72.studies.runs.policies import PolicySpec, label_policies
from first72.studies.runs.runner import Runner
from first72.studies.shifts.clock import find_zones
from first72.studies.shifts.request import ShiftRequest
from first72.studies.shifts.result import Shifts
from first72.studies.shifts.staffing import find_staffing
from first72.studies.shifts.team import read_team
from first72.studies.shifts.team_roster import assign_team


def shifts(
    scenario: Scenario | str | Path,
    share: float | None = None,
    shift_hours: float = 4,
    zones: Iterable[str] | str = (),
    policy: PolicySpec | None = None,
    confidence: float = 0.8,
    seed: int = 0,
    *,
    team: str | Path | pd.DataFrame | None = None,
    max_hours: float | None = None,
    rest_hours: float | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
) -> Shifts:
    """Find the staffing that reaches `share`, or assign `team` to shifts for the most fresh pins.

    Args:
        scenario: A scenario, its name or its path.
        share: The target fraction of placeable photos with a fresh pin, in (0, 1].
        shift_hours: The length of a shift.
        zones: Time zones for additional start and end columns.
        policy: The policy. The default is the scenario's.
        confidence: The fraction of runs that must reach `share`.
        seed: The random seed.
        team: A table of people and their availability, instead of `share`.
        max_hours: The most hours that a member of `team` works in the whole run. The default is one shift per day.
        rest_hours: The least time between two shifts of a member of `team`. The default is 8.
        jobs: The number of worker processes.
        cluster: The address of a cluster to run on.

    Returns:
        The shift sheet, its roster and its simulated performance.

    Raises:
        InputError: If an argument or the team is invalid, or no photo needs a pin.
    """
    scenario = load_scenario(scenario)
    [labelled] = label_policies([scenario.policy if policy is None else policy])
    time_zones = find_zones([zones] if isinstance(zones, str) else list(zones))
    request = ShiftRequest(scenario, labelled, check_positive("shift_hours", shift_hours), time_zones, seed)
    if (share is None) == (team is None):
        raise InputError("shifts needs either share, to find how many people it takes, or team, to assign yours.")
    if team is not None:
        members = read_team(team, scenario)
        with Runner(None, jobs, cluster) as runner:
            return assign_team(request, runner, members, max_hours, rest_hours)
    if max_hours is not None or rest_hours is not None:
        raise InputError("max_hours and rest_hours apply only to a team.")
    if not (share := check_share("share", share)):
        raise InputError("share must be above 0, got 0.")
    with Runner(None, jobs, cluster) as runner:
        return find_staffing(request, runner, share, check_confidence(confidence))
