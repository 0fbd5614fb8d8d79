"""The assignment order of the baseline schedulers, on small cases."""

import pytest

import first72

SEQUENTIAL_SHIFTS = {"volunteer": [0, 1, 2], "start_hour": [0, 1, 2], "end_hour": [1e-6, 1 + 1e-6, 2 + 1e-6]}


@pytest.mark.parametrize(("policy", "order"), [("locked", "001"), ("depth-first", "001"), ("breadth-first", "012")])
def test_assignment_order_for_sequential_volunteers(table_scenario, policy, order):
    scenario = table_scenario({"hour": [0, 0, 0]}, {"sigma_km": [0.1] * 3}, SEQUENTIAL_SHIFTS)
    assert "".join(first72.simulate(scenario, f"{policy},redundancy=2").answers.photo) == order


@pytest.mark.parametrize(("policy", "answers"), [("locked", 3), ("random", 3), ("depth-first", 8)])
def test_only_depth_first_overshoots(table_scenario, policy, answers):
    run = first72.simulate(table_scenario({"hour": [1]}, {"sigma_km": [0.1] * 8}), policy)
    assert run.summary["answers"] == answers and run.pins.answers.tolist() == [3]


def test_random_opens_in_any_order_and_finishes_what_is_open(table_scenario):
    shifts = {"volunteer": range(60), "start_hour": range(60), "end_hour": [hour + 1e-6 for hour in range(60)]}
    run = first72.simulate(table_scenario({"hour": [0] * 200}, {"sigma_km": [0.1] * 60}, shifts), "random")
    assert run.pins.answers.tolist() == [3] * 20
    assert 60 < run.pins.photo.astype(int).mean() < 140


def test_early_stop_releases_only_at_its_confidence(bench_world):
    run = first72.simulate(bench_world(scale=0.1), "early-stop,confidence=0.93,max_answers=4")
    assert run.pins.p_within.min() >= 0.93 and run.photos.answers.max() == 4
    assert run.summary["precision"] > 0.93 and run.pins.answers.mean() < 3


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("lockd", "Did you mean 'locked'"),
        ("locked,redundancy=0", "redundancy=0"),
        ("locked,redundncy=2", "Did you mean 'redundancy'"),
        ("adaptive,precision=nan", "precision=nan"),
        ("adaptive,precision=95", "less than 1"),
        ("locked,estimator=meen", "Did you mean 'mean'"),
        ("locked,5", "KEY=VALUE"),
    ],
)
def test_a_mistyped_policy_is_explained(spec, message):
    with pytest.raises(first72.InputError, match=message):
        first72.simulate("hurricane", spec)


@pytest.mark.parametrize(
    ("policy", "order"),
    [("locked", "20134"), ("depth-first", "20134"), ("breadth-first", "20134"), ("locked,order=newest", "24310")],
)
def test_schedulers_serve_by_priority_and_then_by_age(table_scenario, policy, order):
    photos = {"hour": [0, 0.1, 0.2, 0.3, 0.4], "priority": [1, 1, 5, 1, 1]}
    scenario = table_scenario(photos, {"sigma_km": [0.1]}, {"volunteer": [0], "start_hour": [1], "end_hour": [9]})
    assert "".join(first72.simulate(scenario, f"{policy},redundancy=1").answers.photo) == order


def test_a_fixed_redundancy_can_withhold_low_confidence_pins(bench_world):
    world, policy = bench_world(scale=0.1), "locked,redundancy=2,estimator=robust"
    plain, filtered = (first72.simulate(world, policy + extra) for extra in ("", ",confidence=0.8"))
    assert filtered.pins.p_within.min() >= 0.8 and filtered.summary["answers"] == plain.summary["answers"]
    assert filtered.summary["wrong"] < plain.summary["wrong"] / 2
