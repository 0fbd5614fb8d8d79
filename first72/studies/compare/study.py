"""The result of `compare`."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from html import escape
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import pandas as pd

from first72.errors import InputError, make_unknown_name_error
from first72.scenarios.scenario import Scenario
from first72.sim.run import Run
from first72.sim.simulate import simulate
from first72.sim.world.draw import draw_world
from first72.sim.world.tables import World
from first72.studies.compare.best_setting import (
    BestSetting,
    confirm_best_setting,
    label_by_setting,
    name_settings,
    select_finalists,
)
from first72.studies.compare.design import Design, DesignCell
from first72.studies.compare.finding import Finding, find_winner, format_assurance, rank_policies
from first72.studies.compare.manifest import Manifest, rebuild_scenario
from first72.studies.compare.points import Point, format_point
from first72.studies.compare.records import read_outcome
from first72.studies.runs import intervals
from first72.studies.runs.precision import PrecisionBasis, PrecisionVerdict, RequiredPrecision

HEADLINE_METRICS = ["right", "fresh", "wrong", "precision", "answers", "median_error_km"]


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """Every table starts with the sweep's columns and `policy`. `low` and `high` bound a mean with 95 % confidence."""

    policies: list[str]
    sweep: dict[str, list[Any]]
    """Each sweep column, with its values."""
    seeds: list[int]
    precision: float
    """The precision that a policy must hold to win."""
    precision_basis: PrecisionBasis
    runs: pd.DataFrame
    """rep, seed, the metrics of `Run.summary` and the user's own. A swept key that does not affect a run is missing."""
    timelines: pd.DataFrame
    """hour, metric (a column of `Run.timeline`), mean, low, high, runs."""
    samples: pd.DataFrame
    """strategy, sample, photos, precision (P@R) with low and high, volatility with its own, and the medians."""
    districts: pd.DataFrame
    """district, photos, right, wrong, coverage (photos with a right pin) with low and high, people, pins_per_1000."""
    failures: pd.DataFrame
    """rep, seed, error, traceback, is_users (whether the fault is in the user's input or code)."""
    confirmation: pd.DataFrame
    """Like `runs`, for a sweep's best setting and its runner-up on new seeds."""
    manifest: Manifest
    directory: Path | None
    _examples: dict[str, bytes] = field(default_factory=dict)
    _design: Design | None = None
    _findings: dict[frozendict[str, Any], Finding] = field(default_factory=dict, init=False)  # by point

    @cached_property
    def scenario(self) -> Scenario:
        """The scenario before any sweep. Only this and `example` need the input files of a loaded study."""
        return self._design.scenario if self._design else rebuild_scenario(self.manifest, "scenario")

    @property
    def reps(self) -> int:
        return len(self.seeds)

    @property
    def metrics(self) -> list[str]:
        return list(self.runs.columns[len(self.sweep) + 3 :])

    @property
    def required_precision(self) -> RequiredPrecision:
        return RequiredPrecision(self.precision, self.precision_basis)

    @cached_property
    def _cell_runs(self) -> pd.DataFrame:
        """`runs`, with each run repeated at every sweep point that it stands for."""
        if not self.runs[list(self.sweep)].isna().any(axis=None):
            return self.runs
        point_runs = [self.select_point(self.runs, point).assign(**point) for point in self.points]
        return pd.concat(point_runs, ignore_index=True)

    @cached_property
    def settings(self) -> dict[str, DesignCell]:
        """The distinct combinations of a policy and the swept values that affect it, by name."""
        cell_entries = zip(product(self.points, self.policies), self.manifest["cells"], strict=True)
        return name_settings([DesignCell(point, policy, cell["setup"]) for (point, policy), cell in cell_entries])

    @cached_property
    def settings_table(self) -> pd.DataFrame:
        """Like `table`, with each of `settings` once, named in the `policy` column. The best comes first."""
        table = label_by_setting(self.table, self.settings)
        ranking = table[table["metric"] == "right"].sort_values("mean", ascending=False, kind="stable")
        ranking = ranking.sort_values("policy", key=lambda names: names != self.best_setting_name, kind="stable")
        return ranking[["policy"]].merge(table)

    @cached_property
    def verdicts(self) -> dict[str, PrecisionVerdict]:
        """For each of `settings` that has pins, whether its runs reach the required precision."""
        return rank_policies(label_by_setting(self._cell_runs, self.settings), self.precision)["verdict"].to_dict()

    @property
    def best_setting_name(self) -> str | None:
        """The name in `settings` of the winner, or of a sweep's best setting."""
        if len(self.points) > 1:
            return next(iter(self.finalists), None)
        return next((name for name, cell in self.settings.items() if cell.policy == self.winner), None)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The mean of each metric, in the columns metric, mean, low, high and runs."""
        table = intervals.compute_means(self._cell_runs, [*self.sweep, "policy"], self.metrics)
        may_be_negative = table["metric"].isin(self.manifest.get("metrics", []))
        return table.assign(low=table["low"].where(may_be_negative, table["low"].clip(lower=0)))

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Like `table`, for each policy minus the first, paired by world, with a `verdict` column."""
        return intervals.compute_policy_differences(self._cell_runs, list(self.sweep), self.metrics, self.policies[0])

    @cached_property
    def effects(self) -> pd.DataFrame:
        """Like `differences`, for each sweep point minus the first, by policy and paired by seed."""
        is_first_point = self._cell_runs.index.to_series().isin(self.select_point(self._cell_runs).index)
        return intervals.compute_paired_differences(
            self._cell_runs, is_first_point, ["policy"], [*self.sweep, "policy"], self.metrics
        )

    @cached_property
    def points(self) -> list[Point]:
        """The sweep's points. Without a sweep there is one, which is empty."""
        cells = self.manifest["cells"][:: len(self.policies)]
        return [dict(zip(self.sweep, cell["point"].values(), strict=True)) for cell in cells]

    @property
    def is_grid(self) -> bool:
        return len(self.points) == prod(map(len, self.sweep.values()))

    def select_point(self, table: pd.DataFrame, point: Point | None = None) -> pd.DataFrame:
        """Return the rows of `table` at `point`, which defaults to the first sweep point."""
        for column, value in (point or self.points[0]).items():
            table = table[table[column].isna() | (table[column] == value)]
        return table

    def find_winner_at(self, point: Point | None = None) -> Finding:
        """Return the winner and its description at `point`, which defaults to the first sweep point."""
        if (key := frozendict(point or self.points[0])) not in self._findings:
            self._findings[key] = find_winner(self.select_point(self.runs, point), self.precision)
        return self._findings[key]

    @property
    def finding(self) -> str:
        """The description of the winner at the first sweep point."""
        prefix = f"At {format_point(self.points[0])}: " if self.sweep else ""
        return prefix + self.find_winner_at().text

    @property
    def winner(self) -> str | None:
        return self.find_winner_at().winner

    @cached_property
    def finalists(self) -> dict[str, DesignCell]:
        """A sweep's best setting and its runner-up, by name."""
        return select_finalists(self._cell_runs, self.settings, self.precision) if len(self.points) > 1 else {}

    @cached_property
    def best(self) -> BestSetting | None:
        """The point and policy of a sweep with the most right pins, if any qualifies on precision."""
        if not self.finalists:
            return None
        cell, held_out_runs = next(iter(self.finalists.values())), label_by_setting(self.confirmation, self.finalists)
        return BestSetting(
            cell.point,
            cell.policy,
            *confirm_best_setting(list(self.finalists), held_out_runs, self.reps, self.precision),
        )

    @property
    def caveat(self) -> str:
        """A warning that the intervals omit variation between worlds if the scenario lists tables, else ""."""
        return intervals.format_table_caveat(self.manifest["example_scenario"]["input_hashes"])

    def format_assurance_at(self, point: Point | None = None) -> str:
        """Return sentences on the winner's claimed and realised precision at `point`, or "" if it claims none."""
        runs = self.select_point(self.runs, point)
        if "claimed_precision" not in runs or runs["claimed_precision"].isna().all():
            return ""
        policy = (
            self.find_winner_at(point).winner
            or runs.dropna(subset="precision").groupby("policy")["right"].mean().idxmax()
        )
        return format_assurance(runs[runs["policy"] == policy].dropna(subset="precision"))

    def example(self, policy: str | None = None) -> Run:
        """Return the first run of a policy at the first sweep point, from storage where possible.

        Args:
            policy: A label in `policies`. None means the winner.

        Returns:
            The complete Run.

        Raises:
            InputError: If `policy` is unknown, its run did not finish, or an input file has changed.
        """
        policy = policy or self.winner or next(iter(self._examples), self.policies[0])
        if policy not in self.policies:
            raise make_unknown_name_error("policy", policy, self.policies)
        scenario = self._example_scenario
        if policy in self._examples:
            row = (
                self.select_point(self.runs)
                .query("rep == 0")
                .set_index("policy")[self.metrics]
                .astype(object)
                .loc[policy]
            )
            summary = {name: None if pd.isna(value) else value for name, value in row.items()}
            return Run(
                policy,
                self.seeds[0],
                summary,
                scenario,
                self._example_world,
                read_outcome(self._examples[policy], self._example_world),
            )
        finished_seeds = self.select_point(self.runs).query("policy == @policy")["seed"]
        if self._design is None or finished_seeds.empty:
            raise InputError(f"The first run of {policy} did not finish, so there is no example of it.")
        return simulate(*self._design.setups[self.policies.index(policy)], int(finished_seeds.iloc[0]))

    @cached_property
    def _example_world(self) -> World:
        return draw_world(self._example_scenario, self.seeds[0])

    @cached_property
    def _example_scenario(self) -> Scenario:
        return self._design.setups[0].scenario if self._design else rebuild_scenario(self.manifest, "example_scenario")

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What `compare --json` prints. With a sweep, the top level is its first point and `sweep` lists them all."""
        points = [self._build_point_summary(point) for point in self.points]
        study = {"scenario": self.manifest["scenario"]["name"], "seed": self.manifest["seed"], "reps": self.reps}
        study |= {"seeds": self.seeds, "baseline": self.policies[0], **points[0]}
        study |= {"best": asdict(self.best) if self.best else None, "caveat": self.caveat}
        study |= {"required_precision": self.precision, "precision_basis": self.precision_basis}
        return study | {"sweep": points if self.sweep else [], "failures": self.failures.to_dict("records")}

    def _build_point_summary(self, point: Point) -> dict[str, Any]:
        finding, bounds = self.find_winner_at(point), ["mean", "low", "high"]
        samples = self.select_point(self.samples, point)
        return {
            "point": point,
            "winner": finding.winner,
            "finding": finding.text,
            "precision_verdicts": {policy: verdict._asdict() for policy, verdict in finding.verdicts.items()},
            "assurance": self.format_assurance_at(point),
            "policies": intervals.nest_by_policy(self.select_point(self.table, point), "metric", bounds),
            "differences": intervals.nest_by_policy(
                self.select_point(self.differences, point), "metric", [*bounds, "verdict"]
            ),
            "samples": intervals.nest_by_policy(
                samples, "sample", list(samples.loc[:, "strategy":].columns.drop("sample"))
            ),
        }

    def headline(self) -> pd.DataFrame:
        """Return the means of the main metrics, with a row for each point and policy."""
        return self._cell_runs.groupby([*self.sweep, "policy"], sort=False)[
            [name for name in HEADLINE_METRICS if name in self.metrics]
        ].mean()

    def _format_title(self) -> str:
        failed = f", {len(self.failures):,} failed" if len(self.failures) else ""
        finding = self.best.text if self.best else self.finding
        title = f"Study of {self.manifest['scenario']['name']}: {len(self.runs):,} runs{failed}."
        return f"{title} {finding} {self.required_precision.text}"

    def __repr__(self) -> str:
        return f"{self._format_title()}\n{self.headline().round(3).to_string(max_rows=60)}"

    def _repr_html_(self) -> str:
        return f"<p>{escape(self._format_title())}</p>{self.headline().round(3).to_html(max_rows=60)}"
