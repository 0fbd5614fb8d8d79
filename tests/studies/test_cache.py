"""No stored run is reused if its result may have changed."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import first72

POLICY_TEMPLATE = """
import pathlib, first72
HERE = pathlib.Path(__file__).parent
{top}

class Mine(first72.Policy):
    estimator = "mean"
    reads_text = False

    def start(self, board):
        self.redundancy = int({value})
"""
READ_EXPRESSION = "(HERE / 'k').with_suffix('.txt').read_text()"  # so that no constant names the file
ACCESS_METHODS = {
    "in a run": ("", READ_EXPRESSION),
    "by a compiled library": (
        "import duckdb",
        "duckdb.connect().read_csv('k.csv').fetchall()[0][0]",
    ),
    "from a database": ("import sqlite3", "sqlite3.connect(HERE / 'k').execute('pragma user_version').fetchone()[0]"),
}


def set_redundancy(redundancy, directory=Path()):
    (directory / "k.txt").write_text(str(redundancy))
    (directory / "k.csv").write_text(f"k\n{redundancy}\n")
    with closing(sqlite3.connect(directory / "k")) as database:
        database.execute(f"pragma user_version = {redundancy}")


def write_policy(access_method):
    Path("mine.py").write_text(POLICY_TEMPLATE.format(top=access_method[0], value=access_method[1]))
    set_redundancy(1)


@pytest.fixture
def get_right_pins(small_scenario, policy_file):
    def compare_right_pins(reps=2, policy="mine.py:Mine", jobs=1):
        return first72.compare(small_scenario, {"mine": policy}, reps, jobs=jobs, out="study").runs["right"].tolist()

    return compare_right_pins


@pytest.mark.parametrize("access_method", ACCESS_METHODS)
def test_results_follow_a_file_that_user_code_reads(get_right_pins, access_method):
    write_policy(ACCESS_METHODS[access_method])
    before = get_right_pins()
    set_redundancy(3)
    assert all(new < old for new, old in zip(get_right_pins(), before, strict=True))


def test_only_the_runs_of_user_code_are_repeated(run_command, policy_file, saved_runs):
    arguments = ("compare", "--policy", "locked", "--policy", "mine.py:Mine", "--reps", 1, "--json")
    first, second = run_command(*arguments), run_command(*arguments)
    assert saved_runs == ["setup1-rep0", "setup0-rep0", "setup1-rep0"]
    assert first.stdout == second.stdout
    assert "user code" in second.stderr


def test_a_run_from_a_worker_with_other_libraries_is_repeated(small_scenario, tmp_path, saved_runs):
    first72.compare(small_scenario, "locked", 2, jobs=1, out=tmp_path)
    receipt = tmp_path / "runs/setup0-rep1.receipt.json"
    receipt.write_text(json.dumps(json.loads(receipt.read_text()) | {"software": "other"}))
    first72.compare(small_scenario, "locked", 2, jobs=1, out=tmp_path)
    assert saved_runs[2:] == ["setup0-rep1"]


def test_a_concurrent_command_that_invalidates_receipts_does_not_lose_runs(small_scenario, tmp_path):
    def receipt_count(run):
        return len([receipt.unlink() for receipt in tmp_path.glob("runs/*.receipt.json")])

    study = first72.compare(small_scenario, "locked", 3, metrics=[receipt_count], jobs=1, out=tmp_path)
    assert study.runs["receipt_count"].tolist() == [0, 1, 1]


def test_stale_runs_beyond_the_requested_reps_are_invalidated(get_right_pins):
    write_policy(ACCESS_METHODS["in a run"])
    get_right_pins(reps=2)
    set_redundancy(3)
    assert get_right_pins(reps=1) == first72.load_study("study").runs["right"].tolist()


def test_a_copy_of_the_code_does_not_reuse_runs_that_read_the_originals_files(get_right_pins):
    write_policy(("", "pathlib.Path(__file__).with_name('k').with_suffix('.txt').read_text()"))
    before = get_right_pins()
    Path("copy").mkdir()
    shutil.copy("mine.py", "copy")
    set_redundancy(3, Path("copy"))
    assert get_right_pins(policy="copy/mine.py:Mine") != before
