"""The distribution of the shared offset, which only known photos identify: equations (6) and (10)."""

from itertools import product
from math import erf

import numpy as np

from first72.estimators.population import Population
from first72.estimators.robust import constants as c
from first72.geo import Floats


def _discretize_distribution(median: float, spread: float, far_share: float) -> Floats:
    """Return the lognormal's mass at each of `OFFSET_RATIOS`, and last that of a distant position."""
    edges = np.sqrt(c.OFFSET_RATIOS * np.append(c.OFFSET_RATIOS[1:], 4 * c.OFFSET_RATIOS[-1]))
    cdf = [(1 + erf(np.log(edge / median) / spread / 2**0.5)) / 2 for edge in edges]
    return np.diff(np.multiply(cdf, 1 - far_share), prepend=0, append=1)


_PARAMETER_GRID = np.array(list(product(c.OFFSET_MEDIANS, c.OFFSET_SPREADS, c.FAR_SHARES)))
_DISTRIBUTIONS = np.array([_discretize_distribution(*candidate) for candidate in _PARAMETER_GRID])


def _compute_grid_prior(values: Floats, centre: float, log_std: float) -> Floats:
    """Return a prior over `values`: log-t around `centre`, plus mass on lower values, of which the first is zero."""
    student_density = (1 + np.log((values + 1e-9) / centre) ** 2 / (c.PRIOR_DEGREES * log_std**2)) ** (
        -(c.PRIOR_DEGREES + 1) / 2
    )
    lower = (values < centre) * np.where(values == values[0], c.ZERO_WEIGHT, 1)
    return (1 - c.LOWER_TAIL_MASS) * student_density / student_density.sum() + c.LOWER_TAIL_MASS * lower / lower.sum()


def compute_truth_likelihoods(located: np.ndarray, distributions: Floats) -> Floats:
    """Return equation (6) at the truth, for each known photo of `located` and each row of `distributions`."""
    densities = located["truth_densities"]
    added_odds = np.outer(located["far_ratio"] - 1, np.maximum(distributions[:, -1] - c.BASE_FAR_SHARE, 0))
    return (densities @ distributions.T + densities[:, -1:] * added_odds) / (1 + added_odds)


def fit_offset_distribution(located_by_shift: list[np.ndarray], population: Population) -> tuple[Floats, Floats]:
    """Return the offset's posterior mean distribution and each known shift's probability; `population` sets the prior.

    `located_by_shift` holds the known photos' `LOCATION` records for the first one or all of `KNOWN_SHIFTS`.
    """
    # Imprecise volunteers do not increase the shared error, so with a wide spread it follows the precise ones.
    spread_correction = np.exp(min(c.MEASURED_SPREAD - population.sigma_spread, 0))
    median_prior = _compute_grid_prior(c.OFFSET_MEDIANS, c.OFFSET_RATIO * spread_correction, c.OFFSET_PRIOR_STD)
    # Frequent individual outliers predict frequent shared ones.
    outlier_score = population.tail_spread**2 + population.misleading_share + population.blunder_rate
    far_prior = _compute_grid_prior(
        c.FAR_SHARES, c.BASE_FAR_SHARE + c.FAR_PER_OUTLIER_SCORE * outlier_score**2, c.FAR_PRIOR_STD
    )
    shift_count = len(located_by_shift)
    prior = np.outer(np.outer(median_prior, c.SPREAD_PRIOR), far_prior)
    log_posterior = np.log(np.outer(c.KNOWN_SHIFT_PRIOR[:shift_count], prior))
    for log_values, located in zip(log_posterior, located_by_shift, strict=True):
        log_values += np.log(compute_truth_likelihoods(located, _DISTRIBUTIONS) + 1e-300).sum(axis=0)
        log_values += located["log_likelihood"].sum()
    weights = np.exp(log_posterior - log_posterior.max())
    weights /= weights.sum()
    return weights.sum(axis=0) @ _DISTRIBUTIONS, weights.sum(axis=1)
