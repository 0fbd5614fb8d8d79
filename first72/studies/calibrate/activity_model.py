"""Fits arrivals, visit lengths, returns and task times to answer timestamps."""

from collections.abc import Iterable, Iterator
from math import ceil
from typing import Any

import numpy as np
import pandas as pd

from first72.studies.calibrate import lognormals
from first72.studies.calibrate.activity import MIN_TASK_SECONDS, Activity
from first72.studies.calibrate.values import (
    DEFAULTS,
    GROUP_PREFIX,
    CalibratedValue,
    compute_effective_size,
    make_activity_scale,
    make_assumed_values,
    make_fitted_value,
    make_uncertainty_range,
)

TASK_KEYS = (f"{GROUP_PREFIX}seconds", f"{GROUP_PREFIX}seconds_spread", "crowd.task_spread")
VISIT_KEYS = (f"{GROUP_PREFIX}visit_minutes", f"{GROUP_PREFIX}keenness_spread", f"{GROUP_PREFIX}visit_spread")
GAP_KEYS = (f"{GROUP_PREFIX}return_gap_hours", f"{GROUP_PREFIX}return_gap_spread")
ACTIVITY_KEYS = ("hours", f"{GROUP_PREFIX}arrivals", *VISIT_KEYS, f"{GROUP_PREFIX}return_rate", *GAP_KEYS, *TASK_KEYS)
MIN_SAMPLE_SIZE = 5
MIN_VISIT_MINUTES = 0.1
ROUNDED_TIME_LOG_ERROR = 0.1  # of the log of a median that follows from a mean and an assumed spread


def fit_activity(activity: Activity, spammers: Iterable[Any]) -> Iterator[CalibratedValue]:
    """Yield the scenario values that `activity` determines. Task times exclude the volunteer ids in `spammers`."""
    hours = max(ceil(activity.visits["end_hour"].max()), 1)
    yield make_fitted_value("hours", hours, "until the last answer")
    yield make_fitted_value("fitted_hours", hours, "nothing is known of later photos and people")
    arrivals = np.histogram(activity.arrival_hours, bins=hours, range=(0, hours))[0]
    yield make_fitted_value(f"{GROUP_PREFIX}hourly_weights", arrivals.tolist(), "newcomers in each hour")
    yield from _fit_visits(activity)
    yield from _fit_returns(activity, hours)
    yield from _fit_task_times(activity.tasks[~activity.tasks["volunteer"].isin(spammers)].dropna())


def fit_visit_minutes(visits: pd.DataFrame) -> tuple[float, ...]:
    """Return the median and log deviation of the planned length of `visits`.

    Volunteers finish their current task, so the planned length is interval-censored by the last task. Pauses are
    excluded because simulated volunteers take none.
    """
    minutes = visits["busy_minutes"].to_numpy().clip(min=MIN_VISIT_MINUTES)
    return lognormals.fit_interval_censored(minutes - visits["last_task_minutes"].to_numpy(), minutes)


def _fit_visits(activity: Activity) -> Iterator[CalibratedValue]:
    """Yield the median and spreads of the planned visit length in `activity`."""
    visits = activity.visits
    if len(visits) < MIN_SAMPLE_SIZE:
        yield from make_assumed_values(f"fewer than {MIN_SAMPLE_SIZE} visits", *VISIT_KEYS)
        return
    minutes = visits["busy_minutes"].to_numpy().clip(min=MIN_VISIT_MINUTES)
    median, spread = fit_visit_minutes(visits)
    evidence = f"the {len(visits):,} visits took a median {activity.median_visit_minutes:.2f} minutes"
    yield make_fitted_value(VISIT_KEYS[0], median, f"without pauses or finishing the last task; {evidence}")
    yield make_uncertainty_range(VISIT_KEYS[0], median, spread / visits["volunteer"].nunique() ** 0.5)
    components = [DEFAULTS[key] for key in VISIT_KEYS[1:]]
    if visits["volunteer"].duplicated().sum() >= MIN_SAMPLE_SIZE:
        components = [
            component + 1e-6 for component in lognormals.fit_random_effects(minutes, visits["volunteer"].to_numpy())[1:]
        ]
    for key, component in zip(VISIT_KEYS[1:], components, strict=True):
        yield make_fitted_value(
            key, round(spread * component / np.hypot(*components), 3), f"its part of a spread of {spread:.2f}"
        )


def _fit_returns(activity: Activity, hours: float) -> Iterator[CalibratedValue]:
    """Yield the return rates and the return gap distribution of `activity`, right-censored at `hours`."""
    visits = activity.visits
    next_start_hour = visits.groupby("volunteer")["start_hour"].shift(-1)
    has_returned, is_first = next_start_hour.notna().to_numpy(), ~visits["volunteer"].duplicated().to_numpy()
    evidence = f"{activity.return_rate:.0%} of {is_first.sum():,} people came back"
    if has_returned.sum() < MIN_SAMPLE_SIZE:
        yield make_fitted_value(
            f"{GROUP_PREFIX}return_rate", min(activity.return_rate, lognormals.MAX_RETURN_RATE), evidence
        )
        yield from make_assumed_values(f"fewer than {MIN_SAMPLE_SIZE} returns", *GAP_KEYS)
        return
    hours_away = (next_start_hour.fillna(hours) - visits["end_hour"]).to_numpy()
    *gap_parameters, first_return_rate, later_return_rate = lognormals.fit_return_process(
        hours_away, has_returned, is_first
    )
    yield make_fitted_value(
        f"{GROUP_PREFIX}return_rate", round(first_return_rate, 3), f"{evidence} before the record ends"
    )
    yield make_fitted_value(
        f"{GROUP_PREFIX}later_return_rate", round(later_return_rate, 3), f"from {(~is_first).sum():,} later visits"
    )
    for key, value in zip(GAP_KEYS, gap_parameters, strict=True):
        yield make_fitted_value(key, value, f"from {has_returned.sum():,} returns")


def _fit_task_times(tasks: pd.DataFrame) -> Iterator[CalibratedValue]:
    """Yield the median task time of `tasks`, its uncertainty, and its spreads between and within volunteers."""
    timed_tasks = tasks[tasks["seconds"] >= MIN_TASK_SECONDS]
    seconds, note = tasks["seconds"].to_numpy(), f"from {len(timed_tasks):,} tasks"
    if len(timed_tasks) < MIN_SAMPLE_SIZE:
        yield from make_assumed_values(f"fewer than {MIN_SAMPLE_SIZE} tasks can be timed", *TASK_KEYS)
    elif (seconds.round() % 60 == 0).all() and np.median(seconds) < 200:
        # Rounding hides the shape of short times, but leaves their mean.
        mean_seconds = seconds.clip(max=10 * max(np.median(seconds), 60)).mean()
        yield make_fitted_value(
            TASK_KEYS[0], mean_seconds / np.exp(DEFAULTS["crowd.task_spread"] ** 2 / 2), "from the mean time"
        )
        yield from make_activity_scale(TASK_KEYS[0], 1, ROUNDED_TIME_LOG_ERROR + len(timed_tasks) ** -0.5)
        yield from make_assumed_values("the times are in whole minutes", *TASK_KEYS[1:])
    else:
        fit = lognormals.fit_random_effects(timed_tasks["seconds"].to_numpy(), timed_tasks["volunteer"].to_numpy())
        if timed_tasks["volunteer"].duplicated().sum() < MIN_SAMPLE_SIZE:
            fit = fit._replace(between=0.0, within=float(np.hypot(fit.between, fit.within)))
        for key, value in zip(TASK_KEYS, fit, strict=True):
            yield make_fitted_value(key, round(min(value, 1e6), 3), note)
        # Simulated volunteers give answers in proportion to their speed, which shortens their mean task.
        simulated_mean = fit.median * np.exp((fit.within**2 - fit.between**2) / 2)
        observed_mean = np.exp(lognormals.winsorise_logs(timed_tasks["seconds"].to_numpy())).mean()
        volunteer_count = compute_effective_size(timed_tasks["volunteer"].value_counts())
        log_error = np.hypot(fit.between / volunteer_count**0.5, fit.within / len(timed_tasks) ** 0.5)
        yield from make_activity_scale(TASK_KEYS[0], observed_mean / simulated_mean, log_error)
