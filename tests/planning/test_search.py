"""Tests of the crowd search on simulators with known success probabilities."""

import numpy as np
import pytest
from scipy.special import ndtr, ndtri

from first72.studies.plan.messages import format_nominal_finding
from first72.studies.plan.planning import NOMINAL, TOLERANCES, UNCERTAIN
from first72.studies.plan.result import PinTarget
from first72.studies.plan.search import VALIDATION_RUNS, CrowdSearch, WorldSample
from first72.studies.plan.staffing import (
    PrecisionConstraint,
    SearchResult,
    find_crowd,
    find_min_precise_crowd,
    identify_limit,
)
from first72.studies.runs.policies import LabelledPolicy

WORLD_COUNT = 256
STRICT = PrecisionConstraint(0.95, is_strict=True)
ADAPTIVE = LabelledPolicy("adaptive", "adaptive")
NO_INPUTS = np.empty((WORLD_COUNT, 0))


def run_search(
    right, pins, start, seed=0, inputs=NO_INPUTS, capacity=float, tolerance=TOLERANCES[NOMINAL], wrong=lambda size: 0
):
    """Return a finished search for `pins` from size `start`. `right` maps size, world and generator to right pins."""

    def simulate_worlds(size, rows):
        counts = [round(right(size, row, np.random.default_rng([seed, row]))) for row in rows]
        return [
            {"pins": n, "right": n, "wrong": wrong(size), "answers": 0, "final_backlog": 0, "placeable": 10**4}
            for n in counts
        ]

    worlds = WorldSample("test", simulate_worlds, inputs, capacity)
    search = CrowdSearch(worlds, pins - 0.5, 0.9, tolerance, [], start, 0, 10**5)
    search.refine_crowd_size()
    return search


@pytest.mark.parametrize(("scatter", "power", "start"), [(0.2, 1, 20), (0.1, 1, 5000), (0.05, 0.4, 100)])
@pytest.mark.parametrize("seed", [0, 1])
def test_the_answer_is_enough_and_a_fifth_fewer_is_not(scatter, power, start, seed):
    search = run_search(lambda n, _, rng: 1000 * (n / 500) ** power * rng.lognormal(0, scatter), 1000, start, seed)
    enough, fewer = (ndtr(power * np.log(size / 500) / scatter) for size in (search.size, 0.8 * search.size))
    assert enough > 0.87
    assert fewer < 0.83
    assert (
        search.estimate_success_probability(search.size - 1) < 0.9 <= search.estimate_success_probability(search.size)
    )


def test_the_capacity_covariate_saves_most_runs():
    log_capacity = np.random.default_rng(5).normal(0, 0.2, WORLD_COUNT)

    def right(size, world, rng):
        return 2 * size * np.exp(log_capacity[world]) * rng.lognormal(0, 0.05)

    without_covariate, with_covariate = (
        run_search(right, 1000, 50, capacity=lambda size, k=k: size * np.exp(k * log_capacity)) for k in (0, 1)
    )
    assert len(with_covariate.runs) - VALIDATION_RUNS < (len(without_covariate.runs) - VALIDATION_RUNS) / 2
    assert len(with_covariate.runs) - VALIDATION_RUNS < 25
    assert 0.88 < ndtr(np.log(with_covariate.size / 500) / np.hypot(0.2, 0.05)) < 0.97


def test_the_size_over_a_range_is_that_of_its_90th_percentile():
    slowness = np.random.default_rng(0).permutation(np.linspace(0.5, 2, WORLD_COUNT))
    inputs = np.log(slowness)[:, None] / np.log(4)
    search = run_search(
        lambda n, world, _: 10 * n / slowness[world], 1000, 100, inputs=inputs, tolerance=TOLERANCES[UNCERTAIN]
    )
    assert 185 <= search.size <= 210  # nine tenths of the range are below 1.85


@pytest.mark.parametrize("seed", range(3))
def test_a_ceiling_in_part_of_the_ranges_bounds_the_stated_probability(seed):
    inputs = np.random.default_rng(seed).random((WORLD_COUNT, 6))
    ceilings = 200 * np.exp(np.minimum(3 * (0.7 - inputs[:, 0]), 1))  # below the target in 30 % of the worlds

    def right(size, world, rng):
        return min(10 * size, ceilings[world]) * rng.lognormal(0, 0.1)

    search = run_search(right, 200, 40, seed, inputs, tolerance=TOLERANCES[UNCERTAIN]._replace(answer_budget=0))
    expected = ndtr(np.log(np.minimum(10 * search.size, ceilings) / 200) / 0.1).mean()
    assert not search.is_enough
    assert search.estimate_success_probability(search.size) == pytest.approx(expected, abs=0.08)
    assert expected > 0.6


@pytest.mark.parametrize(("pins", "is_enough"), [(400, True), (401, False)])
def test_a_target_at_the_ceiling_is_told_from_one_above_it(pins, is_enough):
    assert run_search(lambda size, *_: min(6 * size, 400), pins, 10).is_enough == is_enough


@pytest.mark.parametrize("start", [1, 2, 8, 50])
@pytest.mark.parametrize("needed", [1, 2, 3, 7])
def test_a_tiny_crowd_is_found_exactly(start, needed):
    assert run_search(lambda size, *_: 60 * (size >= needed), 20, start).size == needed


@pytest.mark.parametrize(("comes", "needed"), [(0.97, 1), (0.75, 2)])
def test_one_volunteer_is_enough_only_if_they_nearly_always_come(comes, needed):
    assert run_search(lambda size, _, rng: 500 * (rng.random(size) < comes).sum(), 1, start=8).size == needed


def test_the_search_stops_at_a_plateau():
    search = run_search(lambda size, *_: 900 * size / (size + 20), 1000, start=10)
    assert not search.is_enough
    assert search.runs["size"].max() < 10_000


def test_a_target_is_found_where_larger_crowds_do_worse():
    search = run_search(lambda size, *_: min(40 * size, 700 * (size / 20) ** -0.2), 580, start=1)
    assert (search.is_enough, search.size) == (True, 15)


@pytest.mark.parametrize(("wrong", "needed"), [(lambda size: 40_000 / size, (700, 1000)), (lambda size: 300, None)])
def test_a_larger_crowd_is_tried_for_the_precision(wrong, needed):
    size = find_min_precise_crowd(run_search(lambda size, *_: min(10 * size, 1000), 500, 10, wrong=wrong), 0.95)
    assert size is None if needed is None else needed[0] < size < needed[1]


@pytest.mark.parametrize(("highest_aim", "limit"), [(1, None), (0.972, None), (0.96, "precision")])
def test_the_setpoint_is_raised_without_losing_the_pin_target(highest_aim, limit):
    def create_search(setpoint):
        max_pins, odds = 1000 if setpoint <= highest_aim else 100, 1 / (setpoint - 0.018) - 1

        def right(size, *_):
            return min(10 * size, max_pins)

        return run_search(right, 500, 10, wrong=lambda size: right(size) * odds)

    result = find_crowd(ADAPTIVE, create_search, STRICT, None, STRICT.select_first_setpoint(ADAPTIVE))
    assert (result.limit, result.search.is_enough) == (limit, True)
    assert result.setpoint >= 0.968 or limit


@pytest.mark.parametrize(("wrong_count", "is_held"), [(490, True), (500, True), (501, False), (549, False)])
def test_a_precision_below_the_requested_one_is_never_accepted(wrong_count, is_held):
    search = run_search(lambda *_: 9500, 500, 10, wrong=lambda size: wrong_count)
    assert (identify_limit(search, None, STRICT) is None) == is_held


def test_a_default_precision_that_is_missed_by_chance_needs_no_second_search():
    pilot = run_search(lambda size, *_: min(10 * size, 1000), 500, 10, wrong=lambda size: 28)
    result = find_crowd(ADAPTIVE, lambda _: pilot, STRICT._replace(is_strict=False), None, None)
    assert (result.limit, result.setpoint) == (None, None)
    assert 0.945 < result.search.estimate_precision(result.search.size).pooled < 0.95


@pytest.mark.parametrize("seed", range(3))
def test_a_limit_is_never_declared_from_a_few_runs(seed):
    hasty = TOLERANCES[NOMINAL]._replace(min_runs=1, answer_budget=0)

    def right(size, _, rng):
        return min(10 * size, 600) * rng.lognormal(0, 0.1)

    assert run_search(right, 480, 20, seed, tolerance=hasty).is_enough  # the plateau's first decile is 528
    search = run_search(right, 700, 20, seed, tolerance=hasty)
    assert not search.is_enough
    assert len(search.get_runs_near(search.size)) >= 10


@pytest.mark.parametrize(("probability", "expected_text"), [(0.87, "is borderline"), (0.3, "no crowd can count on")])
def test_a_limit_is_not_declared_for_a_chance_near_the_confidence(probability, expected_text):
    plateau = 100 * np.exp(0.2 * ndtri(probability))
    search = run_search(lambda size, _, rng: min(size, plateau) * rng.lognormal(0, 0.2), 100, 50)
    finding = format_nominal_finding(SearchResult(search, None, "photos"), "locked", PinTarget(100, 24, 0.9, 0.9), None)
    assert not search.is_enough and expected_text in finding
