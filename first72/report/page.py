"""Renders a self-contained HTML page, with its figures and scripts inline."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import plotly.graph_objects as go
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from first72.files.write import write_text
from first72.report.paths import strip_directories


@dataclass(frozen=True)
class TableCell:
    """A table cell. `note` is small text under `text`, `colour` a swatch before it, and `badge` a tag after it."""

    text: str
    note: str = ""
    colour: str = ""
    badge: str = ""


@dataclass(frozen=True)
class Table:
    """A table whose first column holds row headers. With a `collapsed_title`, it is initially collapsed."""

    header: Sequence[str]
    rows: Sequence[Sequence[TableCell]]
    collapsed_title: str = ""


@dataclass(frozen=True)
class PageSection:
    """A titled figure or tables, with a `caption` that explains how to read them."""

    title: str
    caption: str = ""
    figure: go.Figure | None = None
    tables: Sequence[Table] = ()

    @property
    def is_figure_only(self) -> bool:
        return self.figure is not None and not self.tables


@dataclass(frozen=True)
class Page:
    """The content of a page, as plain text. `command` names the generator in the page's metadata."""

    command: str
    title: str
    finding: str = ""
    paragraphs: Sequence[str] = ()
    sections: Sequence[PageSection] = ()
    warnings: Sequence[str] = ()
    footer: str = ""
    table: Table | None = None  # shown under the first sentence of `finding`


def write_page(page: Page, path: str | Path) -> None:
    """Render `page` to `path`. The caller must check for overwrites, usually with the command's `Outputs`."""
    environment = Environment(
        loader=PackageLoader("first72.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        finalize=lambda value: strip_directories(value) if type(value) is str else value,  # not Markup
    )
    environment.filters["add_line_breaks"] = _add_line_breaks
    # Plotly escapes < and / in JSON, so figure text cannot close the enclosing script element.
    figures_json = ",\n".join(section.figure.to_json() for section in page.sections if section.figure is not None)
    html = environment.get_template("page.html").render(page=page, figures_json=figures_json, plotly=get_plotlyjs())
    write_text(path, f"{html}\n{_format_checksum(html.encode())}")


def _add_line_breaks(text: str) -> Markup:
    """Return `text` as HTML that may wrap between the parameters of a policy, and so need not within a number."""
    return Markup("<wbr>").join(re.split(r"(?<=[,:])(?=[A-Za-z])", strip_directories(str(text))))


def _format_checksum(content: bytes) -> str:
    """Return the last line of a page with `content`: a comment with a digest that ignores line endings."""
    return f"<!-- first72 {sha256(content.replace(b'\r', b'')).hexdigest()} -->"


def is_foreign_file(path: str | Path) -> bool:
    """Return whether `path` is a non-empty file other than an unmodified page of first72."""
    path = Path(path).expanduser()
    if not path.is_file() or not path.stat().st_size:
        return False
    content, _, last_line = path.read_bytes().rpartition(b"\n")
    return last_line != _format_checksum(content).encode()
