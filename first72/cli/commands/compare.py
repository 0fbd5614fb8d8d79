import sys
from typing import Annotated

import typer

from first72.cli import options
from first72.cli.output import JsonFlag, Overwrite
from first72.studies.runs.arguments import (
    DEFAULT_POLICIES,
    DEFAULT_REPS,
    check_jobs,
    check_precision,
    check_study_size,
)
lazy from first72.cli.results import ResultsDirectory
lazy from first72.cli.study_tables import print_study
lazy from first72.files.write import write_table
lazy from first72.studies.compare.compare import RUNS_FILE_NAME, run_study
lazy from first72.studies.compare.design import design_study
lazy from first72.studies.compare.manifest import build_manifest
lazy from first72.studies.compare.points import format_point
lazy from first72.studies.compare.study import Study
lazy from first72.studies.runs.runner import Runner

MAX_TRACEBACKS = 3
MAX_LISTED_SEEDS = 20


def run_command(
    scenario: options.ScenarioName,
    policy: Annotated[
        list[str] | None,
        typer.Option(metavar="P", help=f"{options.POLICY_HELP} Repeatable; all is every built-in one."),
    ] = None,
    reps: Annotated[int, typer.Option(help="Replications per policy and setting.")] = DEFAULT_REPS,
    seed: options.Seed = 0,
    sweep: Annotated[
        list[str] | None, typer.Option(metavar="KEY=A,B,C", help="Sweep a scenario key or a policy parameter.")
    ] = None,
    point: Annotated[
        list[str] | None, typer.Option(metavar="KEY=A,KEY=B", help="One combination of parameter values. Repeatable.")
    ] = None,
    metric: Annotated[
        list[str] | None, typer.Option(metavar="FILE.py:function", help="A custom metric of a run. Repeatable.")
    ] = None,
    overrides: options.Overrides = None,
    precision: options.Precision = None,
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    allow: options.AllowedFiles = None,
    out: options.OutputDirectory = None,
    overwrite: Overwrite = False,
    report: options.ReportFlag = True,
    as_json: JsonFlag = False,
) -> None:
    """Compare policies with common random numbers. Rerun to resume, or raise --reps to add runs."""
    sweep_values = options.parse_sweeps(sweep)
    points = options.parse_points(point)
    precision = check_precision(precision)
    check_study_size(len(policy or DEFAULT_POLICIES), reps, [points or [{}], *sweep_values.values()])
    check_jobs(jobs)
    with options.guard_execution("Stopped. Finished runs are kept, and the same command resumes."):
        base_scenario = options.open_scenario(scenario, overrides, allow, [*(policy or []), *(metric or [])])
        design = design_study(base_scenario, policy or None, reps, seed, sweep_values, points, metric, precision)
        manifest = build_manifest(design)
        results = ResultsDirectory(
            "compare", base_scenario, manifest["identity"], [RUNS_FILE_NAME], out, report, overwrite
        )
        with Runner(results.path, jobs, cluster) as runner:
            study = run_study(design, manifest, runner, precision, overwrite)
        with results.write_outputs(study if len(study.runs) else None):
            write_table(study.runs, results.path / RUNS_FILE_NAME)
    results.print_result(study.summary if as_json else {}, lambda: print_study(study), as_json, not study.runs.empty)
    if len(study.failures):
        _print_failures(study)
        raise typer.Exit(2 if study.failures["is_users"].all() else 1)


def _print_failures(study: Study) -> None:
    """Print the failed runs of `study` to stderr, grouped by sweep point, policy and error."""
    groups = list(study.failures.groupby([*study.sweep, "policy", "error"], sort=False, dropna=False))
    for index, ((*values, policy, error), failed_runs) in enumerate(groups):
        point_text = format_point(dict(zip(study.sweep, values, strict=True)))
        point_suffix = f" at {point_text}" if point_text else ""
        seeds = ", ".join(map(str, failed_runs["seed"][:MAX_LISTED_SEEDS]))
        seeds += ", ..." * (len(failed_runs) > MAX_LISTED_SEEDS)
        print(failed_runs["traceback"].iloc[0] * (index < MAX_TRACEBACKS), end="", file=sys.stderr)
        print(f"Error: {policy}{point_suffix} failed with seed {seeds}: {error}", file=sys.stderr)
    failure_count = len(study.failures)
    run_count = failure_count + len(study.runs)
    summary = f"{failure_count:,} of {run_count:,} runs failed. Finished ones are kept in {study.directory}."
    print(f"{summary} The same command tries the failed ones again.", file=sys.stderr)
