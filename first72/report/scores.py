"""The tables of each policy's final metrics."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import batched

import pandas as pd

from first72.policies.registry import POLICIES
from first72.report.data import ReportData
from first72.report.formatting import MISSING_VALUE, abbreviate_names, format_interval, format_number
from first72.report.metrics import COVERAGE_METRICS, PIN_METRICS, get_metric_format
from first72.report.page import PageSection, Table, TableCell
from first72.studies.runs.precision import PrecisionVerdict

MAX_HEADLINE_ROWS = 16
CLAIM_METRICS = ("claimed_precision", "precision_checked")
CLAIMS_NOTE = (
    "A real platform knows only what its pins claim, and its own range for their precision. That range is checked "
    "if enough photos had a known position, and is otherwise assumed."
)
EFFORT_METRICS = (
    *("final_backlog", "median_hours_to_pin", "median_error_km"),
    *("answers_per_right_pin", "volunteer_hours", "busiest_tenth_share"),
)


def build_headline_table(
    scores: pd.DataFrame,
    best: str | None,
    verdicts: Mapping[str, PrecisionVerdict],
    metrics: Iterable[str] = PIN_METRICS,
) -> Table | None:
    """Return the means of `metrics`, with `verdicts`, for the first policies in `scores` and the marked `best`."""
    if scores.empty:
        return None
    means = scores.set_index(["policy", "metric"])["mean"]
    columns = {metric: get_metric_format(metric, True) for metric in metrics if metric in set(scores["metric"])}
    notes = {(policy, "precision"): verdict.verdict for policy, verdict in verdicts.items()}
    rows = [
        [TableCell(name, badge="best" * (policy == best))]
        + [
            TableCell(format_number(means[policy, metric], spec), notes.get((policy, metric), ""))
            for metric, (_, spec) in columns.items()
        ]
        for index, (policy, name) in enumerate(abbreviate_names(scores["policy"].unique()).items())
        if index < MAX_HEADLINE_ROWS or policy == best
    ]
    return Table(["Policy", *(name for name, _ in columns.values())], rows)


def build_scores_section(data: ReportData) -> PageSection:
    """Return the section with the main metrics in `data`, followed by any custom metrics."""
    tables = [_build_metrics_table(data, PIN_METRICS + CLAIM_METRICS, with_descriptions=True)]
    tables += [_build_metrics_table(data, COVERAGE_METRICS)] if data.filter_metrics(COVERAGE_METRICS) else []
    tables += [
        _build_metrics_table(data, metrics)
        for metrics in batched(data.custom_metrics, len(EFFORT_METRICS), strict=False)
    ]
    caption = f"Each figure is the mean of {data.reps:,} runs, with the 95% interval of that mean beneath it. "
    caption = caption * (data.reps > 1) + CLAIMS_NOTE * bool(data.filter_metrics(CLAIM_METRICS))
    caption += f" P@R is the share of placeable photos with a pin within {data.scenario.radius_km:g} km."
    return PageSection(f"At hour {data.scenario.hours:g}", caption.strip(), tables=tables)


def build_effort_section(data: ReportData) -> PageSection:
    """Return the section with the backlog, latency, error and effort metrics in `data`."""
    return PageSection(
        "Backlog, speed, error and effort",
        tables=[replace(_build_metrics_table(data, EFFORT_METRICS), collapsed_title="By policy")],
    )


def _build_metrics_table(data: ReportData, metrics: Iterable[str], with_descriptions: bool = False) -> Table:
    """Return a table of `metrics` by policy in `data`, with each policy's description if `with_descriptions`."""
    columns = {metric: get_metric_format(metric, capitalize=True) for metric in data.filter_metrics(metrics)}
    names = abbreviate_names(data.styles)
    rows = [
        [
            TableCell(
                names[policy],
                _get_policy_description(policy) * with_descriptions,
                data.styles[policy]["line"]["color"],
                "best" * (policy == data.winner and with_descriptions),
            )
        ]
        + [_make_metric_cell(data.scores.loc[policy], metric, spec) for metric, (_, spec) in columns.items()]
        for policy in sorted(data.styles, key=lambda policy: -data.get_score(policy, "right")["mean"])
    ]
    return Table(["Policy", *(name for name, _ in columns.values())], rows)


def _make_metric_cell(scores: pd.DataFrame, metric: str, spec: str) -> TableCell:
    """Return the cell for `metric` in one policy's `scores`: its mean and interval in the format `spec`."""
    if metric == "precision_checked":
        checked, low, high = scores["mean"][[metric, "assured_low", "assured_high"]]
        if pd.isna(low):
            return TableCell(MISSING_VALUE)
        text = {0: "assumed", 1: "checked"}.get(checked, f"checked in {checked:.0%} of runs")
        return TableCell(f"{low:{spec}}–{high:{spec}}", text)
    is_overstated = metric == "claimed_precision" and scores["low"][metric] > scores["high"]["precision"]
    bounds = format_interval(scores.loc[metric], spec)
    note = bounds if "-" in bounds else bounds.replace(" to ", "–")
    return TableCell(format_number(scores["mean"][metric], spec), note, badge="overstated" if is_overstated else "")


def _get_policy_description(policy: str) -> str:
    """Return the first docstring line of the built-in `policy`, or "" for a custom one."""
    policy_class = POLICIES.get(policy.partition(",")[0])
    return (policy_class.__doc__ or "").partition("\n")[0].replace("`", "") if policy_class else ""
