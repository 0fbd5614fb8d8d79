"""The result of `tune`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from first72.scenarios.scenario import Scenario
from first72.studies.compare.finding import format_best_reached, format_lead, format_pins, rank_policies
from first72.studies.runs.intervals import compute_means, format_table_caveat, nest_by_policy
from first72.studies.runs.precision import PrecisionVerdict, RequiredPrecision
from first72.studies.tune.frontier import compute_right_at_precision
from first72.studies.tune.ranges import Ranges

EQUAL_PRECISION_METRIC = "right_at_precision"


@dataclass(frozen=True, eq=False, repr=False)
class Tuning:
    """Each policy's best setting. Every figure except `trials` comes from worlds that the search did not see."""

    scenario: Scenario
    seed: int
    required_precision: RequiredPrecision
    ranges: dict[str, Ranges]
    """By policy, the range of each searched parameter."""
    best: dict[str, str]
    """By policy, the text of its chosen setting."""
    parameters: dict[str, dict[str, float]]
    """By policy, the searched values in its chosen setting."""
    trials: pd.DataFrame
    """policy, setting, rep, seed and every metric of `Run.summary`, for each run of the search."""
    runs: pd.DataFrame
    """Like `trials`, for the settings on each policy's frontier, on the held-out seeds."""

    @property
    def seeds(self) -> list[int]:
        return self.runs["seed"].unique().tolist()

    @cached_property
    def frontier(self) -> pd.DataFrame:
        """policy, setting, metric, and its mean, low, high and runs."""
        return compute_means(self.runs, ["policy", "setting"], list(self.runs.columns[4:]))

    @cached_property
    def _best_runs(self) -> pd.DataFrame:
        return self.runs[self.runs["setting"] == self.runs["policy"].map(self.best)]

    @cached_property
    def _equal_precision_runs(self) -> pd.DataFrame:
        """policy, rep and `right`: jackknife values of the right pins at exactly the required precision."""
        rows = [
            (policy, rep, right)
            for policy, runs in self.runs.groupby("policy", sort=False)
            for rep, right in enumerate(compute_right_at_precision(runs, self.required_precision.value))
        ]
        return pd.DataFrame(rows, columns=["policy", "rep", "right"])

    @cached_property
    def table(self) -> pd.DataFrame:
        """Like `Study.table`, for the best settings and `right_at_precision`, by which it is ordered."""
        equal = compute_means(self._equal_precision_runs, ["policy"], ["right"]).assign(metric=EQUAL_PRECISION_METRIC)
        equal = equal.sort_values("mean", ascending=False, kind="stable")
        table = pd.concat([equal, compute_means(self._best_runs, ["policy"], list(self.runs.columns[4:]))])
        return equal[["policy"]].merge(table.assign(low=table["low"].clip(lower=0)))

    @property
    def winner(self) -> str | None:
        """The policy with the most right pins at exactly the required precision, or None if none holds it."""
        return self.table["policy"].iloc[0] if self.table["mean"].iloc[0] else None

    @cached_property
    def _ranking(self) -> pd.DataFrame:
        return rank_policies(self._best_runs, self.required_precision.value)

    @property
    def verdicts(self) -> dict[str, PrecisionVerdict]:
        """For each policy with pins, whether its best setting reaches the required precision."""
        return self._ranking["verdict"].to_dict()

    def reaches_precision(self, policy: str) -> bool:
        """Return whether the best setting of `policy` reaches the required precision on the held-out worlds."""
        return policy in self.verdicts and self.verdicts[policy].verdict == "reached"

    @property
    def finding(self) -> str:
        """Sentences on the winner, its lead, and any chosen setting that misses the precision."""
        precision_text = f"a precision of {100 * self.required_precision.value:g}%"
        sentences = [f"No setting that was tried holds {precision_text}."]
        if (winner := self.winner) is not None:
            rivals = self.table["policy"].unique()[1:]
            right_text = f"{self.table['mean'].iloc[0]:,.0f}"
            pins_text = f"the most right pins ({right_text})" if len(rivals) else f"{right_text} right pins"
            sentences = [f"Once tuned, {winner} gets {pins_text} when interpolated to {precision_text}."]
            sentences += [format_lead(self._equal_precision_runs, winner, rival) for rival in rivals[:1]]
        for policy, text in self.best.items():
            if policy not in self.verdicts:
                sentences.append(f"{text} gets no pins.")
            elif policy == winner or not self.reaches_precision(policy):
                pins_text = format_pins(self._ranking, policy, self.required_precision.value)
                sentences.append(f"The best setting of {policy} is {text}, with {pins_text}.")
        if winner and not self.reaches_precision(winner):
            runs = self.runs[self.runs["policy"] == winner]
            ranked = rank_policies(runs.assign(policy=runs["setting"]), self.required_precision.value)
            sentences += format_best_reached(ranked, self.required_precision.value)
        return " ".join(sentences)

    @property
    def method(self) -> str:
        """Sentences on how the figures were obtained."""
        return (
            f"{self.required_precision.text} The policies were searched on the same {self.trials['seed'].nunique():,} "
            f"worlds, and the figures come from {len(self.seeds):,} others. Policies are ranked by "
            "their right pins at exactly that precision, interpolated between their settings."
        )

    @property
    def caveat(self) -> str:
        """A warning that the held-out worlds share the scenario's tables, or "" if it has none."""
        return format_table_caveat(self.scenario.inputs)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What `tune --json` prints."""
        bounds = ["mean", "low", "high"]
        policies = nest_by_policy(self.table, "metric", bounds)
        for policy, frontier in self.frontier.query("metric in ('right', 'wrong', 'precision')").groupby("policy"):
            policies[policy] |= {
                **{"best": self.best[policy], "parameters": self.parameters[policy], "ranges": self.ranges[policy]},
                "holds": self.reaches_precision(policy),
                "frontier": nest_by_policy(frontier.assign(policy=frontier["setting"]), "metric", bounds),
            }
        return {
            **{"scenario": self.scenario.name, "seed": self.seed, "reps": len(self.seeds), "seeds": self.seeds},
            "precision_verdicts": {policy: verdict._asdict() for policy, verdict in self.verdicts.items()},
            "search_seeds": self.trials["seed"].unique().tolist(),
            **{"required_precision": self.required_precision.value, "precision_basis": self.required_precision.basis},
            **{"winner": self.winner, "finding": self.finding, "caveat": self.caveat, "policies": policies},
        }

    def __repr__(self) -> str:
        return f"Tuning on {self.scenario.name}. {self.finding} {self.required_precision.text}"
