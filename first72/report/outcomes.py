"""Figures of the results at the end of the activation."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from first72.report.charts import BAR_PIXELS, TEXT_ROWS_META, make_error_bars, make_heading
from first72.report.data import ReportData
from first72.report.formatting import format_count, format_number
from first72.report.map import compute_slider_hours
from first72.report.page import PageSection
from first72.report.spider import spider
from first72.report.theme import (
    GRID_COLOUR,
    MAX_LINE_CHARACTERS,
    NOTE_FONT,
    REFERENCE_LINE,
    RIGHT_COLOUR,
    WRONG_COLOUR,
    TraceStyle,
    create_figure,
    escape_label,
)
from first72.studies.runs.precision import count_accurate_pins

MIN_TRAJECTORY_GAP = 0.06  # a label's height as a fraction of the y axis; closer points are dropped
FUNNEL_ROW_PIXELS, LINE_PIXELS = 42, 16
SPIDER_AXIS_NAMES = {
    "reference": "all photos",
    "geographic_uniform": "busy areas thinned",
    "user_uniform": "one per poster",
    "text_based": "long captions",
    "text_diversity": "no copied captions",
    "ambiguous": "shared town name",
    "unambiguous": "clear town name",
}


def build_precision_section(data: ReportData) -> PageSection | None:
    """Return the section that plots right pins against precision, or None if `data` has no pins."""
    scores = data.scores.reset_index()
    section = build_tradeoff_section(scores.assign(setting=scores["policy"]), data.styles, data.precision)
    if section and section.figure and len(data.styles) == 1:
        low, high = section.figure.layout.xaxis.range
        low = min([low, *(precision - 0.15 for precision in _add_trajectory(section.figure, data))])
        section.figure.update_xaxes(range=[max(0, low), high])
        section.figure.data = section.figure.data[::-1]  # the final point is drawn over the trajectory
    return section


def build_tradeoff_section(
    scores: pd.DataFrame, styles: Mapping[str, TraceStyle], required: float | None, is_frontier: bool = False
) -> PageSection | None:
    """Return the section that plots right pins against precision for each setting, or None if none has pins.

    `scores` has the columns policy, setting, metric, mean, low and high. `required` is the precision to mark. With
    `is_frontier`, the settings of each policy are joined by a line.
    """
    table = scores.pivot(index=["policy", "setting"], columns="metric", values=["mean", "low", "high"]).astype(float)
    table = table.swaplevel(axis=1).dropna(subset=[("precision", "mean")]).sort_values(("precision", "mean"))
    if table.empty:
        return None
    figure = create_figure(400, showlegend=True, margin={"t": 24}, annotations=[make_heading("Right pins", 1)])
    for policy, style in styles.items():
        rows = table[table.index.get_level_values("policy") == policy]
        right, precision = (rows[metric][["mean", "low", "high"]].to_numpy().T for metric in ("right", "precision"))
        hover_texts = [
            f"{escape_label(setting, MAX_LINE_CHARACTERS)}<br>{format_number(row['right', 'mean'])} right, "
            f"{format_number(row['wrong', 'mean'])} wrong<br>precision {row['precision', 'mean']:.1%}"
            for (_, setting), row in rows.iterrows()
        ]
        figure.add_scatter(
            **{"x": precision[0], "error_x": make_error_bars(style, *precision)},
            **{"y": right[0], "error_y": make_error_bars(style, *right)},
            **{"hovertext": hover_texts, "hoverinfo": "text", "cliponaxis": False},
            **style | {"marker": style["marker"] | {"size": 12 if len(rows) == 1 else 8}},
            mode="lines+markers" if is_frontier else "markers",
        )
    if required:
        figure.add_vline(required, line=REFERENCE_LINE)
    min_precision = min(required or 1, table["precision"].min(axis=None))
    figure.update_xaxes(title="Precision: the share of pins that are right", tickformat=".0%")
    figure.update_xaxes(range=[max(0, min_precision - (0.15 if len(table) == 1 else 0.02)), 1.005])
    figure.update_yaxes(range=[0, 1.1 * max(5, table["right"].max(axis=None))])
    caption = "Best is the top right corner, with many right pins and few wrong ones"
    caption += "; the dashed line is the precision to hold" * bool(required)
    caption += ", and whiskers are 95% intervals of the mean" * bool(table["right", "low"].notna().any())
    return PageSection("Right pins against precision", f"{caption}.", figure)


def _add_trajectory(figure: go.Figure, data: ReportData) -> list[float]:
    """Draw the trajectory over time of the only policy in `data` on `figure`, and return its precisions."""
    counts = data.timelines.pivot(index="hour", columns="metric", values="mean")
    counts = counts.reindex(compute_slider_hours(data.scenario.hours)).query("right + wrong > 0")
    increments = np.diff(counts["right"], append=np.inf)
    counts = counts[increments >= MIN_TRAJECTORY_GAP * max(counts["right"].max(), 5)]
    precision = 1 - counts["wrong"] / (count_accurate_pins(counts) + counts["wrong"])
    figure.add_scatter(
        **{"x": precision, "y": counts["right"], "text": [f"hour {hour:g}   " for hour in counts.index]},
        **{
            "mode": "lines+markers+text",
            "textposition": np.where(precision > 0.15, "middle left", "middle right"),
            "textfont": NOTE_FONT,
            "hoverinfo": "skip",
        },
        line=data.styles[data.lead_policy]["line"] | {"width": 1},
        showlegend=False,
    )
    return precision.tolist()


def build_funnel_section(data: ReportData) -> PageSection:
    """Return the section with a stacked bar of photo outcomes for each policy in `data`."""
    means = data.scores["mean"].unstack().loc[list(data.styles)]
    fresh = means.get("fresh", 0)
    outcomes = {"right and fresh": (fresh, RIGHT_COLOUR)} if "fresh" in means else {}
    outcomes["right, but late" if outcomes else "right"] = (means["right"] - fresh, "#9ccbea")
    outcomes |= {"wrong": (means["wrong"], WRONG_COLOUR), "given up": (means["given_up"], "#9aa4b0")}
    if (repost_counts := means.reindex(columns=["merged", "repeated"]).sum(axis=1)).any():
        outcomes["reposts"] = (repost_counts, "#d9c9a3")
    outcomes["still waiting"] = (means["final_backlog"], GRID_COLOUR)
    names = [style["name"] for style in data.styles.values()]
    y_positions = np.cumsum([FUNNEL_ROW_PIXELS + LINE_PIXELS * name.count("<br>") for name in names])
    photos, placeable = means.loc[data.lead_policy, ["photos", "placeable"]]
    figure = create_figure(
        int(y_positions[-1]) + 115,
        meta=TEXT_ROWS_META,
        annotations=[
            make_heading(name, y_pixels - BAR_PIXELS / 2, "y")
            for name, y_pixels in zip(names, y_positions, strict=True)
        ],
        xaxis={
            "title": "Photos" + f", mean of {data.reps:,} runs" * (data.reps > 1),
            "range": [0, photos or 1],
        },
        yaxis={"range": [y_positions[-1] + BAR_PIXELS, 0], "visible": False},
        **{"barmode": "stack", "legend_traceorder": "normal", "uniformtext": {"minsize": 10, "mode": "hide"}},
    )
    for outcome, (counts, colour) in outcomes.items():
        figure.add_bar(
            **{
                "x": counts.to_numpy(),
                "y": y_positions,
                "width": BAR_PIXELS,
                "orientation": "h",
                "marker_color": colour,
            },
            **{"name": outcome, "text": list(map(format_number, counts)), "textposition": "inside", "textangle": 0},
            **{"hovertext": names, "hovertemplate": f"%{{hovertext}}<br>%{{text}} {outcome}<extra></extra>"},
        )
    caption = f"Each bar is the {format_count(photos, 'photo')} collected, divided by what became of them"
    if placeable < photos:
        caption += (
            f"; only {format_number(placeable)} distinct ones can be placed, so no policy gets more right than that"
        )
    return PageSection("From collected to right", f"{caption}.", figure)


def build_workload_section(data: ReportData) -> PageSection | None:
    """Return the section with a Lorenz curve of answers per volunteer, or None if `data` has no answers."""
    figure = create_figure(
        360, showlegend=True, margin={"t": 24}, annotations=[make_heading("Share of all answers", 1)]
    )
    volunteer_shares = np.linspace(0, 1, 101)
    for policy, run in data.examples.items():
        answers = np.sort(run.volunteers["answers"].to_numpy())[::-1]
        if active_count := int(np.count_nonzero(answers)):
            cumulative_shares = np.append(0, answers[:active_count].cumsum()) / answers.sum()
            style = data.styles[policy]
            hover_template = (
                f"The busiest %{{x:.0%}} of {format_count(active_count, 'volunteer')}<br>gave %{{y:.0%}} of the answers"
            )
            figure.add_scatter(
                x=volunteer_shares,
                y=np.interp(volunteer_shares * active_count, np.arange(active_count + 1), cumulative_shares),
                mode="lines+markers",
                hovertemplate=f"{style['name']}<br>{hover_template}<extra></extra>",
                **style | {"marker": style["marker"] | {"size": 7, "maxdisplayed": 6}},
            )
    if not figure.data:
        return None
    figure.add_shape(type="line", x0=0, y0=0, x1=1, y1=1, line=REFERENCE_LINE, layer="below")
    figure.update_xaxes(title="Share of those who answered, busiest first", tickformat=".0%", range=[0, 1.01])
    figure.update_yaxes(tickformat=".0%", range=[0, 1.02])
    caption = "The further a curve bows above the dashed line of equal shares, the more the work rests on a few people"
    note = " (one run of each policy; equal curves hide one another)" * (len(figure.data) > 1)
    return PageSection("Who does the work", caption + note + ".", figure)


def build_spider_section(data: ReportData) -> PageSection | None:
    """Return the section with the spider plot of the samples in `data`, or None if none has a precision."""
    if data.samples["precision"].isna().all():
        return None
    samples = {policy: data.samples[data.samples["policy"] == policy] for policy in data.styles}
    styles = {}
    for policy, style in data.styles.items():
        overall = samples[policy].set_index("sample").reindex(["reference"]).iloc[0]
        right, wrong = overall["precision"], overall["coverage"] - overall["precision"]
        styles[policy] = style | {
            "name": f"{style['name']}<br>{format_number(right, '.0%')} right, {format_number(wrong, '.0%')} wrong"
        }
    caption = (
        "Each spoke is a selection of the placeable photos and shows the share of them pinned right, so a dent "
        "is a kind of photo that is served badly; the legend gives the shares of all placeable photos."
    )
    return PageSection("Which photos get a right pin", caption, spider(samples, styles=styles, names=SPIDER_AXIS_NAMES))
