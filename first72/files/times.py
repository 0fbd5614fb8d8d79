"""Parses a column of dates and times, in any common format, to UTC."""

import warnings
from datetime import datetime, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from first72.files.cells import MISSING_VALUES, Cells

DAY_MONTH_REGEX = r"^(?:[A-Za-z]+,? )?(\d{1,2})([/.-]) ?(\d{1,2})[/.-] ?\d{2}"
ZONE_NAME_REGEX = r"(?<= )[A-Z]{2,4}T\b"
ZONE_SUFFIX_REGEX = (
    rf"\d:?\d\d(?:[.,]\d+)?(?: ?[AaPp][Mm])? ?(?:Z|UTC|[+-]\d\d?(?::?\d\d)?\b(?!-))|{ZONE_NAME_REGEX}|^\d{{9}}"
)
# A number's magnitude determines its unit: spreadsheet serial days, or Unix time in s, ms, µs or ns.
SERIAL_DAY_RANGE, UNIX_EPOCH_SERIAL_DAY = (2e4, 8e4), 25569
UNIX_SECONDS_RANGE = (1e8, 1e10)
UTC_DTYPE = "datetime64[us, UTC]"


def convert_unix_seconds(seconds: pd.Series) -> pd.Series:
    """Return the Unix times `seconds` as UTC timestamps."""
    return pd.to_datetime((seconds * 1e6).round(), unit="us", utc=True).astype(UTC_DTYPE)


def to_times(
    cells: Cells, blank_ok: bool = True, day_first: bool | None = None, zone: tzinfo | None = None
) -> pd.Series:
    """Return `cells` as UTC timestamps. Naive times are in `zone` or UTC; `day_first` resolves 01/02/2030."""
    if cells.values.dtype.kind == "M" and zone is None:
        times = pd.to_datetime(cells.values, utc=True).astype(UTC_DTYPE)
    else:
        text = pd.Series(cells.to_strings(), dtype=object)
        # Reject short text such as 2030, although ISO 8601 allows it.
        times = _parse_datetimes(text.where(np.fromiter(map(len, text.tolist()), int) >= 6), format="ISO8601")
        if len(non_iso_text := text[times.isna() & (text != "")]):
            numbers = pd.to_numeric(non_iso_text.str.replace(",", "."), errors="coerce")
            times = times.fillna(_parse_numeric_times(numbers)).fillna(
                _parse_non_iso_times(non_iso_text[numbers.isna()], cells, day_first)
            )
            is_invalid = times.isna() & ~text.str.lower().isin(MISSING_VALUES)
            cells.reject_rows(is_invalid, "{} is not a date and time. Write it like 2030-03-01 14:05:00+01:00.")
        if zone is not None:
            local_times = times.dt.tz_localize(None).dt.tz_localize(zone, np.ones(len(times), bool), "shift_forward")
            times = times.where(text.str.contains(ZONE_SUFFIX_REGEX), local_times.astype(UTC_DTYPE))
    if not blank_ok:
        cells.reject_rows(times.isna(), "is empty.")
    return times.set_axis(cells.values.index)


def _parse_datetimes(text: pd.Series, **options: object) -> pd.Series:
    """Return `text` parsed by `pd.to_datetime` with `options` to UTC, with NaT where it fails."""
    with warnings.catch_warnings(action="ignore"):
        return pd.to_datetime(text, utc=True, errors="coerce", **options).astype(UTC_DTYPE)


def _parse_numeric_times(numbers: pd.Series) -> pd.Series:
    """Return `numbers`, spreadsheet serial days or Unix times in any unit, as UTC timestamps; else NaT."""
    seconds = ((numbers - UNIX_EPOCH_SERIAL_DAY) * 86400).where(numbers.between(*SERIAL_DAY_RANGE))
    for units_per_second in (1, 1e3, 1e6, 1e9):
        seconds = seconds.mask((numbers / units_per_second).between(*UNIX_SECONDS_RANGE), numbers / units_per_second)
    return convert_unix_seconds(seconds.round(3))


@cache
def _get_zone_offsets() -> dict[str, str]:
    """Return the UTC offset of each unambiguous zone abbreviation, and of PST, CST and CDT as in RFC 5322."""
    times = (datetime(2024, month, 1, tzinfo=ZoneInfo(zone)) for zone in available_timezones() for month in (1, 7))
    names = pd.DataFrame({(f"{time:%Z}", f"{time:%z}") for time in times}).drop_duplicates(0, keep=False)
    return dict(names.to_numpy()) | {"PST": "-0800", "CST": "-0600", "CDT": "-0500"}


def _parse_non_iso_times(text: pd.Series, cells: Cells, day_first: bool | None) -> pd.Series:
    """Return `text`, the non-ISO dates among `cells`, in UTC. `day_first` is inferred if it is None."""
    # pd.to_datetime defaults a missing date to today, reads GMT+2 as UTC−2, and rejects zone names such as PDT.
    text = text[text.str.contains(r"\d{4}|\d[/.-]\w+[/.-]\d\d")]
    text = text.str.replace(r"(?:GMT|UTC)(?=[+-])| \(.*\)$", "", regex=True)
    text = text.str.replace(ZONE_NAME_REGEX, lambda name: _get_zone_offsets().get(name[0], "unclear zone"), regex=True)
    parts = text.str.extract(DAY_MONTH_REGEX).dropna()
    first, second = (parts[group].astype(int).reindex(range(len(cells.values)), fill_value=0) for group in (0, 2))
    if day_first is None:
        day_first = bool((first > 12).any() or (parts[1] == ".").any())
        hint = "Write dates like 2030-03-01, or pass --day-first or --month-first."
        if not day_first and not (second > 12).any():
            cells.reject_rows(first != second, f"{{}} could have the day or the month first. {hint}")
    cells.reject_rows((second if day_first else first) > 12, "{} has its day and month in another order than expected.")
    times = pd.Series(pd.NaT, index=text.index, dtype=UTC_DTYPE)
    # Try one format inferred from the first cell, which is a hundred times as fast as inference per cell.
    for date_format in (None, "mixed"):
        for rows, is_day_first in ((parts.index, day_first), (text.index.difference(parts.index), False)):
            times = times.fillna(
                _parse_datetimes(text[rows][times[rows].isna()], format=date_format, dayfirst=is_day_first)
            )
    return times
