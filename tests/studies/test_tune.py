"""Tuning finds a known optimum, reports on held-out worlds, and resumes."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import first72
from first72.studies.runs.policies import LabelledPolicy
from first72.studies.runs.precision import RequiredPrecision
from first72.studies.tune.frontier import compute_right_at_precision
from first72.studies.tune.ranges import DEFAULT_RANGES, resolve_ranges
from first72.studies.tune.search import ParameterSearch, Setting, get_trial_worlds


class Threshold(first72.Policy):
    estimator = "mean"
    reads_text = False

    def __init__(self, level: float = 0.5, redundancy: int = 2):
        self.level, self.redundancy = level, redundancy


def build_runs(**settings):
    rows = [(name, rep, *pins) for name, runs in settings.items() for rep, pins in enumerate(runs)]
    return pd.DataFrame(rows, columns=["setting", "rep", "right", "wrong"])


def compute_expected_pins(level, redundancy):
    """Precision 0.95 needs level >= 0.5, where the most right pins are 3,000, at redundancy 5."""
    return 4000 * (1 - level**2) * (1 - 0.005 * (redundancy - 5) ** 2), 0.9 + 0.1 * level


@pytest.mark.parametrize("seed", range(3))
def test_the_search_finds_a_known_constrained_optimum_through_noise(seed):
    rng, ranges = np.random.default_rng(seed), {"level": (0.0, 1.0), "redundancy": (1, 9)}
    world_effects = rng.lognormal(0, 0.2, 200)
    search = ParameterSearch(LabelledPolicy("", Threshold), ranges, seed, tries_defaults=False)
    for trial_index in range(20):
        values, worlds = search.propose_values(0.95), get_trial_worlds(trial_index, 10)
        right, precision = compute_expected_pins(**values)
        right, wrong = (rng.poisson(mean * world_effects[worlds]) for mean in (right, right / precision - right))
        search.settings.append(Setting(values, pd.DataFrame({"rep": worlds, "right": right, "wrong": wrong})))
    right, precision = compute_expected_pins(**search.select_frontier(0.95)[0])
    assert precision >= 0.95
    assert right > 0.95 * 3000


def test_right_pins_are_interpolated_to_the_required_precision():
    runs = build_runs(strict=[(98, 2)] * 2, lax=[(160, 40)] * 2)
    weight = 8 / 28  # the slacks at 0.9 are 8 and -20
    assert compute_right_at_precision(runs, 0.9) == pytest.approx([98 + weight * 62] * 2)
    assert compute_right_at_precision(runs, 0.999).tolist() == [0, 0]


def test_the_jackknife_of_one_setting_returns_its_runs():
    assert compute_right_at_precision(build_runs(a=[(90, 1), (100, 2), (140, 0)]), 0.9) == pytest.approx([90, 100, 140])


def test_ranges_follow_the_parameters_types_and_leave_set_ones_alone():
    policies = [LabelledPolicy(name, name) for name in (*DEFAULT_RANGES, "early-stop,max_answers=3")]
    ranges = resolve_ranges([*policies, LabelledPolicy("own", Threshold)], {"level": (0, 1), "redundancy": (1, 4)})
    assert repr(ranges["own"]) == "{'level': (0.0, 1.0), 'redundancy': (1, 4)}"
    assert list(ranges["early-stop,max_answers=3"]) == ["confidence"]
    assert list(ranges["adaptive"]) == ["precision", "answer_cost", "max_answers"]


def test_the_figures_are_those_of_the_best_text_on_held_out_seeds_and_a_longer_search_resumes(
    run_command, small_scenario, saved_runs
):
    arguments = ("tune", "--policy", "locked", "--precision", 0.7, "--reps", 2, "--json", "--trials")
    output = json.loads(run_command(*arguments, 8).stdout)
    result = output["policies"]["locked"]
    right = [first72.simulate(small_scenario, result["best"], seed).summary["right"] for seed in output["seeds"]]
    assert result["right"]["mean"] == np.mean(right)
    assert not set(output["seeds"]) & set(output["search_seeds"])
    trials = pd.read_csv(f"{output['folder']}/trials.csv")
    saved_runs.clear()
    assert json.loads(run_command(*arguments, 8).stdout) == output
    assert saved_runs == []
    assert "Once tuned, locked gets" in run_command(*arguments[:-2], "--trials", 10).stdout
    longer_trials = pd.read_csv(f"{output['folder']}/trials.csv")
    assert (len(trials), len(longer_trials)) == (16, 20)
    pd.testing.assert_frame_equal(longer_trials[:16], trials)


def test_a_policy_without_a_range_is_tried_once_and_the_report_draws_each_frontier(small_scenario, tmp_path):
    policies = {"<own>": Threshold(level=0.2), "fixed": "locked,redundancy=2,confidence=0"}
    tuning = first72.tune(small_scenario, policies, {"redundancy": (1, 3)}, precision=0.3, trials=8, reps=2, jobs=1)
    assert tuning.trials.groupby("policy").size().to_dict() == {"<own>": 16, "fixed": 2}
    assert tuning.best == {"<own>": "Threshold,level=0.2,redundancy=1", "fixed": policies["fixed"]}
    assert tuning.winner == "<own>"
    own_trace, _ = first72.figures(tuning)["frontier"].data
    assert sorted(own_trace.y) == sorted(tuning.runs.query("policy == '<own>'").groupby("setting")["right"].mean())
    assert "<own>" not in first72.write_report(tuning, tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_best_setting_below_the_precision_is_never_said_to_hold_it(small_scenario):
    tuning = first72.tune(small_scenario, Threshold, {"level": (0, 1)}, precision=0.999, trials=2, reps=2, jobs=1)
    assert (tuning.winner, tuning.summary["policies"]["Threshold"]["holds"]) == (None, False)
    assert "which misses 99.9%" in tuning.finding
    runs = build_runs(chosen=[(9400, 600), (9560, 440)], strict=[(990, 10)] * 2).assign(policy="Threshold", seed=0)
    runs = runs[["policy", "setting", "rep", "seed", "right", "wrong"]].eval("precision = right / (right + wrong)")
    near = replace(tuning, runs=runs, best={"Threshold": "chosen"}, required_precision=RequiredPrecision(0.95, "given"))
    assert (near.winner, near.summary["policies"]["Threshold"]["holds"]) == ("Threshold", False)
    assert "is below 95%" in near.finding and "The best that holds 95% is strict" in near.finding


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--param", "confidence"], "NAME=LOW:HIGH"),
        (["--param", "confidence=0.9:0.5"], "the lower first"),
        (["--param", "confidence=a:b"], "two finite numbers"),
        (["--param", "confidence=0.5:2"], "confidence=2"),
        (["--param", "max_answers=2.5:4"], "max_answers=2.5"),
        (["--param", "greediness=1:2"], "Cannot tune 'greediness'"),
        (["--policy", "find-verify,max_answers=3"], "--param"),
        (["--trials", 0], "trials"),
    ],
)
def test_an_invalid_argument_is_rejected_before_anything_is_written(run_command, tmp_path, arguments, message):
    process = run_command("tune", *arguments)
    assert (process.returncode, process.stdout) == (2, "")
    assert message in process.stderr
    assert not list(tmp_path.iterdir())
