"""Stopping a run early and resuming it from its Dispatcher."""

import pickle
from dataclasses import replace

import pandas as pd
import pytest

import first72
from first72.sim.crowd import SimulatedCrowd
from first72.sim.simulate import create_dispatcher, run_engine
from first72.sim.world.draw import draw_world


@pytest.fixture(scope="module")
def flood():
    return first72.load_scenario("flood", {"photos.count": 500, "crowd.size": 150, "noise.sigma_scale": 0.4})


# Resuming changes the random draws. Over 10 seeds, that changes `right` with an SD of 3 % (locked) and 7 % (adaptive).
@pytest.mark.parametrize(("policy", "tolerance"), [("locked", 0.08), ("adaptive", 0.15)])
def test_a_resumed_run_matches_an_uninterrupted_run(flood, policy, tolerance):
    whole, first = first72.simulate(flood, policy), first72.simulate(flood, policy, until=24)
    pd.testing.assert_frame_equal(first.pins, whole.pins[whole.pins.hour < 24])
    second = first72.simulate(flood, start=first.dispatcher)
    pd.testing.assert_frame_equal(second.pins[: len(first.pins)], first.pins)
    assert second.summary["right"] == pytest.approx(whole.summary["right"], rel=tolerance)
    assert second.summary == first72.simulate(flood, start=pickle.loads(pickle.dumps(first.dispatcher))).summary
    assert first.dispatcher.board.hour == 24 and second.summary["unfinished"] >= 0


def test_another_policy_can_take_over(flood):
    first = first72.simulate(flood, "locked,redundancy=5", until=24)
    pins = first72.simulate(flood, "locked,redundancy=1", start=first.dispatcher).pins
    assert set(pins.answers[pins.hour < 24]) == {5} and set(pins.answers[pins.hour > 26]) == {1}


def test_a_dispatcher_from_another_world_is_refused(flood):
    start = first72.simulate(flood, "locked", seed=5, until=24).dispatcher
    assert first72.simulate(flood, start=start).seed == 5
    for scenario, policy, seed, message in [
        (flood, None, 6, "posted at other hours"),
        (flood.with_overrides({"budget": 200}), None, 5, "budget = None"),
        (flood, "adaptive", 5, "its estimator is not Mean"),
    ]:
        with pytest.raises(first72.InputError, match=message):
            first72.simulate(scenario, policy, seed, start=start)
    dispatcher = first72.Dispatcher("locked")
    dispatcher.post("elsewhere.jpg", 1)
    with pytest.raises(first72.InputError, match=r"photo 'elsewhere\.jpg', which the scenario's world lacks"):
        first72.simulate(flood, start=dispatcher)


def test_responders_report_only_placeable_photos(flood):
    world = draw_world(flood.with_overrides({"crowd.groups.*.guess_rate": 1, "photos.known_stock": 0}), 0)
    world = replace(world, photos=world.photos.assign(report_hours=0.1))
    dispatcher = create_dispatcher(world, "locked,redundancy=1", 0)
    _, outcome = run_engine(SimulatedCrowd(world, 0), dispatcher)
    reported = [photo.known is not None for photo in dispatcher.board.photos]
    is_due = outcome.pin_hour < 71.5
    assert (world.photos.lat.notna() == reported)[is_due].all() and world.photos.lat[is_due].isna().any()
