"""Prints the scores of runs and studies."""

import re
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

lazy import pandas as pd

from first72.cli.output import print_table, print_text
from first72.report.metrics import COVERAGE_METRICS, PIN_METRICS, get_metric_format
lazy from first72.report.formatting import format_number
lazy from first72.report.sweep import summarize_study
lazy from first72.studies.compare.districts import MIN_PHOTO_COUNT
lazy from first72.studies.compare.study import Study
lazy from first72.studies.runs.intervals import NO_CLEAR_DIFFERENCE
lazy from first72.studies.runs.precision import PrecisionVerdict

COST_METRICS = ("median_error_km", "median_hours_to_pin", "answers_per_right_pin", "priority_coverage")
HEADING_WIDTH = 12
SAMPLE_HEADINGS = {
    "geographic_uniform": "even\nby\narea",
    "user_uniform": "one\nper\nposter",
    "text_based": "long\ntext",
    "text_diversity": "no\ncopied\ntext",
    "ambiguous": "shared\ntown\nname",
    "buildings": "buildings",
}


def print_study(study: Study) -> None:
    """Print the finding of `study` and its main table, then the details. Print nothing if no run finished."""
    if study.runs.empty:
        return
    is_sweep = len(study.points) > 1
    finding = summarize_study(study) if study.best is None else study.best.text
    means = study.settings_table
    remainder = print_headline(finding, means, study.best_setting_name, study.verdicts, PIN_METRICS)
    notes = [f"{study.scenario.name}, after {study.scenario.hours:g} hours." * ("hours" not in study.sweep)]
    notes += [f"Means over {study.reps:,} worlds, ± their 95% intervals." if study.reps > 1 else "One world."]
    notes += [study.required_precision.text]
    assurance = "" if is_sweep else study.format_assurance_at()
    summary = summarize_study(study) if study.best else ""
    for paragraph in filter(None, [" ".join(filter(None, notes)), remainder, summary, assurance, study.caveat]):
        print_text(paragraph)
        print()
    if not is_sweep and len(study.differences):
        print_text(f"Difference from {study.policies[0]}, on the same worlds:")
        print_scores(study.differences, ("right", "wrong", "precision"), label_width=24, sign="+")
    _print_claims(means)
    print_scores(means, COVERAGE_METRICS, label_width=24)
    print_scores(means, COST_METRICS, label_width=24 if is_sweep else 17)
    if custom_metrics := study.manifest["metrics"]:
        print_scores(means, custom_metrics, label_width=24)
    if not is_sweep:
        print_volatility(study.samples, study.scenario.radius_km)


def print_headline(
    finding: str,
    table: pd.DataFrame,
    best: str | None,
    verdicts: Mapping[str, PrecisionVerdict],
    metrics: Iterable[str],
) -> str:
    """Print the first sentence of `finding`, and `metrics` from `table` with `best` and `verdicts`. Return the rest."""
    first_sentence, separator, remainder = finding.partition(". ")
    print_text(first_sentence + separator)
    notes = table["policy"].map({policy: verdict.verdict for policy, verdict in verdicts.items()})
    table = table.assign(note=notes.where(table["metric"] == "precision"))
    print_scores(table.assign(policy=table["policy"].mask(table["policy"] == best, f"{best} (best)")), metrics, 26)
    return remainder


def print_scores(table: pd.DataFrame, metrics: Iterable[str], label_width: int, sign: str = "") -> None:
    """Print `metrics` by policy from `table`, wrapping labels at `label_width`; `sign` "+" signs each value.

    The optional column `note` is printed under the value.
    """
    formats, rows = {metric: get_metric_format(metric) for metric in metrics}, []
    for policy, policy_rows in table.groupby("policy", sort=False):
        scores = policy_rows.set_index("metric")
        notes = scores["note"].dropna() if "note" in scores else {}
        cells = (
            f"{_format_score(scores.loc[metric], sign, spec)}\n{notes.get(metric, '')}".rstrip()
            for metric, (_, spec) in formats.items()
        )
        rows.append([_wrap_label(policy, label_width), *cells])
    headings = (textwrap.fill(heading, HEADING_WIDTH, break_long_words=False) for heading, _ in formats.values())
    print_table(["policy", *headings], rows)


def _print_claims(table: pd.DataFrame) -> None:
    """Print each policy's claimed and realised precision from the means in `table`."""
    rows = []
    for policy, policy_rows in table.groupby("policy", sort=False):
        mean = policy_rows.set_index("metric")["mean"]
        checked = mean["precision_checked"]
        basis = {0: "assumed", 1: "checked"}.get(checked, f"checked in {checked:.0%}")
        shares = [format_number(mean[metric], ".1%") for metric in ("claimed_precision", "precision")]
        interval = " to ".join(format_number(mean[end], ".0%") for end in ("assured_low", "assured_high"))
        rows.append([_wrap_label(policy, 24), *shares, basis, interval])
    print_table(
        ["policy", "precision\nclaimed", "precision\nrealised", "the platform's\nown figure", "its mean\ninterval"],
        rows,
    )


def _wrap_label(label: Any, width: int) -> str:
    """Wrap `label` at `width` characters, preferably after commas."""
    lines = textwrap.wrap(re.sub(", ?", ", ", str(label)), width, break_on_hyphens=False, break_long_words=False)
    return "\n".join(lines).replace(", ", ",")


def _format_score(score: Any, sign: str, spec: str) -> str:
    """Format the mean and 95% interval in `score` with the format `spec`; `sign` applies to the mean."""
    mean = format_number(score["mean"], sign + spec)
    if score["runs"] < 2:
        return mean
    if score.get("verdict") == NO_CLEAR_DIFFERENCE:
        return NO_CLEAR_DIFFERENCE
    half_width = max(score["high"] - score["mean"], score["mean"] - score["low"])
    if abs(score["high"] + score["low"] - 2 * score["mean"]) > 1e-9 * (1 + half_width):  # clamped, so asymmetric
        low, high = (format_number(score[bound], spec).rstrip("%") for bound in ("low", "high"))
        return f"{mean}\n[{low}, {high}]"
    return f"{mean} ± {format_number(half_width, spec).rstrip('%')}"


def print_volatility(samples: pd.DataFrame, radius_km: float) -> None:
    """Print each policy's volatility at `radius_km` from `samples`, or nothing if there is no right pin."""
    if samples["volatility"].isna().all():
        return
    names = [name for name in SAMPLE_HEADINGS if name in set(samples["sample"])]
    is_place = (samples["strategy"] == "geographically_focused") & (samples["photos"] >= MIN_PHOTO_COUNT)
    worst = samples[is_place].groupby("policy")["volatility"].min()
    rows = []
    for policy, policy_rows in samples.groupby("policy", sort=False):
        volatilities = [*policy_rows.set_index("sample")["volatility"].reindex(names), worst.get(policy)]
        rows.append([_wrap_label(policy, 17), *(format_number(volatility, "+.0f") for volatility in volatilities)])
    print_text(f"Volatility, the % change in P@{radius_km:g}km from all photos to a sample of them:")
    print_table(["policy", *(SAMPLE_HEADINGS[name] for name in names), "worst\nplace"], rows)
