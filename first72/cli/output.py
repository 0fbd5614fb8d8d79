"""Terminal output: escaped text, tables and JSON."""

import math
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, TextIO
lazy import json

import typer
lazy from rich import box
lazy from rich.console import Console
lazy from rich.table import Table
lazy from rich.text import Text

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout, and nothing else.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Overwrite files that this command did not write.")]

LINE_WIDTH = 80
# C0 and C1 controls except tab and newline, and the bidirectional overrides and isolates.
CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_control_characters(text: str) -> str:
    """Return `text` with its control characters as escape sequences, so that a terminal cannot interpret them."""
    return CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)


class EscapingStream:
    """A wrapper of stdout or stderr that escapes control characters."""

    def __init__(self, stream: TextIO) -> None:
        self.rich_proxied_file = stream  # Rich writes its ANSI codes directly to the attribute of this name.

    def write(self, text: str) -> int:
        self.rich_proxied_file.write(escape_control_characters(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.rich_proxied_file, name)


def _to_json_value(value: Any) -> Any:
    """Convert `value` recursively to JSON types, with None for NaN and infinities."""
    if isinstance(value, Mapping):
        return {str(key): _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    if hasattr(value, "tolist"):
        return _to_json_value(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_json(result: Mapping[str, Any]) -> None:
    print(json.dumps(_to_json_value(result), indent=2, default=str))


def print_text(text: str) -> None:
    print(textwrap.fill(text, LINE_WIDTH, break_on_hyphens=False, break_long_words=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    """Print `rows` under `header` and `title`, right-aligning all but the first column. Markup stays literal."""

    def to_literal_text(cell: object) -> Text:
        return Text(escape_control_characters(str(cell)))

    table = Table(title=title and to_literal_text(title), title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
    for index, name in enumerate(header):
        table.add_column(to_literal_text(name), justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*(to_literal_text(cell) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = 200
    console.print(table)
