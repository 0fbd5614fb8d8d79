"""K-Shot and Spatial K-Shot inside the simulator."""

import numpy as np
import pytest

import first72
from first72.policies.kshot import KShot

ALWAYS_ONLINE = """
hours = 24
[hazard]
outline = [[44.0, 11.0], [44.0, 11.6], [44.4, 11.6], [44.4, 11.0]]
[towns]
villages = 40
geonames = false
[photos]
count = 1000
arrivals = "steady"
[crowd]
size = 50
[crowd.groups.everyone]
schedule = "always"
seconds = 30
sigma_km = 0.5
sigma_spread = 0.8
blunder_rate = 0
"""
HOMES = {"home_share": 1, "home_sharpness": 5, "home_radius_km": 10, "sigma_spread": 0}
BACKLOG = {"photos.arrivals": "start", "photos.count": 3000}


@pytest.fixture
def scenario(tmp_path):
    (tmp_path / "always.toml").write_text(ALWAYS_ONLINE)
    return first72.load_scenario(tmp_path / "always.toml")


def measure_error_km(scenario, policy):
    return np.mean([first72.simulate(scenario, policy, seed).summary["median_error_km"] for seed in (1, 2)])


def test_kshot_beats_random_when_photos_are_scarce(scenario):
    assert measure_error_km(scenario, "kshot") < 0.93 * measure_error_km(scenario, "random,estimator=conservative2")


def test_spatial_kshot_beats_kshot_when_everyone_has_a_home_area(scenario):
    homes = scenario.with_overrides({f"crowd.groups.everyone.{key}": value for key, value in HOMES.items()})
    spatial = measure_error_km(homes, "spatial-kshot")
    assert spatial < 0.9 * measure_error_km(homes, "kshot")
    assert spatial < 0.95 * measure_error_km(homes, "kshot,estimator=spatial")


@pytest.mark.parametrize("policy", ["kshot", "spatial-kshot"])
def test_a_budget_goes_to_low_sigma_volunteers_and_finished_photos(scenario, policy):
    run = first72.simulate(scenario.with_overrides({**BACKLOG, "budget": 1500}), f"{policy},greediness=1.4")
    by_skill = run.volunteers.sort_values("sigma_km").answers
    assert by_skill[:5].mean() > 2 * by_skill[-25:].mean()
    assert run.summary["answers"] == 1500 and len(run.pins) > 475


@pytest.mark.parametrize("policy", ["kshot", "spatial-kshot"])
@pytest.mark.parametrize("budget", [{}, {"budget": 10**6}])
def test_nobody_idles_before_a_backlog_unless_the_budget_binds(scenario, policy, budget):
    backlogged_scenario = scenario.with_overrides({**BACKLOG, **budget, "hours": 0.5})
    greedy, random = (
        first72.simulate(backlogged_scenario, spec).summary for spec in (f"{policy},greediness=2", "random")
    )
    assert greedy["answers"] == random["answers"]
    assert greedy["right"] + greedy["wrong"] > 0.93 * (random["right"] + random["wrong"])


def test_refits_double_up_to_the_first_batch_then_follow_each(scenario):
    refits = []

    class Counting(first72.Estimator):
        def learn(self, answers):
            refits.append(len(answers.photo))
            return super().learn(answers)

    first72.simulate(scenario.with_overrides({"budget": 1000}), KShot(estimator=Counting()))
    assert refits == [10, 20, 40, 80, *range(100, 1001, 100)]


def test_spatial_kshot_finishes_the_photos_it_opens_in_an_open_crowd():
    scenario = first72.load_scenario("earthquake", {"hours": 12, "crowd.size": 300})
    spatial, random = (len(first72.simulate(scenario, policy).pins) for policy in ("spatial-kshot", "random"))
    assert spatial > 0.9 * random
