"""The unit of work that a worker executes, and its result."""

import platform
import traceback
from collections.abc import Callable, Mapping
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from pickle import loads
from typing import Any, NamedTuple

from first72.errors import AgentError, InputError
from first72.policies.base import Policy
from first72.scenarios.scenario import Scenario
from first72.studies.runs.fingerprints import hash_software, hash_source
from first72.studies.runs.interrupts import propagate_interrupts


class Trial(NamedTuple):
    """The inputs of one run. The worker applies `overrides` to the scenario."""

    scenario: Scenario
    policy: Policy
    seed: int
    overrides: Mapping[str, Any] | None = None


class RunTask(NamedTuple):
    name: str
    trial: Trial
    record: Callable[[Scenario, Policy, int], dict[str, bytes]]
    """Executes the run and returns the contents of its files, by suffix."""
    is_cacheable: bool
    """Whether a result that an earlier call stored may be reused. False if the run executes user code."""


class RunOutput(NamedTuple):
    files: dict[str, bytes]
    software_digest: str  # of the process that computed the run


@dataclass(frozen=True)
class RunFailure:
    error: str
    traceback: str  # empty if the message fully describes the fault
    is_users: bool  # whether the fault is in the user's input or code

    @classmethod
    def from_exception(cls, error: BaseException) -> RunFailure:
        """Return the record of `error`. It has a traceback unless the message fully describes the fault."""
        if isinstance(error, BrokenExecutor):
            return cls("Its worker died: it ran out of memory, or code exited the process.", "", False)
        if not isinstance(error, InputError):
            return cls(f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error)), False)
        cause = error.__cause__
        is_crash = isinstance(error, AgentError) and cause is not None and not isinstance(cause, InputError)
        return cls(str(error), "".join(traceback.format_exception(cause)) if is_crash else "", True)

    def to_exception(self, policy: str, seed: int) -> Exception:
        """Return the exception to raise for this failure of the run of `policy` with `seed`."""
        message = f"{policy} failed with seed {seed}: {self.error}"
        return (AgentError if self.is_users else RuntimeError)(f"{self.traceback}{message}")


@propagate_interrupts()
def execute_task(task: RunTask | bytes) -> RunOutput | RunFailure:
    """Execute `task`, which may be pickled, and return its files or its failure."""
    try:
        _, (scenario, policy, seed, overrides), record, _ = loads(task) if isinstance(task, bytes) else task
        return RunOutput(record(scenario.with_overrides(overrides), policy, seed), hash_software())
    except (Exception, SystemExit) as error:
        return RunFailure.from_exception(error)


def execute_cluster_task(task: bytes, python_version: str, source_digest: str) -> RunOutput | RunFailure:
    """Execute the pickled `task` if this worker has `python_version` and `source_digest`, else raise InputError."""
    check_python_version(python_version, platform.python_version())
    if source_digest != hash_source():
        raise InputError("A Dask worker has another version of first72. Install the same one on every machine.")
    return execute_task(task)


def check_python_version(client_version: str, worker_version: str) -> None:
    """Raise InputError if `client_version` and `worker_version` of Python have incompatible bytecode."""
    if client_version.split(".")[:2] != worker_version.split(".")[:2]:
        raise InputError(
            f"A Dask worker runs Python {worker_version}, and this is {client_version}. Use the same on every machine."
        )
