"""The result of a sensitivity analysis, as tables and text."""

from dataclasses import dataclass
from html import escape
from typing import Any, NamedTuple

import pandas as pd

from first72.scenarios.ranges import Range
from first72.scenarios.scenario import Scenario
from first72.studies.runs.ranges import format_key

NEGLIGIBLE_SHARE = 0.02  # a key with a smaller share of the variance needs no measurement
CALIBRATED_KEY_PARTS = ("sigma", "blunder", "shared", "offset", "seconds")  # in the names of keys that `calibrate` fits


class SobolIndices(NamedTuple):
    keys: pd.DataFrame
    """By key, largest first: total, its 95 % interval from low to high, first_order, and the trend across the range."""
    chance: float  # the share of the variance that no key explains
    tied_keys: list[str]  # keys whose index is not significantly below the largest


class MetricAnalysis(NamedTuple):
    """One policy's metric, or its gap to the first policy."""

    scores: pd.Series  # of the runs in which it is defined
    indices: SobolIndices

    @property
    def summary(self) -> dict[str, Any]:
        low, high = self.scores.quantile([0.05, 0.95])
        statistics = {"mean": float(self.scores.mean()), "low": low, "high": high, "runs": len(self.scores)}
        return statistics | {"chance": self.indices.chance, "keys": self.indices.keys.to_dict("index")}


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity:
    """Sobol' indices of one metric, for each policy and for each gap to the first policy."""

    scenario: Scenario
    metric: str
    seed: int
    ranges: dict[str, Range]
    runs: pd.DataFrame
    """The varied keys, seed, policy, and every metric of `Run.summary`."""
    outcomes: dict[str, MetricAnalysis]  # by policy
    gaps: dict[str, MetricAnalysis]  # each other policy less the first

    @property
    def policies(self) -> list[str]:
        return list(self.outcomes)

    @property
    def metric_label(self) -> str:
        return f"{self.metric} pins" if self.metric in ("right", "fresh", "wrong") else self.metric.replace("_", " ")

    @property
    def metric_noun(self) -> str:
        return (
            f"number of {self.metric_label}" if self.metric_label.endswith(("pins", "answers")) else self.metric_label
        )

    @property
    def named_outcomes(self) -> dict[str, MetricAnalysis]:
        return self.outcomes | {f"{policy} less {self.policies[0]}": gap for policy, gap in self.gaps.items()}

    @property
    def keys(self) -> pd.DataFrame:
        """The first policy's indices, largest first."""
        return self.outcomes[self.policies[0]].indices.keys

    @property
    def table(self) -> pd.DataFrame:
        """The indices of every policy and gap."""
        tables = {name: outcome.indices.keys for name, outcome in self.named_outcomes.items()}
        return pd.concat(tables, names=["outcome"]).reset_index()

    @property
    def findings(self) -> list[str]:
        """One paragraph on the first policy, then one on each gap to it."""
        baseline, outcome = next(iter(self.outcomes.items()))
        findings = [
            f"{_describe_ranking(outcome, self.metric_label)} With {baseline}, the {self.metric_noun} "
            f"{_describe_spread(outcome)}."
        ]
        if (undefined_count := len(self.runs) // len(self.policies) - len(outcome.scores)) > 0:
            findings[0] += f" This leaves out {undefined_count:,} runs in which it is undefined."
        for policy, gap in self.gaps.items():
            comparison = f"With {policy}, it is higher than with {baseline} in {(gap.scores > 0).mean():.0%} of runs"
            findings.append(f"{comparison}, and the gap {_describe_spread(gap)}. {_describe_ranking(gap, 'that gap')}")
        return findings

    @property
    def finding(self) -> str:
        return " ".join(self.findings)

    @property
    def summary(self) -> dict[str, Any]:
        """What `sensitivity --json` prints. The top level is the first policy's."""
        settings = {"scenario": self.scenario.name, "metric": self.metric, "seed": self.seed, "ranges": self.ranges}
        policies = {policy: outcome.summary for policy, outcome in self.outcomes.items()}
        gaps = {policy: gap.summary for policy, gap in self.gaps.items()}
        baseline = {"policy": self.policies[0], "finding": self.finding} | policies[self.policies[0]]
        return settings | baseline | {"policies": policies, "gaps": gaps}

    def __repr__(self) -> str:
        return "\n".join(self.findings)

    def _repr_html_(self) -> str:
        findings = "".join(f"<p>{escape(finding)}</p>" for finding in self.findings)
        return findings + self.table.round(3).to_html(index=False)


def format_metric(value: float, sign: str = "") -> str:
    """Return `value` as text with about three significant digits. `sign` is a format sign option, such as "+"."""
    return format(round(value, 4), f"{sign}z,.0f" if abs(value) >= 100 else f"{sign}z.3g")


def _describe_spread(outcome: MetricAnalysis) -> str:
    """Return a verb phrase with the central 90 % interval of the scores in `outcome`."""
    if outcome.scores.nunique() == 1:
        return f"is {format_metric(outcome.scores.iloc[0])} in every run"
    low, high = outcome.scores.quantile([0.05, 0.95])
    return f"lies between {format_metric(low)} and {format_metric(high)} in 9 runs of 10"


def _describe_ranking(outcome: MetricAnalysis, metric_label: str) -> str:
    """Return which key to measure first according to `outcome`, whose metric is called `metric_label`."""
    keys, chance, tied_keys = outcome.indices
    key, top_row = keys.index[0], keys.iloc[0]
    if top_row["low"] < NEGLIGIBLE_SHARE:
        return f"No input is seen to matter for {metric_label}." + f" Chance accounts for {chance:.0%}." * (chance > 0)
    text = f"Measure the {format_key(key)} first: it accounts for {top_row['total']:.0%} of the variation in "
    text += f"{metric_label}, and chance for {chance:.0%}."
    if any(word in key for word in CALIBRATED_KEY_PARTS):
        text += " To measure it, calibrate on a drill with photos of known places."
    if tied_keys:
        text += f" These runs cannot tell it from the {' or the '.join(map(format_key, tied_keys))}."
    if len(negligible_keys := keys.index[keys["high"] < NEGLIGIBLE_SHARE]):
        text += f" You can leave the {' and the '.join(map(format_key, negligible_keys))} as assumed."
    return text
