"""Runs each policy on the same sequence of worlds."""

import warnings
from dataclasses import replace
from itertools import product
from pathlib import Path

from first72.files.outputs import Outputs
from first72.files.write import write_table
from first72.scenarios.load import load_scenario
from first72.scenarios.scenario import Scenario
from first72.studies.compare.design import Design, design_study
from first72.studies.compare.manifest import Manifest, build_manifest, claim_directory
from first72.studies.compare.metrics import Metrics
from first72.studies.compare.points import Points, Sweep
from first72.studies.compare.reading import add_confirmation_runs, read_study
from first72.studies.compare.records import Recorder, format_run_name
from first72.studies.compare.study import Study
from first72.studies.runs.arguments import DEFAULT_REPS, check_precision
from first72.studies.runs.policies import PolicySpecs
from first72.studies.runs.runner import Runner
from first72.studies.runs.task import RunFailure, RunTask, Trial

RUNS_FILE_NAME = "runs.csv"


def compare(
    scenario: Scenario | str | Path,
    policies: PolicySpecs | None = None,
    reps: int = DEFAULT_REPS,
    seed: int = 0,
    *,
    sweep: Sweep | None = None,
    points: Points | None = None,
    metrics: Metrics | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    precision: float | None = None,
) -> Study:
    """Run each policy on the same `reps` worlds, and summarise the results.

    Args:
        scenario: A Scenario, the name of a built-in one, or the path of a scenario file.
        policies: Policy texts, classes or objects, or a mapping from labels to them. None means five
            representative ones, and "all" every built-in one.
        reps: The number of worlds.
        seed: The seed from which the worlds' seeds are derived.
        sweep: Values for each scenario key or policy parameter. Every combination is run.
        points: Explicit settings, as mappings or a DataFrame. They are crossed with `sweep`.
        metrics: Functions from a Run to a number, or a mapping from names to them.
        jobs: The number of worker processes. None means one per core.
        cluster: The address of a Dask scheduler, instead of `jobs`.
        out: The study directory. Repeating the call reuses its runs, except those that execute user code.
        overwrite: Whether to replace a different study in `out`.
        precision: The precision that a policy must hold to win. None means 0.90 while precision is assumed, and
            0.95 once known photos or reports check it.

    Returns:
        The Study. Failed runs are listed in its `failures`, with a warning.

    Raises:
        InputError: If an argument is invalid, or `out` holds a different study or other files.
        AgentError: If no run finishes and the first failure is in user code.
    """
    precision = check_precision(precision)
    design = design_study(load_scenario(scenario), policies, reps, seed, sweep, points, metrics, precision)
    with Runner(out, jobs, cluster) as runner:
        outputs = Outputs("compare", [runner.directory / RUNS_FILE_NAME], design.scenario.get_input_paths(), overwrite)
        study = run_study(design, build_manifest(design), runner, precision, overwrite)
        with outputs:
            write_table(study.runs, runner.directory / RUNS_FILE_NAME)
    if len(study.failures):
        failure = study.failures.iloc[0]
        error = RunFailure(failure["error"], failure["traceback"], failure["is_users"]).to_exception(
            failure["policy"], failure["seed"]
        )
        if study.runs.empty:
            raise error
        warnings.warn(f"{len(study.failures)} runs failed: see Study.failures. {error}", stacklevel=2)
    return replace(study, directory=None) if out is None else study


def run_study(design: Design, manifest: Manifest, runner: Runner, precision: float | None, overwrite: bool) -> Study:
    """Execute the runs of `design` that `runner` has not stored, and return the study judged at `precision`.

    `manifest` describes `design`. With `overwrite`, a different study in the runner's directory is replaced.
    """
    stored_manifest = claim_directory(runner.directory, manifest, overwrite)
    policy_count = len({cell.policy for cell in design.cells})

    def create_task(setup: int, rep: int, is_confirmation: bool) -> RunTask:
        seed = stored_manifest["confirming_seeds" if is_confirmation else "seeds"][rep]
        recorder = Recorder(setup, rep, rep == 0 and setup < policy_count and not is_confirmation, design.metrics)
        is_cacheable = runner.is_cacheable(*design.setups[setup], design.metrics)
        return RunTask(
            format_run_name(setup, rep, is_confirmation), Trial(*design.setups[setup], seed), recorder, is_cacheable
        )

    # Invalidate stale runs outside this request too, or load_study would mix them with new ones.
    setups, reps = range(len(design.setups)), range(len(manifest["seeds"]))
    for setup, rep, is_confirmation in product(setups, range(len(stored_manifest["seeds"])), (False, True)):
        if is_confirmation or rep not in reps:
            runner.validate_stored_run(create_task(setup, rep, is_confirmation))
    # Ordered by rep, so that an interrupted study has complete pairs. Slow policies, usually listed last, go first.
    runner.complete_tasks([create_task(setup, rep, False) for rep in reps for setup in reversed(setups)])
    study = read_study(runner.store, manifest, precision, design)
    finalist_setups = [cell.setup for cell in study.finalists.values()]
    runner.complete_tasks([create_task(setup, rep, True) for rep in reps for setup in finalist_setups])
    return add_confirmation_runs(study, runner.store)
