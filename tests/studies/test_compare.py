import json

import numpy as np
import pandas as pd
import pytest

import first72
from first72.policies.registry import POLICIES
from first72.studies.runs.policies import expand_policies


class Eager(first72.Policy):
    estimator = "mean"
    reads_text = False

    def __init__(self, redundancy: int = 1, precision: float = 0.5):
        self.redundancy, self.precision = redundancy, precision


@pytest.fixture(scope="module")
def study(small_scenario):
    return first72.compare(small_scenario, ["locked", Eager(), Eager()], reps=3, jobs=1)


@pytest.fixture(scope="module")
def runs(small_scenario, study):
    return [first72.simulate(small_scenario, Eager(), seed) for seed in study.seeds]


def test_each_row_is_the_run_of_its_seed(study, runs):
    assert study.policies == ["locked", "Eager", "Eager #2"]
    rows = study.runs[study.runs["policy"] == "Eager"]
    expected = pd.DataFrame([run.summary for run in runs], dtype=float)
    np.testing.assert_array_equal(rows[study.metrics].to_numpy(float), expected[study.metrics])


def test_timelines_samples_and_districts_are_means_of_the_runs(study, runs):
    right = study.timelines.query("policy == 'Eager' and metric == 'right'")
    right_by_run = np.array([run.timeline["right"] for run in runs])
    assert right["mean"].tolist() == pytest.approx(right_by_run.mean(axis=0))
    assert (right["high"] - right["mean"]).tolist() == pytest.approx(
        4.302653 * right_by_run.std(axis=0, ddof=1) / 3**0.5
    )
    volatility = np.mean([run.samples.set_index("sample")["volatility"]["text_based"] for run in runs])
    assert study.summary["samples"]["Eager"]["text_based"]["volatility"] == pytest.approx(volatility)
    bay = [
        photos["outcome"].eq("right").sum() / photos["original"].isna().sum()
        for photos in (run.photos.query("district == 'Bay' and lat == lat and not known") for run in runs)
    ]
    assert study.districts.query("policy == 'Eager' and district == 'Bay'")["coverage"].item() == pytest.approx(
        np.mean(bay)
    )


def test_district_pins_are_normalised_by_population(study, runs):
    rows = study.districts.query("policy == 'Eager'").set_index("district")
    people = runs[0].world.districts.set_index("district")["people"]
    assert rows["people"].to_dict() == pytest.approx(people.to_dict())
    right = np.mean([run.photos.query("district == 'Bay' and not known")["outcome"].eq("right").sum() for run in runs])
    assert rows["pins_per_1000"]["Bay"] == pytest.approx(1000 * right / people["Bay"])
    assert rows["low"].min() >= 0
    assert rows["high"].max() <= 1


def test_intervals_from_tables_say_what_they_leave_out(cli, study, tmp_path):
    (tmp_path / "world.toml").write_text('hours = 2\n[photos]\nfile = "photos.csv"\n[crowd]\nsize = 3\n')
    (tmp_path / "photos.csv").write_text("photo,hour,lat,lon\na,0,10,10\nb,0,10.1,10.1\n")
    output = cli("compare", "world.toml", "--policy", "locked", "--reps", 2, "--jobs", 1, "--no-report").stdout
    assert "leave out the variation between worlds" in " ".join(output.split())
    assert study.caveat == ""


def test_outputs_show_fresh_pins_and_say_whether_precision_was_checked(run_command, small_scenario):
    summary = first72.simulate(small_scenario, "locked", 0).summary
    lines = run_command("run", "--policy", "locked").stdout.splitlines()
    assert ["12", *(str(summary[name]) for name in ("right", "fresh", "wrong"))] in [line.split()[:4] for line in lines]
    assert "Precision" in "".join(lines)
    for known, expected_text in [(0, "assumed, not checked"), (0.6, "known photos a run")]:
        overrides = {"photos.known_share": known, "photos.known_stock": 0, "photos.report_share": 0}
        study = first72.compare(small_scenario.with_overrides(overrides), "locked,redundancy=1", 2, jobs=1)
        assert expected_text in study.summary["assurance"]
        assert (study.precision, study.summary["precision_basis"]) == ((0.95, "checked") if known else (0.9, "assumed"))
        assert f"claimed a precision of {study.runs['claimed_precision'].mean():.1%}" in study.summary["assurance"]


def test_five_policies_are_compared_by_default_and_all_adds_the_rest(small_scenario):
    assert len(defaults := expand_policies(None, small_scenario)) == 5
    assert expand_policies(None, small_scenario, 0.99) == [*defaults, "adaptive,precision=0.99"]
    first, *others = expand_policies(["locked", "all", Eager], small_scenario)
    assert first == "locked" not in others and others[-1] is Eager
    assert set(others) >= {*POLICIES, *defaults} - {"machine", "locked"}


def test_the_example_is_the_first_run(study, runs):
    example = study.example("Eager #2")
    assert example.summary == runs[0].summary
    pd.testing.assert_frame_equal(example.photos, runs[0].photos)
    pd.testing.assert_frame_equal(example.answers, runs[0].answers)


def test_a_notebook_shows_the_finding_and_labels_stay_text(small_scenario):
    page = first72.compare(small_scenario, {"<b>": "locked"}, reps=1, jobs=1)._repr_html_()
    assert "&lt;b&gt;" in page
    assert "<b>" not in page


def test_sweeps_cross_and_a_parameter_applies_to_the_policies_that_leave_it_open(small_scenario):
    policies = ["locked", "locked,redundancy=2", Eager(redundancy=5)]
    study = first72.compare(
        small_scenario, policies, 1, sweep={"crowd.size": [3, 9], "redundancy": np.array([1, 3])}, jobs=1
    )
    right = study.headline()["right"]
    assert (len(right), len(study.runs)) == (12, 10)
    assert study.runs.query("redundancy.isna()")["policy"].tolist() == ["locked,redundancy=2"] * 2
    for size, redundancy in [(3, 3), (9, 1)]:
        sized = small_scenario.with_overrides({"crowd.size": size})
        for policy, used in {"locked": redundancy, "Eager": redundancy, "locked,redundancy=2": 2}.items():
            single_run = first72.simulate(sized, f"locked,redundancy={used}", study.seeds[0])
            assert right[size, redundancy, policy] == single_run.summary["right"]


def test_a_swept_parameter_does_not_hide_the_metric_of_the_same_name(small_scenario):
    study = first72.compare(small_scenario, Eager, 1, sweep={"precision": [0.1, 0.2]}, jobs=1)
    assert study.runs["policy.precision"].tolist() == [0.1, 0.2]
    assert study.runs["precision"].min() > 0.5


@pytest.mark.parametrize("empty", ["photos.count", "crowd.size"])
def test_an_empty_world_gives_zeros_and_nulls(run_command, empty):
    process = run_command(
        "compare", "--set", f"{empty}=0", "--policy", "locked", "--policy", "random", "--reps", 2, "--json"
    )
    scores = json.loads(process.stdout)["policies"]["random"]
    assert scores["right"] == {"mean": 0, "low": 0, "high": 0}
    assert scores["precision"] == {"mean": None, "low": None, "high": None}


def test_the_printed_result_is_narrow_and_sets_wrong_pins_beside_right_ones(run_command):
    long = "locked,redundancy=3,estimator=mean"
    lines = run_command("compare", "--policy", "locked", "--policy", long, "--reps", 2).stdout.splitlines()
    assert max(map(len, lines)) <= 100
    assert next(index for index, line in enumerate(lines) if line.split()[:3] == ["policy", "right", "pins"]) <= 3
    assert "The precision to hold is 9" in " ".join(lines)
    assert sum("right pins" in line and "wrong pins" in line and "precision" in line for line in lines) >= 2
    assert any(line.count("no clear difference") == 3 for line in lines)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--policy", "locked", "--policy", "lockd"], "Did you mean 'locked'"),
        (["--policy", "locked,estimator=meen"], "Did you mean 'mean'"),
        (["--sweep", "crowd.sise=1,2"], "Did you mean 'crowd.size'"),
        (["--sweep", "crowd.size=5,-1"], "crowd.size"),
        (["--sweep", "crowd.size=5,5.0"], "twice"),
        (["--sweep", "crowd.size"], "KEY=A,B,C"),
        (["--sweep", "redundancy=1,0"], "redundancy=0"),
        (["--sweep", "greediness=1,2", "--policy", "locked"], "Cannot sweep 'greediness'"),
        (["--point", "crowd.size"], "each key once"),
        (["--point", "crowd.size=5", "--point", "crowd.size=5"], "twice"),
        (["--point", "crowd.size=5", "--sweep", "crowd.size=6,7"], "both"),
        (["--metric", "late"], "FILE.py:function"),
        (["--reps", 0], "reps"),
        (["--reps", 500_000], "past the limit"),
        (["--seed", -1], "seed"),
        (["--jobs", 0], "jobs"),
        (["--precision", "nan"], "precision"),
    ],
)
def test_an_invalid_argument_is_rejected_before_anything_is_written(run_command, tmp_path, arguments, message):
    process = run_command("compare", *arguments)
    assert (process.returncode, process.stdout) == (2, "")
    assert message in process.stderr
    assert not list(tmp_path.iterdir())


def test_effects_pair_each_point_with_the_first(small_scenario):
    study = first72.compare(small_scenario, ["locked", "random"], reps=2, sweep={"budget": [3, 5, 9]}, jobs=1)
    assert study.effects.query("metric == 'answers'")["budget"].tolist() == [5, 5, 9, 9]
    answers = study.runs.pivot(index=["policy", "rep"], columns="budget", values="answers")
    effects = study.effects.query("metric == 'answers' and budget == 9").set_index("policy")
    assert effects["mean"].to_dict() == (answers[9] - answers[3]).groupby("policy").mean().to_dict()
    assert set(effects["verdict"]) == {"higher"}
