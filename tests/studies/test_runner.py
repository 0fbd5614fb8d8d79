from pathlib import Path

import pytest

import first72
from first72.policies.registry import make_policy
from first72.studies.runs.runner import Runner, Trial


def test_any_list_of_trials_resumes_in_any_order(small_scenario, tmp_path, monkeypatch, saved_runs):
    monkeypatch.chdir(tmp_path)
    trials = [
        Trial(small_scenario, make_policy("locked"), seed, {"crowd.size": size})
        for seed, size in [(1, 3), (2, 9), (1, 9)]
    ]
    with Runner("out", jobs=1) as runner:
        first = runner.run_trials(trials[:2])
    with Runner("out", jobs=1) as runner:
        resumed = runner.run_trials([*trials[::-1], trials[0]])
    assert len(saved_runs) == 3
    assert resumed[1:] == [first[1], first[0], first[0]]
    assert (
        resumed[0]["right"]
        == first72.simulate(small_scenario.with_overrides({"crowd.size": 9}), "locked", 1).summary["right"]
    )


def test_user_code_with_equal_digests_gets_separate_results_and_is_not_cached(small_scenario, tmp_path):
    def create_measure(value):
        return lambda scenario, policy, seed: value

    trials = [Trial(small_scenario, make_policy("locked"), 1)]
    with Runner(tmp_path, jobs=1) as runner:
        assert [runner.run_trials(trials, create_measure(value)) for value in (1, 2)] == [[1], [2]]
    assert not list(tmp_path.glob("runs/*"))


def test_a_failure_is_raised_once_the_other_runs_are_stored(small_scenario, policy_file):
    trials = [Trial(small_scenario, make_policy(policy), 4) for policy in ("mine.py:Cheat", "locked")]
    with Runner("out", jobs=1) as runner, pytest.raises(first72.AgentError, match="Cheat failed with seed 4"):
        runner.run_trials(trials)
    assert len(list(Path("out/runs").glob("*.receipt.json"))) == 1
