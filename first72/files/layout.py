"""Locates a table within rows of cells: its header below any title, and its end above any footer."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from statistics import median_high
from typing import Any

import numpy as np
import pandas as pd

from first72.errors import InputError
from first72.files.addresses import quote_value
from first72.files.cells import DEGREES_PATTERN, MISSING_VALUES, format_cell
from first72.files.columns import ReadRequest, TableHeader
from first72.files.text import logger

Row = Sequence[Any]
HEAD_ROW_COUNT = 50
MAX_FOOTER_ROWS = 10
CHUNK_ROW_COUNT = 100_000
OPTIONAL_TRAILING_HEADINGS = ("", "Approve", "Reject")  # MTurk omits these cells in unreviewed rows
HASHTAG_PATTERN = re.compile(r"#[a-z]\w*(\s*\+\s*\w+)*", re.IGNORECASE)
NUMBER_PATTERN = re.compile(r"[+-]?[\d.,]+(e[+-]?\d+)?%?", re.IGNORECASE)
TOTAL_LABEL_PATTERN = re.compile(r"(grand )?(totals?|sum|mean|average|count):?", re.IGNORECASE)
PROSE_PATTERN = re.compile(r"^#|^\(?\d+ (rows|records)|[^\W\d]: |[^\W\d]{2} \S+ \S")


@dataclass(frozen=True)
class Sheet:
    """A header, and a function from column indices to chunks of those columns, indexed by row number."""

    header: TableHeader
    iter_chunks: Callable[[list[int]], Iterable[pd.DataFrame]]
    escapes_formulas: bool = False


@dataclass(frozen=True)
class TableLayout:
    """A table's header, the count of requested columns that it matches (`score`), and its row geometry."""

    request: ReadRequest
    header: TableHeader
    score: int
    header_row_count: int
    min_cell_count: int = 0

    def is_skippable(self, row: Row) -> bool:
        """Return whether `row` is empty, a comment, or a repeated header, as in concatenated exports."""
        cells = [format_cell(cell).lstrip("\ufeff\x1a") for cell in row]
        is_comment = bool(cells) and cells[0].startswith("#") and not any(map(NUMBER_PATTERN.fullmatch, cells))
        is_comment = is_comment and (len(cells) < self.min_cell_count or not any(cells[1:]) or " " in cells[0])
        return not any(cells) or is_comment or cells in (self.header.names, self.header.tags)

    def build_frame(self, rows: list[Row], first_row: int) -> pd.DataFrame:
        """Return the data in `rows`, indexed from `first_row`. Raise InputError for a wrong cell count."""
        names, width = self.header.names, len(self.header.names)
        for index in np.flatnonzero(np.fromiter(map(len, rows), int, len(rows)) != width):
            row = [] if self.is_skippable(rows[index]) else rows[index]
            if 0 < len(row) < self.min_cell_count or any(map(format_cell, row[width:])):
                if self.score < 2 and not self.header.is_supplied:
                    expected_name = self.request.columns[0].name
                    raise InputError(f"{self.request.label} is not a table with headings such as '{expected_name}'.")
                hint = "Quote a cell that holds the separator" if len(row) > width else "Add the missing cells"
                location = f"{self.request.label}, row {first_row + index}"
                raise InputError(f"{location}: expected {self.min_cell_count} cells, found {len(row)}. {hint}.")
            rows[index] = [*row, *[""] * width][:width]
        cells = np.fromiter(chain.from_iterable(rows), object, len(rows) * width).reshape(-1, width)
        is_data = np.ones(len(rows), dtype=bool)
        for index in np.flatnonzero((cells[:, -1] == "") | (cells[:, -1] == " ") | (cells[:, -1] == names[-1])):
            is_data[index] = not self.is_skippable(rows[index])
        return pd.DataFrame(cells[is_data], index=first_row + np.flatnonzero(is_data), dtype=object, copy=False)

    def build_final_frame(self, rows: list[Row], first_row: int) -> pd.DataFrame:
        """Return the data in the final `rows`, indexed from `first_row`, without a footer of notes or totals."""
        while rows and self.is_skippable(rows[-1]):
            rows.pop()
        tail = [[format_cell(cell) for cell in row] for row in rows[-MAX_FOOTER_ROWS:]]
        if footer := tail[_find_footer_start(tail, len(self.header.names)) :]:
            rows, first_cell = rows[: -len(footer)], next(filter(None, chain(*footer)))
            logger.warning(
                f"{self.request.label}: skipped a footer from row {first_row + len(rows)} on: "
                f"{quote_value(first_cell)}."
            )
        return self.build_frame(rows, first_row)

    def build_sheet(self, rows: list[Row]) -> Sheet:
        """Return the sheet for `rows`, which include the title and the header."""
        return Sheet(
            self.header, lambda _: [self.build_final_frame(rows[self.header_row_count :], self.header_row_count + 1)]
        )


def detect_layout(head: Sequence[Row], request: ReadRequest) -> TableLayout:
    """Return the layout whose header, a row of `head` with any HXL hashtags, matches most columns of `request`."""
    rows = [[format_cell(cell) for cell in row] for row in head[:HEAD_ROW_COUNT]]
    if isinstance(names := request.header, Sequence):
        return TableLayout(
            request, TableHeader(names, is_supplied=True), sum(len(row) == len(names) for row in rows), 0, len(names)
        )
    layouts: list[TableLayout] = []
    for index, row in enumerate(rows):
        hashtag_count = sum(bool(HASHTAG_PATTERN.fullmatch(cell)) for cell in row)
        number_count = sum(map(_is_number, row))
        if number_count > 1 and any(layout.score > 1 for layout in layouts):
            break
        # HXL allows untagged cells. Require an attribute in that case, to exclude a row of a tweet's hashtags.
        min_hashtag_count = sum(map(bool, row)) / (2 if "+" in str(row) else 1)
        is_tagged = len(row) > 1 and not number_count and 0 < hashtag_count >= min_hashtag_count
        previous_row = [*(rows[index - 1] if index and is_tagged else ()), *[""] * len(row)]
        headings = [name or cell for name, cell in zip(previous_row, row, strict=False)]
        header = TableHeader(headings, row if is_tagged else ())
        layout = TableLayout(request, header, len(request.match_columns(header)), index + 1)
        layouts.insert(0 if is_tagged else index, layout)
    empty_layout = TableLayout(request, TableHeader([]), 0, 0)
    layout = max(
        [empty_layout, *layouts], key=lambda layout: (layout.score, layout.score or sum(map(bool, layout.header.names)))
    )
    # Some exports omit trailing empty cells.
    named_width = max(
        (index for index, name in enumerate(layout.header.names, 1) if name not in OPTIONAL_TRAILING_HEADINGS),
        default=0,
    )
    median_width = median_high([len(row) for row in rows[layout.header_row_count :] if any(row)] or [named_width])
    has_requested_columns = all(index < median_width for index in chain(*request.match_columns(layout.header).values()))
    may_omit_cells = has_requested_columns and layout.score > 1
    return replace(layout, min_cell_count=min(named_width, median_width) if may_omit_cells else named_width)


def _is_number(cell: str) -> bool:
    return bool(NUMBER_PATTERN.fullmatch(cell))


def _find_footer_start(tail: Sequence[Sequence[str]], width: int) -> int:
    """Return the index in `tail` at which a footer starts, or `len(tail)`. The table has `width` columns."""
    end = len(tail)
    while end and (not any(tail[end - 1]) or _is_total(tail[end - 1]) or _is_note(*tail[end - 1])):
        end -= 1
    # A full-width row with only its first cell filled may be data, unless an empty row precedes it.
    while end < len(tail) and len(tail[end]) >= width and any(tail[end]) and not _is_total(tail[end]):
        end += 1
    if end >= 3 and not any(tail[end - 3]) and _is_summary(*tail[end - 2 : end]):
        end -= 2
    return next((index for index in range(end, len(tail)) if any(tail[index])), len(tail))


def _is_total(row: Sequence[str]) -> bool:
    """Return whether `row` is a label such as "Total" followed by numbers."""
    label, *values = filter(None, row)
    return bool(TOTAL_LABEL_PATTERN.fullmatch(label)) and all(map(_is_number, values))


def _is_note(first: str, *rest: str) -> bool:
    """Return whether the cells `first` and `rest` are a sentence that was split at its commas."""
    is_prose = bool(PROSE_PATTERN.search(first)) and not re.search(r"\d[;\t|]-?\d", first)
    return is_prose and all(" " in cell for cell in rest if cell)


def _is_summary(headings: Sequence[str], values: Sequence[str]) -> bool:
    """Return whether the rows `headings` and `values` form a separate table: labels, with a number under each."""
    pairs = [pair for pair in zip(headings, values, strict=False) if any(pair)]
    has_values = any(
        _is_number(label) or DEGREES_PATTERN.fullmatch(label) or label.lower() in MISSING_VALUES for label, _ in pairs
    )
    return len(pairs) > 1 and not has_values and all(_is_number(value) for _, value in pairs)
