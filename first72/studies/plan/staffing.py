"""Adds the precision constraint to a crowd search, and identifies the limit when the target is infeasible."""

from collections.abc import Callable
from math import sqrt
from typing import NamedTuple

from first72.studies.plan.search import MAX_STEP_RATIO, SIZE_RESOLUTION, CrowdSearch
from first72.studies.runs.policies import LabelledPolicy

MIN_SETPOINT, MAX_SETPOINT = 0.6, 0.995
MAX_SETPOINT_CHANGES = 3
CORRECTION_EXPONENT = 1.5  # the realised error rate falls more slowly than the setpoint's
ERROR_HEADROOM = 0.85  # of the permitted error rate: a setpoint with no headroom misses half the time
PRECISION_PROBE_RUNS = 4
BUDGET_EXHAUSTED_SHARE = 0.9


class PrecisionConstraint(NamedTuple):
    """The precision to hold. A requested one is strict; a default one tolerates a small miss by chance."""

    value: float
    is_strict: bool

    def is_met(self, search: CrowdSearch) -> bool:
        """Return whether the runs near the estimate of `search` meet the constraint."""
        estimate = search.estimate_precision(search.size)
        return estimate.is_at_least(self.value) if self.is_strict else estimate.qualifies(self.value)

    @property
    def allowed_error(self) -> float:
        """The error rate that a setpoint aims at."""
        return ERROR_HEADROOM * (1 - min(self.value, MAX_SETPOINT))

    def select_first_setpoint(self, labelled: LabelledPolicy) -> float | None:
        """Return the `precision` parameter to try first with `labelled`, or None to leave it unchanged."""
        return round(max(1 - self.allowed_error, MIN_SETPOINT), 3) if self.is_strict and _is_tunable(labelled) else None


class SearchResult(NamedTuple):
    search: CrowdSearch
    setpoint: float | None  # the policy's adjusted `precision` parameter
    limit: str | None  # "photos", "precision", "budget" or "crowd" if no crowd is enough


def _is_tunable(labelled: LabelledPolicy) -> bool:
    """Return whether `labelled` is a policy text with an unset `precision` parameter."""
    return isinstance(labelled.spec, str) and labelled.accepts_parameter("precision")


def find_crowd(
    labelled: LabelledPolicy,
    create_search: Callable[[float | None], CrowdSearch],
    constraint: PrecisionConstraint,
    budget: int | None,
    setpoint: float | None,
) -> SearchResult:
    """Return the smallest crowd with which `labelled` meets the pin target and `constraint` within `budget`.

    `create_search` takes a setpoint. An unset `precision` parameter is raised from `setpoint` until the constraint is
    met. If it is still missed, larger crowds are tried.
    """

    def finish_search(search: CrowdSearch, setpoint: float | None) -> SearchResult:
        search.refine_crowd_size(is_limited=lambda: not constraint.is_met(search))
        return SearchResult(search, setpoint, identify_limit(search, budget, constraint))

    best, infeasible_setpoint = finish_search(create_search(setpoint), setpoint), None
    for _ in range(MAX_SETPOINT_CHANGES if _is_tunable(labelled) else 0):
        setpoint = best.setpoint or constraint.value
        if best.limit != "precision" or setpoint >= MAX_SETPOINT:
            break
        if infeasible_setpoint:
            setpoint = round((setpoint + infeasible_setpoint) / 2, 3)
        else:
            error_ratio = (1 - best.search.estimate_precision(best.search.size).value) / constraint.allowed_error
            setpoint = round(min(1 - (1 - setpoint) / error_ratio**CORRECTION_EXPONENT, MAX_SETPOINT), 3)
        if (result := finish_search(create_search(setpoint), setpoint)).search.is_enough:
            best = result
        else:
            infeasible_setpoint = setpoint
    if best.limit != "precision":
        return best
    best.search.min_size = find_min_precise_crowd(best.search, constraint.value) or best.search.min_size
    return finish_search(best.search, best.setpoint)


def identify_limit(
    search: CrowdSearch, budget: int | None, constraint: PrecisionConstraint | None = None
) -> str | None:
    """Return what stops `search` from meeting its target within `budget` and `constraint`, or None if nothing does."""
    if search.is_enough:
        return "precision" if constraint and not constraint.is_met(search) else None
    means = search.get_runs_near(search.size).mean(numeric_only=True)
    if budget is not None and means["answers"] >= BUDGET_EXHAUSTED_SHARE * budget:
        return "budget"
    has_backlog = means["final_backlog"] > means["right"] + means["wrong"]
    return "crowd" if search.size == search.max_size and has_backlog else "photos"


def find_min_precise_crowd(search: CrowdSearch, required: float) -> int | None:
    """Return the smallest crowd above the size of `search` that holds the precision `required`, or None."""

    def measure_shortfall(size: int) -> float:
        search.sample_worlds(size, PRECISION_PROBE_RUNS)
        return search.estimate_precision(size).compute_shortfall(required, standard_errors=-1)

    def compute_mean_pins(size: int) -> float:
        return search.get_runs_near(size)["pins"].mean()

    failing_size, shortfall = max(search.size, 1), search.estimate_precision(search.size).compute_shortfall(required)
    # Continue while there is a backlog: until it clears, more volunteers do not add answers per photo.
    while (next_shortfall := measure_shortfall(size := min(round(failing_size * MAX_STEP_RATIO), search.max_size))) > 0:
        has_backlog = compute_mean_pins(size) > 1.5 * compute_mean_pins(failing_size)
        if size == search.max_size or not (has_backlog or 3 * (shortfall - next_shortfall) > next_shortfall):
            return None
        failing_size, shortfall = size, next_shortfall
    while size > max(failing_size + 1, failing_size * SIZE_RESOLUTION):
        middle = round(sqrt(failing_size * size))
        failing_size, size = (middle, size) if measure_shortfall(middle) > 0 else (failing_size, middle)
    return size
