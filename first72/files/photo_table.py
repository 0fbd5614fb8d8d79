"""The schema of photo tables, shared by scenarios, the live service and forecasts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from first72 import limits
from first72.errors import InputError
from first72.files.addresses import quote_value
from first72.files.answer_columns import PHOTO_ALIASES
from first72.files.columns import Column, make_optional_column
from first72.files.tables import HeadingOverrides, TableSource, get_source_label, read_table

TRUE_VALUES = ("true", "yes", "y", "t", "1", "x")
FALSE_VALUES = ("false", "no", "n", "f", "0", "")
IMAGE_ALIASES = (
    "image_url",
    "photo_url",
    "media_url",
    "image_link",
    "url",
    "link",
    "SourceFile",
    "file",
    "filename",
    "path",
)
AMBIGUOUS_ID_ALIASES = ("image", "task")  # not ids in a table whose `image` column is read
POSTED_ALIASES = ("posted_at", "time", "timestamp", "created_at", "created", "uploaded_at", "datetime", "date")
PHOTO_SCHEMA = frozendict(
    (column.name, column)
    for column in (
        Column("photo", "id", ("id", *AMBIGUOUS_ID_ALIASES, "image_id", "task_id")),
        # The id in a table that is joined to an answer table, which therefore has that table's aliases.
        Column("posted_photo", "id", ("photo", "photo_id", *PHOTO_ALIASES, "id")),
        Column("hour", "number", ("hours", "posted_hour"), low=0, high=limits.MAX_HOURS),
        Column("posted", "raw", POSTED_ALIASES),
        make_optional_column("image", "text", *IMAGE_ALIASES),
        make_optional_column("text", "text", "caption", "description", "title"),
        Column("priority", "number", blank_ok=True, low=0, high=1e6),
        Column("difficulty", "number", low=0, high=1e6),
        make_optional_column("original", "id"),
        make_optional_column("duplicate_of", "id"),
        *(
            make_optional_column(name, "text")
            for name in ("kind", "known", "town", "district", "place_id", "user", "tags", "concepts")
        ),
        *(
            make_optional_column(prefix + axis, axis)
            for prefix in ("", "hint_", "twin_", "guess_")
            for axis in ("lat", "lon")
        ),
        *(Column(name, "number", blank_ok=True, low=0, high=1) for name in ("twin_share", "guess_confidence")),
    )
)


def select_photo_columns(required_names: Sequence[str], optional_names: Sequence[str]) -> list[Column]:
    """Return the columns of `PHOTO_SCHEMA` in `required_names`, which a table must have, and in `optional_names`."""
    names = [*required_names, *optional_names]
    excluded_aliases = AMBIGUOUS_ID_ALIASES if "image" in names else ()
    return [
        replace(
            PHOTO_SCHEMA[name],
            required=name in required_names,
            aliases=[alias for alias in PHOTO_SCHEMA[name].aliases if alias not in excluded_aliases],
        )
        for name in names
    ]


def read_photo_table(
    source: TableSource,
    columns: Sequence[Column],
    headings: HeadingOverrides = None,
    max_rows: int | None = None,
    known_by_default: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """Read and validate those `columns` that `source` has. `headings` maps column names to the user's headings.

    Return the table as `read_table` does, with `known` as booleans and a blank `priority` as 1. A blank `known` is
    `known_by_default` in a row with a position, and otherwise false.
    """
    photos = read_table(source, columns, headings, max_rows=max_rows or limits.MAX_PHOTOS, **options)
    label = get_source_label(source)
    check_coordinate_pairs(label, photos)
    if "known" in photos:
        values = photos["known"].str.lower().str.replace(r"[.,]0$", "", regex=True)
        reject_rows(label, photos, ~values.isin(TRUE_VALUES + FALSE_VALUES), "known", "should be true or false.")
        photos["known"] = values.isin(TRUE_VALUES)
        if known_by_default and "lat" in photos:
            photos["known"] |= (values == "") & photos["lat"].notna()
    if "priority" in photos:
        photos["priority"] = photos["priority"].fillna(1.0)
    return photos


def check_coordinate_pairs(label: str, table: pd.DataFrame) -> None:
    """Raise InputError, naming the source `label`, if `table` has only one of a position's two columns."""
    for name in map(str, table):
        counterpart = name[:-3] + ("lon" if name.endswith("lat") else "lat")
        if name.endswith(("lat", "lon")) and counterpart not in table:
            raise InputError(f"{label} has the column {name}, but not {counterpart}.")


def reject_rows(label: object, table: pd.DataFrame, is_invalid: Any, column: str, problem: str) -> None:
    """Raise InputError for the first row of `table` where `is_invalid`, quoting `label`, `column` and `problem`."""
    if np.any(is_invalid):
        index = int(np.argmax(is_invalid))
        raise InputError(
            f"{label}, row {table.index[index]}: {column} {quote_value(table[column].iloc[index])} {problem}"
        )
