"""Precision at a range, median error, their intervals, and volatility."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from first72.geo import Floats, Ints
from first72.geotagging.samples import Samples

Z_95 = 1.959964


def compute_volatility(sample: ArrayLike, reference: ArrayLike) -> Floats:
    """Return the change of `sample` from `reference` in percent; NaN where it is undefined."""
    with np.errstate(divide="ignore", invalid="ignore"):
        change = 100 * np.subtract(sample, reference) / reference
    return np.where(np.isfinite(change), change, np.nan)


def compute_wilson_interval(proportion: Floats, count: Floats) -> tuple[Floats, Floats]:
    """Return the bounds of the 95 % Wilson score interval for `proportion` of `count` trials."""
    centre = count * proportion + Z_95**2 / 2
    half_width = Z_95 * np.sqrt(count * proportion * (1 - proportion) + Z_95**2 / 4)
    return np.clip((centre - half_width) / (count + Z_95**2), 0, proportion), np.clip(
        (centre + half_width) / (count + Z_95**2), proportion, 1
    )


class SampleScorer:
    """Scores samples by one system's `error_km`, which is infinite for a photo without an estimate.

    Precision is at `radius_km` and at each of `ranges_km`. With `placed_only`, medians omit infinite errors.
    """

    def __init__(
        self, error_km: Floats, radius_km: float, ranges_km: Mapping[str, float], placed_only: bool = False
    ) -> None:
        order = np.argsort(error_km)
        self._sorted_errors_km = np.append(error_km[order], np.nan)
        self._ranks = np.empty_like(order)
        self._ranks[order] = np.arange(len(order))
        self._radii_km = {"precision": radius_km, "coverage": np.inf} | {
            f"precision_at_{label}": km for label, km in ranges_km.items()
        }
        self._placed_only = placed_only

    def compute_scores(self, samples: Samples) -> dict[str, Any]:
        """Return score columns with a row for each of `samples`. Over repeats, take means, or medians of errors."""
        stride = len(self._sorted_errors_km)
        # One sort orders the errors within every set; each statistic is then a binary search or an index.
        keys = np.sort(samples.sets * np.int64(stride) + self._ranks[samples.rows])
        key_offsets = np.arange(len(samples.names) * samples.repeats).reshape(-1, samples.repeats) * stride
        starts = np.searchsorted(keys, key_offsets)
        sizes = np.searchsorted(keys, key_offsets + stride) - starts
        hit_counts = {
            name: np.searchsorted(keys, key_offsets + np.searchsorted(self._sorted_errors_km, km)) - starts
            for name, km in self._radii_km.items()
        }
        photo_counts = sizes.mean(axis=1)
        with np.errstate(invalid="ignore"):
            proportions = {name: counts.mean(axis=1) / photo_counts for name, counts in hit_counts.items()}
        low, high = compute_wilson_interval(proportions["precision"], photo_counts)
        return {
            "sample": np.array(samples.names, dtype=object),
            "photos": photo_counts.round().astype(np.int64),
            "precision": proportions.pop("precision"),
            "low": low,
            "high": high,
            **self._compute_medians(keys, starts, hit_counts["coverage"] if self._placed_only else sizes),
            **proportions,
        }

    def _compute_medians(self, keys: Ints, starts: Ints, counts: Ints) -> dict[str, Floats]:
        """Return the median error and its 95 % interval for each set of `counts` sorted `keys` from `starts`."""
        ranks = np.append(keys, -1)

        def get_order_statistic_km(rank: Any) -> Floats:
            is_valid = (rank >= 0) & (rank < counts)
            return self._sorted_errors_km[ranks[np.where(is_valid, starts + rank, -1)] % len(self._sorted_errors_km)]

        # The order statistics that bound the median with 95 % confidence. They do not exist below six photos.
        lower_rank = np.floor((counts - 1 - Z_95 * np.sqrt(counts)) / 2).astype(np.int64)
        return {
            "median_error_km": np.median(
                (get_order_statistic_km((counts - 1) // 2) + get_order_statistic_km(counts // 2)) / 2, axis=1
            ),
            "median_low_km": np.median(get_order_statistic_km(lower_rank), axis=1),
            "median_high_km": np.median(get_order_statistic_km(counts - 1 - lower_rank), axis=1),
        }
