"""Goodness of fit: the same statistics computed on the real log and on simulated runs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from first72 import limits
from first72.geo import Floats, geodesic_km
from first72.scenarios.scenario import Scenario
from first72.studies.calibrate.activity import Activity
from first72.studies.calibrate.values import GROUP_PREFIX, round_significant
lazy from first72.sim.simulate import simulate
lazy from first72.studies.runs.seeds import derive_seeds

TIME_MEASURES = ("arrival_hour", "answer_hour")
GRID_SIZE = 100
# By measure: what is compared, and its unit. Times are compared by their count, and sizes by their median.
MEASURE_DESCRIPTIONS = {
    "answer_hour": ("the number of answers is", ""),
    "task_seconds": ("a task takes a median", " seconds"),
    "clicks_apart_km": ("two clicks on a photo are apart by a median", " km"),
    "click_error_km": ("a click misses the truth by a median", " km"),
}
MISFIT_RATIO, MIN_SAMPLE_SIZE = 1.5, 20
MIN_RUNS, MAX_RUNS, EXTRA_ANSWER_BUDGET = 2, 20, 15_000
MAX_MEASURED_CLICKS = 100_000
PHOTO_COUNT_MULTIPLIER = 3  # so that an empty queue does not cap the simulated answers at the real total

Samples = dict[str, Floats]


def collect_samples(answers: pd.DataFrame, activity: Activity | None, truth: pd.DataFrame | None) -> Samples:
    """Return the sorted samples of each measure in `answers` and `activity`. `truth` has lat and lon by photo."""
    by_measure = {}
    if activity is not None:
        by_measure = {
            "arrival_hour": activity.arrival_hours,
            "answer_hour": activity.tasks["end_hour"].to_numpy(),
            "visit_minutes": activity.visits["minutes"].to_numpy(),
            "task_seconds": activity.tasks["seconds"].dropna().to_numpy(),
            "answers_each": activity.tasks["volunteer"].value_counts().to_numpy(),
        }
    if "lat" in answers:
        clicks = answers.dropna(subset="lat")[:MAX_MEASURED_CLICKS]
        previous = clicks.groupby("photo")[["lat", "lon"]].shift()
        apart_km = geodesic_km(clicks["lat"], clicks["lon"], previous["lat"], previous["lon"])
        by_measure["clicks_apart_km"] = apart_km[~np.isnan(apart_km)]
        if truth is not None:
            true_positions = truth.reindex(clicks["photo"])
            error_km = geodesic_km(clicks["lat"], clicks["lon"], true_positions["lat"], true_positions["lon"])
            by_measure["click_error_km"] = error_km[~np.isnan(error_km)]
    return {name: np.sort(values) for name, values in by_measure.items() if (values > 0).any()}


def simulate_samples(
    scenario: Scenario, answer_count: int, activity: Activity | None, gap_minutes: float
) -> Iterator[Samples]:
    """Yield the samples of a few runs of `scenario` at the redundancy implied by `answer_count`.

    Their timestamps are reduced to those that the real `activity` has, and split into visits at `gap_minutes`.
    """
    photo_count = scenario.photos.count
    overrides: dict[str, Any] = {"photos.count": min(PHOTO_COUNT_MULTIPLIER * photo_count, limits.MAX_PHOTOS)}
    if activity is None:
        overrides |= {f"{GROUP_PREFIX}schedule": "always", "budget": answer_count}
    redundancy = min(max(round(answer_count / photo_count), 2), 1000)
    saturated_scenario, policy = scenario.with_overrides(overrides), f"locked,estimator=mean,redundancy={redundancy}"
    for run_seed in derive_seeds(0, min(MIN_RUNS + EXTRA_ANSWER_BUDGET // answer_count, MAX_RUNS)):
        run = simulate(saturated_scenario, policy, run_seed)
        observed_answers = run.answers if activity and activity.has_starts else run.answers.assign(start_hour=np.nan)
        yield collect_samples(
            observed_answers,
            activity and Activity.from_answers(observed_answers, gap_minutes),
            run.world.photos.set_index("photo"),
        )


def describe_misfits(real: Samples, runs: list[Samples]) -> Iterator[str]:
    """Yield a warning for each statistic of `real` that is far from the median of `runs` and outside their range."""
    for name, (description, unit) in MEASURE_DESCRIPTIONS.items():
        statistic = len if name in TIME_MEASURES else np.median
        simulated_values = [float(statistic(run[name])) for run in runs if name in run]
        if simulated_values and len(real.get(name, ())) >= MIN_SAMPLE_SIZE:
            observed, simulated_median = float(statistic(real[name])), float(np.median(simulated_values))
            is_far = max(observed, simulated_median) > MISFIT_RATIO * min(observed, simulated_median)
            if is_far and not min(simulated_values) <= observed <= max(simulated_values):
                yield (
                    f"The fit is far from the log: {description} {round_significant(observed):,g}{unit} in the log, "
                    f"but {round_significant(simulated_median):,g}{unit} when the scenario is simulated. "
                    "Do not plan by it."
                )


def compute_curves(real: Samples, runs: list[Samples], hours: float) -> pd.DataFrame:
    """Return cumulative counts over `hours` and empirical CDFs of `real`, with the mean, low and high of `runs`."""
    tables = []
    for name, values in real.items():
        if name in TIME_MEASURES:
            grid = np.linspace(0, hours, GRID_SIZE)
        else:
            low, high = np.quantile(values[values > 0], [0.002, 0.998])
            grid = np.geomspace(low / 1.5, high * 1.5, GRID_SIZE)
            grid = np.unique(np.ceil(grid)) if name == "answers_each" else grid
        real_curve, *simulated_curves = (
            sample.searchsorted(grid, side="right") / (1 if name in TIME_MEASURES else max(len(sample), 1))
            for sample in (values, *(run.get(name, np.empty(0)) for run in runs))
        )
        band = {
            "mean": np.mean(simulated_curves, axis=0),
            "low": np.min(simulated_curves, axis=0),
            "high": np.max(simulated_curves, axis=0),
        }
        tables.append(pd.DataFrame({"measure": name, "x": grid, "real": real_curve, **band}))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["measure", "x", "real"])
