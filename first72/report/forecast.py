"""The page of a forecast: the observed history and fan charts of the simulated continuations."""

from collections.abc import Mapping
from pathlib import Path

import plotly.graph_objects as go

from first72.report.charts import add_line, add_time_markers, create_stacked_figure
from first72.report.page import Page, PageSection, Table, TableCell, write_page
from first72.report.theme import TEXT_COLOUR, assign_styles
from first72.studies.forecast.result import Forecast, QuantileRange

HISTORY_LABEL = "so far"
OUTPUT_TITLES = frozendict({"pins": "Pins so far", "backlog": "Photos waiting"})
INPUT_TITLES = frozendict({"answers": "Answers so far", "posted": "Photos posted so far"})
COLUMNS = {"pins": "Pins", "backlog": "Waiting", "answers": "Answers", "clear_hour": "Backlog clears at hour"}
FAN_CAPTION = (
    "The dark line is what has happened. After it come the middle future and a band that holds 8 in 10 of them."
)
RANGES_CAPTION = "The small figures are the range that holds 8 in 10 futures."
FOOTER = (
    "The futures are simulated, and know of no event that the scenario lacks. A pin is a photo's location, sent to "
    "responders; right and wrong ones both count here. Each look at a photo gives an answer. The backlog is the photos "
    "that are neither pinned nor given up, and is clear once it stays under a twentieth of those posted."
)


def write_forecast(forecast: Forecast, path: str | Path) -> None:
    """Write the page of `forecast` to `path`."""
    summary = forecast.summary
    rows = [
        [
            TableCell(_format_crowd_label(int(added))),
            *(_make_range_cell(quantiles[name], summary["last_hour"]) for name in COLUMNS),
        ]
        for added, quantiles in {0: summary, **summary["add"]}.items()
    ]
    sections = [
        PageSection("Pins and backlog", FAN_CAPTION, _plot_fan_chart(forecast, OUTPUT_TITLES)),
        PageSection(f"At hour {forecast.until:g}", RANGES_CAPTION, tables=[Table(["Crowd", *COLUMNS.values()], rows)]),
        PageSection("Answers and photos", FAN_CAPTION, _plot_fan_chart(forecast, INPUT_TITLES)),
    ]
    status, *predictions = forecast.sentences
    title = f"Forecast from hour {forecast.at:.3g}"
    write_page(
        Page(
            "forecast", title, " ".join(predictions[:2]), [status, *predictions[2:]], sections, forecast.notes, FOOTER
        ),
        path,
    )


def _format_crowd_label(added_count: int) -> str:
    """Return the label of the forecast with `added_count` additional volunteers."""
    return f"with {added_count:,} more" if added_count else "as it is going"


def _make_range_cell(quantiles: QuantileRange, last_hour: float) -> TableCell:
    """Return a cell with the median and range in `quantiles`, where None means later than `last_hour`."""
    low, median, high = (f"not by {last_hour:g}" if value is None else f"{value:,.0f}" for value in quantiles.values())
    return TableCell(median, "" if low == high else f"{low} to {high}".replace("to not", "or not"))


def _plot_fan_chart(forecast: Forecast, titles: Mapping[str, str]) -> go.Figure:
    """Return a fan chart of `forecast`, with a panel for each metric and title in `titles`."""
    figure, past = create_stacked_figure(list(titles.values()), "Hours since the start"), forecast.past
    styles = assign_styles([*map(_format_crowd_label, forecast.futures), HISTORY_LABEL], {HISTORY_LABEL: TEXT_COLOUR})
    styles[HISTORY_LABEL]["line"]["dash"] = "solid"
    timelines = forecast.timeline.rename(columns={"median": "mean"}).groupby(["added", "metric"])
    for panel, (metric, title) in enumerate(titles.items(), 1):
        hover_template = f"Hour %{{x:.1f}}<br>{title}: %{{y:,.0f}}"
        add_line(figure, panel, past.index, past[metric].to_frame("mean"), styles[HISTORY_LABEL], hover_template)
        for added in [0] if metric == "posted" else forecast.futures:
            add_line(
                figure,
                panel,
                forecast.hours,
                timelines.get_group((added, metric)),
                styles[_format_crowd_label(added)],
                hover_template,
            )
    add_time_markers(figure, {"now": forecast.at, f"hour {forecast.until:g}": forecast.until}, forecast.hours[-1])
    return figure.update_xaxes(range=[0, forecast.hours[-1]])
