import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import first72
from first72.studies.plan.worlds import CrowdCapacity, compute_task_capacity
from first72.studies.runs.diagnosis import simulate_counts
from tests.browser import PHONE, find_layout_errors


@pytest.fixture
def without_sensitivity(monkeypatch):
    """Omit a plan's sensitivity table, whose searches come after its answer and do not change it."""
    monkeypatch.setattr("first72.studies.plan.planning.SENSITIVITY_KEYS", ())


def test_the_answer_and_its_sensitivity_follow_from_arithmetic(cli, clockwork):
    process = cli(
        "plan", "clockwork.toml", "--pins", 170, "--by", 1, "--jobs", 1, "--out", "plan", "--json", "--no-report"
    )
    answer = json.loads(process.stdout)
    assert answer["volunteers"] == answer["volunteers_if_unsure"] == 3
    assert answer["confirmed"] == answer["fresh_runs"] > 0
    assert {row["volunteers"]: row["chance"] for row in answer["curve"]} == {2: 0, 3: 1, 4: 1}
    assert [row["volunteers"] for row in answer["sensitivity"]] == [3, 3, 5]
    assert pd.read_csv("plan/curve.csv")["right"].tolist() == pytest.approx([120, 180, 240], rel=0.02)


def test_shared_runs_give_the_sensitivity_of_a_larger_crowd(clockwork):
    plan = first72.plan(clockwork.with_overrides({"crowd.groups.*.seconds": 599}), 170, 1, jobs=1)
    assert plan.volunteers == pytest.approx(29, abs=1)  # each person gives 6 pins, or 4 if slower
    assert plan.sensitivity["volunteers"].tolist() == pytest.approx([29, 29, 43], abs=2)


def test_the_crowd_if_unsure_covers_nine_tenths_of_the_range(clockwork, without_sensitivity):
    plan = first72.plan(clockwork.with_overrides({"uncertain.crowd.seconds_scale": [0.5, 2]}), 170, 1, jobs=1)
    assert (plan.volunteers, plan.volunteers_if_unsure) == (3, 6)  # 170 * 1.85 / 60 is 5.2
    assert plan.finding.startswith("Recruit 6 volunteers. ")
    assert "a high task time" in plan.finding


def test_the_stated_chance_allows_for_a_sigma_that_no_crowd_makes_up_for(clockwork, without_sensitivity):
    overrides = {"crowd.groups.*.sigma_km": 0.7, "crowd.groups.*.sigma_spread": 0, "photos.count": 200}
    scenario = clockwork.with_overrides(overrides | {"uncertain.noise.sigma_scale": [0.5, 2]})
    answer = first72.plan(scenario, 70, 1, precision=0, jobs=1).best
    hit_rates = 1 - np.exp(-0.5 / (0.7 * np.linspace(0.5, 2, 100)) ** 2)  # Rayleigh errors, within 1 km
    expected = binom.sf(69, min(60 * answer.recruit, 200), hit_rates).mean()
    assert answer.volunteers_if_unsure is None
    assert answer.chance_if_unsure == pytest.approx(expected, abs=0.06)
    assert expected > 0.65


def test_ranges_that_put_the_target_out_of_reach_are_named(clockwork, without_sensitivity):
    plan = first72.plan(clockwork.with_overrides({"uncertain.photos.count": [100, 400]}), 175, 1, jobs=1)
    assert (plan.volunteers, plan.volunteers_if_unsure) == (3, None)
    assert plan.best.chance_if_unsure == pytest.approx(0.75, abs=0.05)
    assert plan.finding.startswith(f"Recruit {plan.recruit} volunteers. They meet the target in about 7")
    assert 3 <= plan.recruit <= 6
    assert "a low photo count" in plan.finding


@pytest.mark.parametrize(
    ("overrides", "pins", "limit"),
    [
        ({}, 401, "photos"),
        ({"budget": 100, "crowd.size": 30}, 200, "budget"),
        ({"crowd.groups.*.blunder_rate": 0.3}, 100, "precision"),
    ],
)
def test_what_puts_the_target_out_of_reach_is_named(clockwork, overrides, pins, limit):
    plan = first72.plan(clockwork.with_overrides(overrides), pins, 1, jobs=1)
    assert (plan.volunteers, plan.volunteers_if_unsure, plan.best.limit) == (None, None, limit)
    assert re.search(f"{limit}.* the limit", plan.finding)


def test_the_near_best_crowd_for_a_remote_target_places_all_photos(clockwork):
    answer = first72.plan(clockwork.with_overrides({"photos.count": 100}), 5000, 1, jobs=1).best
    assert (answer.limit, answer.recruit, answer.chance_if_unsure) == ("photos", None, 0)
    assert answer.right == pytest.approx(100, abs=5)
    assert answer.size < 20


def test_a_target_that_only_typical_runs_reach_is_not_said_to_be_reached(clockwork):
    coin_tosses = clockwork.with_overrides({"photos.count": 60, "crowd.groups.*.blunder_rate": 0.5})
    finding = first72.plan(coin_tosses, 30, 1, precision=0, jobs=1).finding
    guaranteed_pins, chance = map(
        int, re.search(r"can count on (\d+), and gets to 30 in only about (\d+)%", finding).groups()
    )
    assert 22 <= guaranteed_pins <= 27  # the binomial's first decile is 25
    assert 35 <= chance <= 75


def test_the_chance_of_a_near_best_crowd_is_over_the_ranges(clockwork):
    overrides = {"photos.count": 60, "crowd.groups.*.blunder_rate": 0.5, "uncertain.photos.count": [10, 60]}
    answer = first72.plan(clockwork.with_overrides(overrides), 28, 1, precision=0, jobs=1).best
    assert (answer.limit, answer.recruit is None) == ("photos", False)  # 74 % of the nominal runs meet the target
    assert answer.chance_if_unsure == pytest.approx(binom.sf(27, np.arange(10, 61), 0.5).mean(), abs=0.06)


def test_a_small_crowd_meets_a_budgeted_target_that_a_large_one_misses(tmp_path, without_sensitivity):
    crowd = '[crowd]\nsize = 500\n[crowd.groups.staff]\nschedule = "always"'
    (tmp_path / "budget.toml").write_text(f"budget = 200\nhours = 3\n[photos]\ncount = 200\n{crowd}")
    answer = first72.plan(tmp_path / "budget.toml", 60, 3, confidence=0.5, jobs=1).best
    assert answer.volunteers < 100
    assert answer.precision >= 0.95


def test_an_unset_precision_setpoint_is_raised_to_the_required_precision(clockwork):
    policies = ["adaptive", "adaptive,precision=0.9"]
    plan = first72.plan(clockwork.with_overrides({"photos.count": 5}), 21, 0.05, policies, precision=0.98, jobs=1)
    assert [answer.run_as for answer in plan.answers.values()] == ["adaptive,precision=0.983", policies[1]]


def test_a_piped_plan_shows_its_progress(cli, clockwork, without_sensitivity, monkeypatch):
    monkeypatch.setattr("first72.studies.runs.progress.SECONDS_TO_FIRST_LINE", 0)
    process = cli("plan", "clockwork.toml", "--pins", 50, "--by", 1, "--jobs", 1, "--no-report")
    assert "runs done" in process.stderr
    assert "a crowd of 1 volunteer releases" in " ".join(process.stdout.split())
    assert "The precision to hold is 90%" in process.stdout
    assert process.stdout.splitlines()[-2] == "Recruit 1 volunteer."


def test_a_truncated_run_has_the_counts_of_a_complete_one():
    scenario = first72.load_scenario("hurricane", {"photos.count": 100})
    truncated, complete = simulate_counts(24, scenario, "locked", 1), first72.simulate(scenario, "locked", 1).summary
    assert (truncated["right"], truncated["wrong"]) == (complete["right_24h"], complete["wrong_24h"])
    assert 0 < truncated["right"] < complete["right"]


def test_one_draw_gives_the_capacity_of_every_smaller_crowd():
    scenario = first72.load_scenario("flood", {"crowd.turnout": 0.7, "crowd.groups.locals.extra": 3})
    seeds, overrides = range(20), {"crowd.size": 20, "crowd.turnout": 0.5, "crowd.seconds_scale": 2}
    expected = [compute_task_capacity(scenario.with_overrides(overrides), seed, 48).sum() for seed in seeds]
    capacity = CrowdCapacity(scenario, seeds, 48)
    assert capacity.count_tasks(pd.DataFrame(overrides, index=seeds), 20) == pytest.approx(expected)


def test_a_case_that_is_out_of_reach_has_the_longest_bar(clockwork, tmp_path, open_page):
    plan = first72.plan(clockwork.with_overrides({"crowd.groups.*.blunder_rate": 0.2}), 100, 1, precision=0.76, jobs=1)
    assert plan.sensitivity["limit"].fillna("").tolist() == ["", "precision", ""]
    page = open_page(first72.write_report(plan, tmp_path / "report.html"), **PHONE)
    figure = page.get_by_role("figure", name="If the assumptions are wrong")
    widths = [bar.bounding_box()["width"] for bar in figure.locator(".bars .point path").all()]
    assert np.argmax(widths) == 2
    assert min(widths) > 0
    assert "out of reach" in figure.text_content()
    assert f"met in {plan.best.confirmed} of 10 new runs" in page.text_content("main")
    assert find_layout_errors(page) == []


@pytest.mark.parametrize(
    "mistake", [["--by", 2], ["--by", "nan"], ["--pins", 0], ["--confidence", 1], ["--precision", 95]]
)
def test_an_invalid_option_is_named_in_the_error(cli, clockwork, tmp_path, mistake):
    process = cli("plan", "clockwork.toml", "--pins", 5, "--by", 1, *mistake)
    assert process.returncode == 2
    assert mistake[0].removeprefix("--") in process.stderr
    assert [file.name for file in tmp_path.iterdir()] == ["clockwork.toml"]
