"""Executes batches of runs and stores each as it finishes, so that an interrupted study resumes."""

import json
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from first72.policies.base import Policy
from first72.policies.registry import format_policy_label
from first72.scenarios.scenario import Scenario
from first72.sim.simulate import simulate
from first72.studies.runs.fingerprints import Fingerprint, compute_fingerprint, hash_software, hash_value
from first72.studies.runs.interrupts import propagate_interrupts
from first72.studies.runs.pool import Pool
from first72.studies.runs.progress import track_progress
from first72.studies.runs.store import Store
from first72.studies.runs.task import RunTask
from first72.studies.runs.task import Trial as Trial

Measure = Callable[[Scenario, Policy, int], Any]
RESULT_SUFFIX = ".json"


def simulate_summary(scenario: Scenario, policy: Policy, seed: int) -> dict[str, Any]:
    """Simulate `scenario` under `policy` and `seed`, and return the run's summary."""
    return simulate(scenario, policy, seed).summary


class Runner(ExitStack):
    """A context manager with one pool for any number of batches. Without a directory, storage is temporary."""

    def __init__(
        self, directory: str | Path | None = None, jobs: int | None = None, cluster: str | None = None
    ) -> None:
        super().__init__()
        self._pool = Pool(jobs, cluster)
        self.directory = Path(
            directory or self.enter_context(tempfile.TemporaryDirectory(prefix="first72-"))
        ).expanduser()
        self.store = Store(self.directory)
        # By id. Each entry references its value, so that the id is not reused.
        self._fingerprints: dict[int, tuple[Fingerprint, Any]] = {}
        self._has_reported_rerun = False
        self.later_run_count = 0
        """The runs that are expected after the current batch, for the progress total."""

    def __enter__(self) -> Runner:
        self.enter_context(propagate_interrupts())
        self.enter_context(self._pool)
        self._advance_progress = self.enter_context(track_progress())
        return self

    def run_trials(self, trials: Sequence[Trial], measure: Measure = simulate_summary) -> list[Any]:
        """Return `measure` of each of `trials`, as JSON values. A failure is raised after the others are stored."""
        tasks = [self._create_task(trial, measure) for trial in trials]
        self.complete_tasks(list({task.name: task for task in tasks}.values()))
        try:
            for task in tasks:
                if failure := self.store.read_failure(task.name):
                    raise failure.to_exception(format_policy_label(task.trial.policy), task.trial.seed)
            return [json.loads(self.store.get_path(task.name, RESULT_SUFFIX).read_bytes()) for task in tasks]
        finally:
            for task in tasks:
                if not task.is_cacheable:
                    self.store.invalidate_run(task.name)
                    self.store.get_path(task.name, RESULT_SUFFIX).unlink(missing_ok=True)

    def complete_tasks(self, tasks: Sequence[RunTask]) -> None:
        """Execute and store those of `tasks` that have no reusable result in the store."""
        missing = [task for task in tasks if not self.validate_stored_run(task)]
        self._advance_progress(done=len(tasks) - len(missing), remaining=len(missing) + self.later_run_count)
        for task, result in self._pool.execute_tasks(
            missing, any(self.store.read_failure(task.name) for task in missing)
        ):
            self.store.save_result(task.name, result)
            self._advance_progress()

    def validate_stored_run(self, task: RunTask) -> bool:
        """Return whether the store has a reusable result for `task`. A result that may be stale is invalidated."""
        if task.name in self.store.saved_names:
            return True
        if not self.store.is_complete(task.name):
            return False
        if task.is_cacheable and self.store.read_software_digest(task.name) == hash_software():
            return True
        if not self._has_reported_rerun:
            cause = "a worker with other libraries" if task.is_cacheable else "user code, which may read anything"
            print(f"Some stored runs are not reused, because they came from {cause}.", file=sys.stderr)
            self._has_reported_rerun = True
        self.store.invalidate_run(task.name)
        return False

    def is_cacheable(self, *values: Any) -> bool:
        """Return whether a run that depends only on `values` and a seed may be reused by a later call."""
        return all(self._get_fingerprint(value).is_cacheable for value in values)

    def _create_task(self, trial: Trial, measure: Measure) -> RunTask:
        """Return the task that applies `measure` to `trial`. Its name is its cache key, or random if it has none."""
        parts = [self._get_fingerprint(value) for value in (trial.scenario, trial.policy, measure)]
        parts.append(compute_fingerprint([trial.seed, trial.overrides]))
        is_cacheable = all(part.is_cacheable for part in parts)
        name = hash_value([hash_software(), parts])[:32] if is_cacheable else uuid4().hex
        return RunTask(name, trial, partial(_measure_as_json, measure), is_cacheable)

    def _get_fingerprint(self, value: Any) -> Fingerprint:
        if id(value) not in self._fingerprints:
            self._fingerprints[id(value)] = compute_fingerprint(value), value
        return self._fingerprints[id(value)][0]


def _measure_as_json(measure: Measure, scenario: Scenario, policy: Policy, seed: int) -> dict[str, bytes]:
    """Return the result file of `measure(scenario, policy, seed)`, keyed by its suffix."""
    return {RESULT_SUFFIX: json.dumps(measure(scenario, policy, seed), default=lambda array: array.tolist()).encode()}
