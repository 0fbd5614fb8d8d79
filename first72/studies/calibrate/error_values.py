"""Converts the posterior of the error model to scenario values: sigma, difficulty, tails, homes and shared errors."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from first72.estimators.robust.profiles import RobustProfiles
from first72.geo import Floats
from first72.studies.calibrate import error_model
from first72.studies.calibrate.click_sample import ClickSample
from first72.studies.calibrate.values import (
    GROUP_PREFIX,
    CalibratedValue,
    compute_effective_size,
    make_activity_scale,
    make_assumed_values,
    make_fitted_value,
    make_uncertainty_range,
    round_significant,
)

ERROR_KEYS = (f"{GROUP_PREFIX}sigma_km", f"{GROUP_PREFIX}sigma_spread", "photos.difficulty_spread")
SIGMA_KEY, SIGMA_SPREAD_KEY, DIFFICULTY_KEY = ERROR_KEYS
MIN_PHOTO_COUNT, MIN_DECOY_COUNT = 10, 3
MAX_SPREAD, MAX_DECOY_KM = 5.0, 20_000  # the limits of a scenario
MAX_TAIL_DEGREES = 15  # normal noise gives estimates above this
MIN_SHARPNESS, MIN_AT_HOME_SHARE = 1.8, 0.02  # home areas are significant if the 5 % quantiles exceed these
CHAIN_ERROR_RATIO = 1.25  # measured: a long chain's posterior deviation over that of the short one used


def fit_errors(clicks: ClickSample, profiles: RobustProfiles, answer_counts: Floats) -> Iterator[CalibratedValue]:
    """Yield the values fitted to `clicks`, whose volunteers have `profiles` and gave `answer_counts` answers."""
    population, draws = profiles.population, error_model.sample_error_model(clicks, profiles.population)
    medians, log_errors = draws.median(), np.log(draws.clip(1e-9)).std() * CHAIN_ERROR_RATIO
    note = f"from {clicks.informative_photo_count:,} photos with several clicks or a known position"
    # Per-volunteer estimates, because the population's are dominated by the prior in a small crowd.
    sigma_spread = np.sqrt(np.log(profiles.sigma).var() + profiles.log_sigma_variance.mean())
    yield make_fitted_value(SIGMA_SPREAD_KEY, min(sigma_spread, MAX_SPREAD), note)
    difficulty_spread = medians["difficulty_spread"]
    yield make_fitted_value(DIFFICULTY_KEY, difficulty_spread, note)
    yield make_uncertainty_range(DIFFICULTY_KEY, difficulty_spread, log_errors["difficulty_spread"], MAX_SPREAD)

    # Tails and home areas that are not significant count towards sigma, by their mean log scale.
    if medians["tail_degrees"] < MAX_TAIL_DEGREES:
        yield make_fitted_value("noise.tail_degrees", medians["tail_degrees"], note)
    else:
        draws["sigma_ratio"] *= np.exp(0.5 / draws["tail_degrees"])
    is_on_globe, lower_bounds = clicks.pins.shape[1] == 3, draws.quantile(0.05)
    if is_on_globe and lower_bounds["home_sharpness"] > MIN_SHARPNESS and lower_bounds["at_home"] > MIN_AT_HOME_SHARE:
        evidence = f"{medians['at_home']:.0%} of the clicks were in a home area"
        yield make_fitted_value(f"{GROUP_PREFIX}home_share", medians["home_share"], evidence)
        yield make_fitted_value(f"{GROUP_PREFIX}home_radius_km", medians["home_radius"] * clicks.unit, evidence)
        yield make_fitted_value(f"{GROUP_PREFIX}home_sharpness", medians["home_sharpness"], evidence)
    else:
        yield from make_assumed_values("the clicks show no home areas", f"{GROUP_PREFIX}home_share")
        draws[["sigma_ratio", "offset"]] *= draws[["home_scale"]].to_numpy()

    sigma, activity_scale = _estimate_median_sigma(profiles, answer_counts)
    sigma *= draws["sigma_ratio"].median()
    if not is_on_globe:
        yield from make_assumed_values(f"x has no known unit, in which the median sigma is {sigma:.3g}", SIGMA_KEY)
        return
    yield make_fitted_value(SIGMA_KEY, sigma, note)
    # The volunteers are a sample too.
    sampling_error = population.sigma_spread / compute_effective_size(answer_counts) ** 0.5
    yield from make_activity_scale(SIGMA_KEY, activity_scale, np.hypot(sampling_error, log_errors["sigma_ratio"]))
    yield from _fit_shared_errors(clicks, draws, log_errors, sigma * activity_scale)


def _fit_shared_errors(
    clicks: ClickSample, draws: pd.DataFrame, log_errors: pd.Series, sigma_km: float
) -> Iterator[CalibratedValue]:
    """Yield the offset and decoy values in `draws`, with ranges from `log_errors`.

    Those that the known photos in `clicks` do not identify are assumed, in proportion to `sigma_km`.
    """
    defaults = {
        "offset_km": error_model.OFFSET_SIGMAS * sigma_km,
        "misleading_share": error_model.MISLEADING_SHARE,
        "misled_share": error_model.MISLED_SHARE,
        "decoy_km": min(error_model.DECOY_SIGMAS * sigma_km, MAX_DECOY_KM),
    }

    def assume_values(reason: str, *names: str) -> list[CalibratedValue]:
        return [
            CalibratedValue(f"noise.{name}", round_significant(defaults[name]), "assumed", reason) for name in names
        ]

    if (photo_count := (clicks.is_known & (clicks.click_counts > 1)).sum()) < MIN_PHOTO_COUNT:
        reason = f"shared errors show only on {MIN_PHOTO_COUNT} known photos with several clicks"
        yield from assume_values(reason, *defaults)
        return
    means, note = draws.mean(), f"from {photo_count:,} known photos"
    # The root mean square, because it is the offset's variance that adds to a pin's.
    yield make_fitted_value("noise.offset_km", (draws["offset"] ** 2).mean() ** 0.5 * clicks.unit, note)
    yield make_uncertainty_range("noise.shared_scale", 1, log_errors["offset"])
    yield make_fitted_value("noise.misleading_share", means["misleading_share"], note)
    yield make_uncertainty_range("noise.misleading_share", means["misleading_share"], log_errors["misleading_share"], 1)
    if (decoy_count := round(means["decoy_count"])) < MIN_DECOY_COUNT:
        yield from assume_values("too few known photos misled people", "misled_share", "decoy_km")
        return
    note = f"from {decoy_count:,} misleading photos"
    yield make_fitted_value("noise.misled_share", means["misled_share"], note)
    yield make_fitted_value("noise.decoy_km", min(means["decoy_distance"] * clicks.unit, MAX_DECOY_KM), note)


def _estimate_median_sigma(profiles: RobustProfiles, answer_counts: Floats) -> tuple[float, float]:
    """Return the median volunteer's sigma in `profiles`, and the sigma weighted by `answer_counts` over it.

    The population estimate is dominated by the most active volunteers. So log sigma is regressed on log answer count,
    undoing each volunteer's shrinkage, and evaluated at the mean log count.
    """
    population, centred_log_counts = profiles.population, np.log(answer_counts) - np.log(answer_counts).mean()
    reliability = (1 - profiles.log_sigma_variance / population.sigma_spread**2).clip(0, 1)
    design_matrix = np.stack([np.ones(len(answer_counts)), centred_log_counts])
    covariance = np.linalg.inv((design_matrix * reliability) @ design_matrix.T + np.eye(2))
    log_ratios = np.log(profiles.sigma / population.median_sigma)
    intercept, _ = covariance @ design_matrix @ log_ratios
    weighted_log_ratio = np.average(log_ratios, weights=answer_counts)
    return population.median_sigma * np.exp(intercept), np.exp(weighted_log_ratio - intercept)
