"""Recognises the geotagging files that have no header: MediaEval's runs and ground truth, and YFCC100M."""

import re

from first72.files.cells import MISSING_VALUES

RUN_COLUMNS = ("photo", "lat", "lon")
# The results file of Kordopatis-Zilos et al., longitudes first.
RESULT_COLUMNS = ("photo", "true_lon", "true_lat", "lon", "lat")
_YFCC_METADATA_COLUMNS = (
    "user",
    "nickname",
    "taken",
    "uploaded",
    "device",
    "title",
    "description",
    "tags",
    "machine_tags",
)
_YFCC_TRAILING_COLUMNS = ("lon", "lat", *(f"field {number}" for number in range(11)))
YFCC_23_COLUMNS = ("photo", *_YFCC_METADATA_COLUMNS, *_YFCC_TRAILING_COLUMNS)
YFCC_25_COLUMNS = ("line", "photo", "hash", *_YFCC_METADATA_COLUMNS, *_YFCC_TRAILING_COLUMNS)

_NUMBER_PATTERN = re.compile(r"[+−-]?\d*[.,]?\d+(e[+-]?\d+)?", re.IGNORECASE)


def detect_headerless_columns(first_lines: list[str]) -> tuple[str, ...] | None:
    """Return the column names of the headerless format that `first_lines` match, or None if they match none."""
    lines = [line for line in first_lines if line.strip(" \t,;")]
    separator = next((delimiter for delimiter in "\t;,|" if lines and delimiter in lines[-1]), " ")
    rows = [[cell.strip("\"' ") for cell in line.split(separator)] for line in lines]
    layouts = (YFCC_23_COLUMNS, YFCC_25_COLUMNS, RESULT_COLUMNS, RUN_COLUMNS) if separator == "\t" else (RUN_COLUMNS,)
    return next((layout for layout in layouts if _matches_layout(rows, layout)), None)


def _matches_layout(rows: list[list[str]], layout: tuple[str, ...]) -> bool:
    """Return whether `rows` have numeric coordinates where `layout` expects them, before any header row."""
    coordinate_indices = [index for index, name in enumerate(layout) if name.endswith(("lat", "lon"))]
    for row in (row for row in rows if len(row) >= len(layout)):
        cells = [row[index] for index in coordinate_indices if row[index].lower() not in MISSING_VALUES]
        if any(row[len(layout) :]) or (cells and not any(map(_NUMBER_PATTERN.fullmatch, cells))):
            return False
        # Most YFCC100M rows have no position, but all start with an integer.
        if cells or (layout in (YFCC_23_COLUMNS, YFCC_25_COLUMNS) and row[0].isdigit()):
            return True
    return False
