"""The provenance of a value, from its trailing comment: `size = 1200  # measured: Nepal, 2015`."""

import json
import re
from functools import lru_cache
from typing import Any

lazy import tomlkit

# "at VALUE" binds the note to one value, so that editing the value invalidates it.
NOTE_PATTERN = re.compile(r"(measured|assumed|fitted)\b(?: at ([^\s:]+))?[:,]?\s*(.*)", re.IGNORECASE | re.DOTALL)


def format_number(value: Any) -> str | None:
    """Format `value` as a provenance comment quotes it; return None if it is not a number."""
    return json.dumps(value).removesuffix(".0") if isinstance(value, int | float) else None


@lru_cache(maxsize=16)
def parse_notes(text: str) -> dict[str, tuple[Any, str, str]]:
    """Return (value, status, note) by dotted key for each valid provenance comment in the TOML `text`."""
    notes = {}
    tables: list[tuple[str, Any]] = [("", tomlkit.parse(text))]
    for prefix, table in tables:
        for name, item in table.items():
            if isinstance(item, bool) and hasattr(table, "item"):
                item = table.item(name)  # items() gives a plain bool, without its comment
            if isinstance(item, dict):
                tables.append((f"{prefix}{name}.", item))
            elif hasattr(item, "trivia") and (match := NOTE_PATTERN.match(item.trivia.comment.lstrip("# "))):
                status, quoted_value, note = match.groups()
                if quoted_value is None or quoted_value == format_number(item.unwrap()):
                    notes[prefix + name] = item.unwrap(), status.lower(), note
    return notes
