from typing import Annotated

import typer

from first72.cli import options
from first72.cli.output import JsonFlag, Overwrite, print_table, print_text
from first72.studies.runs.arguments import check_jobs, check_seed
lazy from first72.cli.results import ResultsDirectory
lazy from first72.files.write import write_table
lazy from first72.studies.runs.ranges import format_key
lazy from first72.studies.sensitivity.analysis import check_ranges, sensitivity
lazy from first72.studies.sensitivity.result import Sensitivity, format_metric

TABLE_ATTRIBUTES = frozendict({"indices.csv": "table", "runs.csv": "runs"})


def run_command(
    scenario: options.ScenarioName,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=LOW:HIGH", help="A key to vary. Repeatable. [default: the uncertain ranges]"),
    ] = None,
    metric: Annotated[str, typer.Option(help="The output metric to analyse.")] = "right",
    policy: options.Policies = None,
    runs: Annotated[int | None, typer.Option(help="Runs of each policy. [default: 128, or 16 per key]")] = None,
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
    """Rank uncertain inputs by their share of variance. Rerun to resume, or raise --runs to add runs."""
    ranges = options.parse_ranges(vary, "--vary", "KEY=LOW:HIGH, such as noise.sigma_scale=0.5:2")
    check_jobs(jobs)
    with options.guard_execution("Stopped. Finished runs are kept, and the same command resumes."):
        base_scenario = options.open_scenario(scenario, overrides, allow, policy or [])
        specs = policy or [base_scenario.policy]
        # The metric, policies and run count are not in the identity, as cached runs are reused across them.
        identity = [base_scenario, check_ranges(base_scenario, ranges), check_seed(seed)]
        results = ResultsDirectory("sensitivity", base_scenario, identity, TABLE_ATTRIBUTES, out, report, overwrite)
        result = sensitivity(
            base_scenario, ranges, metric, specs, runs, seed, jobs=jobs, cluster=cluster, out=results.path
        )
        with results.write_outputs(result):
            for name, table in TABLE_ATTRIBUTES.items():
                write_table(getattr(result, table), results.path / name)
    results.print_result(result.summary, lambda: _print_sensitivity(result), as_json)


def _print_sensitivity(result: Sensitivity) -> None:
    """Print the findings of `result`, and the sensitivity indices of each outcome."""
    for finding in result.findings:
        print_text(finding)
    for name, outcome in result.named_outcomes.items():
        rows = [
            [format_key(key), f"{row.total:.0%}", f"{row.low:.0%} to {row.high:.0%}", format_metric(row.trend, "+")]
            for key, row in outcome.indices.keys.iterrows()
        ]
        header = [name, "share of\nvariation", "95% interval", f"{result.metric_label},\nlow to high"]
        print_table(header, [*rows, ["chance", f"{outcome.indices.chance:.0%}", "", ""]])
