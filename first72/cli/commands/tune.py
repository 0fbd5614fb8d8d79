from typing import Annotated

import typer

from first72.cli import options
from first72.cli.output import JsonFlag, Overwrite, print_text
from first72.studies.runs.arguments import DEFAULT_REPS, DEFAULT_TRIALS, check_jobs
lazy from first72.cli.results import ResultsDirectory
lazy from first72.cli.study_tables import print_headline
lazy from first72.files.write import write_table
lazy from first72.report.metrics import TUNING_METRICS
lazy from first72.studies.runs.runner import Runner
lazy from first72.studies.tune.result import Tuning
lazy from first72.studies.tune.tuning import Tuner


def run_command(
    scenario: options.ScenarioName,
    policy: options.Policies = None,
    param: Annotated[
        list[str] | None, typer.Option(metavar="NAME=LOW:HIGH", help="The range of a policy parameter. Repeatable.")
    ] = None,
    precision: options.Precision = None,
    trials: Annotated[int, typer.Option(help="Settings to try for each policy.")] = DEFAULT_TRIALS,
    reps: Annotated[int, typer.Option(help="Worlds for each trial, and held-out worlds.")] = DEFAULT_REPS,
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
    """Tune policies on equal budgets, and compare them at equal precision. Raise --trials to continue."""
    params = options.parse_ranges(param, "--param", "NAME=LOW:HIGH, such as confidence=0.7:0.95")
    check_jobs(jobs)
    with options.guard_execution("Stopped. Finished runs are kept, and the same command resumes."):
        base_scenario = options.open_scenario(scenario, overrides, allow, policy or [])
        tuner = Tuner(base_scenario, policy or None, params, precision, trials, reps, seed)
        identity = [base_scenario, policy, params, precision, seed]
        results = ResultsDirectory("tune", base_scenario, identity, ["trials.csv", "runs.csv"], out, report, overwrite)
        with Runner(results.path, jobs, cluster) as runner:
            tuning = tuner.run_search(runner)
        with results.write_outputs(tuning):
            write_table(tuning.trials, results.path / "trials.csv")
            write_table(tuning.runs, results.path / "runs.csv")
    results.print_result(tuning.summary, lambda: _print_tuning(tuning), as_json)


def _print_tuning(tuning: Tuning) -> None:
    """Print the finding of `tuning`, its table, and each policy's best setting."""
    remainder = print_headline(tuning.finding, tuning.table, tuning.winner, tuning.verdicts, TUNING_METRICS)
    for paragraph in filter(None, [remainder, f"{tuning.method} ± gives 95% intervals.", tuning.caveat]):
        print_text(paragraph)
        print()
    print("The best setting of each policy:")
    for policy, text in tuning.best.items():
        print(f"  --policy {text}" + "  (below the precision)" * (not tuning.reaches_precision(policy)))
    print()
