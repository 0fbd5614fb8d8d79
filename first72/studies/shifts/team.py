"""Reads a team file: the names, groups, hour limits and availability of the people to schedule."""

import re
from dataclasses import dataclass, replace
from math import ceil, inf
from pathlib import Path

import numpy as np
import pandas as pd

from first72.errors import InputError, make_unknown_name_error
from first72.files.addresses import quote_value
from first72.files.cells import Cells
from first72.files.columns import Column, make_optional_column
from first72.files.tables import get_source_label, read_table
from first72.scenarios.inputs import SHIFT_COLUMNS
from first72.scenarios.scenario import Scenario
from first72.scenarios.shift_sheet import TIME_OF_DAY_PATTERN, convert_to_hours, format_time_cell

MAX_TEAM_ROWS = 20_000
ORIGIN_OFFSET_HOURS = 96
EXTRA_ALIASES = frozendict(
    start=("available_from", "available_start", "availability_start", "earliest"),
    end=("available_until", "available_to", "available_end", "availability_end", "latest"),
)
TEAM_COLUMNS = (
    Column("name", "text", ("full_name", "your_name", "volunteer_name", "volunteer", "person", "id", "email")),
    make_optional_column("availability", "text", "available", "available_times", "times"),
    Column("max_hours", "number", ("maximum_hours",), required=False, blank_ok=True, low=0),
    *(
        replace(column, aliases=(*column.aliases, *EXTRA_ALIASES.get(column.name, ())), blank_ok=True)
        for column in SHIFT_COLUMNS[1:]
    ),
)
# An unread heading of this form probably restricts availability, so ignoring it would give a wrong roster.
AVAILABILITY_HEADING = re.compile(
    r"(?i)avail|\d[:/.-]\d|\b(from|until|morning|afternoon|evening|night|day \d|(mon|tues?|wed(nes)?|thu(rs)?|fri"
    r"|sat(ur)?|sun)(day)?)s?\b"
)
ALWAYS_PATTERN = r"(?i)|any ?(time)?|always|all( day)?|yes"
RANGE_PATTERN = r"(?i)^(.+?)(?:\s+(?:-|to|until)\s+|\s*[–—]\s*|(?<!\d{4})-(?=[^-]*$))(.+)$"


@dataclass(frozen=True)
class Team:
    """The people of a team file."""

    people: pd.DataFrame  # volunteer, max_hours (NaN if unset) and, if the scenario has several, group
    windows: pd.DataFrame  # person (a row index of `people`), start_hour and end_hour; windows may overlap
    notes: list[str]


def read_team(source: str | Path | pd.DataFrame, scenario: Scenario) -> Team:
    """Return the team in `source`, with availability in the hours of `scenario`. A person may have several rows."""
    label, notes = get_source_label(source), []
    table = read_table(source, TEAM_COLUMNS, max_rows=MAX_TEAM_ROWS)
    if table.empty:
        raise InputError(f"{label} lists no people.")
    unread = [heading for heading in table.attrs["header"] if heading not in ("", *table.attrs["headings"].values())]
    if restrictions := [heading for heading in unread if AVAILABILITY_HEADING.search(heading.replace("_", " "))]:
        raise InputError(
            f"{label}: the column {quote_value(restrictions[0])} looks like availability, but is not read. Remove it, "
            "or give each period a row with the columns from and until, as in 08:00 or 2030-10-30 08:00."
        )
    if unread:
        notes.append(f"These columns of the team file are not used: {', '.join(map(quote_value, unread))}.")
    table["person"] = pd.factorize(table["name"].str.casefold().str.split().str.join(" "))[0]
    rows_by_person = table.replace({"group": {"": None}}).groupby("person")
    people = pd.DataFrame({"volunteer": rows_by_person["name"].first()})
    people["max_hours"] = rows_by_person["max_hours"].min() if "max_hours" in table else np.nan
    if listed := scenario.inputs.get("crowd.file"):
        is_unlisted = ~people["volunteer"].isin(listed.content["volunteer"])
        names = Cells(
            label, table.attrs["headings"]["name"], people["volunteer"].set_axis(table.drop_duplicates("person").index)
        )
        names.reject_rows(is_unlisted, "{} is not in crowd.file, which gives this scenario's skills.")
    elif "group" in table and len(scenario.groups) > 1:
        people["group"] = _resolve_groups(rows_by_person["group"].first(), people, scenario, label)
    elif "group" in table and table["group"].nunique() > 1:
        notes.append("The scenario has one group, so all groups of the team file are simulated alike.")
    return Team(people.reset_index(drop=True), _read_windows(table, scenario, label), notes)


def _resolve_groups(names: pd.Series, people: pd.DataFrame, scenario: Scenario, label: str) -> pd.Series:
    """Return the group `names` of `people` as spelt in `scenario`. Errors name `label`."""
    groups = names.fillna("").str.casefold().map({name.casefold(): name for name in scenario.groups})
    for person in groups.index[groups.isna()]:
        error = make_unknown_name_error("group", names.fillna("")[person], scenario.groups)
        raise InputError(f"{label}, {quote_value(people['volunteer'][person])}: {error}")
    return groups


def _read_windows(table: pd.DataFrame, scenario: Scenario, label: str) -> pd.DataFrame:
    """Return the availability in `table` as hours of `scenario`. A blank start or end is unbounded."""
    if {"start_hour", "end_hour"} & set(table):
        bounds = table.reindex(columns=["person", "start_hour", "end_hour"])
        bounds = bounds.fillna({"start_hour": 0, "end_hour": scenario.hours})
        end_cells = Cells(label, "end_hour", bounds["end_hour"])
        end_cells.reject_rows(bounds["end_hour"] < bounds["start_hour"], "{} is before start_hour.")
        return bounds
    cells = table.reindex(columns=["availability", "start", "end", "date", "zone"])
    rows = _split_ranges(cells.astype(object).map(format_time_cell).assign(person=table["person"]), label)
    rows[["start", "end"]] = rows[["start", "end"]].replace(r"^([01]\d|2[0-4])([0-5]\d)$", r"\1:\2", regex=True)
    is_unbounded = (rows[["start", "end", "date"]] == "").all(axis=1)
    windows = [rows[is_unbounded].assign(start_hour=0.0, end_hour=scenario.hours)]
    rows = rows[~is_unbounded]
    for column in ("start", "end"):
        Cells(label, column, rows[column]).reject_rows(
            rows[column].str.fullmatch(r"\d{1,4}(\.0)?") & (rows["date"] == ""),
            "{} is ambiguous. Write a clock time such as 08:00, or name the columns start_hour and end_hour.",
        )
    is_clock = rows[["start", "end"]].map(lambda text: bool(re.fullmatch(TIME_OF_DAY_PATTERN, text or "0"))).all(axis=1)
    clock_rows = rows[is_clock].replace({"start": {"": "00:00"}, "end": {"": "24:00"}})
    first_day = pd.Timestamp(scenario.start or 0).tz_localize(None) - pd.Timedelta(days=2)
    days = pd.date_range(first_day, periods=ceil(scenario.hours / 24) + 4).strftime("%Y-%m-%d").tolist()
    clock_rows = clock_rows.assign(date=[[date] if date else days for date in clock_rows["date"]]).explode("date")
    dated_rows = rows[~is_clock].drop(columns="date").replace({"start": {"": days[0]}, "end": {"": days[-1]}})
    windows += [_convert_periods(periods, scenario, label) for periods in (clock_rows, dated_rows) if len(periods)]
    return pd.concat(windows)[["person", "start_hour", "end_hour"]]


def _convert_periods(periods: pd.DataFrame, scenario: Scenario, label: str) -> pd.DataFrame:
    """Return `periods` with their hours in `scenario`. Their index holds row numbers of `label`, which may repeat."""
    # An earlier origin keeps the days before the run valid.
    origin = scenario.start and pd.Timestamp(scenario.start) - pd.Timedelta(hours=ORIGIN_OFFSET_HOURS)
    try:
        windows = convert_to_hours(periods.reset_index(drop=True), label, origin, inf)
    except InputError:  # raise it again from a batch with unique row numbers, so that it names the right row
        for _, batch in periods.groupby(periods.groupby(level=0).cumcount().to_numpy()):
            convert_to_hours(batch, label, origin, inf)
        raise
    windows[["start_hour", "end_hour"]] -= ORIGIN_OFFSET_HOURS
    return windows


def _split_ranges(rows: pd.DataFrame, label: str) -> pd.DataFrame:
    """Return `rows` with a start and an end for each range in `availability`, as in "08:00-12:00; 18:00-22:00"."""
    rows = rows.assign(availability=rows["availability"].str.split(r"\s*(?:[;,\n]|\band\b)\s*")).explode("availability")
    ranges = rows["availability"].str.extract(RANGE_PATTERN)
    Cells(label, "availability", rows["availability"]).reject_rows(
        ranges[0].isna() & ~rows["availability"].str.fullmatch(ALWAYS_PATTERN),
        "{} is not a period such as 08:00-16:00. Leave the cell blank for any time.",
    )
    ranges = ranges.replace(r"^(\d\d?)$", r"\1:00", regex=True)
    return rows.assign(start=ranges[0].fillna(rows["start"]), end=ranges[1].fillna(rows["end"]))
