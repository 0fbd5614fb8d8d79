"""Defaults and argument checks for studies. It has no heavy imports, so an oversized study is rejected quickly."""

from collections.abc import Iterable, Sized
from math import prod
from typing import Any

from first72 import limits
from first72.errors import InputError, check_integer

# order=newest loses no right pins, and makes far more of them fresh.
DEFAULT_POLICIES = (
    "locked,redundancy=5,estimator=median",  # current practice
    "spatial-kshot",  # the paper's best
    # The best simple rule, at thresholds that suit a required precision of 0.90 and of 0.95.
    *("early-stop,confidence=0.8,order=newest", "early-stop,order=newest"),
    "adaptive",
)
ALL_POLICIES = (
    *("random", "depth-first", "breadth-first", "locked", "kshot", "find-verify", "early-stop"),
    *("locked,redundancy=2,estimator=robust,confidence=0.9,order=newest", "find-verify,order=newest"),
    *DEFAULT_POLICIES,
)
DEFAULT_REPS = 10
DEFAULT_TRIALS = 20


def check_seed(seed: Any) -> int:
    return check_integer("seed", seed, 0, 2**128)


def check_jobs(jobs: Any) -> int | None:
    return None if jobs is None else check_integer("jobs", jobs, 1, limits.MAX_JOBS)


def check_pins(pins: Any) -> int:
    return check_integer("pins", pins, 1, limits.MAX_PHOTOS)


def check_share(key: str, value: Any) -> float:
    """Return `value` as a float. Raise InputError, naming `key`, unless it is in [0, 1]."""
    if not isinstance(value, int | float) or not 0 <= value <= 1:
        raise InputError(f"{key} must be a number from 0 to 1, not {value!r}.")
    return float(value)


def check_study_size(policy_count: int, reps: int, sweep_axes: Iterable[Sized]) -> None:
    """Raise InputError if `policy_count` × `reps` × the grid of `sweep_axes` exceeds the limits on a study."""
    point_count = prod(map(len, sweep_axes))
    if point_count > limits.MAX_SWEEP_POINTS:
        raise InputError(f"The sweep has {point_count:,} points, past the limit of {limits.MAX_SWEEP_POINTS:,}.")
    run_count = point_count * policy_count * check_integer("reps", reps, 1, limits.MAX_RUNS)
    if run_count > limits.MAX_RUNS:
        raise InputError(f"The study has {run_count:,} runs, past the limit of {limits.MAX_RUNS:,}. Lower reps.")


def check_precision(precision: Any) -> float | None:
    return None if precision is None else check_share("precision", precision)
