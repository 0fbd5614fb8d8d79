"""Shared chart components: stacked panels, lines with interval bands, and grouped bars."""

from collections.abc import Mapping, Sequence
from math import isinf
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.colors import hex_to_rgb

from first72.report.formatting import abbreviate_names, truncate_middle
from first72.report.theme import (
    MAX_LINE_CHARACTERS,
    MUTED_COLOUR,
    NOTE_FONT,
    REFERENCE_LINE,
    TEXT_COLOUR,
    TraceStyle,
    create_figure,
    escape_label,
)

PANEL_PIXELS, HEADING_PIXELS, BAR_PIXELS, NOTE_PIXELS = 190, 34, 19, 15
MARKERS_PER_LINE = 6
UNBOUNDED_BAR_RATIO = 1.25
TEXT_ROWS_META = {"min_height_ratio": 0.85}  # layout.meta, which page.js reads when printing


class Bar(NamedTuple):
    policy: str | None  # None if the bar applies to all policies
    length: float  # infinite for an unreachable target, which is drawn hatched and longest
    text: str


def make_heading(text: str, y: float, yref: str = "paper", x: float = 0) -> dict[str, Any]:
    """Return the annotation that titles a panel with `text`, above the point (`x`, `y`) in `yref` coordinates."""
    position = {"x": x, "xref": "paper", "xanchor": "left", "y": y, "yref": yref, "yanchor": "bottom"}
    return {"text": f"<b>{text}</b>", "showarrow": False, "align": "left", "bgcolor": "white", **position}


def create_stacked_figure(titles: Sequence[str], x_title: str) -> go.Figure:
    """Return a figure with a panel for each of `titles`, on the axes y, y2, …, sharing an x axis named `x_title`."""
    stride_pixels = PANEL_PIXELS + HEADING_PIXELS
    height_pixels = len(titles) * stride_pixels - HEADING_PIXELS
    tops = [1 - panel * stride_pixels / height_pixels for panel in range(len(titles))]
    axes = {
        f"yaxis{panel}": {
            "domain": [max(0, top - PANEL_PIXELS / height_pixels), top],
            "rangemode": "tozero",
            "nticks": 6,
        }
        for panel, top in enumerate(tops, 1)
    }
    return create_figure(
        height_pixels + 100,
        margin={"t": 24},
        showlegend=True,
        xaxis={"title": x_title, "anchor": f"y{len(titles)}", "zeroline": False},
        annotations=[make_heading(title, top) for title, top in zip(titles, tops, strict=True)],
        **axes,
    )


def add_line(figure: go.Figure, panel: int, x: Any, rows: pd.DataFrame, style: TraceStyle, hover_template: str) -> None:
    """Plot `rows["mean"]` against `x` in `panel` (from 1) of `figure`, with a band from `low` to `high` if present."""
    x, axis = np.asarray(x, dtype=float), {"yaxis": f"y{panel}"}
    mean, low, high = rows.reindex(columns=["mean", "low", "high"]).to_numpy(dtype=np.float32).T
    low = low if (mean < 0).any() else low.clip(0)
    if (has_interval := np.isfinite(low)).any():
        figure.add_scatter(
            x=np.concatenate([x[has_interval], x[has_interval][::-1]]),
            y=np.concatenate([high[has_interval], low[has_interval][::-1]]),
            **{"fill": "toself", "fillcolor": style["line"]["color"], "opacity": 0.16, "mode": "none"},
            **{"hoverinfo": "skip", "showlegend": False, "legendgroup": style["legendgroup"], "zorder": -1},
            **axis,
        )
    marker = style["marker"] | {"size": 7, "maxdisplayed": MARKERS_PER_LINE if len(x) > 30 else 0}
    figure.add_scatter(
        x=x,
        y=mean,
        mode="lines+markers",
        showlegend=panel == 1,
        hovertemplate=f"{style['name']}<br>{hover_template}<extra></extra>",
        **axis | style | {"marker": marker},
    )


def add_points(
    figure: go.Figure, panel: int, x: Any, rows: pd.DataFrame, style: TraceStyle, hover_template: str
) -> None:
    """Plot `rows["mean"]` against `x` in `panel` of `figure` as markers, with error bars from `low` to `high`."""
    figure.add_scatter(
        **{"x": np.asarray(x), "y": rows["mean"].to_numpy(), "yaxis": f"y{panel}", "mode": "markers", **style},
        error_y=make_error_bars(style, rows["mean"], rows["low"], rows["high"]),
        showlegend=panel == 1,
        hovertemplate=f"{style['name']}<br>{hover_template}<extra></extra>",
    )


def make_error_bars(style: TraceStyle, mean: Any, low: Any, high: Any) -> dict[str, Any]:
    """Return Plotly error bars around `mean`, from `low` to `high`, in the colour of `style`."""
    distances = {"array": np.atleast_1d(high - mean), "arrayminus": np.atleast_1d(mean - low)}
    return distances | {"thickness": 1.2, "width": 0, "color": style["line"]["color"]}


def add_reference_line(figure: go.Figure, panel: int, y: float, text: str) -> None:
    """Draw a dashed line at `y` across `panel` of `figure`, labelled with `text` above the panel."""
    axis = "y" if panel == 1 else f"y{panel}"
    figure.add_shape(type="line", x0=0, x1=1, xref="paper", y0=y, y1=y, yref=axis, line=REFERENCE_LINE)
    figure.add_annotation(
        make_heading("", 1, f"{axis} domain", x=1), text=f"- - {text}", xanchor="right", font=NOTE_FONT
    )


def add_time_markers(figure: go.Figure, hours: Mapping[str, float], last_hour: float) -> None:
    """Draw a labelled vertical line in `figure` for each name and hour in `hours`; the axis ends at `last_hour`."""
    dotted_line = REFERENCE_LINE | {"dash": "dot"}
    for row, (name, hour) in enumerate(hours.items(), 1):
        figure.add_shape(type="line", x0=hour, x1=hour, y0=0, y1=1, yref="paper", line=dotted_line, layer="below")
        is_late, text = hour > last_hour / 2, escape_label(truncate_middle(name, 20))
        figure.add_annotation(
            **{"text": f"{text} ↓" if is_late else f"↓ {text}", "showarrow": False, "font": NOTE_FONT},
            **{"x": hour, "xanchor": "right" if is_late else "left", "xshift": 6 if is_late else -6},
            **{"y": 1, "yref": "paper", "yanchor": "bottom", "yshift": NOTE_PIXELS * row},
        )
    figure.layout.margin.t += NOTE_PIXELS * len(hours)


def share_y_range(figure: go.Figure, panels: Sequence[int], min_top: float = 0) -> None:
    """Give the `panels` of `figure` one y range, which covers their data and reaches at least `min_top`."""
    axes = ["y" if panel == 1 else f"y{panel}" for panel in panels]
    max_value = max(np.nanmax(trace.y, initial=0) for trace in figure.data if trace.yaxis in axes)
    top = 1.05 * max(max_value, min_top, 5)
    figure.update_layout({f"yaxis{panel}": {"range": [-0.02 * top, top]} for panel in panels})


def create_grouped_bars(
    groups: Mapping[str, Sequence[Bar]], styles: Mapping[str, TraceStyle], x_title: str
) -> go.Figure:
    """Return a horizontal bar chart of `groups` (bars by heading), coloured by `styles` and labelled in place."""
    bars = [bar for group in groups.values() for bar in group]
    y_positions, headings, y_pixels = [], [], 0.0
    for name, group in groups.items():
        y_pixels += HEADING_PIXELS
        headings.append(make_heading(name, y_pixels, "y"))
        y_positions += [y_pixels + BAR_PIXELS * (row + 0.5) for row in range(len(group))]
        y_pixels += BAR_PIXELS * len(group)
    is_unbounded = [isinf(bar.length) for bar in bars]
    max_length = max([bar.length for bar in bars if np.isfinite(bar.length)], default=0) or 1
    max_length *= UNBOUNDED_BAR_RATIO if any(is_unbounded) else 1
    lengths = [min(bar.length, max_length) for bar in bars]
    suffixes = {policy: f" · {name}" for policy, name in abbreviate_names(styles, 22).items() if len(styles) > 1}
    colours = [styles[bar.policy]["line"]["color"] if bar.policy else MUTED_COLOUR for bar in bars]
    figure = create_figure(
        int(y_pixels) + 60,
        annotations=headings,
        meta=TEXT_ROWS_META,
        showlegend=False,
        xaxis={"title": x_title, "range": [0, 1.02 * max_length]},
        yaxis={"range": [y_pixels + 4, 10], "visible": False},
    )
    return figure.add_bar(
        x=lengths,
        y=y_positions,
        width=BAR_PIXELS - 2,
        orientation="h",
        marker_color=colours,
        marker_pattern={
            "shape": ["/" * unbounded for unbounded in is_unbounded],
            "fillmode": "overlay",
            "fgopacity": 0.25,
        },
        text=[escape_label(bar.text + suffixes.get(bar.policy or "", "")) for bar in bars],
        hovertext=[escape_label(f"{bar.policy or 'All'}: {bar.text}", MAX_LINE_CHARACTERS) for bar in bars],
        hoverinfo="text",
        textposition=["inside" if length > max_length / 2 else "outside" for length in lengths],
        insidetextfont={"color": ["white" if sum(hex_to_rgb(colour)) < 350 else "black" for colour in colours]},
        **{
            "textfont": {"size": 11, "color": TEXT_COLOUR},
            "textangle": 0,
            "constraintext": "none",
            "cliponaxis": False,
        },
    )
