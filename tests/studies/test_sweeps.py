import json
from pathlib import Path

import pandas as pd
import pytest

import first72
from first72.estimators.registry import make_estimator
from first72.policies.registry import make_policy

AGENT_SOURCE = """
import first72

class Timed(first72.Volunteer):
    def __init__(self, seconds: float = 60.0):
        self.seconds = seconds

    def task_seconds(self, photo):
        return self.seconds

class Shifted(first72.Estimator):
    def __init__(self, km: float = 0.0):
        self.km = km

    def place(self, points, sigmas):
        return points[0] + self.km

def northmost(run):
    return run.pins["lat"].max()
"""


@pytest.fixture
def agent_file(policy_file):
    policy_file.write_text(AGENT_SOURCE)


def test_a_list_of_points_runs_those_and_no_others(small_scenario):
    points = [{"crowd.size": 3, "redundancy": 1}, {"crowd.size": 9, "redundancy": 2}, {"crowd.size": 9}]
    study = first72.compare(small_scenario, "locked", 1, points=points, jobs=1)
    expected = [
        first72.simulate(small_scenario.with_overrides({"crowd.size": size}), f"locked,redundancy={k}", study.seeds[0])
        for size, k in [(3, 1), (9, 2), (9, 3)]
    ]
    assert study.runs["right"].tolist() == [run.summary["right"] for run in expected]
    assert (study.points[-1], study.is_grid) == ({"crowd.size": 9, "redundancy": "default"}, False)
    table = first72.compare(small_scenario, "locked", 1, points=pd.DataFrame(points), jobs=1)
    assert table.runs["right"].tolist() == study.runs["right"].tolist()


@pytest.mark.parametrize("key", ["seconds", "crowd.volunteer.seconds"])
def test_a_custom_volunteers_parameter_is_swept(run_command, agent_file, small_scenario, key):
    sweep = ("--set", "crowd.volunteer=mine.py:Timed", "--sweep", f"{key}=600,3000", "--policy", "locked")
    output = json.loads(run_command("compare", *sweep, "--reps", 1, "--json").stdout)
    for point, seconds in zip(output["sweep"], (600, 3000), strict=True):
        scenario = small_scenario.with_overrides({"crowd.volunteer": f"mine.py:Timed,seconds={seconds}"})
        single_run = first72.simulate(scenario, "locked", output["seeds"][0])
        assert point["policies"]["locked"]["answers"]["mean"] == single_run.summary["answers"]


def test_an_estimators_parameter_moves_a_metric_of_the_users(run_command, agent_file, small_scenario):
    study = ("--policy", "locked,estimator=mine.py:Shifted", "--metric", "mine.py:northmost", "--out", "study")
    process = run_command("compare", *study, "--point", "estimator.km=0", "--point", "estimator.km=11.1", "--reps", 2)
    assert "northmost" in process.stdout
    last = first72.load_study("study").runs.iloc[-1]
    policy = make_policy("locked")
    policy.estimator = make_estimator("mine.py:Shifted,km=11.1")
    assert last["northmost"] == first72.simulate(small_scenario, policy, int(last["seed"])).pins["lat"].max()
    assert "northmost" in pd.read_csv("study/runs.csv")


def test_a_users_metric_may_be_negative_or_undefined_and_an_edit_makes_another_study(small_scenario, tmp_path):
    metrics = {"loss": lambda run: -run.summary["right"], "nothing": lambda run: None}
    table = first72.compare(small_scenario, "locked", 2, metrics=metrics, jobs=1, out=tmp_path).table.set_index(
        "metric"
    )
    assert table["low"]["loss"] == pytest.approx(-table["high"]["right"])
    assert table["runs"]["nothing"] == 0
    with pytest.raises(first72.InputError, match="another metric"):
        first72.compare(small_scenario, "locked", 2, metrics=metrics | {"loss": lambda run: 1}, jobs=1, out=tmp_path)


@pytest.mark.parametrize(
    ("metrics", "message"),
    [({"Right": id}, "built-in metric"), ({"text": str}, "text gave no number"), ([lambda run: 1], "its own name")],
)
def test_a_bad_metric_is_named(small_scenario, metrics, message):
    with pytest.raises(first72.InputError, match=message):
        first72.compare(small_scenario, "locked", 1, metrics=metrics, jobs=1)


def test_a_sweep_names_its_best_setting_and_runs_it_again_on_new_seeds(small_scenario, tmp_path):
    study = first72.compare(
        small_scenario, "locked", 2, sweep={"redundancy": [4, 1, 2]}, precision=0.5, jobs=1, out=tmp_path
    )
    assert (study.best.point, study.best.policy, study.best.is_confirmed) == ({"redundancy": 1}, "locked", True)
    held_out_runs = study.confirmation.query("redundancy == 1")
    assert not set(held_out_runs["seed"]) & set(study.seeds)
    expected_right = [
        first72.simulate(small_scenario, "locked,redundancy=1", seed).summary["right"] for seed in held_out_runs["seed"]
    ]
    assert f"On 2 new seeds it gets {sum(expected_right) / 2:,.0f} right" in study.best.text
    assert first72.load_study(Path(tmp_path), precision=0.5).best == study.best
