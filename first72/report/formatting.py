"""Formats numbers, intervals and names for display."""

import re
from collections import Counter
from collections.abc import Iterable
from math import inf, isfinite

lazy import pandas as pd

from first72.report.paths import strip_directories

COUNT_SPEC, SHARE_SPEC, DECIMAL_SPEC = ",.0f", ".1%", ",.1f"
BOUNDS_BY_SPEC = frozendict({COUNT_SPEC: (0, inf), SHARE_SPEC: (0, 1)})
MISSING_VALUE = "–"


def format_number(value: float | None, spec: str = COUNT_SPEC) -> str:
    """Format `value` with the format `spec`, or return a dash if it is None or not finite."""
    unsigned_zero = f"+z{spec[1:]}" if spec.startswith("+") else f"z{spec}"
    return format(value, unsigned_zero) if value is not None and isfinite(value) else MISSING_VALUE


def format_count(count: float, noun: str) -> str:
    """Return `count` followed by `noun`, pluralized unless the count rounds to 1."""
    return f"{format_number(count)} {noun}{'' if round(count) == 1 else 's'}"


def format_interval(score: pd.Series, spec: str = COUNT_SPEC) -> str:
    """Format `score` as "low to high", clamped to the bounds that `spec` implies; "" if it has no interval."""
    if pd.isna(score["low"]):
        return ""
    minimum, maximum = BOUNDS_BY_SPEC.get(spec, (-inf, inf))
    return f"{format_number(max(score['low'], minimum), spec)} to {format_number(min(score['high'], maximum), spec)}"


def truncate_middle(text: str, max_length: int) -> str:
    """Return `text` without directories, its middle elided to fit `max_length`; names often differ at the end."""
    text = strip_directories(text)
    return text if len(text) <= max_length else f"{text[: max_length // 2]}…{text[len(text) - (max_length - 1) // 2 :]}"


def abbreviate_names(names: Iterable[str], max_length: int = 1000) -> dict[str, str]:
    """Map each of `names` to a unique abbreviation of about `max_length` characters.

    A long name first loses the tokens that it shares with all names that have the same first token.
    """
    tokens = {name: re.split(r"(?=[, ])", strip_directories(name)) for name in names}
    abbreviations, occurrences = {}, Counter[str]()
    for name, (first, *rest) in tokens.items():
        similar_names = [set(other) for other in tokens.values() if other[0] == first]
        if len(strip_directories(name)) > max_length and len(similar_names) > 1:
            rest = [token for token in rest if not all(token in other for other in similar_names)]
        abbreviations[name] = first + "".join(rest)
    truncated_counts = Counter(truncate_middle(text, max_length) for text in abbreviations.values())
    for name, text in abbreviations.items():
        text = truncate_middle(text, max_length) if truncated_counts[truncate_middle(text, max_length)] == 1 else text
        occurrences[text] += 1
        abbreviations[name] = text if occurrences[text] == 1 else f"{text} ({occurrences[text]})"
    return abbreviations
