"""The five example agents, used through the public API only."""

import json
import sys
import types
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import first72
from first72.plugins import import_file

AGENT_SPECS = {
    "policy": "agents.py:UrgentFirst,confidence=0.8,estimator=agents.py:Medoid",
    "source": "agents.py:Drone,flight_hours=1",
    "regulars": "agents.py:Tiring,minutes=5",
    "strangers": "agents.py:Vandal,share=0.5",
}
METRICS = ["answers", "right", "wrong", "median_error_km"]
JSON_OPTIONS = ["--no-report", "--json"]
NOTEBOOK = """
import first72
import pandas as pd

SLOWER = 2

class Newest(first72.Policy):
    def choose_photo(self, volunteer, board):
        return next(filter(self.wants_answer, reversed(board.candidates(volunteer))), None)

class Slow(first72.Volunteer):
    def task_seconds(self, photo):
        return SLOWER * super().task_seconds(photo)

class First(first72.Estimator):
    def place(self, points, sigmas):
        return points[0]

class Line(first72.PhotoSource):
    def photos(self, rng, setting):
        return pd.DataFrame({"photo": range(17), "hour": 1.0, "lat": rng.random(17), "lon": 0.0})

Newest.estimator = First
"""


def select_metrics(summary):
    return [summary[name] for name in METRICS]


def test_the_policy_serves_urgent_photos_first(small_scenario, agents):
    backlog = small_scenario.with_overrides({"photos.arrivals": "start", "photos.urgent_share": 0.3, "budget": 8})
    run = first72.simulate(backlog, agents.UrgentFirst)
    assert set(run.photos.priority[run.photos.answers > 0]) == {5}
    assert run.summary == first72.simulate(backlog, agents.UrgentFirst()).summary


def test_tiring_scales_only_the_task_duration(small_scenario, agents):
    alone = small_scenario.with_overrides({"crowd.size": 1, "photos.arrivals": "start", "photos.count": 8})
    usual, tired = (
        first72.simulate(alone.with_overrides({"crowd.volunteer": kind}), "locked,redundancy=1").answers
        for kind in (None, agents.Tiring(minutes=60))
    )
    slowing = (tired.end_hour - tired.start_hour) / (usual.end_hour - usual.start_hour)
    assert len(tired) == 8 and slowing.tolist() == pytest.approx((1 + tired.start_hour).tolist())
    assert tired.lat.equals(usual.lat)


def test_vandals_are_confined_to_their_group(small_scenario, agents):
    run = first72.simulate(small_scenario.with_overrides({"crowd.groups.strangers.volunteer": agents.Vandal}), "locked")
    groups = run.volunteers.set_index("volunteer").group[run.answers.volunteer].to_numpy()
    assert set(groups) == {"regulars", "strangers"}
    assert ((run.answers.lat == run.world.extent.centre[0]) == (groups == "strangers")).all()


def test_a_volunteer_object_keeps_what_was_set_on_it(small_scenario):
    quitter = first72.Volunteer()
    quitter.max_answers = 2
    run = first72.simulate(small_scenario.with_overrides({"crowd.volunteer": quitter}), "locked")
    assert run.volunteers.answers.tolist() == [2] * 8


def test_the_estimator_works_as_a_class_an_object_and_on_the_command_line(agents, scenario_file, cli, tmp_path):
    answers = pd.DataFrame({"photo": 1, "volunteer": [1, 2, 3], "x": [0.0, 1.0, 9.0]})
    for estimator in (agents.Medoid, agents.Medoid()):
        assert first72.consensus(answers, estimator).locations.x.tolist() == [1]
    answers.to_csv(tmp_path / "answers.csv", index=False)
    assert cli("consensus", "answers.csv", "--estimator", "agents.py:Medoid", "--out", "pins.csv").returncode == 0
    assert pd.read_csv(tmp_path / "pins.csv").x.tolist() == [1]


def test_python_a_scenario_file_and_the_command_line_give_one_result(
    small_scenario, agents, scenario_file, cli, tmp_path
):
    keys = ["photos.source", "crowd.groups.regulars.volunteer", "crowd.groups.strangers.volunteer"]
    objects = [agents.Drone(flight_hours=1), agents.Tiring(minutes=5), agents.Vandal(share=0.5)]
    policy = agents.UrgentFirst(confidence=0.8)
    policy.estimator = agents.Medoid
    run = first72.simulate(small_scenario.with_overrides(dict(zip(keys, objects, strict=True))), policy)
    assert set(run.photos.hour) == {1, 2, 3} and len(run.pins) > 10
    assert np.isclose(run.pins.lat.to_numpy()[:, None], run.answers.lat.to_numpy(), rtol=0, atol=1e-9).any(axis=1).all()

    set_options = [f"--set={key}={text}" for key, text in zip(keys, list(AGENT_SPECS.values())[1:], strict=True)]
    from_options = cli("run", "small.toml", "--policy", AGENT_SPECS["policy"], *set_options, *JSON_OPTIONS)
    path = scenario_file(**AGENT_SPECS)
    from_file = cli("run", path, "--allow", "agents.py", *JSON_OPTIONS)
    assert cli("new", "copy/small.toml", "--from", path, "--allow", "agents.py").returncode == 0
    assert '"../agents.py:UrgentFirst' in (tmp_path / "copy/small.toml").read_text()
    copied = first72.simulate("copy/small.toml")
    for summary in (json.loads(from_options.stdout), json.loads(from_file.stdout), copied.summary):
        assert select_metrics(summary) == select_metrics(run.summary)
    assert copied.policy == AGENT_SPECS["policy"]


def test_a_scenarios_policy_is_the_default_and_joins_the_comparison(scenario_file):
    scenario = first72.load_scenario(scenario_file(policy="locked,redundancy=2"))
    assert first72.simulate(scenario).summary == first72.simulate(scenario, "locked,redundancy=2").summary
    assert first72.simulate(scenario, "random").policy == "random"
    assert first72.compare(scenario, reps=1, jobs=1).policies[-1] == "locked,redundancy=2"


def test_a_notebooks_classes_give_the_same_runs_on_workers(small_scenario, monkeypatch):
    notebook = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", notebook)
    exec(NOTEBOOK, vars(notebook))
    scenario = small_scenario.with_overrides({"photos.source": notebook.Line(), "crowd.volunteer": notebook.Slow})
    policies = {"class": notebook.Newest, "object": notebook.Newest()}
    serial_runs, parallel_runs = (first72.compare(scenario, policies, reps=2, jobs=jobs).runs for jobs in (1, 2))
    assert serial_runs.photos.tolist() == [17] * 4 and (serial_runs.answers >= 51).all()
    pd.testing.assert_frame_equal(serial_runs[METRICS], parallel_runs[METRICS])


def test_a_policy_may_be_a_frozen_dataclass(small_scenario):
    @dataclass(frozen=True)
    class Frozen(first72.Policy):
        redundancy: int = 2
        estimator: str = "mean"

    assert (
        first72.simulate(small_scenario, Frozen()).summary
        == first72.simulate(small_scenario, "locked,redundancy=2").summary
    )


@pytest.mark.parametrize("place", [*AGENT_SPECS, "estimator"])
def test_a_scenarios_code_runs_only_when_allowed(scenario_file, cli, tmp_path, place):
    agent_specs = (
        {place: AGENT_SPECS[place]} if place in AGENT_SPECS else {"policy": "locked,estimator=agents.py:Medoid"}
    )
    path = scenario_file(**agent_specs)
    for command in (
        ["run", path],
        ["run", path, "--policy", "locked", "--set", "hours=1"],
        ["compare", path, "--sweep", "crowd.size=2,4"],
        ["plan", path, "--pins", 1, "--by", 1],
        ["new", "copy.toml", "--from", path],
    ):
        process = cli(*command)
        assert process.returncode == 2 and "--allow" in process.stderr
    with pytest.raises(first72.InputError, match="import it"):
        first72.simulate(path)
    assert cli("list").returncode == 0
    assert not (tmp_path / "ran").exists()
    import_file(tmp_path / "agents.py")
    assert first72.simulate(path).summary["answers"] > 0


def test_a_stored_study_runs_no_code(scenario_file, cli, tmp_path, monkeypatch):
    path = scenario_file(**AGENT_SPECS)
    command = ["compare", path, "--policy", "locked", "--reps", 1, "--jobs", 1, "--out", "study", *JSON_OPTIONS]
    assert cli(*command, "--allow", "agents.py").returncode == 0
    (tmp_path / "ran").unlink()
    monkeypatch.delitem(sys.modules, import_file(tmp_path / "agents.py").__name__)
    study = first72.load_study(tmp_path / "study")
    assert len(study.runs) == 1
    with pytest.raises(first72.InputError, match="--allow"):
        first72.write_report(study, tmp_path / "report.html")
    assert cli(*command).returncode == 2
    assert not (tmp_path / "ran").exists()
