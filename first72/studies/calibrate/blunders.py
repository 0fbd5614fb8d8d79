"""Fits blunder rates with a hierarchical model in which they depend on activity.

A volunteer's rate has a beta distribution, whose mean is logistic in their log answer count. Without that dependence,
the many who give few answers would be assigned the rate of the careful few who give most. The posterior of the
intercept and slope is evaluated on a grid.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import betainc, expit, logit, softmax

from first72.estimators.robust.constants import BLUNDER_RATES
from first72.estimators.robust.profiles import RobustProfiles
from first72.estimators.robust.records import SIGMA_COUNT
from first72.geo import Floats
from first72.studies.calibrate.values import (
    DEFAULTS,
    GROUP_PREFIX,
    CalibratedValue,
    make_activity_scale,
    make_fitted_value,
)

BLUNDER_KEY = f"{GROUP_PREFIX}blunder_rate"
CONCENTRATION = DEFAULTS[f"{GROUP_PREFIX}blunder_evenness"]
PRIOR_INTERCEPT = logit(DEFAULTS[BLUNDER_KEY])
INTERCEPT_PRIOR_STD, SLOPE_PRIOR_STD = 1.5, 0.3  # assumed, in logits
INTERCEPTS, SLOPES = (grid.ravel() for grid in np.meshgrid(np.linspace(-6, 1, 71), np.linspace(-0.8, 0.8, 17)))
RATE_EDGES = np.array([0, *(BLUNDER_RATES[1:] + BLUNDER_RATES[:-1]) / 2, 1])
ACTIVITY_BIN_WIDTH = 0.25  # in log answers


def fit_blunders(profiles: RobustProfiles, answer_counts: Floats) -> Iterator[CalibratedValue]:
    """Yield the blunder rate and multiplier of the volunteers in `profiles`, who gave `answer_counts` answers."""
    likelihoods = softmax(profiles.model.volunteers["log_likelihoods"][:, :, SIGMA_COUNT:].sum(axis=1), axis=1)
    log_counts = np.log(answer_counts) - np.average(np.log(answer_counts), weights=answer_counts)
    levels, bins = np.unique(np.round(log_counts / ACTIVITY_BIN_WIDTH) * ACTIVITY_BIN_WIDTH, return_inverse=True)
    means = expit(INTERCEPTS + SLOPES * levels[:, None])[..., None]
    # By activity level, grid point and rate.
    priors = np.diff(betainc(CONCENTRATION * means, CONCENTRATION * (1 - means), RATE_EDGES)) + 1e-12
    log_posterior = -(((INTERCEPTS - PRIOR_INTERCEPT) / INTERCEPT_PRIOR_STD) ** 2 + (SLOPES / SLOPE_PRIOR_STD) ** 2) / 2
    for level, level_priors in enumerate(priors):
        log_posterior += np.log(likelihoods[bins == level] @ level_priors.T).sum(axis=0)
    posterior = softmax(log_posterior)
    joint = likelihoods * (posterior @ priors)[bins]
    rates = joint @ BLUNDER_RATES / joint.sum(axis=1)
    log_rates = np.log(np.bincount(bins, answer_counts) @ (priors @ BLUNDER_RATES))
    log_variance = posterior @ (log_rates - posterior @ log_rates) ** 2
    yield make_fitted_value(BLUNDER_KEY, rates.mean(), f"the mean of {len(rates):,} people")
    yield from make_activity_scale(
        BLUNDER_KEY, np.average(rates, weights=answer_counts) / rates.mean(), log_variance**0.5
    )
