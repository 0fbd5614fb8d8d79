"""Real processes, each started by the test itself."""

import json
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pandas as pd
import pytest

import first72
from first72.policies.registry import make_policy
from first72.sim.pickling import pickle_for_worker
from tests.studies.conftest import SMALL_OVERRIDES

LAZY_POLICY = """
import first72
lazy import xml.dom.minidom
lazy import toolbox.rules
lazy import uninstalled_package
lazy from fractions import Fraction

UNSET = sentinel("UNSET")

class Lazy(first72.Policy):
    estimator = "mean"
    reads_text = False

    def __init__(self):
        self.limit = UNSET

    def start(self, board):
        assert self.limit is UNSET and xml.dom.minidom.parseString("<a/>")
        self.redundancy = int(Fraction(toolbox.rules.get_redundancy())) or uninstalled_package.REDUNDANCY

if __name__ == "__main__":
    import json, sys
    scenario = first72.load_scenario("hurricane", json.loads(sys.argv[1]))
    print(first72.compare(scenario, [Lazy(), "lazy_policy.py:Lazy"], 1, jobs=2).runs["right"].tolist())
"""


@pytest.fixture
def lazy_policy(policy_file):
    """A policy file with a sentinel and lazy imports: standard, missing, and a user package with an import cycle."""
    Path("lazy_policy.py").write_text(LAZY_POLICY)
    Path("toolbox").mkdir()
    Path("toolbox/__init__.py").write_text("BASE = 1")
    Path("toolbox/rules.py").write_text("lazy import toolbox\ndef get_redundancy(): return toolbox.BASE + 1")
    yield "lazy_policy.py:Lazy"
    for name in ("toolbox", "toolbox.rules"):
        sys.modules.pop(name, None)


def test_lazy_imports_and_sentinels_work_with_two_jobs_from_a_script_and_from_a_file(small_scenario, lazy_policy):
    overrides = json.dumps(SMALL_OVERRIDES)
    output = subprocess.check_output([sys.executable, "lazy_policy.py", overrides], text=True)
    assert json.loads(output) == 2 * first72.compare(small_scenario, lazy_policy, 1, jobs=1).runs["right"].tolist()


def wait_for_runs(directory, count):
    deadline = time.monotonic() + 300
    while len(list(Path(directory).glob("runs/*.parquet"))) < count:
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_a_killed_study_resumes_to_the_same_output_under_any_jobs_and_hash_seed(
    run_command, policy_file, small_scenario_arguments
):
    study = ["--policy", "random", "--policy", "mine.py:Mine", "--reps", "6", "--json", "--out", "study"]
    killed = subprocess.Popen(
        [sys.executable, "-m", "first72", "compare", *small_scenario_arguments, *study, "--jobs", "2"],
        env=os.environ | {"PYTHONHASHSEED": "123"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    try:
        wait_for_runs("study", 4)
    finally:
        killed.kill()
    # The pipes close only once the workers have left too.
    assert killed.communicate(timeout=120)[0] == b""
    assert len(first72.load_study("study").runs) < 12
    resumed = run_command("compare", *study).stdout
    Path("study").rename("resumed")
    assert run_command("compare", *study).stdout == resumed
    assert Path("study/runs.csv").read_bytes() == Path("resumed/runs.csv").read_bytes()


def test_a_run_that_kills_its_worker_fails_alone(run_command, policy_file):
    policies = ["--policy", "locked", "--policy", "mine.py:Fatal"]
    process = run_command("compare", *policies, "--reps", 1, "--jobs", 2, "--out", "study")
    study = first72.load_study("study")
    assert process.returncode == 1
    assert (study.runs["policy"].tolist(), study.failures["policy"].tolist()) == (["locked"], ["mine.py:Fatal"])
    assert "Its worker died" in process.stderr
    # Now the only run left, it must still be kept out of this process.
    assert "Its worker died" in run_command("compare", *policies, "--reps", 1, "--jobs", 2, "--out", "study").stderr


def test_ctrl_c_stops_a_study_though_a_library_turns_it_into_an_error(small_scenario, tmp_path):
    class Interrupted(first72.Policy):
        def start(self, board):
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                raise RuntimeError("Query interrupted") from None

    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            first72.compare(small_scenario, [Interrupted()], 2, jobs=1, out=tmp_path)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert first72.load_study(tmp_path).failures.empty


def test_code_sent_to_a_worker_still_names_its_file(policy_file):
    transferred = pickle.loads(pickle_for_worker(make_policy("mine.py:Mine")))
    assert transferred.start.__code__.co_filename == str(policy_file.resolve())


def test_a_malformed_cluster_address_is_refused(small_scenario):
    pytest.importorskip("distributed")
    with pytest.raises(first72.InputError, match="No Dask scheduler"):
        first72.compare(small_scenario, "locked", 1, cluster="tcp://127.0.0.1:port")


def test_a_dask_worker_on_another_python_raises_an_input_error(small_scenario, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(
        "platform.python_version", lambda: "3.11.9" if threading.current_thread().name == "MainThread" else "3.99.0"
    )
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0", "processes": False}
    with (
        distributed.LocalCluster(n_workers=1, scheduler_kwargs={"dashboard": False}, **options) as cluster,
        pytest.raises(first72.InputError, match=r"^A Dask worker runs Python 3\.99\.0"),
    ):
        first72.compare(small_scenario, "locked", 1, cluster=cluster.scheduler_address)


def test_a_dask_study_equals_the_local_one_with_no_shared_files_and_a_worker_killed(
    small_scenario, lazy_policy, tmp_path
):
    distributed = pytest.importorskip("distributed")
    Path("photos.csv").write_text("photo,hour,lat,lon\n" + "".join(f"p{n},{n / 9},30,-85.{n}\n" for n in range(40)))
    Path("world.toml").write_text('hours = 6\n[photos]\nfile = "photos.csv"\n[crowd]\nsize = 9\n')
    scenario = first72.load_scenario("world.toml", {"crowd.volunteer": "mine.py:Slow"})
    policy = sys.modules[scenario.crowd.volunteer.cls.__module__].Mine(extra=1)
    policies = ["locked", policy, make_policy(lazy_policy)]
    for name in ("mine.py", "wishes.py", "photos.csv", "lazy_policy.py"):
        Path(name).unlink()
    (worker_directory := tmp_path / "elsewhere").mkdir()

    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, scheduler_kwargs={"dashboard": False}, **options) as cluster:
        start = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, "--nthreads", "1"]
        start += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--no-nanny"]
        workers = [subprocess.Popen(start, cwd=worker_directory)]

        def replace_the_worker():
            wait_for_runs("study", 3)
            workers[0].kill()
            workers.append(subprocess.Popen(start, cwd=worker_directory))

        (restart_thread := threading.Thread(target=replace_the_worker, daemon=True)).start()
        try:
            remote = first72.compare(scenario, policies, 4, cluster=cluster.scheduler_address, out="study")
            restart_thread.join()
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    local = first72.compare(scenario, policies, 4, jobs=1)
    assert remote.failures.empty
    assert (worker_directory / "started.log").exists()
    assert remote.summary == local.summary
    pd.testing.assert_frame_equal(remote.timelines, local.timelines, check_exact=True)


def test_cached_functions_and_properties_are_pickled_with_a_policy(policy_file):
    Path("cached.py").write_text(
        "import functools, first72\n"
        "@functools.cache\n"
        "def factorial(n): return n * factorial(n - 1) if n else 1\n"
        "class Cached(first72.Policy):\n"
        "    @functools.cached_property\n"
        "    def redundancy(self): return factorial(3)\n"
    )
    policy = make_policy("cached.py:Cached")
    transferred = pickle_for_worker(policy)
    del sys.modules[type(policy).__module__]
    assert pickle.loads(transferred).redundancy == 6
