"""Reads a model's guesses."""

import pandas as pd

from first72.files.answer_columns import PHOTO_ALIASES
from first72.files.columns import AXIS_NAMES, Column, make_axis_aliases
from first72.files.photo_table import reject_rows
from first72.files.predictions import PREDICTION_QUALIFIERS
from first72.files.tables import TableSource, get_source_label, read_table

GUESS_COLUMNS = [
    Column("photo", "id", [*PHOTO_ALIASES, "id"]),
    *(
        Column(axis, axis, blank_ok=True, preferred=make_axis_aliases(axis, PREDICTION_QUALIFIERS))
        for axis in AXIS_NAMES
    ),
    Column("confidence", "number", required=False, blank_ok=True, low=0, high=1, preferred=["guess_confidence"]),
]


def read_guesses(source: TableSource) -> pd.DataFrame:
    """Return photo, lat, lon and confidence (NaN if not stated) for each photo with a guess in `source`."""
    table = read_table(source, GUESS_COLUMNS).reindex(columns=[column.name for column in GUESS_COLUMNS])
    table = table.dropna(subset=list(AXIS_NAMES)).drop_duplicates()
    reject_rows(get_source_label(source), table, table["photo"].duplicated(), "photo", "has two different guesses.")
    return table
