"""The sections of a parameter sweep: metrics against the swept values."""

from collections import Counter
from itertools import islice, product

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from first72.report.charts import add_line, add_points, add_reference_line, create_stacked_figure, share_y_range
from first72.report.formatting import abbreviate_names, format_count, format_interval, format_number
from first72.report.metrics import PIN_METRICS, get_metric_format
from first72.report.outcomes import build_tradeoff_section
from first72.report.page import PageSection, Table, TableCell
from first72.report.theme import MAX_LINE_CHARACTERS, TEXT_COLOUR, assign_styles, escape_label
from first72.studies.compare.points import Point, format_point
from first72.studies.compare.study import Study
from first72.studies.runs.intervals import NO_CLEAR_DIFFERENCE

MAX_FIGURES, MAX_ROWS, MAX_TICKS, MAX_CUSTOM_METRICS = 8, 200, 10, 4
X_COLUMN = "x-axis position"  # cannot collide with a key or a metric


def summarize_study(study: Study) -> str:
    """Return sentences on which policies win at how many of the sweep points of `study`."""
    if len(study.points) == 1:
        return study.finding
    findings = [study.find_winner_at(point) for point in study.points]
    winners = Counter(finding.winner for finding in findings if finding.winner is not None)
    target_text = f"a precision of {100 * study.precision:g}%"
    settings_text = format_count(len(study.points), "setting")
    if not winners:
        most_precise = study.runs.groupby("policy", sort=False)["precision"].mean().fillna(0).idxmax()
        pin_range = _describe_pin_range(study, most_precise)
        return f"No policy holds {target_text} at any of the {settings_text} tried. {pin_range}"
    (leader, win_count), *others = winners.most_common()
    undecided_count = sum(
        finding.winner == leader and finding.verdicts[leader].verdict == "undecided" for finding in findings
    )
    relation = f"is at or near {target_text}" if undecided_count else f"holds {target_text}"
    claim = f"has the most right pins, on average, and {relation}" if len(study.policies) > 1 else relation
    wins_text = "all" if win_count == len(findings) else f"{win_count:,}"
    sentences = [f"In {wins_text} of the {settings_text} tried, {leader} {claim}."]
    if undecided_count:
        sentences.append(f"In {undecided_count:,} of those, its precision is below that, though within chance.")
    if unclear_count := sum(finding.winner == leader and NO_CLEAR_DIFFERENCE in finding.text for finding in findings):
        sentences.append(f"In {unclear_count:,} of those, its lead over the next policy could be chance.")
    sentences += [f"{policy} has the most in {count:,}." for policy, count in others]
    if no_winner_count := len(findings) - winners.total():
        sentences.append(f"No policy holds that precision in {no_winner_count:,}.")
    return " ".join([*sentences, _describe_pin_range(study, leader)])


def _describe_pin_range(study: Study, policy: str) -> str:
    """Return a sentence on the lowest and highest right-pin counts of `policy` over the points of `study`."""
    policy_rows = study.table[study.table["policy"] == policy]
    right_rows = policy_rows[policy_rows["metric"] == "right"].sort_values("mean")
    extremes = []
    for point in right_rows[list(study.sweep)].iloc[[0, -1]].to_dict("records"):
        scores = study.select_point(policy_rows, point).set_index("metric")
        bounds = format_interval(scores.loc["right"])
        interval_text = f" (95% interval {bounds})" if bounds else ""
        fresh = f", {format_number(scores['mean']['fresh'])} of them fresh," if "fresh" in scores.index else ""
        right, wrong = (format_number(scores["mean"][metric]) for metric in ("right", "wrong"))
        extremes.append(f"{right} right{interval_text}{fresh} and {wrong} wrong at {format_point(point)}")
    return f"With {policy}, pins range from {extremes[0]}, to {extremes[1]}."


def build_sweep_sections(study: Study) -> dict[str, PageSection | None]:
    """Return the sweep figures of `study` and its table of findings, as sections by name.

    In a grid, the key with the most values is on the x axis, with a figure for each combination of the others.
    """
    key = max(study.sweep, key=lambda name: len(study.sweep[name])) if study.is_grid or len(study.sweep) == 1 else None
    other_keys = {name: values for name, values in study.sweep.items() if key not in (name, None)}
    caption = "Each policy's final figures" + (f", as {key} changes" if key else " at the settings numbered below")
    caption += f", with 95% intervals of the mean of {study.reps:,} runs" * (study.reps > 1)
    caption += "; a ring marks the best setting." if study.best else "."
    scores = study.settings_table.rename(columns={"policy": "setting"})
    scores["policy"] = [study.settings[setting].policy for setting in scores["setting"]]
    sections = {"precision": build_tradeoff_section(scores, assign_styles(study.policies), study.precision)}
    drawn_count = 0
    for values in islice(product(*other_keys.values()), MAX_FIGURES):
        fixed = dict(zip(other_keys, values, strict=True))
        points = [point for point in study.points if all(point[name] == value for name, value in fixed.items())]
        suffix, drawn_count = f" at {format_point(fixed)}" if fixed else "", drawn_count + len(points)
        title = f"The effect of {key or 'the settings'}{suffix}"
        sections[f"sweep{suffix}"] = PageSection(title, caption, _plot_sweep(study, points, key))
    rows = [
        [
            TableCell(
                f"{row}. " * (key is None) + format_point(point),
                badge="best" * (point == getattr(study.best, "point", None)),
            ),
            TableCell(study.find_winner_at(point).text),
        ]
        for row, point in enumerate(study.points[:MAX_ROWS], 1)
    ]
    truncation_note = f"Not all {len(study.points):,} settings fit in this report; runs.csv has every run."
    table = Table(
        ["Setting", "Finding"], rows, collapsed_title=format_count(len(rows), "setting") * (len(rows) > MAX_TICKS)
    )
    is_truncated = min(drawn_count, len(rows)) < len(study.points)
    return sections | {"settings": PageSection("Setting by setting", truncation_note * is_truncated, tables=[table])}


def _plot_sweep(study: Study, points: list[Point], key: str | None) -> go.Figure:
    """Plot the metrics of `study` at `points` against `key`, or against the points' numbers if that is None."""
    metrics = [*PIN_METRICS, *study.manifest.get("metrics", [])[:MAX_CUSTOM_METRICS]]
    panels = {metric: get_metric_format(metric, capitalize=True) for metric in metrics if metric in study.metrics}
    figure = create_stacked_figure(
        [escape_label(name) for name, _ in panels.values()], escape_label(key or "Setting", MAX_LINE_CHARACTERS)
    )
    values = [point[key] for point in points] if key else range(1, len(points) + 1)
    is_numeric = key is not None and all(isinstance(value, int | float) and np.isfinite(value) for value in values)
    x_values = list(values if is_numeric else range(1, len(points) + 1))
    table = pd.DataFrame(points).assign(**{X_COLUMN: x_values}).merge(study.table).sort_values(X_COLUMN)
    for panel, (metric, (name, spec)) in enumerate(panels.items(), 1):
        for policy, style in assign_styles(study.policies).items():
            rows = table[(table["policy"] == policy) & (table["metric"] == metric)]
            add_trace = add_line if is_numeric else add_points
            add_trace(figure, panel, rows[X_COLUMN], rows, style, f"At %{{x}}<br>{escape_label(name)}: %{{y:{spec}}}")
    if study.best and study.best.point in points:
        best = study.select_point(table, study.best.point).query("policy == @study.best.policy and metric == 'right'")
        ring = {"symbol": "circle-open", "size": 20, "color": TEXT_COLOUR}
        figure.add_scatter(
            x=best[X_COLUMN], y=best["mean"], marker=ring, showlegend=False, hoverinfo="skip", cliponaxis=False
        )
    precision_panel = list(panels).index("precision") + 1
    share_y_range(figure, range(1, precision_panel))
    add_reference_line(figure, precision_panel, study.precision, f"{100 * study.precision:g}% to hold")
    if is_numeric:
        is_wide = min(values) > 0 and max(values) >= 10 * min(values)
        figure.update_xaxes(
            type="log" if is_wide else "linear", tickvals=x_values if len(x_values) <= MAX_TICKS else None
        )
    elif key or len(x_values) <= MAX_TICKS:
        names = abbreviate_names(map(str, values), 28)
        figure.update_xaxes(tickvals=x_values, ticktext=[escape_label(names[str(value)], 14) for value in values])
    min_precision = np.nanmin([study.precision, *table.loc[table["metric"] == "precision", "mean"]])
    return figure.update_layout(
        {f"yaxis{precision_panel}": {"tickformat": ".0%", "range": [max(0, min_precision - 0.1), 1.01]}}
    )
