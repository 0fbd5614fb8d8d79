"""Sampling steps for Markov chain Monte Carlo."""

from collections.abc import Callable

import numpy as np

from first72.geo import Floats, Ints

LATTICE_SIZE = 5
MIN_LOG_WEIGHT = -200  # exp is slow where it underflows


def compute_relative_weights(log_weights: Floats) -> Floats:
    """Return exp(`log_weights`), scaled to a maximum of 1 along the first axis."""
    return np.exp(np.maximum(log_weights - log_weights.max(axis=0), MIN_LOG_WEIGHT))


def sample_categorical(weights: Floats, rng: np.random.Generator) -> Ints:
    """Sample an index along the first axis of `weights` with `rng`."""
    totals = np.tri(len(weights)) @ weights  # several times faster than cumsum
    return (totals < totals[-1] * rng.random(weights.shape[1:])).sum(axis=0)


def sample_scale(
    value: float, bounds: tuple[float, float], log_density: Callable[[Floats], Floats], rng: np.random.Generator
) -> float:
    """Return the successor of the positive `value` within `bounds`, by a Gibbs step on a lattice through it.

    `log_density` maps candidates to the unnormalised log density of their logarithms. The lattice's spacing is random,
    so the step needs no tuning to the posterior's width.
    """
    spacing = rng.lognormal(np.log(0.1), 0.8)
    candidates = value * np.exp(spacing * (np.arange(LATTICE_SIZE) - rng.integers(LATTICE_SIZE)))
    candidates = candidates[(candidates >= bounds[0]) & (candidates <= bounds[1])]
    return float(candidates[sample_categorical(compute_relative_weights(log_density(candidates)), rng)])


def compute_log_prior(values: Floats, median: float, spread: Floats | float) -> Floats:
    """Return the unnormalised log density of log `values` under a lognormal with `median` and `spread`."""
    return -((np.log(values / median) / spread) ** 2) / 2
