"""A logistic model of the probability that a geotagger's estimate is within the radius."""

import numpy as np
from numpy.typing import NDArray

from first72.geo import Floats

# Assumed prior: the logit is the mean of those of the best term's share in the cell and in the block around it.
_PRIOR_MEAN = np.array([0.0, 0.5, 0.5, 0.0, 0.0])
_PRIOR_PRECISION = 4.0


def predict_confidence(coefficients: Floats, features: Floats) -> Floats:
    """Return the probability for each row of `features`. The first of `coefficients` is the intercept."""
    return 1 / (1 + np.exp(-coefficients[0] - features @ coefficients[1:]))


def fit_confidence_model(features: Floats, is_right: NDArray[np.bool_]) -> Floats:
    """Return logistic regression coefficients for `is_right` on `features`, regularised towards the prior."""
    design = np.column_stack([np.ones(len(is_right)), features])
    # Böhning's bound on the Hessian guarantees monotone convergence, which Newton's method does not.
    inverse_hessian_bound = np.linalg.inv(design.T @ design / 4 + _PRIOR_PRECISION * np.eye(len(_PRIOR_MEAN)))
    coefficients = _PRIOR_MEAN
    for _ in range(60):
        gradient = design.T @ (is_right - predict_confidence(coefficients, features)) - _PRIOR_PRECISION * (
            coefficients - _PRIOR_MEAN
        )
        coefficients = coefficients + inverse_hessian_bound @ gradient
    return coefficients
