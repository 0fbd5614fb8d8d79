"""Conversion of a shift table's times to hours since the scenario's start."""

from datetime import date, datetime, timedelta, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from first72.errors import InputError
from first72.files.cells import Cells, format_cell, to_numbers
from first72.files.columns import Column
from first72.files.times import to_times

TIME_COLUMNS = ("start", "end")
HOURS_PATTERN = r"[+-]?\d{0,4}(?:[.,]\d*)?"  # more digits mean a serial date or Unix time
HHMM_PATTERN = r"(?:[01]?\d|2[0-4])?[0-5]\d|0"  # a spreadsheet drops the leading zeros
NEXT_DAY_PATTERN = r"^(?:2[4-9]|3\d)(?=:)"
TIME_OF_DAY_PATTERN = r"(?i)\d{1,2}(?:[:.h](?:\d\d)?){0,2} ?(?:[ap]m)?"


def convert_to_hours(sheet: pd.DataFrame, label: str, start: datetime | None, hours: float) -> pd.DataFrame:
    """Return `sheet` with `start_hour` and `end_hour` counted from `start`, for a run of `hours`.

    A naive time is in its row's zone, or else in that of `start`. Errors name `label`.
    """
    sheet = _add_hour_columns(sheet, label, start, hours)
    start_hours, end_hours = sheet["start_hour"], sheet["end_hour"]
    if len(sheet) and not ((end_hours > 0) & (start_hours < hours)).any():
        origin = f"start, {start:%Y-%m-%d %H:%M %Z}" if start else "hour 0"
        raise InputError(f"{label} has no shift in the {hours:g} hours from {origin}.")
    return sheet


def _add_hour_columns(sheet: pd.DataFrame, label: str, start: datetime | None, hours: float) -> pd.DataFrame:
    """Return the result of `convert_to_hours`, without checking that a shift is inside the run."""
    if all(f"{column}_hour" in sheet for column in TIME_COLUMNS):
        return sheet
    sheet = sheet.rename(columns={f"{column}_hour": column for column in TIME_COLUMNS if column not in sheet})
    if not all(column in sheet for column in TIME_COLUMNS):
        raise InputError(f"{label} needs the columns start and end. Map other headings in crowd.shift_columns.")
    sheet = sheet.assign(**{column: sheet[column].map(format_time_cell) for column in TIME_COLUMNS})
    texts = pd.concat([sheet[column] for column in TIME_COLUMNS]).astype(object)
    # 1600 is a time of day beside 0800, or beside a date if as an hour it would be after the run.
    if texts.str.fullmatch(HHMM_PATTERN).all() and (
        texts.str.fullmatch(r"0\d{3}").any() or ("date" in sheet and texts.astype(int).max() > np.clip(hours, 100, 500))
    ):
        clock_times = {
            column: sheet[column].map(lambda text: f"{int(text) / 100:.2f}".replace(".", ":"))
            for column in TIME_COLUMNS
        }
        sheet = sheet.assign(**clock_times)
    cells = {name: Cells(label, name, sheet[name]) for name in (*TIME_COLUMNS, "date", "zone") if name in sheet}
    is_numeric = _get_text(cells["start"]).head(1).str.fullmatch(HOURS_PATTERN).all()
    if is_numeric and ("date" not in sheet or (pd.to_numeric(sheet["end"], errors="coerce") > 24).any()):
        hour_column = Column("hour", "number", low=0)
        return sheet.assign(
            **{f"{column}_hour": to_numbers(cells[column], hour_column, set()) for column in TIME_COLUMNS}
        )
    if start is None:
        raise InputError(
            f"{label} has clock times, so the scenario needs the time of hour 0, "
            'as in --set start="2030-10-30 06:00 Europe/Rome".'
        )
    start_hours, end_hours = _parse_hours(cells, start)
    cells["end"].reject_rows(end_hours < start_hours, "{} is before the shift's start.")
    return sheet.assign(start_hour=start_hours.clip(min=0), end_hour=end_hours.clip(min=0))


def format_time_cell(value: Any) -> str:
    """Return the cell `value` as text. A workbook stores 24:00 and later as a duration, or as a date in 1900."""
    if isinstance(value, date) and value.year <= 1900:
        value = timedelta(days=1) + (pd.Timestamp(value) - pd.Timestamp(value).normalize())
    if isinstance(value, timedelta):
        return "{}:{:02}".format(*divmod(round(value / timedelta(minutes=1)), 60))
    return format_cell(value)


def _get_text(cells: Cells) -> pd.Series:
    return pd.Series(cells.to_strings(), index=cells.values.index, dtype=object)


def _parse_hours(cells: dict[str, Cells], start: datetime) -> Any:
    """Return the start and end hours of `cells`, in the day-month order that puts them nearest to `start`."""
    candidates, errors = [], []
    for day_first in (True, False):
        try:
            times = _parse_times(cells, start.tzinfo, day_first)
            candidates.append(np.array([(time - start) / pd.Timedelta(hours=1) for time in times]))
        except InputError as error:
            errors.append(error)
    if not candidates:
        raise min(errors, key=lambda error: "another order" in str(error))
    return min(candidates, key=lambda candidate: np.abs(candidate).sum())


def _parse_times(cells: dict[str, Cells], zone: tzinfo | None, day_first: bool) -> tuple[pd.Series, pd.Series]:
    """Return the start and end times of `cells`, parsed with `day_first` and the default `zone`."""
    zones = _get_text(cells["zone"]) if "zone" in cells else pd.Series("", cells["start"].values.index)
    if "zone" in cells:
        cells["zone"].reject_rows(
            ~zones.isin(["", *available_timezones()]), "{} is not a zone such as Europe/Rome or UTC."
        )

    def parse_column(column: str, day: pd.Series | None) -> pd.Series:
        """Parse the times in `column`, taking the date from `day` where a cell has none."""
        text = _get_text(cells[column])
        is_time_only = text.str.fullmatch(TIME_OF_DAY_PATTERN)
        if day is None:
            cells[column].reject_rows(
                is_time_only, "{} has no date. Write it like 2030-10-30 08:00, or add a column date."
            )
        else:
            clock = text.str.replace(r"[.h]", ":", regex=True).str.replace(r"^(\d+):?$", r"\1:00", regex=True)
            is_next_day = clock.str.match(NEXT_DAY_PATTERN)
            dates = (day + pd.to_timedelta(is_next_day.astype(int), "D")).dt.strftime("%Y-%m-%d ")
            clock = clock.str.replace(NEXT_DAY_PATTERN, lambda hour: f"{int(hour[0]) - 24:02}", regex=True)
            text = text.mask(is_time_only, dates + clock)
        parts = [
            to_times(
                Cells(cells[column].label, column, zone_text), False, day_first, ZoneInfo(str(name)) if name else zone
            )
            for name, zone_text in text.groupby(zones)
        ]
        return pd.concat(parts).reindex(text.index)

    needs_date = "date" in cells and _get_text(cells["start"]).str.fullmatch(TIME_OF_DAY_PATTERN).any()
    day = to_times(cells["date"], False, day_first) if needs_date else None
    start_times = parse_column("start", day)
    day = to_times(cells["start"], False, day_first) if day is None else day
    end_times = parse_column("end", day)
    # A night shift ends on the next day.
    return start_times, end_times.mask(end_times < start_times, parse_column("end", day + pd.Timedelta(days=1)))
