from typing import Annotated
lazy import json

import typer

from first72.cli import options
from first72.cli.output import JsonFlag, Overwrite, print_table, print_text
from first72.errors import InputError
from first72.studies.runs.arguments import check_seed
lazy from first72.cli.results import ResultsDirectory
lazy from first72.cli.study_tables import print_volatility
lazy from first72.files.write import write_table, write_text
lazy from first72.report.formatting import format_number
lazy from first72.report.metrics import METRICS
lazy from first72.sim.run import Run
lazy from first72.sim.scoring import CHECKPOINT_HOURS, CHECKPOINT_METRICS
lazy from first72.sim.simulate import simulate
lazy from first72.studies.runs.diagnosis import DiagnosedRun, Diagnosis, diagnose_run
lazy from first72.studies.runs.policies import LabelledPolicy

TABLE_FILES = (  # named after attributes of Run
    *(f"{name}.{suffix}" for name in ("pins", "estimates") for suffix in ("csv", "geojson", "gpkg", "kml")),
    *("answers.csv", "samples.csv"),
)
SUMMARY_FILE = "run.json"
TOTAL_METRICS = (
    *("photos", "merged", "answers", "estimates", "precision_target", "claimed_precision", "median_error_km"),
    *("p_at_radius", "p_at_100m", "p_at_1km", "p_at_10km"),
    *("priority_coverage", "median_hours_to_pin", "peak_backlog", "volunteer_hours"),
    *("answers_per_right_pin", "busiest_tenth_share"),
)


def run_command(
    scenario: options.ScenarioName,
    policies: options.SinglePolicy = None,
    seed: Annotated[int, typer.Option(help="Random seed.")] = 0,
    diagnose: Annotated[
        bool | None, typer.Option(help="Simulate remedies, to name the binding limit. [default: if the result is poor]")
    ] = None,
    overrides: options.Overrides = None,
    allow: options.AllowedFiles = None,
    out: options.OutputDirectory = None,
    overwrite: Overwrite = False,
    report: options.ReportFlag = True,
    as_json: JsonFlag = False,
) -> None:
    """Simulate one activation, and write its pins, estimates and answers."""
    if policies and len(policies) > 1:
        raise InputError(f"run takes one --policy, got {len(policies)}. For several, use first72 compare.")
    with options.guard_execution():
        base_scenario = options.open_scenario(scenario, overrides, allow, policies or [])
        policy = policies[0] if policies else base_scenario.policy
        identity = [base_scenario, LabelledPolicy(policy, policy).create_policy(), check_seed(seed)]
        results = ResultsDirectory("run", base_scenario, identity, [*TABLE_FILES, SUMMARY_FILE], out, report, overwrite)
        run = simulate(base_scenario, policy, seed)
        summary = {"scenario": base_scenario.name, "policy": policy, "seed": seed, **run.summary}
        diagnosis = diagnose_run(run, policy, diagnose)
        with results.write_outputs(DiagnosedRun(run, diagnosis) if diagnosis else run):
            for name in TABLE_FILES:
                write_table(getattr(run, name.partition(".")[0]), results.path / name)
            write_text(results.path / SUMMARY_FILE, json.dumps({"first72": "run", **summary}, indent=1))
    samples, assurance = run.samples.set_index("sample").to_dict("index"), run.assurance and run.assurance.as_dict()
    details = {"assurance": assurance, "samples": samples, "diagnosis": diagnosis and diagnosis._asdict()}
    results.print_result(summary | details, lambda: _print_run(run, diagnosis), as_json)


def _print_run(run: Run, diagnosis: Diagnosis | None) -> None:
    """Print the pin counts of `run` at each checkpoint, its totals, its volatility and any `diagnosis`."""
    summary, hours = run.summary, run.scenario.hours
    print_text(f"{run.policy} on {run.scenario.name}, seed {run.seed}")
    rows = []
    for hour, suffix in [*((hour, f"_{hour}h") for hour in CHECKPOINT_HOURS if hour < hours), (hours, "")]:
        right, fresh, wrong, repeated, unreleased = (summary[name + suffix] for name in CHECKPOINT_METRICS)
        precision = format_number(1 - wrong / (right + repeated + wrong) if right + wrong else None, ".1%")
        rows.append([f"{hour:g}", f"{right:,}", f"{fresh:,}", f"{wrong:,}", precision, f"{unreleased:,}"])
    print_table(["by hour", "right pins", "fresh", "wrong pins", "precision", "unreleased"], rows)
    print_text(f"The table is scored against the simulated truth, which the platform lacks. {run.precision_in_words}")
    totals = [(METRICS[metric][0], format_number(summary[metric], METRICS[metric][1])) for metric in TOTAL_METRICS]
    print_table(["the whole run", "value"], totals)
    print_volatility(run.samples.assign(policy=run.policy), run.scenario.radius_km)
    if diagnosis:
        print_text(diagnosis.text)
