"""Reads a crowd's answers, from a plain table or a platform's export."""

import re
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from first72.errors import InputError
from first72.files.addresses import pseudonymise_ids
from first72.files.answer_columns import (
    ANSWER_COLUMNS,
    DURATION_COLUMN,
    HINT_COLUMNS,
    IDENTITY_COLUMNS,
    TIME_COLUMNS,
    AnswerExport,
)
from first72.files.cells import Cells, normalise_ids, to_numbers, to_text, warn_of_similar_ids
from first72.files.clicks import CLICK_HEADING_PATTERN, read_clicks
from first72.files.tables import HeadingOverrides, TableSource, get_source_label, parse_heading_overrides, read_table
from first72.files.text import logger
from first72.files.times import convert_unix_seconds, to_times
from first72.geo import Ints

ROUNDED_ID_PATTERN = re.compile(r"^\d[.,]\d{1,5}E\+\d\d$", re.MULTILINE)
NULL_VOLUNTEER_IDS = ["", "-", "N/A", "NaN", "nan", "NULL", "null", "None", "\\N"]
NULL_VOLUNTEER_IDS += ["anonymous", "Anonymous", "AnonymousUser"]
IP_HEADING_PATTERN = re.compile(r"(?<![a-z])ip(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class AnswerTable:
    """Parsed answers, with the count of source rows by outcome.

    `table` has photo, volunteer, and lat, lon or x, y or x, which are NaN for "cannot place". Text ids are categorical.
    In `counts`, `rows` is the sum of `used`, `cannot_place`, `repeats`, `no_photo` and `no_volunteer`.
    `headings` maps each column name to the heading that it was read from.
    """

    table: pd.DataFrame
    counts: dict[str, int]
    headings: dict[str, str] = field(default_factory=dict)


def read_answers(
    source: TableSource, names: HeadingOverrides = None, *, activity: bool = False, day_first: bool | None = None
) -> AnswerTable:
    """Read the last answer of each volunteer to each photo from `source`, with IP addresses pseudonymised.

    `names` maps column names to headings, and `day_first` resolves ambiguous dates. A row without a volunteer id counts
    as a distinct volunteer's, or with `activity` is dropped.
    With `activity`, photos are optional and either positions or times suffice. The table then has `end` (UTC), and
    `start`, `seconds`, `hint_lat` and `hint_lon` if available, and keeps superseded answers, flagged in `repeat`.
    """
    heading_overrides = {
        "end" if name == "time" else name: heading for name, heading in parse_heading_overrides(names).items()
    }
    columns = [column for column in ANSWER_COLUMNS if not ("x" in heading_overrides and column.name in ("lat", "lon"))]
    read_columns = partial(read_table, source, columns + HINT_COLUMNS * activity, heading_overrides)
    raw = read_columns(keep_others=CLICK_HEADING_PATTERN)
    read_all_columns = partial(read_columns, keep_others=True)
    export = AnswerExport(get_source_label(source), raw, raw.attrs["headings"], raw.attrs["header"], read_all_columns)
    raw.attrs = {}  # pandas deep-copies attrs in every operation
    if activity and "photo" not in raw:
        raw["photo"] = np.arange(len(raw))
    clicks = read_clicks(export, is_explicit="lat" in heading_overrides, required=not activity)
    photos = _to_categorical(export.get_cells("photo"))
    volunteers = _read_volunteer_ids(export)
    no_photo, no_volunteer = _is_null_id(photos, ["", "-"]), _is_null_id(volunteers, NULL_VOLUNTEER_IDS)
    if volunteers.dtype == "category":
        warn_of_similar_ids(export.label, volunteers.cat.categories.difference(NULL_VOLUNTEER_IDS, sort=False))
    if no_volunteer.any() and not activity:
        logger.warning(
            f"{export.label}: each row without a volunteer ({no_volunteer.sum():,}) counts as another person's."
        )
        distinct_ids = normalise_ids(volunteers).mask(no_volunteer, [f"unnamed row {row}" for row in range(len(raw))])
        volunteers = pseudonymise_ids(distinct_ids, no_volunteer).astype("category")
        no_volunteer = np.zeros_like(no_volunteer)
    table = pd.DataFrame({"photo": photos, "volunteer": volunteers} | clicks, copy=False)
    if activity and (_has_times(export) or not clicks):
        table = table.assign(**_parse_task_times(export, day_first))
    if len(table) and (no_photo | no_volunteer).all():
        raise InputError(f"{export.label}: no row names both a photo and a volunteer. Check the column mapping.")
    is_repeat = _find_superseded_rows(export, table, ~(no_photo | no_volunteer), day_first)
    is_kept = ~(no_photo | no_volunteer | is_repeat)
    is_unplaced = is_kept & (np.isnan(next(iter(clicks.values()))) if clicks else False)
    outcome_masks = {"used": is_kept & ~is_unplaced, "cannot_place": is_unplaced, "repeats": is_repeat}
    outcome_masks |= {"no_photo": no_photo, "no_volunteer": no_volunteer & ~no_photo}
    counts = {"rows": len(table)} | {outcome: int(np.count_nonzero(mask)) for outcome, mask in outcome_masks.items()}
    if activity:
        hints = {column.name: raw[column.name].to_numpy() for column in HINT_COLUMNS if column.name in raw}
        table, is_kept = _add_durations(table.assign(repeat=is_repeat, **hints)), is_kept | is_repeat
    return AnswerTable(table if is_kept.all() else table[is_kept], counts, export.headings)


def _is_null_id(ids: pd.Series, null_values: list[str]) -> Any:
    """Return a mask of the `ids` that are NaN or one of `null_values`."""
    return (ids.isna() | ids.isin(null_values) if ids.dtype == "category" else ids.isna()).to_numpy()


def _to_categorical(cells: Cells) -> pd.Series:
    """Return the ids in `cells`, as categorical if they are text, so that they are hashed once."""
    ids = cells.values
    if ids.dtype.kind != "O" or ids.dtype == "category":
        return ids
    codes, unique_ids = pd.factorize(np.asarray(ids))
    if rounded_id := ROUNDED_ID_PATTERN.search("\n".join(map(str, unique_ids))):
        message = "{} is a long id that a spreadsheet has rounded, so several may be one. Use the original export."
        cells.reject_rows(ids == rounded_id[0], message)
    categories = pd.Index(unique_ids, dtype=ids.dtype, tupleize_cols=False)
    return pd.Series(pd.Categorical.from_codes(codes, categories), index=ids.index)


def _read_volunteer_ids(export: AnswerExport) -> pd.Series:
    """Return each row's volunteer id, from the first non-null identity column of `export`, pseudonymised."""
    identity_columns = [column for column in IDENTITY_COLUMNS if column.name in export.raw] or IDENTITY_COLUMNS[:1]
    cells = {column: export.get_cells(column.name) for column in identity_columns}
    address_columns = [
        column for column in cells if column.name == "address" or IP_HEADING_PATTERN.search(cells[column].header)
    ]
    first_cells = cells[identity_columns[0]]
    if len(cells) == 1 and not address_columns and not export.is_pybossa:
        if (single_ids := _to_categorical(first_cells)).dtype != "category":
            return single_ids
        return single_ids.cat.rename_categories(pseudonymise_ids(single_ids.cat.categories.to_series()).tolist())
    ids, is_address = np.full(len(export.raw), "", dtype=object), np.zeros(len(export.raw), dtype=bool)
    for column in identity_columns:
        text = to_text(cells[column], column)
        if column.name == "external_uid":
            text = text.mask(text.isin(set(ids[~is_address]) - {""}), "external-" + text)
        # R writes NA for a missing id. If no other identity column is filled, NA is kept as a literal id.
        is_missing = pd.Series(ids, dtype=object).isin([*NULL_VOLUNTEER_IDS, "NA"]).to_numpy()
        is_fallback = is_missing & ~text.isin(NULL_VOLUNTEER_IDS).to_numpy()
        ids[is_fallback], is_address[is_fallback] = text.to_numpy()[is_fallback], column in address_columns
    pseudonymised_ids = pseudonymise_ids(pd.Series(ids, index=export.raw.index, dtype=str), is_address)
    return _to_categorical(replace(first_cells, values=pseudonymised_ids))


def _has_times(export: AnswerExport) -> bool:
    return any(column.name in export.raw for column in TIME_COLUMNS)


def _parse_time_column(export: AnswerExport, name: str, day_first: bool | None) -> pd.Series | None:
    """Return the column `name` ("start" or "end") of `export` in UTC, or None. Simulated hours count from 1970."""
    if f"{name}_hour" in (raw := export.raw):
        return convert_unix_seconds(raw[f"{name}_hour"] * 3600)
    if name not in raw and not (name == "end" and "date" in raw):
        return None
    cells = export.get_cells(name if name in raw else "date")
    if name in raw and "date" in raw and cells.map_text(lambda text: bool(re.match(r"\d\d?:\d\d", text)), bool).any():
        days = export.get_cells("date").map_text(lambda text: text.removesuffix(" 00:00:00") + " ")
        cells = replace(cells, values=pd.Series(days + cells.map_text(str), index=raw.index))
    return to_times(cells, day_first=day_first)


def _parse_task_times(export: AnswerExport, day_first: bool | None) -> dict[str, pd.Series]:
    """Return the `end` times of `export` and, if given or derivable from a duration, the `start` times."""
    start, end = _parse_time_column(export, "start", day_first), _parse_time_column(export, "end", day_first)
    if start is not None and end is not None:
        return {"start": start, "end": end}
    if (end := start if end is None else end) is None:
        raise export.make_missing_error("time")
    if "seconds" not in export.raw:
        return {"end": end}
    seconds = to_numbers(export.get_cells("seconds"), replace(DURATION_COLUMN, kind="number", low=0, high=1e7), set())
    return {"start": end - pd.to_timedelta(seconds, unit="s").as_unit("us"), "end": end}


def _add_durations(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with each duration in `seconds`. A task starts no earlier than its volunteer's previous answer."""
    if "start" not in table:
        return table
    # Platforms preload the next task, or repeat the start of the visit in each of its rows. A batch shares its end.
    sorted_table = table.reset_index(drop=True).sort_values("end", kind="stable")
    previous_end = sorted_table.groupby("volunteer")["end"].shift().sort_index().set_axis(table.index)
    table["start"] = table["start"].mask((previous_end > table["start"]) & (previous_end < table["end"]), previous_end)
    seconds = (table["end"] - table["start"]).dt.total_seconds()
    return table.assign(seconds=seconds.where(seconds >= 0))


def _encode_ids(ids: pd.Series) -> Ints:
    """Return non-negative integer codes for `ids`, equal where the ids are. Small integers skip hashing."""
    values = np.asarray(ids.cat.codes.astype(int) + 1 if ids.dtype == "category" else ids)
    is_small = values.dtype.kind in "iu" and len(values) and values.min() >= 0 and values.max() < 2**31
    return values.astype(np.int64, copy=False) if is_small else pd.factorize(values)[0] + 1


def _compute_sort_keys(export: AnswerExport, day_first: bool | None) -> Any:
    """Return keys that sort the rows of `export` by end time, or else keep their order."""
    if not _has_times(export):
        return np.arange(len(export.raw))
    if "end" in export.raw and (numbers := pd.to_numeric(export.raw["end"], errors="coerce")).notna().all():
        return numbers.to_numpy()
    return _parse_task_times(export, day_first)["end"].dt.tz_localize(None).to_numpy().view(np.int64)


def _find_superseded_rows(export: AnswerExport, table: pd.DataFrame, is_valid: Any, day_first: bool | None) -> Any:
    """Return a mask of the rows of `table`, among `is_valid`, that a later answer to the same photo supersedes."""
    volunteer_codes = _encode_ids(table["volunteer"])
    pair_codes = _encode_ids(table["photo"]) * (volunteer_codes.max(initial=0) + 1) + volunteer_codes
    pair_codes = pair_codes.astype(np.int32) if pair_codes.max(initial=0) < 2**31 else pair_codes  # sorts twice as fast
    sorted_codes = np.sort(pair_codes if is_valid.all() else pair_codes[is_valid])
    is_repeat = np.zeros(len(table), dtype=bool)
    if len(duplicate_codes := sorted_codes[1:][sorted_codes[1:] == sorted_codes[:-1]]):
        rows = np.flatnonzero(np.isin(pair_codes, duplicate_codes))
        try:
            sort_keys = _compute_sort_keys(replace(export, raw=export.raw.iloc[rows]), day_first)
        except InputError:  # the other rows may disambiguate the order of day and month
            sort_keys = _compute_sort_keys(export, day_first)[rows]
        rows = rows[np.argsort(sort_keys, kind="stable")]
        is_repeat[rows] = pd.Series(pair_codes[rows]).duplicated(keep="last")
    return is_repeat
