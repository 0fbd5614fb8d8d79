"""The tables that the figures are drawn from, in one format for a run and for a study."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from first72.errors import InputError
from first72.report.theme import TraceStyle, assign_styles
from first72.scenarios.scenario import Scenario
from first72.sim.run import Run
from first72.studies.compare.districts import tabulate_districts
from first72.studies.compare.study import Study


@dataclass(frozen=True)
class ReportData:
    """The tables of a Study at one sweep point, or of a single run, for which `low` and `high` are NaN."""

    scenario: Scenario
    styles: dict[str, TraceStyle]  # of the policies that have a finished run
    lead_policy: str  # the winner, or else the most precise policy
    reps: int
    scores: pd.DataFrame
    timelines: pd.DataFrame
    samples: pd.DataFrame
    districts: pd.DataFrame
    examples: dict[str, Run]
    precision: float | None = None  # the target precision
    custom_metrics: tuple[str, ...] = ()
    winner: str | None = None

    def get_score(self, policy: str, metric: str) -> pd.Series:
        """Return the `mean`, `low` and `high` of `metric` under `policy`."""
        return self.scores.loc[policy, metric]

    def filter_metrics(self, metrics: Iterable[str]) -> list[str]:
        """Return those of `metrics` that the runs have; a study in an older format may lack some."""
        return [metric for metric in metrics if (self.lead_policy, metric) in self.scores.index]

    @property
    def band_note(self) -> str:
        """The end of a caption, which explains the interval bands if there are any."""
        return "." if self.reps == 1 else f"; bands are 95% intervals of the mean of {self.reps:,} runs."


def extract_run_data(run: Run, style: TraceStyle | None = None) -> ReportData:
    """Return the report data of `run`, drawn in `style` or else in its policy's default style."""
    constant_columns = {"policy": run.policy, "low": np.nan, "high": np.nan}
    scores = pd.Series(run.summary, dtype=float).rename_axis("metric").reset_index(name="mean")
    return ReportData(
        scenario=run.scenario,
        styles={run.policy: style} if style else assign_styles([run.policy]),
        lead_policy=run.policy,
        reps=1,
        scores=_index_by_metric(scores.assign(**constant_columns)),
        timelines=run.timeline.melt("hour", var_name="metric", value_name="mean").assign(**constant_columns),
        samples=run.samples.assign(policy=run.policy),
        districts=tabulate_districts(run).assign(policy=run.policy),
        examples={run.policy: run},
    )


def extract_study_data(study: Study) -> ReportData | None:
    """Return the report data of `study` at its first sweep point, or None if no run finished there."""
    finished_policies = set(study.select_point(study.runs)["policy"])
    styles = {policy: style for policy, style in assign_styles(study.policies).items() if policy in finished_policies}
    if not styles:
        return None
    examples = {}
    for policy in styles:
        with suppress(InputError):  # the policy's first run failed; the failures section lists it
            examples[policy] = study.example(policy)
    scores = _index_by_metric(study.select_point(study.table))
    return ReportData(
        scenario=next((run.scenario for run in examples.values()), None) or study.scenario,
        styles=styles,
        lead_policy=study.winner or scores["mean"].xs("precision", level="metric").fillna(0).idxmax(),
        reps=int(study.select_point(study.runs)["rep"].nunique()),
        scores=scores,
        timelines=study.select_point(study.timelines),
        samples=study.select_point(study.samples),
        districts=study.select_point(study.districts),
        examples=examples,
        precision=study.precision,
        winner=study.winner if len(styles) > 1 else None,
        custom_metrics=tuple(study.manifest.get("metrics", [])),
    )


def _index_by_metric(scores: pd.DataFrame) -> pd.DataFrame:
    """Return the `mean`, `low` and `high` columns of `scores`, indexed by policy and metric."""
    return scores.set_index(["policy", "metric"])[["mean", "low", "high"]].astype(float)
