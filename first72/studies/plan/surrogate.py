"""A Gaussian process regression that predicts many worlds from runs in a few of them.

The kernel is a linear term plus a Matérn 5/2 term. The predictive variance grows away from the runs, so a success
probability that rests on extrapolation is low until runs support it.
"""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from first72.geo import Floats
from first72.studies.runs.matern import compute_matern_correlation

CAPACITY_SLOPE = 0.5  # the prior mean of the first feature's slope; that of the others is 0
INTERCEPT_DEVIATION, SLOPE_DEVIATION = 2.0, 0.5
MIN_RELEVANCE, MIN_CAPACITY_RELEVANCE = 0.15, 0.5  # relative to the feature with the steepest slope
# Log-t priors on the Matérn amplitude, its inverse length scale, and the deviation of the noise. Their narrow centres
# keep noise from being fitted as structure, and their tails admit the steps of a deterministic scenario.
PRIOR_DEGREES = 8
PRIOR_MEDIANS, PRIOR_LOG_SCALES = np.array([0.3, 0.5, 0.1]), np.array([0.7, 0.3, 0.8])
MIN_HYPERPARAMETER, MAX_HYPERPARAMETER = 1e-4, 30


class GaussianProcess:
    """The posterior given `outcomes` at the rows of `features`, whose first column is the log capacity.

    `extra_noise` is a deviation for each row, added in quadrature to the fitted `noise`. Hyperparameters are maximum a
    posteriori. A feature's length scale is inversely proportional to its slope in a ridge regression.
    """

    def __init__(self, features: Floats, outcomes: Floats, extra_noise: Floats) -> None:
        self._centre = features.mean(axis=0)
        self._points = points = features - self._centre
        residuals = outcomes - CAPACITY_SLOPE * points[:, 0]
        penalty = (PRIOR_MEDIANS[0] / SLOPE_DEVIATION) ** 2 * np.eye(points.shape[1])
        slopes = np.abs(np.linalg.solve(points.T @ points + penalty, points.T @ outcomes))
        self._relevance = np.hypot(slopes / (slopes.max() or 1), MIN_RELEVANCE)
        self._relevance[0] = max(self._relevance[0], MIN_CAPACITY_RELEVANCE)

        def compute_loss(log_hyperparameters: Floats) -> float:
            """Factorise the covariance at `log_hyperparameters`, and return their negative log posterior."""
            self._amplitude, self._inverse_length, self.noise = np.exp(log_hyperparameters)
            covariance = self._compute_covariance(points) + np.diag(self.noise**2 + extra_noise**2)
            self._factor = cholesky(covariance, lower=True, check_finite=False)
            self._whitened = solve_triangular(self._factor, residuals, lower=True, check_finite=False)
            prior_scores = (log_hyperparameters - np.log(PRIOR_MEDIANS)) / PRIOR_LOG_SCALES
            prior_loss = (PRIOR_DEGREES + 1) / 2 * np.log1p(prior_scores**2 / PRIOR_DEGREES).sum()
            return float(self._whitened @ self._whitened / 2 + np.log(self._factor.diagonal()).sum() + prior_loss)

        bounds = [np.log([MIN_HYPERPARAMETER, MAX_HYPERPARAMETER])] * len(PRIOR_MEDIANS)
        compute_loss(minimize(compute_loss, np.log(PRIOR_MEDIANS), bounds=bounds, tol=1e-3, options={"eps": 1e-3}).x)

    def predict(self, features: Floats) -> tuple[Floats, Floats]:
        """Return the mean and the standard deviation of a new outcome at each row of `features`."""
        points = features - self._centre
        projections = solve_triangular(self._factor, self._compute_covariance(points).T, lower=True, check_finite=False)
        prior_variances = INTERCEPT_DEVIATION**2 + SLOPE_DEVIATION**2 * (points**2).sum(axis=1) + self._amplitude**2
        variances = (prior_variances - (projections**2).sum(axis=0)).clip(min=0) + self.noise**2
        return CAPACITY_SLOPE * points[:, 0] + self._whitened @ projections, np.sqrt(variances)

    def _compute_covariance(self, points: Floats) -> Floats:
        """Return the prior covariance between each of the centred `points` and each training point."""
        distances = self._inverse_length * cdist(points * self._relevance, self._points * self._relevance)
        matern = compute_matern_correlation(distances)
        return INTERCEPT_DEVIATION**2 + SLOPE_DEVIATION**2 * points @ self._points.T + self._amplitude**2 * matern
