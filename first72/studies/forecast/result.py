"""The result of a forecast, as tables and text."""

from dataclasses import dataclass, field
from functools import cached_property
from math import ceil, floor, isfinite
from typing import Any

import numpy as np
import pandas as pd

from first72.geo import Floats
from first72.scenarios.scenario import Scenario

METRICS = ("posted", "answers", "pins", "backlog")
QUANTILES = {"low": 0.1, "median": 0.5, "high": 0.9}
# A few photos always wait for a second opinion, so a backlog is clear at this many, or this share of those posted.
CLEAR_PHOTOS, CLEAR_SHARE = 5, 0.05
SOON_HOURS = 6  # extra people may only bring pins sooner, so their gain is also given after this time
LOW_YIELD_ANSWERS_PER_PIN = 50  # ten times what a policy typically needs

QuantileRange = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Forecast:
    """Observed counts and simulated futures. Counts start at hour 0, and ranges cover 80 % of the futures."""

    scenario: Scenario
    policy: str
    until: float
    past: pd.DataFrame = field(repr=False)  # the `METRICS` by hour, up to now
    hours: Floats = field(repr=False)  # from now on
    futures: dict[int, Floats] = field(repr=False)  # by the people added: an array of run, metric and hour
    notes: list[str]

    @property
    def at(self) -> float:
        return float(self.hours[0])

    @property
    def soon_hour(self) -> float:
        """The hour of `more_pins_soon`."""
        return get_soon_hour(self.at, self.until)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What `forecast --json` prints. A `clear_hour` of None means not by `last_hour`."""
        return {
            **{"at": self.at, "until": self.until, "last_hour": float(self.hours[-1]), "policy": self.policy},
            "soon_hour": self.soon_hour,
            "runs": len(self.futures[0]),
            "now": {name: int(count) for name, count in self.past.iloc[-1].items()},
            **self._compute_ranges(0),
            "add": {str(added): self._compute_ranges(added) for added in self.futures if added},
            "sentences": self.sentences,
            "notes": self.notes,
        }

    @cached_property
    def timeline(self) -> pd.DataFrame:
        """Quantiles of the futures by hour: added, metric, hour, low, median, high."""
        return pd.concat(
            (
                pd.DataFrame({"added": added, "metric": name, "hour": self.hours, **self._compute_curves(added, name)})
                for added in self.futures
                for name in METRICS
            ),
            ignore_index=True,
        )

    @cached_property
    def sentences(self) -> list[str]:
        current, predicted = self.past.iloc[-1], self._compute_ranges(0)
        qualifier = "about " if np.ptp(self.futures[0][:, METRICS.index("pins"), 0]) else ""
        sentences = [
            f"At hour {self.at:.3g} there are {qualifier}{current['pins']:,} pins from {current['answers']:,} answers, "
            f"and {qualifier}{current['backlog']:,} of {current['posted']:,} photos are waiting.",
            f"By hour {self.until:g}, expect {_format_range(predicted['pins'], 'pins')}.",
            f"The backlog {self._describe_clearing(predicted['clear_hour'])}.",
            f"At hour {self.until:g} there should be {_format_range(predicted['answers'], 'answers')} in all, "
            f"and {_format_range(predicted['backlog'], 'photos')} waiting.",
        ]
        if (
            current["posted"]
            and predicted["pins"]["median"] < predicted["answers"]["median"] / LOW_YIELD_ANSWERS_PER_PIN
        ):
            sentences.append(
                f"Pins are so few because {self.policy} is seldom sure enough to release one. Most answered photos "
                "remain estimates. Photos with a known position, or a lower precision, may release more."
            )
        sentences += map(self._describe_gain, list(self.futures)[1:])
        return [*sentences, f"Each range holds 8 in 10 of the futures that were simulated under {self.policy}."]

    def __str__(self) -> str:
        return "\n".join([*self.sentences, *self.notes])

    def _compute_curves(self, added: int, metric: str) -> QuantileRange:
        """Return the `QUANTILES` of `metric` at each hour, with `added` extra volunteers.

        Futures with and without them are paired, so the mean difference is much less noisy than that of two medians.
        The quantiles are shifted to differ by it.
        """
        counts, baseline = (self.futures[size][:, METRICS.index(metric)] for size in (added, 0))
        sign = -1 if metric == "backlog" else 1  # a change in the other direction is simulation noise
        change = sign * (sign * (counts - baseline).mean(axis=0)).clip(min=0).round()
        shift = np.median(baseline, axis=0).round() + change - np.median(counts, axis=0).round()
        floor_counts = 0 if metric == "backlog" else baseline[:, 0].min()
        return {
            end: np.maximum(curve.round() + shift, floor_counts) for end, curve in _compute_quantiles(counts).items()
        }

    def _compute_ranges(self, added: int) -> dict[str, QuantileRange]:
        """Return the range of each metric at `until`, and of the clearing hour, with `added` extra volunteers."""
        step = self.hours.searchsorted(self.until)
        ranges = {
            name: {end: int(curve[step]) for end, curve in self._compute_curves(added, name).items()}
            for name in METRICS
        }
        if added:
            ranges["more_pins"] = self._compute_gain(added, self.until)
            ranges["more_pins_soon"] = self._compute_gain(added, self.soon_hour)
        return ranges | {"clear_hour": self._compute_clear_hour(self.futures[added])}

    def _compute_gain(self, added: int, hour: float) -> QuantileRange:
        """Return the range of the pins that `added` extra volunteers bring by `hour`, around their mean."""
        step, row = self.hours.searchsorted(hour), METRICS.index("pins")
        gains = self.futures[added][:, row, step] - self.futures[0][:, row, step]
        (low, _, high), mean = _compute_quantiles(gains).values(), max(round(gains.mean()), 0)
        return {"low": min(max(round(low), 0), mean), "median": mean, "high": max(round(high), mean)}

    def _describe_gain(self, added: int) -> str:
        """Return sentences on the effect of `added` extra volunteers."""
        ranges = self._compute_ranges(added)
        gains = {self.soon_hour: ranges["more_pins_soon"], self.until: ranges["more_pins"]}
        gain_text = " and ".join(f"{_format_range(gain, 'more pins')} by hour {hour:g}" for hour, gain in gains.items())
        text = f"With {added:,} more {'person' if added == 1 else 'people'} called now, expect {gain_text}"
        text += f", with {_format_range(ranges['backlog'], 'photos')} then waiting."
        if ranges["more_pins"]["median"] < ranges["more_pins_soon"]["median"]:
            text += " The same photos would mostly be pinned without them, but later."
        elif not ranges["more_pins"]["median"] and ranges["backlog"]["median"] > CLEAR_PHOTOS:
            text += f" Their answers would seldom make {self.policy} release the photos that wait."
        if (clearing := self._describe_clearing(ranges["clear_hour"])) != self._describe_clearing(
            self._compute_clear_hour(self.futures[0])
        ):
            text += f" With them, the backlog {clearing}."
        return text

    def _compute_clear_hour(self, counts: Floats) -> QuantileRange:
        """Return the range of the hour from which the backlog stays clear in `counts` (run, metric, hour)."""
        posted, backlog = (counts[:, METRICS.index(name)] for name in ("posted", "backlog"))
        is_clear = backlog <= np.maximum(CLEAR_PHOTOS, CLEAR_SHARE * posted)
        clear_step_counts = np.logical_and.accumulate(is_clear[:, ::-1], axis=1).sum(axis=1)
        hours = np.append(self.hours[:-1], [np.inf, np.inf])  # a policy's final releases do not clear the backlog
        quantiles = {
            end: hours[round(step)] for end, step in _compute_quantiles(len(self.hours) - clear_step_counts).items()
        }
        return {end: round(float(hour), 1) if isfinite(hour) else None for end, hour in quantiles.items()}

    def _describe_clearing(self, hour_range: QuantileRange) -> str:
        """Return a verb phrase that describes `hour_range`, the range of the backlog's clearing hour."""
        low, median, high = hour_range.values()
        last_hour_text = f"hour {self.hours[-1]:g}"
        if low is None:
            return f"is unlikely to clear by {last_hour_text}"
        if median is None:
            return f"will probably not clear by {last_hour_text}, though it could from hour {floor(low)}"
        if median == round(self.at, 1):
            relapse_text = f"may build up again until {f'hour {ceil(high)}' if high else last_hour_text}"
            return "is clear, and should stay so" + (f", though it {relapse_text}" if high != median else "")
        latest = f"to {ceil(high)})" if high else f"at the earliest, and perhaps not by {last_hour_text})"
        return f"should clear for good at about hour {median:.0f} ({floor(low)} {latest}"


def _compute_quantiles(values: Floats) -> QuantileRange:
    """Return the `QUANTILES` of `values` along axis 0. Weibull positions give nominal coverage with few runs."""
    return dict(zip(QUANTILES, np.quantile(values, list(QUANTILES.values()), axis=0, method="weibull"), strict=True))


def get_soon_hour(at: float, until: float) -> float:
    """Return the whole hour about `SOON_HOURS` after `at`, or `until` if that is earlier."""
    return min(round(at + SOON_HOURS), until)


def _format_range(count_range: QuantileRange, noun: str) -> str:
    """Return the median and ends of `count_range` as a phrase that counts `noun`."""
    low, median, high = (f"{count:,}" for count in count_range.values())
    return f"{median} {noun}" if low == high else f"about {median} {noun} ({low} to {high})"
