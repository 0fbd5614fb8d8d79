"""Scenario values produced by a calibration, each marked as fitted or assumed."""

from math import exp, hypot, inf
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from first72.scenarios.keys import iter_sections
from first72.scenarios.overrides import RANGE_PREFIX
from first72.scenarios.schema import CrowdSettings, Group, Settings

GROUP_PREFIX = "crowd.groups.everyone."
DEFAULTS = {
    prefix + name: value
    for prefix, section in iter_sections(Settings(crowd=CrowdSettings(groups={"everyone": Group()})))
    for name, value in section
}
# The multiplier whose range in [uncertain] expresses each key's uncertainty.
SCALE_KEYS = frozendict(
    {
        f"{GROUP_PREFIX}sigma_km": "noise.sigma_scale",
        f"{GROUP_PREFIX}blunder_rate": "noise.blunder_scale",
        f"{GROUP_PREFIX}seconds": "crowd.seconds_scale",
        "noise.offset_km": "noise.shared_scale",
    }
)
ASSUMED_RANGE = (0.5, 2.0)
RANGE_Z_SCORE = 1.645  # of a two-sided 90 % interval
MIN_LOG_ERROR, MAX_LOG_ERROR = 0.04, 1.0  # the minimum is the bias measured on simulated crowds


class CalibratedValue(NamedTuple):
    key: str
    value: Any
    status: str  # fitted or assumed
    note: str


def make_fitted_value(key: str, value: Any, note: str) -> CalibratedValue:
    """Return a fitted entry for the scenario `key`, with `value` rounded and `note` as its provenance."""
    return CalibratedValue(key, round_significant(value), "fitted", note)


def make_uncertainty_range(key: str, value: float, log_standard_error: float, limit: float = inf) -> CalibratedValue:
    """Return the `[uncertain]` entry of `key`: a 90 % interval around `value`, up to `limit`."""
    factor = exp(RANGE_Z_SCORE * min(hypot(log_standard_error, MIN_LOG_ERROR), MAX_LOG_ERROR))
    bounds = [round_significant(float(bound)) for bound in (value / factor, min(value * factor, limit))]
    return make_fitted_value(RANGE_PREFIX + key, bounds, "a 90 % interval")


def make_activity_scale(key: str, scale: float, log_standard_error: float) -> list[CalibratedValue]:
    """Return the multiplier of `key` and its range, where `scale` converts a typical volunteer's to a typical answer's.

    A fitted crowd is one group with independent traits, whereas the most active real volunteers are often slower and
    more careful than the rest.
    """
    return [
        make_fitted_value(SCALE_KEYS[key], float(scale), "weights each volunteer by their answers"),
        make_uncertainty_range(SCALE_KEYS[key], scale, log_standard_error),
    ]


def compute_effective_size(weights: ArrayLike) -> float:
    """Return Kish's effective sample size for `weights`."""
    return float(np.asarray(weights).sum() ** 2 / np.square(weights).sum())


def make_assumed_values(reason: str, *keys: str) -> list[CalibratedValue]:
    """Return an assumed entry with the schema default for each of `keys`, with `reason` as its note."""
    return [CalibratedValue(key, DEFAULTS[key], "assumed", reason) for key in keys]


def round_significant(value: Any) -> Any:
    """Return a float `value` rounded to three significant digits, and any other value unchanged."""
    return float(f"{value:.3g}") if isinstance(value, float) else value
