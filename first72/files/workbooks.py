"""Reads Excel and OpenDocument workbooks."""

import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

lazy from python_calamine import CalamineError, CalamineWorkbook, CellError, MergedCellsNotSupported, SheetVisibleEnum

from first72 import limits
from first72.errors import InputError
from first72.files.columns import ReadRequest
from first72.files.layout import Sheet, detect_layout
from first72.files.text import check_size, logger

DIMENSION_PATTERN = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"')


def open_workbook_sheet(file: Path, request: ReadRequest) -> Sheet:
    """Return the first visible worksheet of `file` among those that match the most columns of `request`."""
    try:
        _check_dimensions(file, request.label)
        with file.open("rb") as raw, CalamineWorkbook.from_filelike(raw) as book:
            visible_names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            sheets = {name: _read_worksheet_rows(book, name) for name in visible_names or book.sheet_names}
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{request.label} cannot be read as a workbook: {error}.") from None
    layouts = {name: detect_layout(rows, request) for name, rows in sheets.items()}
    best_name = max(layouts, key=lambda name: layouts[name].score)
    if tied_names := [
        name for name in layouts if name != best_name and layouts[name].score == layouts[best_name].score > 0
    ]:
        logger.warning(
            f"{request.label}: read only the worksheet '{best_name}', not {', '.join(map(repr, tied_names))}."
        )
    return layouts[best_name].build_sheet(sheets[best_name])


def _read_worksheet_rows(book: Any, name: str) -> list[Any]:
    """Return the rows of the worksheet `name` in `book`, with error cells as text and merged cells filled down."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged_ranges = sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        sheet, merged_ranges = book.get_sheet_by_name(name, load_merged_cells=False), []
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    rows = [[cell.value if isinstance(cell, CellError) else cell for cell in row] for row in rows]
    # Copy a vertically merged cell, such as a photo id beside its answers, to each of its rows.
    for (top, left), (bottom, right) in merged_ranges:
        for row in rows[top + 1 : bottom + 1] if left == right and rows and left < len(rows[0]) else ():
            row[left] = rows[top][left]
    return rows


def _check_dimensions(file: Path, label: str) -> None:
    """Raise InputError if the workbook `file` is too large to load; a worksheet loads as a dense rectangle."""
    if not zipfile.is_zipfile(file):
        return
    with zipfile.ZipFile(file) as book:
        size_bytes = sum(member.file_size for member in book.infolist())
        check_size(label, size_bytes, limits.MAX_DOCUMENT_BYTES, file.stat().st_size)
        for name in (name for name in book.namelist() if name.startswith("xl/worksheets/")):
            if dimension := DIMENSION_PATTERN.search(book.open(name).read(4096)):
                width = sum((letter - 64) * 26**exponent for exponent, letter in enumerate(dimension[1][::-1]))
                if width * int(dimension[2]) > limits.MAX_SHEET_CELLS:
                    cell, limit = (dimension[1] + dimension[2]).decode(), limits.MAX_SHEET_CELLS
                    raise InputError(f"{label} reaches cell {cell}, which exceeds the limit of {limit:,} cells.")
