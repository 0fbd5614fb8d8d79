from hashlib import sha256
from pathlib import Path
from typing import Annotated

import typer

from first72.cli import options
from first72.cli.output import JsonFlag, Overwrite, print_table, print_text
from first72.errors import InputError
from first72.studies.runs.arguments import check_jobs, check_seed
lazy from first72.cli.results import ResultsDirectory
lazy from first72.files.outputs import check_not_input
lazy from first72.studies.runs.policies import LabelledPolicy
lazy from first72.studies.shifts.planning import shifts
lazy from first72.studies.shifts.result import FILES, Shifts


def run_command(
    scenario: options.ScenarioName,
    share: Annotated[float | None, typer.Option(help="Target share of placeable photos with a fresh pin.")] = None,
    team: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Assign these people instead: name, group and availability.")
    ] = None,
    max_hours: Annotated[
        float | None, typer.Option(metavar="H", help="Most hours per person in the whole run. [default: a shift a day]")
    ] = None,
    rest_hours: Annotated[
        float | None, typer.Option(metavar="H", help="Least rest between a person's shifts. [default: 8]")
    ] = None,
    shift_hours: Annotated[float, typer.Option(help="Shift length.")] = 4,
    zone: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Also list times in this time zone. Repeatable.")
    ] = None,
    policies: options.SinglePolicy = None,
    confidence: Annotated[float, typer.Option(help="Minimum share of runs that meet the target.")] = 0.8,
    seed: options.Seed = 0,
    overrides: options.Overrides = None,
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    allow: options.AllowedFiles = None,
    out: options.OutputDirectory = None,
    overwrite: Overwrite = False,
    report: options.ReportFlag = True,
    as_json: JsonFlag = False,
) -> None:
    """Assign your team to shifts, or find the staffing for a fresh-pin target."""
    if policies and len(policies) > 1:
        raise InputError(f"shifts takes one --policy, got {len(policies)}.")
    check_jobs(jobs)
    with options.guard_execution():
        base_scenario = options.open_scenario(scenario, overrides, allow, policies or [])
        policy, zones = policies[0] if policies else base_scenario.policy, zone or []
        arguments = (share, shift_hours, zones, policy, confidence, check_seed(seed))
        team_digest = team and team.is_file() and sha256(team.read_bytes()).hexdigest()
        policy_instance = LabelledPolicy(policy, policy).create_policy()
        identity = [base_scenario, policy_instance, *arguments, team_digest, max_hours, rest_hours]
        results = ResultsDirectory("shifts", base_scenario, identity, FILES, out, report, overwrite)
        for name in FILES if team else ():
            check_not_input(results.path / name, [team])
        result = shifts(
            base_scenario, *arguments, team=team, max_hours=max_hours, rest_hours=rest_hours, jobs=jobs, cluster=cluster
        )
        with results.write_outputs(result):
            if result.has_sheet:
                result.write_files(results.path)
    results.print_result(result.summary, lambda: _print_shifts(result), as_json, has_files=report or result.has_sheet)


def _print_shifts(shifts: Shifts) -> None:
    """Print the finding of `shifts`, its roster or sheet, and its caveats."""
    print_text(shifts.finding)
    if shifts.target_share is None:
        periods = shifts.roster["start"] + " to " + shifts.roster["end"].str.rpartition(" ")[2]
        print_table(
            ["volunteer", "shifts"], periods.groupby(shifts.roster["volunteer"], sort=False).agg("\n".join).items()
        )
    elif shifts.has_sheet:
        columns = [*shifts.start_columns, "people", "photos"]
        print_table(columns, shifts.sheet[columns].itertuples(index=False))
    for caveat in shifts.caveats:
        print_text(caveat)
