"""The sections of a shift plan: staffing against photo arrivals, and the shift sheet."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from first72.report.charts import add_reference_line, create_stacked_figure
from first72.report.formatting import format_number
from first72.report.page import PageSection, Table, TableCell
from first72.report.theme import MUTED_COLOUR, assign_styles
from first72.studies.shifts.clock import format_clock_times
from first72.studies.shifts.result import Shifts

TICK_COUNT = 3  # date labels that fit a phone's width


def build_shifts_sections(shifts: Shifts) -> dict[str, PageSection | None]:
    """Return the sections of `shifts` by name; the sheet is None if the target is unreachable."""
    sheet = _build_sheet_section(shifts) if shifts.has_sheet else None
    roster = None if shifts.target_share else _build_roster_section(shifts)
    return {"shifts": _build_staffing_section(shifts), "roster": roster, "sheet": sheet}


def _build_staffing_section(shifts: Shifts) -> PageSection:
    """Return the section that plots the photo rate and the staffing of each shift in `shifts`."""
    sheet = shifts.sheet
    figure = create_stacked_figure(["Photos posted per hour", "People on shift"], "Time at the disaster")
    duration_hours = sheet["end_hour"] - sheet["start_hour"]
    colour = assign_styles([shifts.policy])[shifts.policy]["line"]["color"]
    panels = [(sheet["photos"] / duration_hours, MUTED_COLOUR, "photos an hour"), (sheet["people"], colour, "on shift")]
    for panel, (heights, colour, unit) in enumerate(panels, 1):
        figure.add_bar(
            x=sheet["start_hour"] + duration_hours / 2,
            y=heights,
            width=0.94 * duration_hours,
            yaxis=f"y{panel}",
            marker_color=colour,
            customdata=sheet["start"],
            hovertemplate=f"From %{{customdata}}: %{{y:,.0f}} {unit}<extra></extra>",
        )
    caption = "Each bar is a period with the same people. Photos are a mean over simulated activations."
    tick_hours = (np.arange(TICK_COUNT) + 0.5) * shifts.scenario.hours / TICK_COUNT
    tick_labels = [re.sub(r",? (?=\d\d:)", "<br>", time) for time in format_clock_times(shifts.scenario, tick_hours)]
    figure.update_xaxes(tickvals=tick_hours, ticktext=tick_labels, tickangle=0)
    if shifts.flat_people:
        add_reference_line(figure, 2, shifts.flat_people, f"even staffing: {shifts.flat_people:,}")
        figure.update_layout(yaxis2_range=[0, 1.05 * max(shifts.flat_people, *sheet["people"])])
    elif shifts.limit:
        caption += " These shifts are about the best, and still miss the share."
    return PageSection("People against photos", caption, figure.update_layout(showlegend=False))


def _format_period(shifts: Shifts, row: Mapping[Any, Any]) -> TableCell:
    """Return a cell with the times of `row` at the disaster, and a note with those in each zone of `shifts`."""
    periods = [
        f"{row[start]} to {row[start.replace('start', 'end', 1)].rpartition(' ')[2]}" for start in shifts.start_columns
    ]
    cities = [re.sub(r"^start (.*/)?", "", start).replace("_", " ") for start in shifts.start_columns]
    return TableCell(
        periods[0], "; ".join(f"{city}: {period}" for city, period in zip(cities[1:], periods[1:], strict=True))
    )


def _format_time_heading(shifts: Shifts) -> str:
    """Return the heading of the time column of `shifts`, which names the disaster's zone."""
    return f"Time in {shifts.scenario.start.tzinfo}" if shifts.scenario.start else "Time at the disaster"


def _build_roster_section(shifts: Shifts) -> PageSection:
    """Return the section that lists the shifts of each person in `shifts`."""
    rows = [[TableCell(row["volunteer"]), _format_period(shifts, row)] for row in shifts.roster.to_dict("records")]
    caption = "Each shift keeps to the person's availability, maximum hours and rest."
    return PageSection("The roster", caption, tables=[Table(["Volunteer", _format_time_heading(shifts)], rows)])


def _build_sheet_section(shifts: Shifts) -> PageSection:
    """Return the section that tabulates the people and photos of each period in `shifts`."""
    rows = [
        [_format_period(shifts, row), *(TableCell(format_number(row[count])) for count in ("people", "photos"))]
        for row in shifts.sheet.to_dict("records")
    ]
    caption = "Everyone is assumed to work their whole shift, so add for breaks and for people who do not come."
    return PageSection(
        "The shift sheet", caption, tables=[Table([_format_time_heading(shifts), "People", "Photos"], rows)]
    )
