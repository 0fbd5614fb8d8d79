"""The paper's figures, and the output directory of `reproduce --out`."""

from pathlib import Path

import pandas as pd
import plotly.graph_objects as go

from first72.files.write import write_table
from first72.report.page import Page, PageSection, write_page
from first72.report.theme import TraceStyle, assign_styles, create_figure
from first72.studies.paper.reproduce import FIGURES, TARGET_ERROR, Reproduction

_AXIS_TITLES = {
    "error": "mean error",
    "sigma_error": "sigma error",
    "photos": "photos",
    "redundancy": "answers per photo",
}
_DIMENSION_LABELS = frozendict({1: "on the line", 2: "on the plane"})


def build_figures(result: Reproduction) -> dict[str, go.Figure]:
    """Return the figures of `result` by title."""
    tables = [table for table in (result.means, result.curves) if table is not None]
    figures_by_title, styles = {}, _assign_method_styles(pd.concat(tables)["method"])
    for measure in ("error",) if result.figure == "budget" else ("error", "sigma_error"):
        for dimensions, means in result.means.groupby("dimensions"):
            title = f"{_AXIS_TITLES[measure].capitalize()} {_DIMENSION_LABELS[dimensions]}"
            x = "redundancy" if result.figure == "budget" else "photos"
            figures_by_title[title] = (
                _plot_lines(means, x, measure, styles) if means[x].nunique() > 1 else _plot_bars(means, measure, styles)
            )
    if result.curves is not None:
        for volunteer in range(3):
            curves = result.curves[result.curves["volunteer"] == volunteer]
            figures_by_title[f"Volunteer {volunteer}'s true and learnt sigma"] = _plot_sigma_curves(curves, styles)
    return figures_by_title


def _assign_method_styles(methods: pd.Series) -> dict[str, TraceStyle]:
    """Return the style of each of `methods`: dotted for random assignment and solid otherwise, as in the paper."""
    styles = assign_styles(methods.unique())
    for method, style in styles.items():
        style["line"]["dash"] = "solid" if "kshot" in method or method in ("adaptive", "truth") else "dot"
    return styles


def _make_confidence_bars(rows: pd.DataFrame, measure: str) -> dict:
    """Return 95% error bars from the standard errors in `rows`, visible only if `measure` is "error"."""
    return {"array": 1.96 * rows["standard_error"], "visible": measure == "error", "thickness": 1, "width": 3}


def _plot_lines(means: pd.DataFrame, x: str, measure: str, styles: dict[str, TraceStyle]) -> go.Figure:
    """Plot the column `measure` of `means` against the column `x` on log axes, with a line per method."""
    figure = create_figure(500)
    for method, rows in means[means[measure] > 0].groupby("method", sort=False):
        figure.add_scatter(x=rows[x], y=rows[measure], error_y=_make_confidence_bars(rows, measure), **styles[method])
    if x == "redundancy":
        figure.add_hline(TARGET_ERROR, line={"color": "#999999", "width": 1})
    figure.update_xaxes(title=_AXIS_TITLES[x], type="log", tickvals=means[x].unique())
    return figure.update_yaxes(title=_AXIS_TITLES[measure], type="log", dtick="D2", tickformat=".1~g")


def _plot_bars(means: pd.DataFrame, measure: str, styles: dict[str, TraceStyle]) -> go.Figure:
    """Plot the column `measure` of `means`, with a bar per method."""
    colours = [styles[method]["line"]["color"] for method in means["method"]]
    bars = go.Bar(
        y=means["method"], x=means[measure], error_x=_make_confidence_bars(means, measure), marker_color=colours
    )
    figure = create_figure().add_trace(bars.update(orientation="h")).update_yaxes(autorange="reversed", ticksuffix=" ")
    return figure.update_xaxes(title=_AXIS_TITLES[measure])


def _plot_sigma_curves(curves: pd.DataFrame, styles: dict[str, TraceStyle]) -> go.Figure:
    """Plot sigma against position from `curves`, with a line per method."""
    figure = create_figure()
    for method, rows in curves.groupby("method", sort=False):
        figure.add_scatter(x=rows["x"], y=rows["sigma"], mode="lines", **styles[method])
    return figure.update_xaxes(title="place").update_yaxes(title="sigma", rangemode="tozero")


def list_reproduction_paths(directory: Path, figure: str) -> list[Path]:
    """Return every path in `directory` that `write_reproduction` may write for the figure named `figure`."""
    return [directory / f"{figure}{suffix}" for suffix in (".html", ".csv", "_runs.csv", "_sigmas.csv")]


def write_reproduction(result: Reproduction, directory: Path) -> Path:
    """Write the tables and the page of `result` to `directory`, and return the page's path."""
    page_path, *table_paths = list_reproduction_paths(directory, result.figure)
    description = (
        f"The setting of Ballester et al. 2023: means over {result.runs['seed'].nunique()} populations, with 95 % "
        "intervals. The oracle assigns at random and knows the true sigmas. A number after a name is greediness."
    )
    sections = [PageSection(title, figure=figure) for title, figure in build_figures(result).items()]
    write_page(Page("reproduce", FIGURES[result.figure].title, paragraphs=[description], sections=sections), page_path)
    for path, table in zip(table_paths, (result.means, result.runs, result.curves), strict=True):
        if table is not None:
            write_table(table, path)
    return page_path
