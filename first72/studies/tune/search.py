"""The search over one policy's parameters for the most right pins at a required precision."""

from math import ceil, sqrt
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy import optuna
lazy from scipy.stats import qmc

from first72.geo import Floats
from first72.studies.runs.policies import LabelledPolicy
from first72.studies.runs.precision import count_accurate_pins, estimate_precision
from first72.studies.tune.ranges import Axis, Ranges
from first72.studies.tune.surface import Prediction, predict_surface

type Values = dict[str, float]  # by parameter; empty for the policy as given

RANDOM_TRIAL_COUNT = 6  # independent of the number of trials, so that a longer search resumes a shorter one
TPE_INTERVAL = 4  # after those, one trial in this many is Optuna's, in case the surfaces miss a region
EXPLORATION_WEIGHT = 2  # in posterior standard deviations of the right pins
CANDIDATE_COUNT = 4096
PRECISION_MARGIN = 1  # in posterior standard deviations, so that the chosen setting reaches it in other worlds too
FRONTIER_ERROR_RATIOS = (1, 0.5, 0.75, 1.3, 2)  # to the allowed error rate; the first gives the best setting


class Setting(NamedTuple):
    """Parameter `values`, and their `runs`, whose `rep` is the index of the world."""

    values: Values
    runs: pd.DataFrame


def get_trial_worlds(trial_index: int, reps: int) -> range:
    """Return the indices of the `reps` worlds of a trial. It shares half of them with the trial before.

    Shared worlds separate a setting's effect from a world's. New ones keep the search from overfitting to a few.
    """
    start = trial_index * ceil(reps / 2)
    return range(start, start + reps)


class ParameterSearch:
    """Proposes the optimum of surfaces that are fitted to all trials, and explores with Optuna's constrained TPE.

    One trial is too noisy to locate the precision constraint, on which the optimum lies, so the surfaces also make the
    final choice. They model the square roots of the right pins and of the error rate, whose variance is stable.
    """

    def __init__(self, labelled: LabelledPolicy, ranges: Ranges, seed: int, tries_defaults: bool) -> None:
        """Search `ranges` of `labelled` from `seed`. With `tries_defaults`, the first trial is the policy as given."""
        self.labelled, self.ranges, self._tries_defaults = labelled, ranges, tries_defaults
        self.settings: list[Setting] = []
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIAL_COUNT, seed=seed)
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        self._pending_trial: optuna.Trial | None = None
        self._axes = {name: Axis(*bounds) for name, bounds in ranges.items()}
        self._candidates = [
            {name: axis.to_value(coordinate) for (name, axis), coordinate in zip(self._axes.items(), row, strict=True)}
            for row in qmc.Sobol(len(ranges), rng=seed).random(CANDIDATE_COUNT).tolist()
        ]
        self._candidate_points = self._to_points(self._candidates)

    def propose_values(self, required: float) -> Values:
        """Return the parameter values of the next trial for the precision `required`."""
        if not self.settings and self._tries_defaults:
            return {}
        if self._pending_trial:
            runs = self.settings[-1].runs
            shortfall = estimate_precision(runs).compute_shortfall(required) if runs["right"].any() else 1
            self._pending_trial.set_constraint("precision", shortfall)
            self._study.tell(self._pending_trial, runs["right"].mean())
        if len(self.settings) > RANDOM_TRIAL_COUNT and (len(self.settings) + 1) % TPE_INTERVAL:
            right, error = self._predict_metrics(self._candidate_points)
            optimum = _find_optimum(right.mean + EXPLORATION_WEIGHT * right.deviation, error.mean, required)
            self._study.enqueue_trial(self._candidates[optimum])
        trial = self._pending_trial = self._study.ask()
        return {name: axis.suggest_value(trial, name) for name, axis in self._axes.items()}

    def select_frontier(self, required: float) -> list[Values]:
        """Return the best values for the precision `required`, then the distinct ones for other precisions."""
        if not self.ranges:
            return [{}]
        candidates = [setting.values for setting in self.settings] + self._candidates
        right, error = self._predict_metrics(self._to_points(candidates))
        bounds = right.mean - right.deviation, error.mean + PRECISION_MARGIN * error.deviation
        optima = (candidates[_find_optimum(*bounds, 1 - ratio * (1 - required))] for ratio in FRONTIER_ERROR_RATIOS)
        return list({frozendict(values): values for values in optima}.values())

    def _predict_metrics(self, targets: Floats) -> tuple[Prediction, Prediction]:
        """Return the square roots of the right pins and of the error rate at the points `targets`."""
        tried = [setting.values for setting in self.settings]
        runs = pd.concat([setting.runs for setting in self.settings], keys=map(tried.index, tried), names=["trial"])
        runs = runs.reset_index().drop_duplicates(["trial", "rep"])  # a repeated setting has its first trial's index
        pins = count_accurate_pins(runs) + runs["wrong"]
        block = runs["rep"] // get_trial_worlds(1, len(self.settings[0].runs)).start
        groups = runs.assign(block=block, pins=pins, error=runs["wrong"] / pins).groupby(["trial", "block"])
        means, run_counts = groups[["right", "wrong", "pins", "error"]].mean().reset_index(), groups.size().to_numpy()
        inputs = self._to_points(tried)[means["trial"]], means["block"].to_numpy()
        # As in `PrecisionEstimate.value`, the worse of the mean run and the pooled pins counts.
        error = np.maximum(means["error"], means["wrong"] / means["pins"]).fillna(0).to_numpy()
        pin_counts = np.maximum(run_counts * means["pins"].to_numpy(), 1e-9)
        return (
            predict_surface(*inputs, np.sqrt(means["right"].to_numpy()), run_counts, targets),
            predict_surface(*inputs, np.sqrt(error), pin_counts, targets),
        )

    def _to_points(self, settings: list[Values]) -> Floats:
        """Return the coordinates of `settings`, with the policy's defaults for missing values."""
        policy = self.labelled.create_policy()
        return np.array(
            [
                [axis.to_coordinate(values.get(name, getattr(policy, name, None))) for name, axis in self._axes.items()]
                for values in settings
            ]
        )


def _find_optimum(root_right: Floats, root_error: Floats, precision: float) -> int:
    """Return the index with the most right pins at `precision`, or else the most precise index with a pin."""
    shortfall = (root_error - sqrt(1 - precision)).clip(0)
    return int(np.lexsort([-root_right, shortfall, root_right < 1])[0])
