"""The entry point for reading a table in any supported format."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from first72 import limits
from first72.errors import InputError, check_mapping
from first72.files import gis, records
from first72.files.addresses import quote_value
from first72.files.cells import Cells, apply_hemispheres, detect_decimal_separators, to_numbers, to_text
from first72.files.columns import Column, HeaderLayout, ReadRequest, make_optional_column, match_hemisphere_columns
from first72.files.delimited import open_delimited_sheet
from first72.files.layout import Sheet
from first72.files.points import split_points
from first72.files.text import BLOCK_BYTES, check_size, decompress_file, logger, open_text, read_first_bytes
from first72.files.times import to_times
from first72.files.workbooks import open_workbook_sheet

type TableSource = str | Path | pd.DataFrame
type HeadingOverrides = Mapping[str, str] | None
WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
JSON_START_PATTERN = re.compile(r'[\s\x1e]*(\{\s*["}]|\[\s*[\[{\]])')
SEPARATOR_SAMPLE_ROW_COUNT = 100
MAX_EMPTY_LINES = 2**20  # a spreadsheet may export all of its empty rows


def get_source_label(source: TableSource) -> str:
    """Return the name of `source` for use in messages."""
    return "The table" if isinstance(source, pd.DataFrame) else str(source)


def parse_heading_overrides(names: HeadingOverrides) -> dict[str, str]:
    """Validate `names`, a mapping of column names to the user's headings, and return its non-empty entries."""
    return {name: heading for name, heading in check_mapping("names", names, '{"lat": "Breite"}').items() if heading}


def read_table(
    source: TableSource, columns: Sequence[Column], names: HeadingOverrides = None, **options: Any
) -> pd.DataFrame:
    """Read a whole table.

    Args:
        source: A path or a DataFrame.
        columns: The columns to read.
        names: The heading to use for a column name, where matching would select another.
        **options: `keep_others`, `header` and `max_rows`, as in `read_chunks`.

    Returns:
        The concatenated chunks of `read_chunks`.

    Raises:
        InputError: The source is unreadable, or has a missing column or an invalid cell.
    """
    chunks = list(read_chunks(source, columns, names, **options))
    return chunks[0] if len(chunks) == 1 else pd.concat(chunks)


def read_chunks(
    source: TableSource,
    columns: Sequence[Column],
    names: HeadingOverrides = None,
    *,
    keep_others: bool | re.Pattern[str] = False,
    header: HeaderLayout = None,
    max_rows: int | None = None,
) -> Iterator[pd.DataFrame]:
    """Read a table in chunks.

    Args:
        source: A path, or a DataFrame, which keeps its index and the type of its ids.
        columns: The columns to read.
        names: The heading to use for a column name, where matching would select another.
        keep_others: True adds the remaining columns as text. A pattern adds those that it matches, unconverted.
        header: The headings of a headerless file, or a function that detects them from its first lines.
        max_rows: The row limit, by default `limits.MAX_ROWS`.

    Yields:
        DataFrames of the validated columns, indexed by row number. `attrs["headings"]` maps each column name to its
            heading, and `attrs["header"]` lists all headings.

    Raises:
        InputError: The source is unreadable, or has a missing column or an invalid cell.
    """
    label, row_count = get_source_label(source), 0
    request = ReadRequest(label, columns, parse_heading_overrides(names), header, max_rows or limits.MAX_ROWS)
    with _open_sheet(source, request) as sheet:
        if not (all_headings := list(sheet.header.names)):
            raise InputError(f"{label} is empty.")
        column_indices = request.resolve_indices(sheet.header)
        headings = {column.name: all_headings[index] for column, index in column_indices.items()}
        if headings and not isinstance(source, pd.DataFrame):
            descriptions = (
                name if name == heading else f"{name} = {quote_value(heading)}" for name, heading in headings.items()
            )
            logger.info(f"Columns of {label}: {', '.join(descriptions)}.")
        for index, name in enumerate(name or f"column {index}" for index, name in enumerate(all_headings, 1)):
            is_kept = keep_others.search(name) if isinstance(keep_others, re.Pattern) else keep_others
            if is_kept and index not in column_indices.values() and all(name != column.name for column in columns):
                column_indices.setdefault(make_optional_column(name, "text" if keep_others is True else "raw"), index)
        hemisphere_indices = match_hemisphere_columns(sheet.header, column_indices)
        for chunk in sheet.iter_chunks(sorted({*column_indices.values(), *hemisphere_indices.values()})):
            request.check_row_count(row_count := row_count + len(chunk))
            cells = {
                column_spec: Cells(label, all_headings[index], chunk[index], sheet.escapes_formulas)
                for column_spec, index in column_indices.items()
            }
            table = pd.DataFrame(
                convert_columns(cells, isinstance(source, pd.DataFrame)), index=chunk.index, copy=False
            )
            for name, index in hemisphere_indices.items():
                hemispheres = Cells(label, all_headings[index], chunk[index])
                table[name] = apply_hemispheres(table[name].to_numpy(), hemispheres, "lat" in name)
            table.attrs = {"headings": headings, "header": all_headings}
            yield table


@contextmanager
def _open_sheet(source: TableSource, request: ReadRequest) -> Iterator[Sheet]:
    """Yield the sheet of `source` for `request`. The format is detected from content, not from the file name."""
    if not isinstance(source, str | Path | pd.DataFrame):
        raise InputError(f"A table must be a path or a pandas DataFrame, not {type(source).__name__}.")
    if isinstance(source, pd.DataFrame) or gis.is_gis(Path(source).expanduser()):
        yield records.open_frame_sheet(source if isinstance(source, pd.DataFrame) else gis.read_points(source))
        return
    with decompress_file(source) as file:
        if read_first_bytes(file, 4) == b"PAR1":
            with records.open_parquet_sheet(file, request) as sheet:
                yield sheet
        elif read_first_bytes(file, 4) in WORKBOOK_MAGIC:
            yield open_workbook_sheet(file, request)
        else:
            with open_text(file, source) as text:
                is_json = JSON_START_PATTERN.match(text.read(1000)) or str(source).lower().endswith(("json", ".jsonl"))
                text.seek(0)
                if is_json:
                    check_size(source, file.stat().st_size, limits.MAX_DOCUMENT_BYTES)
                    json_sheet = records.open_json_sheet(text.read(), request)
                    yield json_sheet or records.open_frame_sheet(gis.read_points(source))
                    return
                with file.open("rb") as raw:  # enforce the row limit before parsing
                    line_count = sum(block.count(b"\n") for block in iter(lambda: raw.read(BLOCK_BYTES), b""))
                request.check_row_count(line_count - MAX_EMPTY_LINES)
                yield open_delimited_sheet(text, request)


def convert_columns(cells: dict[Column, Cells], keep_ids: bool = False) -> dict[str, Any]:
    """Return the validated values of `cells` by column name. `keep_ids` preserves the type of ids."""
    numeric_columns = {column.name: column for column in cells if column.is_numeric}
    points = [
        (lat, lon)
        for lat in cells
        if lat.kind == "lat" and (lon := numeric_columns.get(lat.name.replace("lat", "lon")))
    ]
    for lat, lon in points:
        if cells[lat].header == cells[lon].header:
            cells[lat], cells[lon] = split_points(cells[lat])
    separators: set[str] = set()
    if any(column.kind == "number" and column_cells.values.dtype.kind == "O" for column, column_cells in cells.items()):
        for column in (column for column in cells if column.is_numeric):
            separators |= detect_decimal_separators(
                cells[column].values.iloc[:SEPARATOR_SAMPLE_ROW_COUNT], column.kind != "number"
            )
    values = {
        column.name: _convert_column(column_cells, column, separators, keep_ids)
        for column, column_cells in cells.items()
    }
    pairs = [(lat.name, lon.name) for lat, lon in points] + [("x", "y")] * ({"x", "y"} <= set(numeric_columns))
    for axis, other_axis in (*pairs, *(pair[::-1] for pair in pairs)):
        is_incomplete = np.isnan(values[axis]) & ~np.isnan(values[other_axis])
        cells[numeric_columns[axis]].reject_rows(is_incomplete, "is empty, but the row has the other coordinate.")
    return values


def _convert_column(cells: Cells, column: Column, separators: set[str], keep_ids: bool) -> Any:
    """Return `cells` converted to the kind of `column`, given the table's decimal `separators`."""
    if column.is_numeric:
        return to_numbers(cells, column, separators)
    if column.kind == "time":
        return to_times(cells, column.blank_ok)
    if column.kind == "id" and keep_ids and cells.values.dtype == object:
        keep_ids = {list, set, np.ndarray}.isdisjoint(map(type, cells.values.tolist()))
    if column.kind == "text" or (column.kind == "id" and not keep_ids):
        return to_text(cells, column)
    cells.reject_rows(column.kind == "id" and not column.blank_ok and cells.values.isna().to_numpy(), "is empty.")
    return cells.values
