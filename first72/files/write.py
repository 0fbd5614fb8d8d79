"""Writes text and tables atomically."""

import csv
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
lazy import duckdb
lazy from xlsxwriter import Workbook
lazy from xlsxwriter.exceptions import FileCreateError

from first72.errors import InputError
from first72.files.cells import FORMULA_PATTERN
from first72.files.gis import encode_points
from first72.files.layout import CHUNK_ROW_COUNT
from first72.files.outputs import write_atomically

HXL_HASHTAGS = frozendict(photo="#meta+id", lat="#geo+lat", lon="#geo+lon")
NEGATIVE_NUMBER_PATTERN = re.compile(r"-\d+(\.\d+)?")
MAX_SHEET_ROWS = 2**20 - 1
MAP_SUFFIXES = (".geojson", ".gpkg", ".kml")


def write_text(path: str | Path, text: str) -> None:
    """Write `text` to `path` atomically, as UTF-8."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def get_table_suffix(path: str | Path) -> str:
    """Return the suffix of `path` that selects the output format. Raise InputError if it is unsupported."""
    if Path(path).is_dir():
        raise InputError(f"{path} is a directory. Name a file, such as {Path(path, 'pins.csv')}.")
    if not (suffix := next((suffix for suffix in WRITERS if str(path).lower().endswith(suffix)), None)):
        raise InputError(f"{path}: the name must end in one of {', '.join(WRITERS)}.")
    return suffix


def get_companion_path(path: Path, name: str) -> Path:
    """Return the path of the non-spatial companion table `name` of `path`, such as `pins_volunteers.csv`."""
    suffix = get_table_suffix(path)
    companion_suffix = ".csv" if suffix in (*MAP_SUFFIXES, ".hxl", ".hxl.csv") else suffix
    return path.with_name(f"{path.name[: -len(suffix)]}_{name}{companion_suffix}")


def write_table(frame: pd.DataFrame, path: str | Path) -> None:
    """Write `frame`, without its index, to `path` atomically, in the format that the suffix selects."""
    if (suffix := get_table_suffix(path)) in MAP_SUFFIXES and not {"lat", "lon"} <= set(frame.columns):
        raise InputError(f"{path} needs latitudes and longitudes, and this table has none. Write a .csv instead.")
    with write_atomically(path) as temporary_path:
        WRITERS[suffix](frame, temporary_path)


def _iter_rows(frame: pd.DataFrame, format_text: Callable[[str], str] = str) -> Iterator[tuple[Any, ...]]:
    """Yield the rows of `frame` as Python values, with None for NaN and inf, and `format_text` applied to text."""

    def to_python_values(column: pd.Series) -> list[Any]:
        if column.dtype.kind in "biuf":
            return column.mask(np.isinf(column)).to_numpy(object, na_value=None).tolist()
        cells = column.to_numpy(object, na_value=None).tolist()
        return [cell if isinstance(cell, int | float | None) else format_text(str(cell)) for cell in cells]

    for start in range(0, len(frame), CHUNK_ROW_COUNT):
        chunk = frame.iloc[start : start + CHUNK_ROW_COUNT]
        yield from zip(*(to_python_values(column) for _, column in chunk.items()), strict=True)


def _escape_formula(cell: Any) -> Any:
    """Return `cell` with a leading apostrophe if a spreadsheet would evaluate it as a formula."""
    is_formula = isinstance(cell, str) and FORMULA_PATTERN.match(cell) and not NEGATIVE_NUMBER_PATTERN.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def _write_csv(frame: pd.DataFrame, path: Path, delimiter: str = ",", hashtags: bool = False) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
        writer.writerow(map(_escape_formula, frame))
        if hashtags:
            writer.writerow(HXL_HASHTAGS.get(name, f"#meta+{name}") for name in frame)
        writer.writerows(_iter_rows(frame, _escape_formula))


def make_point_feature(row: dict[str, Any]) -> dict[str, Any]:
    """Return `row` as a GeoJSON point feature, with a null geometry if its `lat` is None."""
    point = None if row["lat"] is None else {"type": "Point", "coordinates": [row["lon"], row["lat"]]}
    return {"type": "Feature", "geometry": point, "properties": row}


def _write_json(frame: pd.DataFrame, path: Path, features: bool = False) -> None:
    names, encode = list(map(str, frame)), json.JSONEncoder(ensure_ascii=False).encode
    rows = (dict(zip(names, row, strict=True)) for row in _iter_rows(frame))
    array_text = "[\n" + ",\n".join(map(encode, map(make_point_feature, rows) if features else rows)) + "\n]"
    path.write_text(
        f'{{"type": "FeatureCollection", "features": {array_text}}}\n' if features else f"{array_text}\n", "utf-8"
    )


def _write_xlsx(frame: pd.DataFrame, path: Path) -> None:
    if len(frame) > MAX_SHEET_ROWS:
        raise InputError(f"A worksheet holds {MAX_SHEET_ROWS:,} rows, not {len(frame):,}. Write a .csv instead.")
    with _raise_as_os_error(FileCreateError), Workbook(content := BytesIO(), {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, frame.shape[1], 14)
        sheet.write_row(0, 0, list(map(str, frame.columns)), book.add_format({"bold": True}))
        for row_index, row in enumerate(_iter_rows(frame), 1):
            sheet.write_row(row_index, 0, row)
    path.write_bytes(content.getbuffer())


def _write_parquet(frame: pd.DataFrame, path: Path) -> None:
    with _raise_as_os_error(duckdb.IOException), duckdb.connect() as connection:
        connection.from_df(frame).write_parquet(str(path))


@contextmanager
def _raise_as_os_error(error_type: type[Exception]) -> Iterator[None]:
    """Convert `error_type`, in which a library wraps I/O failures, to an OSError with the system's message."""
    try:
        yield
    except error_type as error:
        raise OSError(re.split(r": |\] ", str(error))[-1].partition('"')[0]) from None


WRITERS: dict[str, Callable[[pd.DataFrame, Path], object]] = {
    ".hxl.csv": lambda frame, path: _write_csv(frame, path, hashtags=True),
    ".hxl": lambda frame, path: _write_csv(frame, path, hashtags=True),
    ".csv": _write_csv,
    ".tsv": lambda frame, path: _write_csv(frame, path, delimiter="\t"),
    ".geojson": lambda frame, path: _write_json(frame, path, features=True),
    ".gpkg": lambda frame, path: path.write_bytes(encode_points(frame, ".gpkg", "pins")),
    ".kml": lambda frame, path: path.write_bytes(encode_points(frame.assign(Name=frame.iloc[:, 0]), ".kml", "pins")),
    ".json": _write_json,
    ".xlsx": _write_xlsx,
    ".parquet": _write_parquet,
}
