"""Figures of a geotagging evaluation's breakdowns, with systems overlaid."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from first72.errors import make_unknown_name_error
from first72.report.charts import make_error_bars
from first72.report.theme import assign_styles, create_figure, escape_label

BREAKDOWN_TITLES = {
    "terms": "Terms per photo",
    "place_entropy": "Place entropy of the town's name",
    "country": "Precision in the country",
    "concept": "Precision on the concept",
}
MAX_TOWNS = 500


def breakdown_figure(kind: str, tables: Mapping[str, pd.DataFrame]) -> go.Figure:
    """Plot one breakdown of a geotagging evaluation, with the systems overlaid.

    Args:
        kind: "terms", "place_entropy", "country" or "concept".
        tables: `Evaluation.breakdowns[kind]` by system name.

    Returns:
        A Plotly figure.

    Raises:
        InputError: If `kind` is unknown.
    """
    if kind not in BREAKDOWN_TITLES:
        raise make_unknown_name_error("breakdown", kind, BREAKDOWN_TITLES)
    figure = create_figure()
    for system, style in assign_styles(tables).items():
        figure.add_trace(
            {"terms": _make_terms_trace, "place_entropy": _make_entropy_trace}.get(kind, _make_histogram_trace)(
                tables[system], style
            )
        )
    percent_axis = {"tickformat": ".0%", "rangemode": "tozero"}
    if kind in ("terms", "place_entropy"):
        figure.update_yaxes(title="Precision", **percent_axis)
    else:
        figure.update_xaxes(range=[0, 1], **percent_axis).update_yaxes(
            title="Countries" if kind == "country" else "Concepts"
        )
    if kind == "terms":
        bins = pd.concat(tables.values()).sort_values("fewest_terms")["terms"].unique()
        figure.update_xaxes(type="category", categoryarray=list(bins))
    return figure.update_xaxes(title=BREAKDOWN_TITLES[kind]).update_layout(showlegend=len(tables) > 1)


def _make_point_data(table: pd.DataFrame, names: pd.Series) -> dict:
    """Return the y values and hover text of a trace of `table`, whose rows are labelled `names`."""
    text = [f"{escape_label(name)}: {photos:,} photos" for name, photos in zip(names, table["photos"], strict=True)]
    return {"y": table["precision"], "text": text, "hovertemplate": "%{text}<br>%{y:.1%}<extra></extra>"}


def _make_terms_trace(table: pd.DataFrame, style: dict) -> go.Scatter:
    """Return a line trace in `style` of the precision in `table` against the number of terms."""
    error_bars = make_error_bars(style, table["precision"], table["low"], table["high"])
    points = _make_point_data(table, table["terms"] + " terms")
    return go.Scatter(x=table["terms"], error_y=error_bars, mode="lines+markers", **points, **style)


def _make_entropy_trace(table: pd.DataFrame, style: dict) -> go.Scatter:
    """Return a bubble trace in `style` of precision against place entropy, for the largest towns in `table`."""
    table = table.nlargest(MAX_TOWNS, "photos")
    marker = style["marker"] | {"size": 5 + 15 * np.sqrt(table["photos"] / table["photos"].max()), "opacity": 0.6}
    return go.Scatter(
        x=table["entropy"], mode="markers", name=style["name"], marker=marker, **_make_point_data(table, table["town"])
    )


def _make_histogram_trace(table: pd.DataFrame, style: dict) -> go.Bar:
    """Return a histogram trace in `style` of the precisions in `table`."""
    counts, edges = np.histogram(table["precision"], bins=np.arange(11) / 10)
    text = [f"{low:.0%} to {low + 0.1:.0%}" for low in edges[:-1]]
    hover = {"hovertext": text, "hovertemplate": "%{hovertext}: %{y}<extra></extra>"}
    return go.Bar(x=edges[:-1] + 0.05, y=counts, name=style["name"], marker_color=style["marker"]["color"], **hover)
