"""Converts columns of cells to ids, text, numbers and coordinates, and reports the first invalid cell."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from first72.errors import InputError
from first72.files.addresses import quote_value
from first72.files.columns import Column, make_optional_column
from first72.files.text import logger
from first72.geo import Floats, wrap_lon

MISSING_VALUES = {"", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "-", "–", "—", "\\n"}
# A web map adds 360 per wrap around the globe; a larger value indicates a missing decimal separator.
MAX_RAW_LON = 3600
MAX_LISTED_SPELLINGS = 5
FORMULA_PATTERN = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")
AMBIGUOUS_NUMBER_PATTERN = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
NUMBER_PATTERNS = {
    ".": re.compile(r"[+-]?(?=\.?\d)(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?(e[+-]?\d+)?", re.IGNORECASE),
    ",": re.compile(r"[+-]?(?=,?\d)(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?(e[+-]?\d+)?", re.IGNORECASE),
}
_DECIMAL_GROUP = r"(\d+(?:\.\d+)?)"
DEGREES_PATTERN = re.compile(
    rf"([NSEW+-]?)\s*{_DECIMAL_GROUP}(?:(?:\s*(?:[°º˚:d]|deg)\s*|\s+)(?:{_DECIMAL_GROUP}(?:(?:\s*['′’:m]\s*|\s+)"
    rf"(?:{_DECIMAL_GROUP}\s*(?:[\"″”]|''|′′)?)?)?)?)?\s*([NSEWnsew]?)"
)
SOUTH_OR_WEST_PATTERN = re.compile(r"[(\[]\s*(°|deg\w*)?[\s_]*(s|south|w|west)[)\]]", re.IGNORECASE)


@dataclass(frozen=True)
class Cells:
    """The unconverted `values` of one column, indexed by row number, with its source's `label` and its `header`."""

    label: str
    header: str
    values: pd.Series
    escapes_formulas: bool = False

    def reject_rows(self, is_invalid: Any, message: str) -> None:
        """Raise InputError for the first row in the mask `is_invalid`. The cell replaces `{}` in `message`."""
        if np.any(is_invalid):
            index, invalid_count = int(np.argmax(is_invalid)), int(np.sum(is_invalid))
            suffix = f" At least {invalid_count - 1:,} more like it." if invalid_count > 1 else ""
            location = f"{self.label}, row {self.values.index[index]}, column {quote_value(self.header)}"
            raise InputError(f"{location}: {message.replace('{}', quote_value(self.values.iloc[index]))}{suffix}")

    def to_strings(self) -> list[str]:
        """Return each cell as stripped text."""
        try:
            return list(map(str.strip, np.asarray(self.values, dtype=object).tolist()))
        except TypeError:
            return self.map_text(str).tolist()

    def map_text(self, convert: Callable[[str], Any], dtype: type = object) -> Any:
        """Return an array of `convert` applied to each cell's text, calling it once per distinct value."""
        try:
            codes, unique_values = pd.factorize(self.values)
        except TypeError:
            codes, unique_values = pd.factorize(self.values.map(format_cell))
        return np.array([*map(convert, map(format_cell, unique_values.tolist())), convert("")], dtype=dtype)[codes]


def format_cell(value: Any) -> str:
    """Return the cell `value` as stripped text: "" if missing, and comma-separated if it is a collection."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, list | tuple | set | np.ndarray):
        return ",".join(map(format_cell, value))
    # Spreadsheets store the id 7 as the float 7.0.
    return "" if pd.isna(value) else str(int(value) if isinstance(value, float) and value.is_integer() else value)


def to_text(cells: Cells, column: Column) -> pd.Series:
    """Return `cells` as NFC-normalised text without formula escapes, validated against `column`."""
    texts = cells.to_strings()
    joined = "\n".join([*texts, ""])
    if cells.escapes_formulas and "'" in joined:
        texts = [text[1:] if text[:1] == "'" and FORMULA_PATTERN.match(text) else text for text in texts]
    if not joined.isascii():
        # macOS writes é in decomposed form (NFD), which must equal another table's composed é.
        texts = [normalize("NFC", text) for text in texts]
    if column.kind == "id" and (".0\n" in joined or ",0\n" in joined):
        # An integer column with missing values is exported as 7.0, which must equal another table's 7.
        texts = [text[:-2] if text[-2:] in (".0", ",0") and text[:-2].isdigit() else text for text in texts]
    text = np.array(texts, dtype=object)
    cells.reject_rows(not column.blank_ok and text == "", "is empty.")
    return pd.Series(text, index=cells.values.index, dtype=str, copy=False)


def normalise_ids(ids: pd.Series) -> pd.Series:
    """Return `ids` as the text that reading them from a file gives, so that ids match across tables."""
    return to_text(Cells("", "", ids), make_optional_column("photo", "id"))


def warn_of_similar_ids(label: object, volunteer_ids: Iterable[Any]) -> None:
    """Log a warning, naming `label`, for `volunteer_ids` that differ only in case, accents or spaces."""
    spellings_by_key: dict[str, dict[str, None]] = {}
    for text in map(str, volunteer_ids):
        key = re.sub(r"[\s\u0300-\u036f]", "", normalize("NFKD", text).casefold())
        spellings_by_key.setdefault(key, {})[text] = None
    if groups := [" and ".join(map(quote_value, group)) for group in spellings_by_key.values() if len(group) > 1]:
        suffix = f" and {len(groups) - MAX_LISTED_SPELLINGS:,} more" * (len(groups) > MAX_LISTED_SPELLINGS)
        logger.warning(
            f"{label}: {'; '.join(groups[:MAX_LISTED_SPELLINGS])}{suffix} count as different volunteers. "
            "If they are one person, use one spelling."
        )


def _normalise_number(text: str) -> str:
    """Return the number `text` with ASCII minus signs, and without spaces or apostrophes between thousands."""
    return re.sub(r"^'|(?<=\d)[\s'’](?=\d{3}(?!\d))", "", text).replace("−", "-").replace("–", "-")


def detect_decimal_separators(cells: Iterable[Any], is_degrees: bool = False) -> set[str]:
    """Return the decimal separators that `cells` imply unambiguously. `is_degrees` rules out digit grouping."""
    texts = {_normalise_number(format_cell(cell)) for cell in cells if is_degrees or isinstance(cell, str)}
    matching_separators = (
        [separator for separator, pattern in NUMBER_PATTERNS.items() if pattern.fullmatch(text)] for text in texts
    )
    degree_separators = {text[-4] for text in texts if is_degrees and AMBIGUOUS_NUMBER_PATTERN.fullmatch(text)}
    return degree_separators | {separators[0] for separators in matching_separators if len(separators) == 1}


def _parse_number(text: str, separators: str) -> float:
    """Parse `text` with the first of the decimal `separators` that fits. Return NaN if blank, inf if invalid."""
    digits = _normalise_number(text.rstrip("% "))
    for separator in (separator for separator in separators if NUMBER_PATTERNS[separator].fullmatch(digits)):
        number = float(digits.replace("," if separator == "." else ".", "").replace(",", "."))
        return number / 100 if "%" in text else number
    return np.nan if text.lower() in MISSING_VALUES else np.inf


def parse_degrees(text: str, hemispheres: str) -> float:
    """Parse decimal or sexagesimal `text` to degrees, or inf if invalid. `hemispheres` is "NS" or "EW"."""
    text = text.lstrip("'").replace(",", ".").replace("−", "-").replace("–", "-")
    if not (match := DEGREES_PATTERN.fullmatch(text)):
        return np.inf if "%" in text else _parse_number(text, ".")
    prefix, *components, suffix = match.groups()
    degrees, minutes, seconds = (float(component or 0) for component in components)
    sign = prefix + suffix.upper()
    if max(minutes, seconds) >= 60 or sign not in ("", "+", "-", *hemispheres, f"-{hemispheres[1]}"):
        return np.inf
    return (degrees + minutes / 60 + seconds / 3600) * (1 if sign in ("", "+", hemispheres[0]) else -1)


def _parse_floats(cells: Cells, kind: str, table_separators: set[str]) -> Floats:
    """Parse `cells` of the column kind `kind` to floats: NaN if blank, inf if invalid."""
    if cells.values.dtype.kind in "fiu":
        return cells.values.to_numpy(dtype=float, na_value=np.nan)
    values = cells.values.to_numpy(dtype=object, na_value="")
    if bool not in set(map(type, values)) and (kind != "number" or "," not in table_separators):
        with suppress(ValueError, TypeError, OverflowError):  # fast path for plain numbers
            return np.where(values == "", "nan", values).astype(float)
    if kind != "number":
        with suppress(ValueError):
            return np.array([float(str(value).replace(",", ".") or "nan") for value in values])
        degrees = cells.map_text(lambda text: parse_degrees(text, "NS" if kind == "lat" else "EW"), float)
        if cells.header.startswith("info_"):  # in PyBossa's free-form answers, text means "cannot place"
            degrees[cells.map_text(lambda text: not re.search(r"\d", text), bool)] = np.nan
        return degrees
    is_text = np.array([isinstance(value, str) for value in values], dtype=bool)
    if len(separators := detect_decimal_separators(values) or table_separators) != 1:
        is_ambiguous = cells.map_text(
            lambda text: bool(AMBIGUOUS_NUMBER_PATTERN.fullmatch(text)) and ("," in text or bool(separators)), bool
        )
        cells.reject_rows(is_ambiguous & is_text, "{} could have decimals or thousands. Write it like 1234 or 1.2340.")
    parsed = cells.map_text(lambda text: _parse_number(text, ",." if separators == {","} else ".,"), float)
    if is_text.all():
        return parsed
    return np.where(is_text, parsed, cells.map_text(lambda text: _parse_number(text, "."), float))


def to_numbers(cells: Cells, column: Column, table_separators: set[str]) -> Floats:
    """Return `cells` as floats validated against `column`. The table's decimal separators disambiguate 1,234."""
    numbers = _parse_floats(cells, column.kind, table_separators)
    type_name = {"lat": "latitude", "lon": "longitude"}.get(column.kind, "finite number")
    cells.reject_rows(np.isinf(numbers), f"{{}} is not a {type_name}.")
    cells.reject_rows(not column.blank_ok and np.isnan(numbers), f"needs a {type_name}, but is empty or NaN.")
    if column.low is not None:
        cells.reject_rows(numbers < column.low, f"{{}} is below the minimum of {column.low:g}.")
    if column.high is not None:
        cells.reject_rows(numbers > column.high, f"{{}} is above the maximum of {column.high:g}.")
    if column.kind == "number":
        return numbers
    if SOUTH_OR_WEST_PATTERN.search(cells.header):
        cells.reject_rows(
            numbers > 0, "{} is positive under a heading that says south or west. Write it with a minus sign."
        )
    if -90 <= numbers.min(initial=0) <= numbers.max(initial=0) <= 90:
        return numbers
    magnitude = np.abs(numbers)
    if column.kind == "lat":
        cells.reject_rows(magnitude > 360, "{} is not a latitude. Use WGS84 degrees, not projected coordinates.")
        cells.reject_rows(magnitude > 90, "latitude {} is beyond ±90. Are latitude and longitude swapped?")
    cells.reject_rows(magnitude > MAX_RAW_LON, "{} is not a longitude. Use WGS84 degrees.")
    return wrap_lon(numbers) if (magnitude > 180).any() else numbers


def apply_hemispheres(degrees: Floats, hemispheres: Cells, is_latitude: bool) -> Floats:
    """Return `degrees` with the signs in the column `hemispheres`. Raise InputError if a cell contradicts its sign."""
    positive, negative = ("north", "south") if is_latitude else ("east", "west")
    sign_by_text = dict.fromkeys(MISSING_VALUES, 0) | {positive: 1, positive[0]: 1, negative: -1, negative[0]: -1}
    signs = hemispheres.map_text(lambda text: sign_by_text.get(text.lower(), np.nan), float)
    hemispheres.reject_rows(np.isnan(signs) & ~np.isnan(degrees), f"{{}} is neither {positive} nor {negative}.")
    hemispheres.reject_rows((signs > 0) & (degrees < 0), "{} contradicts the negative coordinate in its row.")
    return np.where(signs < 0, -np.abs(degrees), degrees)
