import sys

import pytest

import first72
from first72.studies.runs.store import Store

SMALL_OVERRIDES = {"photos.count": 60, "crowd.size": 6, "hours": 12, "towns.villages": 0}

POLICY_SOURCE = """
import os
from pathlib import Path

import first72
from wishes import ANSWERS


class Mine(first72.Policy):
    estimator = "mean"
    reads_text = False

    def __init__(self, extra: int = 0):
        self.redundancy = ANSWERS + extra

    def start(self, board):
        print("chatter")
        with Path("started.log").open("a") as log:
            log.write("run\\n")


class Flaky(Mine):
    def start(self, board):
        if board.rng.random() < 0.5 and Path("broken").exists():
            raise ZeroDivisionError("bad luck")


class Cheat(Mine):
    def choose_photo(self, volunteer, board):
        return 7


class Fatal(Mine):
    def start(self, board):
        os._exit(1)


class Slow(first72.Volunteer):
    def task_seconds(self, photo):
        return 3600.0
"""


@pytest.fixture(scope="session")
def small_scenario():
    return first72.load_scenario("hurricane", SMALL_OVERRIDES)


@pytest.fixture(scope="session")
def small_scenario_arguments():
    return ["hurricane", *(f"--set={key}={value}" for key, value in SMALL_OVERRIDES.items())]


@pytest.fixture
def saved_runs(monkeypatch):
    """The names of the runs that are executed and saved during the test, in order."""
    names, save = [], Store.save_result

    def record_and_save(store, name, result):
        names.append(name)
        save(store, name, result)

    monkeypatch.setattr(Store, "save_result", record_and_save)
    return names


@pytest.fixture
def run_command(cli, small_scenario_arguments):
    """Return a function that runs a CLI command on the small scenario, in-process and without the report."""

    def run_command(name, *arguments):
        jobs = [] if name == "run" or {"--jobs", "--cluster"} & set(arguments) else ["--jobs", 1]
        return cli(name, *small_scenario_arguments, *jobs, "--no-report", *arguments)

    return run_command


@pytest.fixture
def policy_file(tmp_path, monkeypatch):
    """Write mine.py and the module that it imports to the working directory, and return its path."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "wishes", raising=False)
    (tmp_path / "wishes.py").write_text("ANSWERS = 1\n")
    (tmp_path / "mine.py").write_text(POLICY_SOURCE)
    yield tmp_path / "mine.py"
    sys.modules.pop("wishes", None)
