"""First commands and common usage errors."""

import json
import shlex
from importlib.metadata import version
from pathlib import Path

import pytest

import first72

SMALL_SCENARIO_ARGUMENTS = ["flood", "--set", "photos.count=30", "--set", "crowd.size=10", "--no-report"]
CUSTOM_CODE = """
import first72
print("imported")

class PrintingEstimator(first72.Estimator):
    def place(self, points, sigmas):
        print("placing")
        return points[0]

def print_and_keep_all(photos):
    print("sampling")
    return photos

def raise_interrupt(photos):
    raise KeyboardInterrupt
"""


@pytest.fixture(autouse=True)
def input_files(working_directory):
    Path("table.csv").write_text("photo,volunteer,lat,lon,true_lat,true_lon\n1,a,1,2,1,2\n")
    Path("custom.py").write_text(CUSTOM_CODE)


def test_version_and_short_help(cli):
    assert cli("--version").stdout == f"first72 {version('first72')}\n"
    assert "...\n" not in cli("--help").stdout.partition("Commands:")[2]
    assert cli("run", "-h").stdout == cli("run", "--help").stdout != ""


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run flood --policy locked --policy random", "use first72 compare"),
        ("compare flood --policy locked,random", "not names"),
        ("new flood", "--from flood"),
        ("new table.csv/ours.toml", "Cannot write table.csv/ours.toml"),
        ("run flood --out table.csv/results", "Cannot write table.csv/results"),
    ],
)
def test_a_mistake_is_one_line_that_says_what_to_do(cli, line, message):
    result = cli(*line.split())
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


def test_the_command_that_new_suggests_can_be_pasted(cli):
    assert shlex.split(cli("new", "our flood.toml").stdout.split("try: ")[1])[2:] == ["our flood.toml"]


def test_a_users_file_is_kept_when_its_directory_is_named_with_a_tilde(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("answers.csv").write_text("mine")
    assert cli("run", *SMALL_SCENARIO_ARGUMENTS, "--policy", "locked", "--out=~").returncode == 2
    assert Path("answers.csv").read_text() == "mine"


def test_machine_without_the_geotagger_says_why_it_has_no_pins(cli):
    result = cli("run", *SMALL_SCENARIO_ARGUMENTS, "--policy", "machine")
    assert "geotagger.enabled" in result.stderr
    assert "Volatility" not in result.stdout


def test_a_comparison_fits_a_narrow_terminal_under_plain_headings(cli):
    output = cli(
        "compare", *SMALL_SCENARIO_ARGUMENTS, "--reps", 2, "--policy", "locked,redundancy=1,estimator=median"
    ).stdout
    assert max(map(len, output.splitlines()[:-1])) <= 80
    assert {"poster", "copied", "buildings"} <= set(output.split())


@pytest.mark.parametrize(
    "line",
    [
        "consensus table.csv --out pins.csv --estimator custom.py:PrintingEstimator",
        "evaluate table.csv --strategy custom.py:print_and_keep_all",
    ],
)
def test_what_custom_code_prints_stays_out_of_the_json(cli, line):
    assert json.loads(cli(*line.split(), "--json").stdout)["photos"] == 1


def test_ctrl_c_prints_stopped_and_exits_with_130(cli):
    result = cli("evaluate", "table.csv", "--strategy", "custom.py:raise_interrupt")
    assert (result.returncode, result.stderr.splitlines()[-1]) == (130, "Stopped.")


@pytest.mark.parametrize(
    "call",
    [
        lambda: first72.load_scenario("flood", ["crowd.size=3"]),
        lambda: first72.compare("flood", sweep="crowd.size=3,4"),
        lambda: first72.consensus("table.csv", names=["lat=Breite"]),
        lambda: first72.evaluate("table.csv", names="lat=Breite"),
    ],
)
def test_command_line_spelling_in_python_is_shown_the_dictionary(call):
    with pytest.raises(first72.InputError, match="must be a dictionary, such as"):
        call()
