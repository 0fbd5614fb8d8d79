"""The summary text and warnings at the top of a report."""

from collections.abc import Container

import numpy as np

from first72.geotagging.scores import compute_wilson_interval
from first72.report.data import ReportData
from first72.report.formatting import SHARE_SPEC, format_count, format_interval, truncate_middle
from first72.report.page import PageSection, Table, TableCell
from first72.scenarios.scenario import Scenario
from first72.sim.run import Run
from first72.studies.compare.points import format_point
from first72.studies.compare.study import Study

MAX_FAILURE_ROWS = 50


def define_terms(scenario: Scenario, swept_keys: Container[str] = ()) -> str:
    """Return the definitions of a report's terms, with the thresholds of `scenario` that are not in `swept_keys`."""
    radius = "the setting's radius_km" if "radius_km" in swept_keys else f"{scenario.radius_km:g} km"
    fresh_window = (
        "the setting's fresh_hours" if "fresh_hours" in swept_keys else f"{scenario.settings.fresh_hours:g} hours"
    )
    return (
        f"A pin is a photo's location, sent to responders. It is right if it lies within {radius} of the true place, "
        f"and wrong otherwise. A right pin is fresh if it is sent within {fresh_window} of the photo's posting. "
        "Precision is the share of pins that are right. An estimate is the unconfirmed position of a photo without a "
        "pin. A policy decides who looks at which photo, and when a pin is sent; each look gives an answer."
    )


def summarize_run(run: Run) -> str:
    """Return sentences on the pin counts and the precision of `run`."""
    photos, right, wrong = (int(run.summary[metric]) for metric in ("photos", "right", "wrong"))
    if not photos:
        return "No photo was posted, so there are no pins."
    scope_text = f"from {format_count(photos, 'photo')} in {run.world.hours:g} hours"
    if not right + wrong:
        return f"The {run.policy} policy released no pin {scope_text}." + " No volunteer gave an answer." * (
            not run.summary["answers"]
        )
    fresh_count = run.outcome.get_fresh_mask(run.world).sum()
    precision = run.summary["precision"]
    low, high = compute_wilson_interval(np.array(precision), np.array(len(run.pins)))
    repeated_count = len(run.pins) - right - wrong
    repeated_text = f", with {repeated_count:,} more that repeat a right pin for a repost" * bool(repeated_count)
    return (
        f"The {run.policy} policy released {right:,} right and {format_count(wrong, 'wrong pin')} {scope_text}. "
        f"That is a precision of {precision:.1%} (95% interval {low:.1%} to {high:.1%}, for this crowd)"
        f"{repeated_text}. "
        f"Of the right pins, {fresh_count:,} {'was' if fresh_count == 1 else 'were'} fresh. "
        "It is one run, and other photos and people would give other counts: “first72 compare” says by how much."
    )


def describe_uncertainty(study: Study, data: ReportData | None) -> str:
    """Return sentences on the sampling uncertainty of `study` and its `data`, or "" if no run finished."""
    if data is None or study.runs.empty:
        return ""
    if data.reps == 1:
        return "With one run of each policy there are no intervals, and any difference may be chance."
    text = "Every policy met the same photos and volunteers. Intervals cover chance, not mistaken assumptions."
    right, wrong, precision = (data.get_score(data.lead_policy, metric) for metric in ("right", "wrong", "precision"))
    if study.sweep or len(study.failures) or not format_interval(precision):
        return text
    return (
        f"With 95% confidence, {data.lead_policy} averages {format_interval(right)} right pins, "
        f"{format_interval(wrong)} wrong ones and a precision of {format_interval(precision, SHARE_SPEC)}; "
        f"a single activation can fall outside these. {text}"
    )


def list_missing_run_warnings(study: Study) -> list[str]:
    """Return warnings about the failed and pending runs of `study`, which the figures exclude."""
    planned_count, failed_count = len(study.settings) * study.reps, len(study.failures)
    warnings = []
    if failed_count:
        failed_policies = ", ".join(study.failures["policy"].unique())
        warnings.append(
            f"{failed_count:,} of {format_count(planned_count, 'run')} failed ({failed_policies}). "
            "The figures leave them out, which may flatter those policies. They are listed near the end."
        )
    if pending_count := planned_count - failed_count - len(study.runs):
        warnings.append(
            f"The study is unfinished: {pending_count:,} of {format_count(planned_count, 'run')} have not been done."
        )
    return warnings


def build_failures_section(study: Study) -> PageSection | None:
    """Return the section that lists the failed runs of `study`, or None if there are none."""
    rows = [
        [
            TableCell(row["policy"], format_point({key: row[key] for key in study.sweep} | {"seed": row["seed"]})),
            TableCell(truncate_middle(row["error"], 400)),
        ]
        for row in study.failures[:MAX_FAILURE_ROWS].to_dict("records")
    ]
    caption = f"These are the first {len(rows)}." * (len(rows) < len(study.failures))
    return PageSection("Failed runs", caption, tables=[Table(["Run", "Error"], rows)]) if rows else None
