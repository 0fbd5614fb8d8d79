"""Invariants of every run, under every policy."""

import gc
from types import BuiltinFunctionType, FunctionType, ModuleType

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import first72
from first72.estimators.registry import ESTIMATORS
from first72.policies.registry import POLICIES
from first72.scenarios.scenario import Scenario
from first72.sim.crowd import SimulatedCrowd
from first72.sim.engine import Engine
from first72.sim.world.tables import World

CROWD_POLICIES = [name for name in POLICIES if name != "machine"]


@pytest.fixture(scope="module")
def small_scenario():
    return first72.load_scenario("flood", {"photos.count": 150, "crowd.size": 40})


@pytest.mark.parametrize("policy", CROWD_POLICIES)
@settings(max_examples=4)
@given(seed=st.integers(0, 999), budget=st.sampled_from([None, 1, 90]), cap=st.sampled_from([None, 1, 7]))
def test_everything_is_accounted_for_and_caps_hold(small_scenario, policy, seed, budget, cap):
    run = first72.simulate(small_scenario.with_overrides({"budget": budget, "crowd.max_answers": cap}), policy, seed)
    summary, answers, photos = run.summary, run.answers, run.photos
    assert (photos.outcome == "known").sum() == summary["known"] == len(photos) - 150
    assert sum(summary[name] for name in ("right", "repeated", "wrong", "merged", "given_up", "final_backlog")) == 150
    assert (photos.outcome == "open").sum() == summary["final_backlog"] == run.timeline.backlog.iloc[-1]
    unpinned = photos[photos.outcome.isin(["open", "given_up"])]
    assert set(run.estimates.photo) == set(unpinned.photo) & set(answers.dropna().photo)
    assert (photos.outcome == "right").sum() == summary["right"] == run.timeline.right.iloc[-1] == summary["right_72h"]
    assert len(run.pins) == summary["right"] + summary["repeated"] + summary["wrong"] and run.pins.photo.is_unique
    assert 0 < len(answers) == summary["answers"] == photos.answers.sum() == run.volunteers.answers.sum()
    assert 0 <= summary["unfinished"] <= run.timeline.online.iloc[-1]
    assert not answers.duplicated(["photo", "volunteer"]).any()
    assert len(answers) <= (budget or np.inf) and run.volunteers.answers.max() <= (cap or np.inf)
    assert (answers.start_hour.to_numpy() >= photos.set_index("photo").hour[answers.photo].to_numpy()).all()
    assert not (answers.start_hour < answers.groupby("volunteer").end_hour.shift()).any()


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("nothing", ["photos.count", "crowd.size"])
def test_no_photos_or_no_volunteers_give_zero_counts(small_scenario, policy, nothing):
    run = first72.simulate(small_scenario.with_overrides({nothing: 0, "photos.known_stock": 0}), policy)
    assert (run.summary["answers"], run.summary["right"], run.summary["wrong"]) == (0, 0, 0)
    assert run.summary["precision"] is None and run.summary["median_error_km"] is None
    assert run.pins.empty and run.answers.empty and run.timeline.right.sum() == 0
    assert not run.samples.precision.any()


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("policy", ["random", "early-stop", "adaptive"])
def test_any_policy_takes_any_estimator(small_scenario, policy, estimator):
    no_error_overrides = {f"crowd.groups.*.{key}": 0 for key in ("guess_rate", "hint_rate", "spammer_share")}
    accurate_scenario = small_scenario.with_overrides(
        {"noise.sigma_scale": 0.1, "noise.blunder_scale": 0, "noise.shared_scale": 0} | no_error_overrides
    )
    summary = first72.simulate(accurate_scenario, f"{policy},estimator={estimator}").summary
    assert summary["right"] > 20 and summary["precision"] > 0.85


def test_policies_share_the_world_and_random_draws(small_scenario):
    first, *others = (first72.simulate(small_scenario, policy, seed=5) for policy in CROWD_POLICIES)
    for other in others:
        for table in ("photos", "volunteers", "shifts"):
            pd.testing.assert_frame_equal(getattr(first.world, table), getattr(other.world, table))
    steady = small_scenario.with_overrides({"crowd.groups.*.abandon_rate": 0, "crowd.irrelevant_seconds": None})
    tasks = [first72.simulate(steady, policy, seed=5).answers for policy in ("locked", "adaptive")]
    times = [(t.end_hour - t.start_hour).set_axis([t.volunteer, t.groupby("volunteer").cumcount()]) for t in tasks]
    difference = (times[0] - times[1]).dropna()
    assert len(difference) > 100 and difference.abs().max() < 1e-9


@pytest.mark.parametrize("policy", CROWD_POLICIES)
def test_a_seed_repeats_and_a_policy_object_can_be_used_again(small_scenario, policy):
    policy_instance = POLICIES[policy]()
    first, repeated, other = (first72.simulate(small_scenario, policy_instance, seed) for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(first.pins, repeated.pins)
    assert first.summary == repeated.summary != other.summary


def test_the_board_references_no_ground_truth(small_scenario):
    reachable = []

    class ReferenceWalker(first72.Policy):
        def finish(self, board):
            seen, stack = set(), [board, vars(self)]
            while stack:
                item = stack.pop()
                if id(item) not in seen and not isinstance(
                    item, type | ModuleType | FunctionType | BuiltinFunctionType
                ):
                    seen.add(id(item))
                    reachable.append(item)
                    stack += gc.get_referents(item)

        def posted(self, photo, board):
            assert photo is board.photos[-1] and photo.hour <= board.hour

    world = first72.simulate(
        small_scenario.with_overrides({"photos.known_stock": 0, "photos.report_share": 0}), ReferenceWalker()
    ).world
    assert len(reachable) > 1000
    assert not any(isinstance(item, World | Scenario | Engine | SimulatedCrowd | pd.DataFrame) for item in reachable)
    numbers = {item for item in reachable if isinstance(item, float)}
    for array in (item for item in reachable if isinstance(item, np.ndarray)):
        for part in [array[name] for name in array.dtype.names] if array.dtype.names else [array]:
            numbers |= set(part.ravel().tolist())
    ground_truth = [world.photos.lat, world.photos.difficulty, world.volunteers.sigma_km, world.volunteers.blunder_rate]
    assert not numbers & set(pd.concat(ground_truth).dropna()) - {0, 1}


def test_idle_volunteers_leave_after_the_idle_timeout(table_scenario):
    scenario = table_scenario({"hour": [0.25, 2]}, {"sigma_km": [0.1], "patience_minutes": 30, "seconds": 1})
    run = first72.simulate(scenario, "locked,redundancy=1")
    assert run.answers.start_hour.tolist() == [0.25]
    assert run.summary["volunteer_hours"] == pytest.approx(0.75, abs=0.01)


def test_an_abandoned_slot_frees_after_an_hour(table_scenario):
    shifts = {"volunteer": [0, 1], "start_hour": [0, 0.1], "end_hour": 5}
    scenario = table_scenario({"hour": [0]}, {"sigma_km": [0.1, 0.1], "abandon_rate": [1, 0]}, shifts)
    run = first72.simulate(scenario, "locked,redundancy=1")
    assert run.answers.start_hour.tolist() == [1.0] and run.summary["abandoned"] == 1


def test_a_pin_on_an_unplaceable_photo_is_wrong(table_scenario):
    photos = {"hour": [0, 0], "kind": ["placeable", "irrelevant"], "priority": [3, 1]}
    summary = first72.simulate(table_scenario(photos, {"sigma_km": [0.01] * 3, "guess_rate": 1}), "locked").summary
    assert (summary["right"], summary["wrong"], summary["precision"]) == (1, 1, 0.5)
    assert (summary["p_at_1km"], summary["priority_coverage"], summary["answers_per_right_pin"]) == (1, 1, 6)
