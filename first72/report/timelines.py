"""Time series over the hours of the activation."""

from collections.abc import Mapping
from itertools import islice

import plotly.graph_objects as go

from first72.report.charts import add_line, add_time_markers, create_stacked_figure, share_y_range
from first72.report.data import ReportData
from first72.report.page import PageSection

MAX_EVENT_MARKERS, MAX_BANDS = 6, 5
PIN_TITLES = frozendict(right="Right pins so far", fresh="Of those, fresh", wrong="Wrong pins so far")


def build_pins_section(data: ReportData) -> PageSection:
    """Return the section that plots the cumulative right, fresh and wrong pins in `data`."""
    titles = {metric: PIN_TITLES[metric] for metric in data.filter_metrics(PIN_TITLES)}
    figure = _plot_timelines(data, titles)
    share_y_range(figure, range(1, len(titles) + 1))
    caption = "The panels have one scale, and in the last, higher is worse"
    return PageSection("Right and wrong pins, hour by hour", caption + data.band_note, figure)


def build_backlog_section(data: ReportData) -> PageSection:
    """Return the section that plots the backlog and the volunteers online in `data`."""
    figure = _plot_timelines(data, {"backlog": "Photos waiting", "online": "People online"})
    for panel in (1, 2):
        share_y_range(figure, [panel])
    caption = "Where the upper line climbs, photos come in faster than the people online can pin them or give them up"
    return PageSection("Backlog and people online", caption + data.band_note, figure)


def _plot_timelines(data: ReportData, titles: Mapping[str, str]) -> go.Figure:
    """Plot the timelines in `data`, with a panel for each metric and title in `titles`."""
    figure, hours = create_stacked_figure(list(titles.values()), "Hours since the disaster"), data.scenario.hours
    timelines = data.timelines.groupby(["policy", "metric"])
    for panel, (metric, title) in enumerate(titles.items(), 1):
        for policy, style in data.styles.items():
            rows = timelines.get_group((policy, metric))
            # Many overlapping bands are unreadable, and `online` is the same under every policy.
            if policy != data.lead_policy and (metric == "online" or len(data.styles) > MAX_BANDS):
                rows = rows[["hour", "mean"]]
            add_line(figure, panel, rows["hour"], rows, style, f"Hour %{{x}}<br>{title}: %{{y:,.0f}}")
    events = {title: event.hour for title, event in data.scenario.settings.events.items() if event.hour <= hours}
    add_time_markers(figure, dict(islice(events.items(), MAX_EVENT_MARKERS)), hours)
    return figure.update_xaxes(range=[0, hours], dtick=12 if 36 <= hours <= 96 else None)
