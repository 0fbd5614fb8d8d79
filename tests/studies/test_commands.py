import json
import os
from pathlib import Path

import pandas as pd
import pytest

import first72
from first72.cli.commands.run import TABLE_FILES
from first72.cli.options import guard_execution, parse_sweeps


def test_list_shows_names_with_their_parameters(cli):
    listing = json.loads(cli("list", "--json").stdout)
    assert listing["policies"]["locked"]["parameters"].items() >= {"redundancy": 3, "estimator": "mean"}.items()
    assert listing["scenarios"]["hurricane"]["parameters"]["crowd.size"] == 20
    output = cli("list").stdout
    assert all(name in output for entries in listing.values() for name in entries)


def test_run_prints_and_writes_the_librarys_run(run_command, small_scenario):
    output = json.loads(run_command("run", "--policy", "locked", "--seed", 5, "--out", "out", "--json").stdout)
    run = first72.simulate(small_scenario, "locked", 5)
    assert output.items() >= run.summary.items()
    assert output["samples"]["reference"]["volatility"] == 0
    pd.testing.assert_frame_equal(pd.read_csv("out/pins.csv"), run.pins, check_dtype=False)
    pd.testing.assert_frame_equal(pd.read_csv("out/answers.csv"), run.answers, check_dtype=False)
    assert len(json.loads(Path("out/pins.geojson").read_text())["features"]) == len(run.pins)


@pytest.mark.parametrize("name", [["run"], ["compare", "--reps", 1, "--jobs", 1]])
def test_a_command_ends_by_naming_its_report(cli, small_scenario_arguments, name):
    last_line = cli(*name, *small_scenario_arguments, "--policy", "locked").stdout.splitlines()[-1]
    assert "<html" in Path(last_line.removeprefix("Report: ")).read_text(encoding="utf-8")[:500]


@pytest.mark.parametrize("name", [*TABLE_FILES, "report.html", "run.json"])
def test_run_refuses_to_replace_a_users_file(cli, small_scenario_arguments, tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert "--overwrite" in cli("run", *small_scenario_arguments, "--policy", "locked", "--out", ".").stderr
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(name, "mine")]


def test_run_replaces_its_own_output_and_no_file_put_there_since(run_command):
    run = ("run", "--policy", "locked", "--out", "a", "--seed")
    run_command(*run, 1)
    Path("a/report.html").write_text("mine")
    assert run_command(*run, 2).returncode == 0
    Path("a/answers.csv").write_text("mine")
    assert run_command(*run, 3).returncode == 2
    assert json.loads(Path("a/run.json").read_text())["seed"] == 2
    assert Path("a/answers.csv").read_text() == "mine"
    assert run_command(*run, 3, "--overwrite").returncode == 0
    assert Path("a/report.html").read_text() == "mine"


def test_no_table_is_written_if_the_report_fails(cli, small_scenario_arguments, tmp_path, monkeypatch):
    def raise_disk_full(*_, **__):
        raise first72.InputError("No space left on device.")

    monkeypatch.setattr("first72.report.html.write_report", raise_disk_full)
    assert cli("run", *small_scenario_arguments, "--policy", "locked", "--out", ".").returncode == 2
    assert not list(tmp_path.iterdir())


def test_a_report_contains_no_directory_name(cli, small_scenario_arguments, policy_file):
    Path("towns.csv").write_text("town,lat,lon,population\nA,30.2,-85.6,9000\n")
    towns, policy = f"--set=towns.file={Path('towns.csv').resolve()}", f"--policy={policy_file}:Mine"
    for name in (["run"], ["compare", "--reps", 1, "--jobs", 1, "--policy", f"{policy_file}:Cheat"]):
        cli(*name, *small_scenario_arguments, towns, policy, "--out", name[0])
        assert policy_file.parent.name not in Path(name[0], "report.html").read_text(encoding="utf-8")


def test_a_scenarios_code_runs_only_when_its_file_is_named(cli, policy_file):
    Path("world.toml").write_text(
        'hours = 3.5\n[hazard]\nlat = 1\nlon = 1\n[photos]\ncount = 20\narrivals = "start"\n'
        '[crowd]\nsize = 2\nvolunteer = "mine.py:Slow"\n[crowd.groups.all]\nschedule = "always"\n'
    )
    run = ("run", "world.toml", "--policy", "locked", "--no-report", "--json")
    assert "--allow" in cli(*run).stderr
    assert json.loads(cli(*run, "--allow", "mine.py").stdout)["answers"] == 6


def test_a_swept_value_may_be_a_list():
    assert parse_sweeps(["photos.hourly_weights=[1,2], [3]"]) == {"photos.hourly_weights": ["[1,2]", "[3]"]}


def test_what_a_compiled_library_prints_stays_out_of_the_json(capfd):
    with guard_execution():
        os.write(1, b"solver log")
    os.write(1, b"{}")
    assert capfd.readouterr() == ("{}", "solver log")


@pytest.mark.parametrize("arguments", [["compare"], ["plan", "--pins", 1, "--by", 1]])
def test_too_many_jobs_are_refused_before_anything_is_loaded(cli, arguments):
    assert "jobs" in cli(*arguments, "absent.toml", "--jobs", 100_000).stderr


def test_a_failed_run_does_not_claim_its_directory(run_command, policy_file):
    assert run_command("run", "--policy", "mine.py:Cheat", "--out", ".").returncode == 2
    Path("answers.csv").write_text("mine")
    assert run_command("run", "--policy", "locked", "--out", ".").returncode == 2
    assert Path("answers.csv").read_text() == "mine"


@pytest.mark.parametrize("name", ["run", "compare"])
def test_a_directory_inside_a_file_is_rejected(run_command, policy_file, name):
    assert "mine.py is a file" in run_command(name, "--policy", "locked", "--out", "mine.py/results").stderr


def test_a_policys_file_may_be_under_home(run_command, policy_file, monkeypatch):
    monkeypatch.setenv("HOME", str(policy_file.parent))
    assert run_command("run", "--policy=~/mine.py:Mine").returncode == 0
