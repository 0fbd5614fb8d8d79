"""Lognormal fits to grouped, interval-censored and right-censored durations."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr
lazy from scipy.optimize import minimize

from first72.geo import Floats, Ints

OUTLIER_DEVIATIONS = 3.5
SPREAD_BOUNDS = (0.01, 3.0)
MAX_RETURN_RATE = 0.99
MAX_SAMPLE_SIZE = 20_000


class RandomEffectsFit(NamedTuple):
    median: float  # of the median volunteer
    between: float  # the log deviation between volunteers
    within: float  # the log deviation within one volunteer


def winsorise_logs(values: Floats) -> Floats:
    """Return the logs of `values`, clipped at `OUTLIER_DEVIATIONS` robust deviations from their median."""
    logs = np.log(values)
    low, median, high = np.quantile(logs, [0.16, 0.5, 0.84])
    clip_width = OUTLIER_DEVIATIONS * (high - low) / 2
    return logs.clip(median - clip_width, median + clip_width)


def fit_random_effects(values: Floats, volunteer: Ints) -> RandomEffectsFit:
    """Fit a one-way random-effects model to the logs of `values`, grouped by `volunteer`.

    The two spreads are identifiable only if some volunteer has two values.
    """
    groups = pd.Series(winsorise_logs(values)).groupby(volunteer)
    count, mean = groups.size().to_numpy(), groups.mean().to_numpy()
    within = float((groups.var(ddof=0) * count).sum() / max((count - 1).sum(), 1))
    between = max(float(mean.var() - (within / count).mean()), 0)
    centre = np.average(groups.median(), weights=1 / (between + within / count + 1e-12))
    return RandomEffectsFit(
        float(np.exp(centre)), *(min(variance**0.5, SPREAD_BOUNDS[1]) for variance in (between, within))
    )


def fit_interval_censored(lower_bounds: Floats, upper_bounds: Floats) -> tuple[float, ...]:
    """Return the MAP median and log deviation of values that each lie between `lower_bounds` and `upper_bounds`."""
    step = len(upper_bounds) // MAX_SAMPLE_SIZE + 1
    log_lows, log_highs = np.log(lower_bounds[::step].clip(min=1e-9)), np.log(upper_bounds[::step])
    log_lows = np.minimum(log_lows, log_highs - 0.01)

    def compute_log_likelihood(centre: float, spread: float) -> float:
        return np.log(ndtr((log_highs - centre) / spread) - ndtr((log_lows - centre) / spread) + 1e-12).sum()

    return _maximise_posterior(compute_log_likelihood, log_highs, prior_precision=1)


def fit_return_process(hours_away: Floats, has_returned: Any, is_first: Any) -> tuple[float, ...]:
    """Return the median and log deviation of `hours_away`, and the return rates after a first and a later visit.

    `is_first` marks first visits. Where `has_returned` is false, `hours_away` is censored at the end of the log.
    """
    logs = np.log(hours_away.clip(min=1e-3))

    def compute_log_likelihood(centre: float, spread: float, first_rate: float, later_rate: float) -> float:
        return_rate, z_score = np.where(is_first, first_rate, later_rate), (logs - centre) / spread
        return np.where(
            has_returned, np.log(return_rate / spread) - z_score**2 / 2, np.log1p(-return_rate * ndtr(z_score))
        ).sum()

    # A short log confounds the return rate with the gap length, so a strong prior keeps the fit near the observed gaps.
    return _maximise_posterior(
        compute_log_likelihood, logs[has_returned], prior_precision=40, other_bounds=[(1e-4, MAX_RETURN_RATE)] * 2
    )


def _maximise_posterior(
    log_likelihood: Callable[..., float],
    logs: Floats,
    prior_precision: float,
    other_bounds: Sequence[tuple[float, float]] = (),
) -> tuple[float, ...]:
    """Return the median, log deviation and other parameters (within `other_bounds`) that maximise the posterior.

    It is `log_likelihood` with a normal prior of `prior_precision`, centred on the mean and deviation of `logs`.
    """
    log_mean, spread = logs.mean(), np.clip(logs.std(), *SPREAD_BOUNDS)

    def compute_loss(parameters: Floats) -> float:
        return prior_precision * ((parameters[0] - log_mean) ** 2 + (parameters[1] - spread) ** 2) / 2 - log_likelihood(
            *parameters
        )

    initial_parameters = [log_mean, spread, *(0.5 for _ in other_bounds)]
    centre, *other_parameters = minimize(
        compute_loss, initial_parameters, bounds=[(log_mean - 4, log_mean + 4), SPREAD_BOUNDS, *other_bounds]
    ).x.tolist()
    return float(np.exp(centre)), *other_parameters
