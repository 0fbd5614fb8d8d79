"""The precision of a set of pins, with its confidence interval."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import betaincinv

MIN_CHECKED_PINS = 10  # assumed: with fewer, even a perfect score allows a precision under 80 %
PRIOR_PIN_COUNT = 10  # pseudo-count of the claim; assumed, and its interval covers the precision on each real data set
CONFIDENCE_LEVEL = 0.95


@dataclass(frozen=True)
class Assurance:
    """The share of pins that are right, with Jeffreys' 95 % interval. Estimates are None if there is no pin.

    Attributes:
        checked: Whether at least `MIN_CHECKED_PINS` pins were compared with known positions.
        precision: The share of those that were right if `checked`; otherwise that share shrunk towards `claimed`, which
            depends on the assumed size of the shared error.
        low, high: The bounds of the interval.
        claimed: The pins' mean `p_within`.
        checked_pins, checked_right: The number of pins compared, and of those that were right.
    """

    checked: bool
    precision: float | None
    low: float | None
    high: float | None
    claimed: float | None
    checked_pins: int
    checked_right: int

    @classmethod
    def from_checks(cls, claimed: float | None, is_right: NDArray[np.bool_]) -> Assurance:
        """Build an assurance from the `claimed` mean `p_within` and `is_right`, one flag per pin on a known photo."""
        checked_count, right_count = len(is_right), int(is_right.sum())
        checked = checked_count >= MIN_CHECKED_PINS
        if claimed is None and not checked:
            return cls(False, None, None, None, None, checked_count, right_count)
        prior_count = 0 if checked else PRIOR_PIN_COUNT
        successes, trials = right_count + prior_count * (claimed or 0), checked_count + prior_count
        low, high = betaincinv(
            successes + 0.5, trials - successes + 0.5, [(1 - CONFIDENCE_LEVEL) / 2, (1 + CONFIDENCE_LEVEL) / 2]
        ).tolist()  # Jeffreys
        return cls(
            checked,
            successes / trials,
            min(low, successes / trials),
            max(high, successes / trials),
            claimed,
            checked_count,
            right_count,
        )

    def as_dict(self) -> dict[str, Any]:
        """Return the attributes by name, for JSON."""
        return asdict(self)

    def __str__(self) -> str:
        if self.precision is None:
            return "There is no sure pin, so precision is neither checked nor assumed."
        interval_text = f"{100 * self.precision:.0f} % ({100 * (self.low or 0):.0f} to {100 * (self.high or 1):.0f} %)"
        if self.checked:
            return f"Precision was checked on {self.checked_pins:,} known photos: {interval_text}."
        shortfall = (
            f"only {self.checked_pins} of the {MIN_CHECKED_PINS} known photos needed" if self.checked_pins else None
        )
        return f"Precision is assumed, with {shortfall or 'no known photo'} to check it: {interval_text}."
