"""Gaussian process regression of a noisy metric on policy parameters, with a random effect for each block of worlds."""

from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import cholesky, solve_triangular
lazy from scipy.optimize import minimize
lazy from scipy.spatial.distance import cdist

from first72.geo import Floats, Ints
from first72.studies.runs.matern import compute_matern_correlation

# Medians of the hyperparameters' log-normal priors (assumed), for a standardised metric on the unit cube.
PRIOR_SIGNAL_SD, PRIOR_BLOCK_SD, PRIOR_NOISE_SD, PRIOR_LENGTH_SCALE = 1.5, 0.1, 0.15, 0.5
MAX_LOG_DEVIATION = 4  # from a prior's median; its standard deviation is 1
MAX_HYPERPARAMETER_ROWS = 60  # each step of the optimiser is cubic in the rows


class Prediction(NamedTuple):
    mean: Floats
    deviation: Floats


def predict_surface(points: Floats, blocks: Ints, values: Floats, weights: Floats, targets: Floats) -> Prediction:
    """Return the posterior at `targets`, for the mean world, of a Matérn 5/2 process that has `values` at `points`.

    The noise variance of a value is inverse to its item of `weights`. Values with equal `blocks` share an effect.
    """
    mean = np.average(values, weights=weights)
    scale = np.sqrt(np.average((values - mean) ** 2, weights=weights)) or 1.0
    scores = (values - mean) / scale
    prior = np.log([PRIOR_SIGNAL_SD, PRIOR_BLOCK_SD, PRIOR_NOISE_SD, *[PRIOR_LENGTH_SCALE] * points.shape[1]])

    def factor_covariance(hyperparameters: Floats, rows: slice) -> Floats:
        _, block_sd, noise_sd = hyperparameters[:3]
        noise = block_sd**2 * np.equal.outer(blocks[rows], blocks[rows])
        noise += np.diag(noise_sd**2 * weights.mean() / weights[rows])
        return cholesky(_compute_kernel(points[rows], points[rows], hyperparameters) + noise, lower=True)

    def compute_negative_log_posterior(log_hyperparameters: Floats) -> float:
        factor = factor_covariance(np.exp(log_hyperparameters), rows := slice(MAX_HYPERPARAMETER_ROWS))
        residuals = np.append(solve_triangular(factor, scores[rows], lower=True), log_hyperparameters - prior)
        return residuals @ residuals / 2 + np.log(np.diag(factor)).sum()

    bounds = np.add.outer(prior, [-MAX_LOG_DEVIATION, MAX_LOG_DEVIATION])
    hyperparameters = np.exp(minimize(compute_negative_log_posterior, prior, bounds=bounds, tol=1e-4).x)
    factor = factor_covariance(hyperparameters, slice(None))
    projections = solve_triangular(factor, _compute_kernel(points, targets, hyperparameters), lower=True)
    posterior_scores = solve_triangular(factor, scores, lower=True) @ projections
    variance = hyperparameters[0] ** 2 - (projections**2).sum(axis=0)
    return Prediction(mean + scale * posterior_scores, scale * np.sqrt(variance.clip(0)))


def _compute_kernel(points: Floats, other_points: Floats, hyperparameters: Floats) -> Floats:
    """Return the prior covariance between `points` and `other_points`."""
    signal_sd, length_scales = hyperparameters[0], hyperparameters[3:]
    return signal_sd**2 * compute_matern_correlation(cdist(points / length_scales, other_points / length_scales))
