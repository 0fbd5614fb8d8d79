"""Simulates the elapsed hours with the real postings, and corrects the scenario by indirect inference.

The same statistics are computed on the real answers and on each pilot run's. Their biases, such as visits that an empty
queue cut short, affect both alike, so the remaining difference estimates the scenario's error.
"""

from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple

import numpy as np
import pandas as pd

from first72 import limits
from first72.geo import to_xyz
from first72.policies.base import Policy
from first72.scenarios.scenario import Scenario
from first72.sim.crowd import SimulatedCrowd
from first72.sim.simulate import create_dispatcher, run_engine
from first72.sim.world.crowd import draw_crowd
from first72.sim.world.draw import draw_world
from first72.sim.world.tables import World
from first72.studies.calibrate.activity import GAP_MINUTES, MIN_TASK_SECONDS, Activity
from first72.studies.calibrate.activity_model import fit_visit_minutes
from first72.studies.forecast.past import ActivationHistory
from first72.studies.forecast.photo_sampler import resample_photos
from first72.studies.runs.seeds import derive_seeds

MIN_PILOTS, MAX_PILOTS, TARGET_DONOR_COUNT = 4, 8, 300
MAX_POOL_CROWDS, MAX_POOL_VOLUNTEERS = 20, 10_000
SIGMA_QUANTILE = 1 / 3  # of the distances between two clicks on a photo; low, so that blunders hardly affect it
BLUNDER_DISTANCE_RATIO = 8  # to that quantile
RATE_OFFSET = 0.05  # assumed: damps the log of a rate that rests on a few cases
PRIOR_VARIANCE = 0.5**2  # assumed, of the log error of a scenario's parameter
MAX_FACTOR = 100


@dataclass(frozen=True)
class Pilot:
    world: World  # as drawn from the scenario
    activity: Activity
    log_statistics: pd.Series


class CrowdPool(NamedTuple):
    """Unsimulated crowds drawn like the pilots', which enlarge the pool of newcomers at little cost."""

    tables: list[tuple[pd.DataFrame, pd.DataFrame]]  # the volunteers and shifts of each
    size_ratio: float  # of their size and the pilots' to the scenario's


def simulate_pilots(
    past: ActivationHistory, scenario: Scenario, policy: Policy, seed: int
) -> tuple[list[Pilot], CrowdPool]:
    """Return pilot runs of `past` under `policy` and `seed`, and a crowd pool, both scaled to the real crowd's size."""
    seeds, observed_count = derive_seeds(seed, MAX_PILOTS + MAX_POOL_CROWDS, "pilots"), len(past.volunteers)
    early_shifts = (draw_crowd(scenario, run_seed)[1].query(f"start_hour < {past.hour}") for run_seed in seeds[:2])
    expected_count = np.mean([shifts["volunteer"].nunique() for shifts in early_shifts])
    size = max(scenario.crowd.attending_count, 1)
    scaled_size = min(ceil(size * observed_count / max(expected_count, 0.5)), limits.MAX_VOLUNTEERS // MAX_PILOTS)
    scaled_scenario = scenario.with_overrides({"crowd.size": scaled_size, "crowd.turnout": 1})
    pilot_count = np.clip(TARGET_DONOR_COUNT // observed_count, MIN_PILOTS, MAX_PILOTS)
    pool_seeds = seeds[MAX_PILOTS:][: MAX_POOL_VOLUNTEERS // scaled_size]
    pool = CrowdPool([draw_crowd(scaled_scenario, run_seed) for run_seed in pool_seeds], scaled_size / size)
    return [_simulate_pilot(past, scaled_scenario, policy, run_seed) for run_seed in seeds[:pilot_count]], pool


def _simulate_pilot(past: ActivationHistory, scenario: Scenario, policy: Policy, seed: int) -> Pilot:
    """Simulate `scenario` under `policy` and `seed`, with the postings of `past` and up to its hour."""
    drawn = draw_world(scenario, seed)
    photos = resample_photos(drawn.photos, past.photos, 1, np.random.default_rng(seed))
    world = replace(drawn, photos=photos, volunteers=drawn.volunteers.assign(volunteer=drawn.volunteers.index))
    dispatcher = create_dispatcher(world, policy, seed)
    run_engine(SimulatedCrowd(world, seed, scenario.get_volunteer_classes()), dispatcher, past.hour)
    answers = dispatcher.answers if past.activity.has_starts else dispatcher.answers.assign(start_hour=np.nan)
    activity = Activity.from_answers(answers, GAP_MINUTES)
    return Pilot(drawn, activity, compute_log_statistics(answers, activity))


def compute_log_statistics(answers: pd.DataFrame, activity: Activity) -> pd.Series:
    """Return the log of a statistic of `answers` and `activity` for each correction factor; NaN if there is none."""
    clicks = answers.dropna(subset="lat")
    points = pd.DataFrame(to_xyz(clicks["lat"], clicks["lon"])).groupby(clicks["photo"].to_numpy())
    distances = pd.Series(np.linalg.norm(points.diff(), axis=1)).loc[lambda values: values > 0]
    tasks, sigma = activity.tasks[activity.tasks["seconds"] >= MIN_TASK_SECONDS], distances.quantile(SIGMA_QUANTILE)
    statistics = {
        "seconds": tasks.groupby("volunteer")["seconds"].median().median(),
        "visits": fit_visit_minutes(activity.visits)[0] if len(answers) else np.nan,
        "returns": activity.return_rate + RATE_OFFSET,
        "sigma": sigma,
        "blunders": (distances > BLUNDER_DISTANCE_RATIO * sigma).mean() + RATE_OFFSET,
        "placeable": answers["lat"].notna().mean() + RATE_OFFSET,
    }
    return np.log(pd.Series(statistics, dtype=float))


def sample_correction_factors(
    past: ActivationHistory, pilots: list[Pilot], count: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Return `count` posterior draws of the ratio of each statistic of `past` to that of `pilots`, by column."""
    observed = compute_log_statistics(past.retained_answers, past.activity)
    simulated, factors = pd.DataFrame([pilot.log_statistics for pilot in pilots]), {}
    for name, values in simulated.items():
        difference, variance, run_count = observed[str(name)] - values.mean(), values.var() + 1e-6, values.count()
        if not np.isfinite(difference + variance):
            difference, variance, run_count = 0, 1e6, MAX_PILOTS
        # The noise variance is itself uncertain, after so few runs.
        noise_variances = variance * (1 + 1 / run_count) * (run_count - 1) / rng.chisquare(run_count - 1, count)
        shrinkage = PRIOR_VARIANCE / (PRIOR_VARIANCE + noise_variances)
        log_factors = rng.normal(shrinkage * difference, np.sqrt(shrinkage * noise_variances))
        factors[name] = np.exp(log_factors).clip(1 / MAX_FACTOR, MAX_FACTOR)
    return pd.DataFrame(factors)
