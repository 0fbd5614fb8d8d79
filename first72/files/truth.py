"""Reads ground-truth positions."""

import pandas as pd

from first72.errors import InputError
from first72.files.answer_columns import PHOTO_ALIASES, PLANAR_COLUMNS
from first72.files.columns import (
    AXIS_NAMES,
    TRUTH_QUALIFIERS,
    Column,
    make_axis_aliases,
    make_missing_column_error,
    make_optional_column,
)
from first72.files.photo_table import reject_rows
from first72.files.tables import HeadingOverrides, TableSource, get_source_label, read_table

POSITION_COLUMNS = [
    make_optional_column(axis, axis, preferred=make_axis_aliases(axis, TRUTH_QUALIFIERS)) for axis in AXIS_NAMES
]
TRUTH_COLUMNS = [Column("photo", "id", [*PHOTO_ALIASES, "id"]), *POSITION_COLUMNS, *PLANAR_COLUMNS]


def read_truth(source: TableSource, names: HeadingOverrides = None) -> pd.DataFrame:
    """Return photo, and lat, lon or x, y or x, for each photo with a position in `source`. File ids are text."""
    table, label = read_table(source, TRUTH_COLUMNS, names), get_source_label(source)
    axes = ["x", "y"] if "y" in table else ["x"]
    axes = ["lat", "lon"] if "lat" in table or "lon" in table or "x" not in table else axes
    if missing_axes := [axis for axis in axes if axis not in table]:
        raise make_missing_column_error(label, missing_axes[0], table.attrs["header"])
    table = table[["photo", *axes]].dropna().drop_duplicates()
    if axes == ["lat", "lon"]:
        table = table[table[axes].any(axis=1)]  # a camera without a fix writes 0, 0
    reject_rows(label, table, table["photo"].duplicated(), "photo", "has two different positions.")
    if table.empty and not isinstance(source, pd.DataFrame):
        raise InputError(f"{label} has no photo with a position.")
    return table
