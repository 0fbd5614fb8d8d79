"""Reads CSV, TSV and other delimited text."""

import csv
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from io import BytesIO
from itertools import chain, islice
from typing import Any, TextIO

import numpy as np
import pandas as pd

from first72.errors import InputError
from first72.files.columns import ReadRequest
from first72.files.layout import CHUNK_ROW_COUNT, HEAD_ROW_COUNT, Row, Sheet, TableLayout, detect_layout

Dialect = dict[str, Any]  # keyword arguments common to csv.reader and pd.read_csv
HEAD_CHARACTER_COUNT = 2**20
MAX_CELL_CHARACTERS = 2**26
# The last lines are parsed row by row, because they may be a footer.
TAIL_LINE_COUNT = 100
DUMP_TAB_THRESHOLD = 10
END_OF_ROW_SENTINEL = -987654321


def open_delimited_sheet(text: TextIO, request: ReadRequest) -> Sheet:
    """Return the sheet in `text`, split at the delimiter whose header matches the most columns of `request`."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    lines = text.read(HEAD_CHARACTER_COUNT).split("\n", HEAD_ROW_COUNT)[:HEAD_ROW_COUNT]
    text.seek(0)
    request = replace(request, header=request.header(lines)) if callable(request.header) else request
    # GeoNames and YFCC100M dumps do not use quoting.
    is_dump = request.header and lines[0].count("\t") > DUMP_TAB_THRESHOLD and not lines[0].startswith('"')
    dialect: Dialect = {"skipinitialspace": True, "quoting": csv.QUOTE_NONE if is_dump else csv.QUOTE_MINIMAL}
    # A headerless file is scored by cell count alone, which commas within cells can match, so prefer other delimiters.
    delimiters = [
        delimiter
        for delimiter in ("\t;|, " if request.header else ",;\t| ")
        if delimiter == "," or any(delimiter in line for line in lines)  # a single column has no delimiter
    ]
    layouts = {
        delimiter: detect_layout(list(csv.reader(lines, delimiter=delimiter, **dialect)), request)
        for delimiter in delimiters
    }
    best_delimiter = max(
        layouts,
        key=lambda delimiter: (layouts[delimiter].score, delimiter != " " and len(layouts[delimiter].header.names)),
    )
    chunks = partial(_iter_chunks, text, dialect | {"delimiter": best_delimiter}, layouts[best_delimiter])
    return Sheet(layouts[best_delimiter].header, chunks, escapes_formulas=True)


def _iter_chunks(
    text: TextIO, dialect: Dialect, layout: TableLayout, column_indices: list[int]
) -> Iterator[pd.DataFrame]:
    """Yield the columns `column_indices` of the data rows in `text`, in chunks indexed by row number."""
    row_number = len(list(islice(csv.reader(text, **dialect), layout.header_row_count))) + 1
    frames: list[pd.DataFrame] = []
    tail_lines: Iterator[str] = iter(())
    while len(lines := [*tail_lines, *islice(text, CHUNK_ROW_COUNT)]) > 2 * TAIL_LINE_COUNT:
        yield from frames
        block, tail_lines = lines[:-TAIL_LINE_COUNT], iter(lines[-TAIL_LINE_COUNT:])
        frame, row_count = _parse_with_pandas(block, dialect, layout, column_indices, row_number), len(block)
        if frame is None:
            rows = _parse_rows(block, chain(tail_lines, text), dialect, layout, row_number)
            frame, row_count = layout.build_frame(rows, row_number)[column_indices], len(rows)
        row_number, frames = row_number + row_count, [frame]
    # Append the tail to the last chunk, whose cells may disambiguate its date and number formats.
    tail = layout.build_final_frame(_parse_rows(lines, (), dialect, layout, row_number), row_number)
    yield pd.concat([*frames, tail[column_indices]])


def _parse_with_pandas(
    lines: list[str], dialect: Dialect, layout: TableLayout, column_indices: list[int], first_row: int
) -> pd.DataFrame | None:
    """Parse `lines` with pandas, ten times as fast as `csv`. Return None unless each is one complete data row.

    pandas pads short rows silently, so a sentinel cell is appended to each line and must be parsed into one column.
    """
    names, columns = layout.header.names, layout.request.resolve_indices(layout.header)
    width = min(max(len(next(csv.reader(lines[:1], **dialect))), layout.min_cell_count), len(names))
    coordinate_na_values = {index: [""] for column, index in columns.items() if column.kind in ("lat", "lon")}
    buffer = BytesIO("".join(lines).encode().replace(b"\n", f"{dialect['delimiter']}{END_OF_ROW_SENTINEL}\n".encode()))
    type_options = {
        "dtype": {index: object for index in column_indices if index not in coordinate_na_values},
        "na_values": coordinate_na_values,
        "keep_default_na": False,
    }
    try:
        frame = pd.read_csv(
            buffer, header=None, usecols=[*column_indices, width], low_memory=False, **dialect, **type_options
        )
    except ValueError, OverflowError:
        return None
    has_columns = 0 <= max(column_indices, default=-1) < width
    if len(frame) != len(lines) or not has_columns or (frame.pop(width) != END_OF_ROW_SENTINEL).any():
        return None
    first_cells, first_heading = frame[column_indices[0]].to_numpy(), names[column_indices[0]]
    is_blank = np.isnan(first_cells) if first_cells.dtype.kind == "f" else first_cells == ""
    doubtful_lines = (lines[index] for index in np.flatnonzero(is_blank | (first_cells == first_heading)))
    if any(map(layout.is_skippable, csv.reader(doubtful_lines, **dialect))):
        return None
    return frame.set_axis(range(first_row, first_row + len(lines)))


def _parse_rows(
    lines: list[str], following: Iterable[str], dialect: Dialect, layout: TableLayout, first_row: int
) -> list[Row]:
    """Parse the rows that start in `lines` and may end in `following`. Raise InputError for an unclosed quote."""
    reader = csv.reader(chain(lines, following), strict=True, **dialect)
    rows: list[Row] = []
    while (line_index := reader.line_num) < len(lines):
        try:
            rows.append(next(reader))
        except csv.Error as error:
            if reader.line_num > line_index + 1 or "expected after" not in str(error):
                location = f"{layout.request.label}, row {first_row + len(rows)}"
                raise InputError(
                    f"{location}: a quotation mark is not closed, or a cell exceeds the size limit."
                ) from None
            rows.append(next(csv.reader([lines[line_index]], **dialect)))
    return rows
