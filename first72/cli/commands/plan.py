from typing import Annotated
lazy import json

import typer

from first72.cli import options
from first72.cli.output import JsonFlag, Overwrite, print_table, print_text
from first72.studies.runs.arguments import check_jobs, check_pins, check_seed
lazy from first72.cli.results import ResultsDirectory
lazy from first72.files.write import write_table, write_text
lazy from first72.report.formatting import format_number
lazy from first72.studies.plan.messages import format_percent_floor
lazy from first72.studies.plan.planning import check_target, plan
lazy from first72.studies.plan.result import Plan
lazy from first72.studies.runs.policies import label_policies

TABLE_ATTRIBUTES = frozendict({"curve.csv": "curve", "sensitivity.csv": "sensitivity"})
SUMMARY_FILE = "plan.json"


def run_command(
    scenario: options.ScenarioName,
    pins: Annotated[int, typer.Option(help="Target number of right pins.")],
    by: Annotated[float, typer.Option(metavar="HOURS", help="Deadline for the target.")],
    policy: options.Policies = None,
    precision: options.Precision = None,
    confidence: Annotated[float, typer.Option(help="Minimum share of runs that meet the target.")] = 0.9,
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
    """Find the smallest crowd that meets a pin target by a deadline, with and without input uncertainty."""
    check_jobs(jobs)
    check_pins(pins)
    with options.guard_execution():
        base_scenario = options.open_scenario(scenario, overrides, allow, policy or [])
        specs = policy or [base_scenario.policy]
        check_target(base_scenario, pins, by, precision, confidence)
        policies = [labelled.create_policy() for labelled in label_policies(specs)]
        identity = [base_scenario, policies, pins, by, precision, confidence, check_seed(seed)]
        results = ResultsDirectory(
            "plan", base_scenario, identity, [*TABLE_ATTRIBUTES, SUMMARY_FILE], out, report, overwrite
        )
        result = plan(base_scenario, pins, by, specs, precision, confidence, seed, jobs=jobs, cluster=cluster)
        with results.write_outputs(result):
            for name, table in TABLE_ATTRIBUTES.items():
                write_table(getattr(result, table), results.path / name)
            write_text(results.path / SUMMARY_FILE, json.dumps({"first72": "plan", **result.summary}, indent=1))
    results.print_result(result.summary, lambda: _print_plan(result), as_json)


def _print_plan(result: Plan) -> None:
    """Print each policy's finding, crowd-size curve and sensitivity table from `result`, then the recommendation."""
    for policy, answer in result.summary["policies"].items():
        print_text(answer["finding"])
        print_table(
            ["volunteers", f"chance of {result.target.pins:,}", "right pins", "fresh", "wrong pins", "precision"],
            [
                (
                    f"{row['volunteers']:,}",
                    format_percent_floor(row["chance"]),
                    *(format_number(row[name], ",.0f") for name in ("right", "fresh", "wrong")),
                    format_number(row["precision"], ".1%"),
                )
                for row in answer["curve"]
            ],
        )
        rows = [
            (
                row["change"],
                f"out of reach: {row['limit']}" if row["limit"] else f"{row['volunteers']:,}",
                format_number(row["precision"], ".1%"),
            )
            for row in answer["sensitivity"]
        ]
        if rows:
            print_table([f"{policy}, if worse than assumed", "volunteers", "precision"], rows)
    print_text(result.required_precision.text)
    if result.recommendation:
        print_text(result.recommendation)
