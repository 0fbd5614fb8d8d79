import json
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import pandas as pd
import pytest

import first72
from first72.studies.compare.design import design_study
from first72.studies.compare.manifest import build_manifest, claim_directory, read_manifest

FORMAT_1 = Path(__file__).parent / "format_1"
FORMAT_2 = Path(__file__).parent / "format_2"
BUILT_IN_ARGUMENTS = ("--policy", "locked", "--out", "study [1]", "--json")
CUSTOM_ARGUMENTS = ("--policy", "mine.py:Mine", "--out", "study [1]", "--json")


def read_files(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def test_more_reps_add_only_new_runs_and_fewer_report_only_those(run_command, saved_runs):
    two = run_command("compare", *BUILT_IN_ARGUMENTS, "--reps", 2).stdout
    three = json.loads(run_command("compare", *BUILT_IN_ARGUMENTS, "--reps", 3).stdout)
    assert run_command("compare", *BUILT_IN_ARGUMENTS, "--reps", 2).stdout == two
    assert len(saved_runs) == 3
    assert first72.load_study("study [1]").summary | {"folder": "study [1]"} == three


def test_a_corrupt_run_is_recomputed(run_command, saved_runs):
    expected = run_command("compare", *BUILT_IN_ARGUMENTS, "--reps", 2).stdout
    damages = [lambda data: data[:50], lambda data: data[:30] + b"!" + data[31:]]
    for name, damage in product(["rep1.parquet", "rep0.npz", "rep1.receipt.json"], damages):
        saved_runs.clear()
        file = Path(f"study [1]/runs/setup0-{name}")
        file.write_bytes(damage(file.read_bytes()))
        assert len(first72.load_study("study [1]").runs) == 1
        assert run_command("compare", *BUILT_IN_ARGUMENTS, "--reps", 2).stdout == expected
        assert saved_runs == [f"setup0-{name.partition('.')[0]}"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (["--seed", 1], "seed"),
        (["--set", "radius_km=2"], "scenario"),
        (["--policy", "locked"], "policies"),
        ([], "code"),
    ],
)
def test_another_study_is_refused_and_the_first_is_untouched(run_command, policy_file, change, cause):
    run_command("compare", *CUSTOM_ARGUMENTS, "--reps", 1)
    before = read_files("study [1]")
    if not change:
        policy_file.write_text(policy_file.read_text().replace("ANSWERS + extra", "ANSWERS + extra + 1"))
    process = run_command("compare", *CUSTOM_ARGUMENTS, "--reps", 1, *change)
    assert process.returncode == 2
    assert "different study" in process.stderr
    assert cause in process.stderr
    assert read_files("study [1]") == before


def test_an_edited_table_is_another_study(tmp_path):
    (tmp_path / "world.toml").write_text('hours = 2\n[photos]\nfile = "photos.csv"\n[crowd]\nsize = 3\n')
    (tmp_path / "photos.csv").write_text("photo,hour,lat,lon\na,0,10,10\nb,0,10.1,10.1\n")
    study = first72.compare(tmp_path / "world.toml", "locked", 1, jobs=1, out=tmp_path / "study")
    assert first72.load_study(tmp_path / "study").scenario == study.scenario
    (tmp_path / "photos.csv").write_text("photo,hour,lat,lon\na,0,10,10\nb,0,10.1,10.2\n")
    with pytest.raises(first72.InputError, match="different study"):
        first72.compare(tmp_path / "world.toml", "locked", 1, jobs=1, out=tmp_path / "study")
    with pytest.raises(first72.InputError, match="has changed"):
        first72.load_study(tmp_path / "study").example()


@pytest.mark.parametrize("name", ["notes.txt", "runs.csv", "runs/manifest.json"])
def test_a_directory_with_user_files_is_rejected(run_command, tmp_path, name):
    file = tmp_path / "own" / name
    file.parent.mkdir(parents=True)
    file.write_text("{}")
    assert run_command("compare", "--policy", "locked", "--out", "own").returncode == 2
    assert read_files("own") == {Path("own", name): b"{}"}


@pytest.mark.parametrize("name", ["runs.csv", "report.html"])
def test_a_user_file_in_a_study_directory_is_replaced_only_with_overwrite(cli, small_scenario_arguments, name):
    study = ("compare", *small_scenario_arguments, "--policy", "locked", "--reps", 1, "--out", "study")
    cli(*study, "--no-report")
    (file := Path("study", name)).write_text("mine")
    cli(*study, "--no-report")
    assert "--overwrite" in cli(*study).stderr
    assert file.read_text() == "mine"
    assert cli(*study, "--overwrite").returncode == 0
    assert file.read_text(encoding="utf-8") != "mine"


def test_overwrite_replaces_another_study_and_keeps_none_of_its_runs(small_scenario, tmp_path):
    first72.compare(small_scenario, "locked", 2, jobs=1, out=tmp_path)
    (tmp_path / "runs/notes.txt").write_text("mine")
    first72.compare(small_scenario, "random", 1, jobs=1, out=tmp_path, overwrite=True)
    more = first72.compare(small_scenario, "random", 2, jobs=1, out=tmp_path)
    assert more.runs.equals(first72.compare(small_scenario, "random", 2, jobs=1).runs)
    assert (tmp_path / "runs/notes.txt").exists()


def test_default_directories_never_collide(run_command):
    directories = [
        json.loads(run_command("compare", "--policy", "locked", "--reps", reps, "--seed", seed, "--json").stdout)[
            "folder"
        ]
        for reps, seed in [(1, 0), (2, 0), (1, 1)]
    ]
    assert directories[0] == directories[1] != directories[2]
    assert Path(directories[0]).parent.name == "first72-results"


def test_only_one_of_several_concurrent_studies_claims_the_directory(small_scenario, tmp_path):
    manifests = [build_manifest(design_study(small_scenario, "locked", 1, seed, None)) for seed in range(6)]
    with ThreadPoolExecutor(6) as threads:
        errors = [
            f.exception()
            for f in [threads.submit(claim_directory, tmp_path, manifest, False) for manifest in manifests]
        ]
    assert errors.count(None) == 1
    assert read_manifest(tmp_path) == manifests[errors.index(None)]


def test_a_failed_run_is_reported_and_tried_again(run_command, policy_file):
    study = ("compare", "--policy", "mine.py:Flaky", "--reps", 4, "--json", "--out")
    Path("broken").touch()
    process = run_command(*study, "study")
    stored = first72.load_study("study")
    assert process.returncode == 2
    assert 0 < len(stored.failures) == 4 - len(stored.runs) < 4
    assert all(str(seed) in process.stderr for seed in stored.failures["seed"])
    assert 'raise ZeroDivisionError("bad luck")' in process.stderr
    with pytest.warns(UserWarning, match="bad luck"):
        first72.compare(stored.scenario, "mine.py:Flaky", 4, jobs=1, out="study")
    Path("broken").unlink()
    assert run_command(*study, "study").returncode == run_command(*study, "clean").returncode == 0
    pd.testing.assert_frame_equal(first72.load_study("study").runs, first72.load_study("clean").runs)
    assert first72.load_study("study").failures.empty


def test_a_contract_violation_is_reported_without_a_traceback(run_command, policy_file, small_scenario):
    process = run_command("compare", "--policy", "mine.py:Cheat", "--reps", 2)
    assert process.returncode == 2
    assert "Cheat returned 7" in process.stderr
    assert "Traceback" not in process.stderr
    with pytest.raises(first72.AgentError, match="Cheat returned 7"):
        first72.compare(small_scenario, "mine.py:Cheat", 1, jobs=1)


def test_a_study_of_format_1_opens():
    study = first72.load_study(FORMAT_1)
    assert study.policies == ["locked", "locked,redundancy=1"]
    assert study.runs["right"].tolist() == [9, 9, 33, 39]
    final = study.timelines.query("metric == 'right' and hour == 12")["mean"]
    assert final.tolist() == study.table.query("metric == 'right'")["mean"].tolist()


def test_a_study_of_format_1_has_its_examples_and_a_report(tmp_path):
    study = first72.load_study(FORMAT_1)
    example = study.example("locked")
    assert example.timeline["right"].iloc[-1] == example.summary["right"] == 9
    assert study.districts["coverage"].notna().all()
    assert json.loads(json.dumps(study.summary))["policies"]["locked"]["right"]["mean"] == 9
    assert "redundancy=1" in first72.write_report(study, tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_study_of_format_2_opens_with_its_sweep_confirmation_and_example():
    study = first72.load_study(FORMAT_2, precision=0.5)
    stored_table = pd.read_csv(FORMAT_2 / "runs.csv")
    pd.testing.assert_frame_equal(study.runs, stored_table, check_dtype=False)
    assert (study.best.point, study.best.is_confirmed, len(study.confirmation)) == ({"redundancy": 1}, True, 2)
    assert study.example("locked").timeline["right"].iloc[-1] == stored_table["right"][0]


def test_reading_in_batches_gives_the_same_tables(monkeypatch):
    expected = first72.load_study(FORMAT_1)
    monkeypatch.setattr("first72.studies.compare.records.FILES_PER_BATCH", 3)
    batched = first72.load_study(FORMAT_1)
    pd.testing.assert_frame_equal(batched.timelines, expected.timelines)
    pd.testing.assert_frame_equal(
        *(study.samples.set_index(["policy", "sample"]) for study in (batched, expected)), check_like=True
    )


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs/manifest.json").write_text('{"first72": "compare", "format": 99}')
    with pytest.raises(first72.InputError, match="Upgrade"):
        first72.load_study(tmp_path)
