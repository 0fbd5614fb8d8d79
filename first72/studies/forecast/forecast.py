"""Forecasts an activation that is under way."""

from collections.abc import Iterable, Mapping
from functools import partial
from math import ceil
from pathlib import Path
from pickle import loads
from typing import Any

import numpy as np
import pandas as pd

from first72 import limits
from first72.errors import InputError, check_integer, check_positive
from first72.files.activation import is_activation, read_activation
from first72.files.tables import TableSource
from first72.policies.base import Policy
from first72.policies.registry import format_policy_label, make_policy
from first72.scenarios.load import load_scenario
from first72.scenarios.scenario import Scenario
from first72.sim.pickling import pickle_for_worker
from first72.sim.simulate import PolicySpec
from first72.studies.forecast.futures import FutureSimulator
from first72.studies.forecast.prior_scenario import NO_SCENARIO_NOTE, infer_scenario
from first72.studies.forecast.reading import build_served_history, read_exported_history
from first72.studies.forecast.result import METRICS, Forecast, get_soon_hour
from first72.studies.runs.arguments import check_seed
from first72.studies.runs.runner import Runner, Trial
from first72.studies.runs.seeds import derive_seeds

MIN_RUNS, MAX_RUNS = 9, 10_000  # the extremes of nine runs form an 80 % range
CROWDS_PER_RUN = 10  # sampled for stratification; one of them is simulated
TIME_GRID_SIZE = 109  # points on either side of the current hour


def forecast(
    source: TableSource,
    until: float | None = None,
    *,
    photos: TableSource | None = None,
    scenario: Scenario | str | Path | None = None,
    at: float | None = None,
    policy: PolicySpec | None = None,
    add: int | Iterable[int] = (),
    runs: int = 19,
    seed: int = 0,
    jobs: int | None = None,
    to_the_end: bool = True,
    names: Mapping[str, str] | None = None,
    day_first: bool | None = None,
) -> Forecast:
    """Forecast the answers, pins and backlog of an activation in progress.

    Args:
        source: An activation directory, or a table of answers.
        until: The hour to forecast. The default is the scenario's end.
        photos: The photos posted so far; required with a table of answers.
        scenario: The prior scenario, which the observed answers correct.
        at: The current hour. The default is that of the last answer.
        policy: The policy from `at` on. The default is the activation's, or else the scenario's.
        add: Numbers of additional volunteers, each forecast separately.
        runs: The number of simulated futures.
        seed: The random seed.
        jobs: The number of worker processes.
        to_the_end: Simulate to the scenario's end, to find when the backlog clears, instead of to `until`.
        names: Column headings of the two tables.
        day_first: Whether ambiguous dates have the day before the month.

    Returns:
        The counts so far, and the simulated futures with their 80 % ranges.

    Raises:
        InputError: If an argument or table is invalid, there are too few answers, or `until` is not after `at`.
    """
    requested = add if isinstance(add, Iterable) else [add]
    added_counts = sorted({0, *(check_integer("add", count, 1, limits.MAX_VOLUNTEERS) for count in requested)})
    runs, seed = check_integer("runs", runs, MIN_RUNS, MAX_RUNS), check_seed(seed)
    prior_scenario = None if scenario is None else load_scenario(scenario)
    if is_activation(source):
        if photos is not None:
            raise InputError(f"{source} is an activation directory, which contains its photos. Omit --photos.")
        activation = read_activation(source)
        settings, past, notes = activation.settings, build_served_history(activation, at), list[str]()
        prior_scenario = prior_scenario or (settings["scenario"] and load_scenario(settings["scenario"]))
    elif photos is None:
        raise InputError("An export of answers needs --photos: the photos posted so far, each with its time or hour.")
    else:
        settings, (past, notes) = {}, read_exported_history(source, photos, prior_scenario, at, names, day_first)
    if not prior_scenario:
        prior_scenario, notes = infer_scenario(past, settings), [*notes, NO_SCENARIO_NOTE]
    last_hour = prior_scenario.hours if past.hour < prior_scenario.hours else ceil(past.hour) + 24
    until = last_hour if until is None else check_positive("until", until)
    if until <= past.hour:
        raise InputError(f"--until must be after the current hour {past.hour:.4g}, got {until:g}.")
    if until > prior_scenario.hours:
        prior_scenario = prior_scenario.with_overrides({"hours": until})
    if not policy and ":" in settings.get("policy", ""):
        raise InputError(f"{source} was served with the code {settings['policy']}. To run it, name it with --policy.")
    policy = policy or settings.get("policy") or prior_scenario.policy
    past_policy, new_policy = make_policy(policy), None
    if ":" not in (served_policy := settings.get("policy", ":")) and served_policy != policy:
        past_policy, new_policy = make_policy(served_policy), past_policy
        past_policy.estimator = new_policy.estimator  # a Dispatcher keeps its estimator

    simulator = FutureSimulator(past, prior_scenario, past_policy, seed)
    seeds = simulator.stratify_seeds(derive_seeds(seed, CROWDS_PER_RUN * runs, "forecast"), runs, until)
    past_hours = np.linspace(0, past.hour, TIME_GRID_SIZE)
    future_hours = np.union1d(
        np.linspace(past.hour, prior_scenario.hours if to_the_end else until, TIME_GRID_SIZE),
        [until, get_soon_hour(past.hour, until)],
    )
    measure = partial(
        _simulate_pickled, pickle_for_worker((simulator, past_hours, future_hours, added_counts, new_policy))
    )
    with Runner(None, jobs) as runner:
        trials = [Trial(prior_scenario, new_policy or past_policy, run_seed) for run_seed in seeds]
        past_counts, future_counts = map(np.array, zip(*runner.run_trials(trials, measure), strict=True))
    median_run = np.argsort(past_counts[:, METRICS.index("pins"), -1])[runs // 2]
    return Forecast(
        prior_scenario,
        format_policy_label(policy),
        until,
        pd.DataFrame(past_counts[median_run].T, past_hours, METRICS),
        future_hours,
        dict(zip(added_counts, future_counts.swapaxes(0, 1), strict=True)),
        notes,
    )


def _simulate_pickled(pickled_arguments: bytes, scenario: Scenario, _: Policy, seed: int) -> Any:
    """Return the counts of the future of `scenario` and `seed`. The Runner hashes bytes much faster than tables."""
    simulator, *arguments = loads(pickled_arguments)
    return simulator.simulate_counts(*arguments, scenario, seed)
