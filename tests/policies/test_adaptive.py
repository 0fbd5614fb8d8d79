"""The behaviour of `adaptive` on simulated worlds."""

import numpy as np
import pandas as pd
import pytest

import first72
from benchmarks.crowds import Spamming
from first72.geo import geodesic_km


def sum_summaries(runs):
    return pd.DataFrame([run.summary for run in runs])[["right", "wrong", "answers"]].sum()


def test_right_pins_exceed_twice_those_of_a_median_of_five(bench_world):
    worlds = [first72.load_scenario(bench_world(seed=seed, scale=0.5, known=0.02)) for seed in (50, 51)]
    adaptive_totals = sum_summaries(first72.simulate(world, "adaptive") for world in worlds)
    practice_totals = sum_summaries(first72.simulate(world, "locked,redundancy=5,estimator=median") for world in worlds)
    assert adaptive_totals.right / (adaptive_totals.right + adaptive_totals.wrong) == pytest.approx(0.965, abs=0.012)
    assert adaptive_totals.right > 2.2 * practice_totals.right


@pytest.mark.parametrize("precision", [0.85, 0.99])
def test_the_requested_precision_is_held(bench_world, precision):
    run = first72.simulate(bench_world(seed=52, scale=0.3, known=0.04), f"adaptive,precision={precision}")
    assert run.summary["precision"] > precision - 0.004 and run.summary["right"] > 500
    assert run.pins.p_within.mean() > precision - 0.005


def test_idle_volunteers_raise_coverage(bench_world):
    summary = first72.simulate(bench_world(seed=53, scale=0.05, crowd=6000), "adaptive").summary
    assert summary["right"] > 0.975 * summary["photos"]


def test_accurate_volunteers_release_alone_and_newcomers_get_known_or_answered_photos(bench_world):
    run = first72.simulate(bench_world(seed=54, scale=0.4, known=0.03), "adaptive")
    answers = run.answers.merge(run.volunteers[["volunteer", "sigma_km"]], how="left")
    single_answers = answers[answers.photo.isin(run.pins.photo[run.pins.answers == 1])]
    assert len(single_answers) > 500 and single_answers.sigma_km.median() < 0.7 * answers.sigma_km.median()
    is_comparable = answers.duplicated("photo") | answers.photo.isin(run.photos.photo[run.photos.known])
    assert is_comparable[~answers.duplicated("volunteer")].mean() > 0.75 > is_comparable.mean()


def test_high_priority_goes_first_and_placeless_photos_get_few_answers():
    no_idle_clicks = {
        "crowd.groups.*.hint_rate": 0,
        "crowd.groups.*.spammer_share": 0,
    }  # who do not click on just any photo
    run = first72.simulate(
        first72.load_scenario("earthquake", {"photos.count": 4000, "crowd.size": 150} | no_idle_clicks)
    )
    photos = run.photos[run.photos.hour < 48]
    assert (photos.answers[photos.priority > 1] > 0).mean() > 1.5 * (photos.answers[photos.priority == 1] > 0).mean()
    placeless = photos[photos.lat.isna() & (photos.answers > 0)]
    assert placeless.answers[placeless.priority == 1].mean() < 2.2
    assert 2 <= placeless.answers[placeless.priority > 1].mean() < 3  # An urgent photo always gets a second answer.


def test_locals_get_photos_in_their_home_area(table_scenario):
    rng, towns = np.random.default_rng(0), np.array([41.0, 41.3, 41.6, 41.9])
    lat, lon = rng.choice(towns, 3000) + rng.normal(0, 0.01, 3000), 19 + rng.normal(0, 0.02, 3000)
    photos = {"hour": np.linspace(0, 3, 3000), "lat": lat, "lon": lon, "hint_lat": lat + 0.01, "hint_lon": lon}
    homes = {"home_lat": np.tile(towns, 5), "home_lon": 19.0, "home_radius_km": 8, "home_sharpness": 5}
    scenario = table_scenario(photos, {"sigma_km": [1.0] * 20, **homes}, overrides={"hours": 2})
    answers = first72.simulate(scenario, "adaptive").answers
    home_lat = homes["home_lat"][answers.volunteer.astype(int)]
    assert (geodesic_km(home_lat, 19, lat[answers.photo.astype(int)], 19) < 8).mean() > 0.75  # a quarter by chance


def test_a_scarce_budget_goes_to_accurate_volunteers(table_scenario):
    rng = np.random.default_rng(0)
    photos = {"hour": np.zeros(4000), "lat": rng.uniform(41, 41.5, 4000), "lon": rng.uniform(19, 19.5, 4000)}
    crowd = {"sigma_km": [0.1, 1.5, 1.5] * 6, "seconds": 600}
    run = first72.simulate(table_scenario(photos, crowd, overrides={"budget": 1500}), "adaptive")
    assert run.summary["answers"] > 1400 and run.volunteers.answers[::3].sum() > 0.6 * run.summary["answers"]


FIELD_WORLD = {"spread": 0.44, "difficulty": 0.8, "scale": 0.25}
SHARED_ERRORS = {"noise.offset_km": 0.15, "noise.misleading_share": 0.06}


@pytest.mark.parametrize("known", [0, 0.05])
def test_precision_is_held_under_shared_errors(bench_world, known):
    worlds = [
        first72.load_scenario(bench_world(seed=seed, known=known, **FIELD_WORLD), SHARED_ERRORS)
        for seed in (60, 61, 62)
    ]
    adaptive_totals = sum_summaries(first72.simulate(world, "adaptive", seed) for seed, world in enumerate(worlds))
    assert adaptive_totals.right / (
        adaptive_totals.right + adaptive_totals.wrong
    ) > 0.935 and adaptive_totals.right / adaptive_totals.answers > (0.18 if known else 0.03)


def test_spammers_cost_little_more_than_their_share(bench_world):
    world = first72.load_scenario(bench_world(seed=63, known=0.04, **FIELD_WORLD))
    clean, spammed = (
        first72.simulate(world.with_overrides({"crowd.volunteer": volunteer_class}), "adaptive").summary
        for volunteer_class in (None, Spamming)
    )
    assert spammed["precision"] > 0.935 and spammed["right"] > 0.7 * clean["right"]


def test_pins_are_fresh_under_a_backlog():
    scenario = first72.load_scenario("earthquake", {"photos.count": 6000, "crowd.size": 500})
    newest, oldest = (first72.simulate(scenario, f"adaptive,order={order}").summary for order in ("newest", "oldest"))
    assert newest["fresh"] > 0.6 * newest["right"] > 2 * oldest["fresh"] and newest["median_hours_to_pin"] < 2.5


def test_the_remark_explains_withheld_pins(bench_world):
    run = first72.simulate(bench_world(seed=64, scale=0.1, sigma_km=0.7, spread=0.1), "adaptive")
    assert run.summary["right"] < 50 and "remain estimates" in run.remark and "known photos" in run.remark


@pytest.mark.parametrize(
    ("policy", "known", "expected_target", "reason"),
    [
        ("adaptive", 0, 0.90, "assumed"),
        ("adaptive", 0.15, 0.95, "known photos check it"),
        ("adaptive,precision=0.93", 0, 0.93, "as requested"),
    ],
)
def test_the_target_follows_the_evidence_unless_it_is_given(bench_world, policy, known, expected_target, reason):
    run = first72.simulate(bench_world(seed=65, scale=0.05, known=known, sigma_km=0.25), policy)
    assert run.played_policy.precision_target == expected_target and reason in run.remark
    assert len(run.pins) > 100 and run.pins.p_within.mean() >= expected_target - 1e-9


def test_a_higher_answer_cost_buys_fewer_answers(bench_world):
    scenario = first72.load_scenario(bench_world(seed=66, scale=0.01, crowd=4000))
    summaries = [first72.simulate(scenario, f"adaptive,answer_cost={cost}").summary for cost in (0, 0.1, 1)]
    answer_counts = [summary["answers"] for summary in summaries]
    assert (
        answer_counts[0] > answer_counts[1] > answer_counts[2] and summaries[1]["right"] > 0.5 * summaries[0]["right"]
    )


def test_a_budget_does_not_stall_while_gains_fall_with_age(table_scenario):
    rng = np.random.default_rng(0)
    photos = {"hour": np.zeros(200), "lat": rng.uniform(41, 41.5, 200), "lon": rng.uniform(19, 19.5, 200)}
    scenario = table_scenario(photos, {"sigma_km": [0.3] * 3}, overrides={"budget": 200})
    for seed in range(4):
        assert first72.simulate(scenario, "adaptive", seed).answers.end_hour.max() < 24


def test_spammers_who_agree_early_do_not_collapse_the_fitted_sigma(bench_world):
    world = bench_world(seed=5000, known=0.01, spread=0.44, difficulty=0.8)
    run = first72.simulate(first72.load_scenario(world, {"crowd.volunteer": Spamming}), "adaptive", 5000, until=6)
    assert run.dispatcher.board.beliefs.population.median_sigma == pytest.approx(0.35, rel=0.4)
    assert run.summary["right"] > 200
