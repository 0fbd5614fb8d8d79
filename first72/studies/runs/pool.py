"""Executes tasks in this process, in worker processes or on a Dask cluster. A failed task does not stop the rest."""

import os
import platform
import signal
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import ExitStack
from importlib.util import find_spec
from itertools import islice
from typing import Any

from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor
lazy from distributed import Client
lazy from distributed.comm import get_address_host_port

from first72.errors import InputError
from first72.sim.pickling import pickle_for_worker
from first72.studies.runs.arguments import check_jobs
from first72.studies.runs.fingerprints import hash_source
from first72.studies.runs.interrupts import override_sigint_handler
from first72.studies.runs.task import (
    RunFailure,
    RunOutput,
    RunTask,
    check_python_version,
    execute_cluster_task,
    execute_task,
)
from first72.studies.runs.warm_up import precompile_kernels

CONNECT_TIMEOUT_SECONDS = 10
SINGLE_THREAD_ENV = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)
TaskResults = Iterator[tuple[RunTask, RunOutput | RunFailure]]


class Pool(ExitStack):
    """A context manager that starts its workers when the first task arrives."""

    def __init__(self, jobs: int | None = None, cluster: str | None = None) -> None:
        super().__init__()
        if jobs is not None and cluster is not None:
            raise InputError("Pass jobs or cluster, not both: a cluster's workers determine the parallelism.")
        self._job_count, self._cluster_address = check_jobs(jobs) or cpu_count(), cluster
        self._process_count = 0
        self._client: Any = None
        self._executor: Any = None
        self._latest_futures: list[Future[Any]] = []

    def execute_tasks(self, tasks: Sequence[RunTask], may_crash: bool) -> TaskResults:
        """Yield each of `tasks` with its result as it finishes. A single task runs in-process unless `may_crash`."""
        if tasks and self._cluster_address is not None and not self._client:
            self._connect_to_cluster(self._cluster_address)
        process_count = min(self._job_count, len(tasks))
        if (
            not self._client
            and self._job_count > 1
            and process_count > self._process_count
            and (process_count > 1 or may_crash)
        ):
            self._start_processes(process_count)
            precompile_kernels([task.trial for task in tasks])
        if self._executor is None:
            return ((task, execute_task(task)) for task in tasks)
        return self._execute_on_workers(tasks)

    def _execute_on_workers(self, tasks: Iterable[RunTask]) -> TaskResults:
        """Yield each of `tasks` with its result, keeping two tasks queued for each worker thread."""
        pending, running = iter(tasks), dict[Future[Any], RunTask]()
        while True:
            thread_count = sum(self._client.nthreads().values()) if self._client else self._process_count
            for task in islice(pending, max(0, 2 * max(1, thread_count) - len(running))):
                running[self._submit_task(task)] = task
            if not running:
                return
            for future in wait(running, timeout=5, return_when=FIRST_COMPLETED).done:
                if future.cancelled():
                    raise InputError(f"The Dask scheduler at {self._cluster_address} has disconnected.")
                if isinstance(future.exception(), BrokenExecutor):
                    # One at a time, to find the task that broke the pool.
                    wait(running)
                    yield from ((task, _get_result(self._submit_task(task))) for task in running.values())
                    running.clear()
                    break
                yield running.pop(future), _get_result(future)

    def _submit_task(self, task: RunTask) -> Future[Any]:
        """Submit `task` and return its future. A broken pool is replaced first."""
        if self._client:
            versions = platform.python_version(), hash_source()
            return self._executor.submit(execute_cluster_task, pickle_for_worker(task), *versions)
        try:
            self._latest_futures = [self._executor.submit(execute_task, pickle_for_worker(task))]
        except BrokenExecutor:
            self._start_processes(self._process_count)
            self._latest_futures = [self._executor.submit(execute_task, pickle_for_worker(task))]
        return self._latest_futures[0]

    def _start_processes(self, process_count: int) -> None:
        """Replace the executor by a new one with `process_count` worker processes."""
        if self._executor:
            self._executor.shutdown()
        self._executor = ProcessPoolExecutor(
            process_count, initializer=_initialize_worker, initargs=(os.getpid(),), env=SINGLE_THREAD_ENV
        )
        self._process_count = process_count
        self.callback(self._executor.shutdown, kill_workers=True)
        # Runs before shutdown: loky prints a traceback if it is shut down before it has dequeued the latest task.
        self.callback(lambda: wait(self._latest_futures, timeout=0.5))
        with override_sigint_handler(signal.SIG_IGN):  # the workers inherit SIG_IGN
            self._latest_futures = [self._executor.submit(int)]  # starts the workers during precompilation

    def _connect_to_cluster(self, address: str) -> None:
        """Connect to the Dask scheduler at `address`, and check its workers' Python versions."""
        if find_spec("distributed") is None:
            raise InputError("A cluster needs Dask: install first72[cluster].")
        try:
            get_address_host_port(address)  # a Client given a malformed address is slow to close
            self._client = self.enter_context(Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False))
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {address}: {error}") from None
        for worker_version in self._client.run(platform.python_version, on_error="ignore").values():
            check_python_version(platform.python_version(), worker_version)
        if not self._client.nthreads():
            print(f"Waiting for a worker to join {address}.", file=sys.stderr)
        self._executor = self._client.get_executor(pure=False)


def _initialize_worker(parent_pid: int) -> None:
    """Redirect this worker's stdout to stderr, and make it exit when the process `parent_pid` does."""

    def exit_with_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.5)
        os._exit(1)

    sys.stdout = sys.stderr  # keeps a policy's output out of --json
    threading.Thread(target=exit_with_parent, daemon=True).start()


def _get_result(future: Future[RunOutput | RunFailure]) -> RunOutput | RunFailure:
    """Return the result of `future`, or its error as a RunFailure. An InputError is raised, to stop the study."""
    error = future.exception()
    return future.result() if error is None or isinstance(error, InputError) else RunFailure.from_exception(error)
