"""The page of a calibration: the real activation against simulated ones."""

from pathlib import Path

import pandas as pd
import plotly.graph_objects as go

from first72.report.charts import add_line, create_stacked_figure
from first72.report.formatting import format_count
from first72.report.inputs import build_inputs_section
from first72.report.page import Page, PageSection, write_page
from first72.report.theme import COLOURS, TEXT_COLOUR, assign_styles
from first72.studies.calibrate.calibration import Calibration

REAL, SIMULATED = "real", "simulated: mean and range"
STYLES = assign_styles([REAL, SIMULATED], {REAL: TEXT_COLOUR, SIMULATED: COLOURS[0]})
CUMULATIVE_TITLES = frozendict({"arrival_hour": "Volunteers so far", "answer_hour": "Answers so far"})
# By measure: the section title, the counted unit and the x-axis title.
DISTRIBUTION_LABELS = {
    "visit_minutes": ("Length of a visit", "Visits", "Minutes"),
    "task_seconds": ("Time for a task", "Tasks", "Seconds"),
    "answers_each": ("Answers per volunteer", "Volunteers", "Answers"),
    "clicks_apart_km": ("Distance between two clicks on one photo", "Pairs of clicks", "Kilometres"),
    "click_error_km": ("Distance from a click to the truth", "Clicks", "Kilometres"),
}
CAPTION = (
    "The fit is good where the real line stays near the band. The simulated crowds never run out of photos, "
    "and are measured in the same way as the real one."
)


def write_calibration(calibration: Calibration, path: str | Path, source: str = "the answers") -> None:
    """Write the page of `calibration` to `path`; `source` names the answers in its title."""
    curves = dict(iter(calibration.curves.groupby("measure")))
    sections = []
    if panels := {name: curves[measure] for measure, name in CUMULATIVE_TITLES.items() if measure in curves}:
        figure = _plot_curves(panels, "Hours since the start", ",.0f")
        sections.append(PageSection("The activation, real and simulated", CAPTION, figure))
    for measure, (title, unit_name, x_title) in DISTRIBUTION_LABELS.items():
        if measure in curves:
            figure = _plot_curves({f"{unit_name} up to this size": curves[measure]}, x_title, ".0%")
            figure.update_xaxes(type="log", dtick=1, tickformat=",~g", minor={"showgrid": True, "dtick": "D2"})
            sections.append(PageSection(title, "" if sections else CAPTION, figure.update_yaxes(tickformat=".0%")))
    sections.append(build_inputs_section(calibration.scenario))
    title = f"A scenario fitted to {source}"
    write_page(
        Page("calibrate", title, summarize_calibration(calibration), sections=sections, warnings=calibration.notes),
        path,
    )


def summarize_calibration(calibration: Calibration) -> str:
    """Return a few sentences that summarize the statistics of `calibration`."""
    summary = calibration.summary
    volunteers_text = format_count(summary["volunteers"], "volunteer")
    sentences = {
        "answers": f"{volunteers_text} gave {format_count(summary['answers'], 'answer')}.",
        "visits": "The median visit took {median_visit_minutes:,.2f} minutes, and {return_rate:.0%} came back.",
        "median_task_seconds": "The median volunteer took {median_task_seconds:,g} seconds for a task.",
        "median_sigma_km": "The median sigma is {median_sigma_km:,g} km.",
        "blunder_rate": "The mean blunder rate is {blunder_rate:.1%}.",
        "offset_km": "On a typical photo, everyone is off together by {offset_km:,g} km per axis.",
    }
    return " ".join(sentence.format(**summary) for name, sentence in sentences.items() if summary[name] is not None)


def _plot_curves(panels: dict[str, pd.DataFrame], x_title: str, spec: str) -> go.Figure:
    """Plot real against simulated curves for `panels` (curves by title), with y values in the format `spec`."""
    figure = create_stacked_figure(list(panels), x_title)
    for panel, (name, rows) in enumerate(panels.items(), 1):
        hover_template = f"{x_title}: %{{x:,.3~r}}<br>{name}: %{{y:{spec}}}"
        add_line(
            figure, panel, rows["x"], rows[["real"]].rename(columns={"real": "mean"}), STYLES[REAL], hover_template
        )
        add_line(figure, panel, rows["x"], rows, STYLES[SIMULATED], hover_template)
    return figure
