"""The precision that a study requires, and the verdict on whether some runs reach it."""

from bisect import bisect
from math import nan, sqrt
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from first72.geo import Floats

ASSUMED_PRECISION, CHECKED_PRECISION = 0.90, 0.95
MIN_CHECKED_RUN_SHARE = 0.9
MIN_RUN_COUNT_FOR_VARIANCE = 3  # with fewer, the t quantile is so large that no miss would be clear
MAX_EXCESS_ERROR = 0.2  # as a share of the allowed error rate: 0.94 may qualify for 0.95, and 0.88 for 0.90
MAX_EXTRA_REPS = 1000

type PrecisionBasis = Literal["given", "assumed", "checked"]


class RequiredPrecision(NamedTuple):
    """The precision that a study requires of every policy, and where that value comes from."""

    value: float
    basis: PrecisionBasis

    @property
    def text(self) -> str:
        """A sentence that states the value and its basis."""
        reasons = {
            "given": "as requested",
            "assumed": f"while it is assumed ({CHECKED_PRECISION:.0%} once known photos or reports check it)",
            "checked": "since known photos or reports check it",
        }
        return f"The precision to hold is {100 * self.value:g}%, {reasons[self.basis]}."


def resolve_precision(requested: float | None, runs: pd.DataFrame) -> RequiredPrecision:
    """Return `requested`, or if it is None the default for the evidence in `runs`, which are run summaries.

    Precision counts as checked if `precision_checked` is true in nearly all runs of any one `policy`.
    """
    if requested is not None:
        return RequiredPrecision(requested, "given")
    evidence = runs.reindex(columns=["policy", "precision_checked"]).fillna(0).astype({"precision_checked": float})
    if evidence.groupby("policy")["precision_checked"].mean().max() >= MIN_CHECKED_RUN_SHARE:
        return RequiredPrecision(CHECKED_PRECISION, "checked")
    return RequiredPrecision(ASSUMED_PRECISION, "assumed")


class PrecisionVerdict(NamedTuple):
    """How some runs compare with the required precision. "undecided" is below it, but within chance."""

    verdict: Literal["reached", "undecided", "missed"]
    more_reps: int | None = None
    """The extra reps after which an undecided shortfall of this size is clear; None above `MAX_EXTRA_REPS`."""

    def format_clause(self, required: float) -> str:
        """Return the verdict on the precision `required` as a clause that follows a subject."""
        target = f"{100 * required:g}%"
        if self.verdict != "undecided":
            return f"{'reaches' if self.verdict == 'reached' else 'misses'} {target}"
        count = f"about {self.more_reps:,}" if self.more_reps else f"over {MAX_EXTRA_REPS:,}"
        return (
            f"is below {target}, but not distinguishable from it on these runs "
            f"({count} more rep{'s' * (self.more_reps != 1)} would tell)"
        )


class PrecisionEstimate(NamedTuple):
    """The share of pins that are right, in several runs. The shares are NaN if no run released a pin."""

    pooled: float  # over all pins
    run_mean: float  # of the runs' own precisions
    between_run_variance: float  # of `pooled`
    effective_pin_count: float
    effective_run_count: float

    @property
    def value(self) -> float:
        """The lower of the two shares, so that neither small perfect runs nor one large run can hide bad ones."""
        return min(self.pooled, self.run_mean)

    def compute_shortfall(self, required: float, standard_errors: float = 0) -> float:
        """Return `required` minus the estimate raised by `standard_errors`. It is 0 if there are no pins."""
        if not self.effective_pin_count:
            return 0.0
        variance = max(self.between_run_variance, required * (1 - required) / self.effective_pin_count)
        return required - round(self.value, 12) - standard_errors * sqrt(variance)

    def is_at_least(self, required: float) -> bool:
        """Return whether both the mean run and the pooled pins reach `required`, with no tolerance."""
        return self.compute_shortfall(required) <= 0

    def is_clearly_below(self, required: float) -> bool:
        """Return whether `required` is above the 95% t interval of the estimate."""
        run_count = self.effective_run_count
        if run_count < MIN_RUN_COUNT_FOR_VARIANCE:
            return self.compute_shortfall(required, standard_errors=2) > 0
        # The square root is Bessel's correction of `between_run_variance`.
        standard_errors = float(stdtrit(run_count - 1, 0.975)) * sqrt(run_count / (run_count - 1))
        return self.compute_shortfall(required, standard_errors) > 0

    def compute_verdict(self, required: float) -> PrecisionVerdict:
        """Return the verdict on the precision `required`. Runs without a pin miss it."""
        if not self.effective_pin_count or self.is_clearly_below(required):
            return PrecisionVerdict("missed")
        if self.is_at_least(required):
            return PrecisionVerdict("reached")

        def is_clear_after(extra_reps: int) -> bool:
            growth = 1 + extra_reps / self.effective_run_count
            return self._replace(
                between_run_variance=self.between_run_variance / growth,
                effective_pin_count=self.effective_pin_count * growth,
                effective_run_count=self.effective_run_count * growth,
            ).is_clearly_below(required)

        more_reps = bisect(range(MAX_EXTRA_REPS + 1), False, key=is_clear_after)
        return PrecisionVerdict("undecided", more_reps if more_reps <= MAX_EXTRA_REPS else None)

    def qualifies(self, required: float) -> bool:
        """Return whether the estimate may win: it reaches `required`, or is below it both by chance and by little.

        A policy whose target is `required` misses it in half of all studies. The cap on the excess error rate keeps
        a noisy estimate from passing.
        """
        is_near = self.is_at_least(compute_precision_floor(required))
        return is_near and not self.is_clearly_below(required)


def compute_precision_floor(required: float) -> float:
    """Return the lowest estimate that can qualify for the precision `required`."""
    return max(0, round(required - MAX_EXCESS_ERROR * (1 - required), 12))


def count_accurate_pins(runs: pd.DataFrame) -> pd.Series:
    """Return the pins within the radius in each of `runs`: the `right` ones, and any `repeated` for a repost."""
    return runs["right"] + runs.get("repeated", 0)


def estimate_precision(runs: pd.DataFrame, weights: Floats | None = None) -> PrecisionEstimate:
    """Return the precision of `runs`, from their pin counts. `weights` default to 1 for each run."""
    weights = np.ones(len(runs)) if weights is None else weights
    right = count_accurate_pins(runs).to_numpy(dtype=float)
    pins = right + runs["wrong"].to_numpy(dtype=float)
    if not (pin_count := weights @ pins):
        return PrecisionEstimate(nan, nan, nan, 0, 0)
    pooled, has_pins = weights @ right / pin_count, pins > 0
    return PrecisionEstimate(
        pooled=float(pooled),
        run_mean=float(np.average(right[has_pins] / pins[has_pins], weights=weights[has_pins])),
        between_run_variance=float(np.sum((weights * (right - pooled * pins)) ** 2) / pin_count**2),
        effective_pin_count=float(pin_count**2 / (weights**2 @ pins)),
        effective_run_count=float(weights[has_pins].sum() ** 2 / (weights[has_pins] ** 2).sum()),
    )
