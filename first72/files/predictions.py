"""Reads the geotagger's tables: training photos, query photos, predictions and ground truth."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from first72.errors import InputError
from first72.files.cells import normalise_ids
from first72.files.columns import (
    AXIS_NAMES,
    TRUTH_QUALIFIERS,
    Column,
    make_axis_aliases,
    make_missing_column_error,
    make_optional_column,
)
from first72.files.mediaeval import YFCC_23_COLUMNS, YFCC_25_COLUMNS, detect_headerless_columns
from first72.files.tables import HeadingOverrides, TableSource, get_source_label, parse_heading_overrides, read_chunks
from first72.files.yfcc import decode_yfcc_rows

PREDICTION_QUALIFIERS = ("predicted", "pred", "prediction", "estimated", "est", "estimate", "guess", "hat")
USER_ALIASES = ("user", "owner", "poster", "author", "uploader", "photographer", "creator", "account")
PHOTO_ALIASES = ("image_id", "img_id", "image", "img", "task_id", "task", "id", "hash", "filename", "file")
PHOTO_COLUMN = Column("photo", "id", PHOTO_ALIASES, required=False)
USER_AND_TEXT_COLUMNS = [
    make_optional_column("user", "id", *map("_".join, product(USER_ALIASES, ("id", "nsid", "", "name")))),
    make_optional_column("tags", "text", "user_tags", "tag", "keywords", "hashtags"),
    make_optional_column("title", "text", "caption", "text"),
]
METADATA_COLUMNS = [
    *USER_AND_TEXT_COLUMNS,
    make_optional_column("town", "text", "city"),
    make_optional_column("place_id", "text", "woeid", "place_code", "town_id", "city_id"),
    *(make_optional_column(name, "text") for name in ("district", "continent", "hash")),
    make_optional_column("country", "text", "country_code", "country_name", "#country"),
    make_optional_column("concepts", "text", "concept", "autotags"),
]
POSITION_COLUMNS = [
    make_optional_column(prefix + axis, axis, *make_axis_aliases(axis, words))
    for (prefix, words), axis in product(
        [("true_", TRUTH_QUALIFIERS), ("predicted_", PREDICTION_QUALIFIERS), ("", ())], AXIS_NAMES
    )
]
TAGGED_PHOTO_COLUMNS = [
    replace(PHOTO_COLUMN, blank_ok=True),
    *USER_AND_TEXT_COLUMNS,
    *(make_optional_column(axis, axis, f"true_{axis}") for axis in AXIS_NAMES),
]


def _read_photo_chunks(
    source: TableSource, columns: Sequence[Column], names: HeadingOverrides, **options: Any
) -> Iterator[pd.DataFrame]:
    """Yield `columns` of `source` in chunks, recognising headerless formats and decoding YFCC100M rows."""
    for chunk in read_chunks(source, columns, names, header=detect_headerless_columns, **options):
        chunk = decode_yfcc_rows(chunk) if tuple(chunk.attrs["header"]) in (YFCC_23_COLUMNS, YFCC_25_COLUMNS) else chunk
        chunk = chunk.rename(columns={"hash": "photo"}) if "photo" not in chunk else chunk
        yield chunk.assign(user=normalise_ids(chunk["user"])) if "user" in chunk else chunk


def read_tagged_chunks(source: TableSource, names: HeadingOverrides, placed: bool) -> Iterator[pd.DataFrame]:
    """Yield chunks of `source` with tags or title, and any photo, user, lat, lon; if `placed`, only with lat, lon."""
    # The same overrides apply to the training and the query table, so ignore the columns that this one does not need.
    ignored = ("photo",) if placed else AXIS_NAMES
    heading_overrides = {
        name: heading for name, heading in parse_heading_overrides(names).items() if name not in ignored
    }
    columns = [replace(column, required=placed and column.name in AXIS_NAMES) for column in TAGGED_PHOTO_COLUMNS]
    for chunk in _read_photo_chunks(source, columns, heading_overrides):
        if "tags" not in chunk and "title" not in chunk:
            raise make_missing_column_error(get_source_label(source), "tags", chunk.attrs["header"])
        yield chunk[chunk["lat"].notna()] if placed else chunk


def ensure_photo_ids(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with a `photo` column, numbered from 1 if it has none."""
    return table if "photo" in table else table.assign(photo=np.arange(1, len(table) + 1))


def read_positions(
    source: TableSource, prefixes: Sequence[str], names: HeadingOverrides = None, keep_others: bool = False
) -> pd.DataFrame:
    """Return the photos in `source` with a position for each of `prefixes` ("true_", "predicted_"), and metadata.

    Plain lat and lon supply the position that has no prefixed columns. `keep_others` adds the unrecognised columns.
    """
    table = pd.concat(
        _read_photo_chunks(source, [PHOTO_COLUMN, *POSITION_COLUMNS, *METADATA_COLUMNS], names, keep_others=keep_others)
    )
    for prefix in sorted(prefixes):
        if prefix + "lat" not in table and prefix + "lon" not in table:
            table = table.rename(columns={axis: prefix + axis for axis in AXIS_NAMES})
    label, required_names = get_source_label(source), [prefix + axis for prefix in prefixes for axis in AXIS_NAMES]
    if "predicted_lat" in table and "true_" in prefixes and "true_lat" not in table and "true_lon" not in table:
        hint = "Add the columns true_lat and true_lon, or give the true positions with --truth."
        raise InputError(f"{label} has one position per photo, and scoring takes two. {hint}")
    if missing_names := [name for name in required_names if name not in table]:
        raise make_missing_column_error(
            label, missing_names[0] if len(prefixes) > 1 else missing_names[0][-3:], table.attrs["header"]
        )
    recognised_names = {column.name for column in (PHOTO_COLUMN, *POSITION_COLUMNS, *METADATA_COLUMNS)}
    table = table.assign(
        **{name: _infer_column_type(table[name], source) for name in table if name not in recognised_names}
    )
    return table.drop(
        columns=[column.name for column in POSITION_COLUMNS if column.name not in required_names], errors="ignore"
    )


def _infer_column_type(text: pd.Series, source: TableSource) -> Any:
    """Return the unrecognised column `text` with its dtype in the DataFrame `source`, else numeric if possible."""
    if isinstance(source, pd.DataFrame) and list(source).count(text.name) == 1:
        return source[text.name].array
    numbers = pd.to_numeric(text, errors="coerce")
    return text if text.str.match(r"0\d").any() or (numbers.isna() & (text != "")).any() else numbers
