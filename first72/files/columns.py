"""Column specifications, and the matching of a table's headings to them."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from itertools import product
from typing import Literal

from first72.errors import InputError, make_unknown_name_error
from first72.files.addresses import quote_value

ColumnKind = Literal["id", "text", "number", "lat", "lon", "time", "raw"]
# The headings of a headerless file, or a function that detects them from its first lines.
HeaderLayout = Sequence[str] | Callable[[list[str]], Sequence[str] | None] | None

# A flattened GeoJSON point has top priority, because some platforms copy the task's position to `lat` and `lon`.
GEOMETRY_ALIASES = {
    axis: (f"*features_0_geometry_coordinates_{at}", f"*geometry_coordinates_{at}", f"info*coordinates_{at}")
    for at, axis in enumerate(("lon", "lat"))
}
AXIS_NAMES: dict[ColumnKind, tuple[str, ...]] = {"lat": ("lat", "latitude"), "lon": ("lon", "longitude", "lng", "long")}
NEUTRAL_QUALIFIERS = (
    "deg",
    "degrees",
    "dd",
    "decimal",
    "wgs84",
    "gps",
    "geo",
    "location",
    "position",
    "point",
    "coords",
)
TRUTH_QUALIFIERS = ("true", "gt", "truth", "ground_truth", "actual", "real", "target", "known")
HEMISPHERE_SUFFIXES = ("ref", "hemisphere", "hemi", "hem", "direction", "dir")
# HXL attributes that do not change a hashtag's meaning, unlike +idps in #population+idps.
NEUTRAL_HXL_ATTRIBUTES = {"total", "all", "num", "name", "code", "id", "dec"}


def make_axis_aliases(axis: ColumnKind, qualifiers: Sequence[str]) -> list[str]:
    """Return the heading aliases for `axis` ("lat" or "lon") with one of `qualifiers` as prefix or suffix."""
    return [
        heading
        for qualifier, name in product(qualifiers, AXIS_NAMES[axis])
        for heading in (f"{qualifier}_{name}", f"{name}_{qualifier}")
    ]


DEFAULT_ALIASES: dict[str, tuple[str, ...]] = {
    axis: (f"#geo+{axis}", *AXIS_NAMES[axis], *make_axis_aliases(axis, NEUTRAL_QUALIFIERS)) for axis in AXIS_NAMES
}
DEFAULT_ALIASES["photo"] = ("photo_id", "#meta+id")


@dataclass(frozen=True)
class Column:
    """The specification of a column to read.

    Args:
        name: The column's name in the result.
        kind: "id", "text", "number", "lat", "lon", "time", or "raw" to leave cells unconverted.
        aliases: Other headings, in descending priority. Each may be an HXL hashtag or contain the wildcard `*`.
        required: Whether the table must have the column.
        blank_ok: Whether cells may be blank. A blank becomes "" in text and NaN in numbers.
        low: The minimum of a numeric column.
        high: The maximum of a numeric column.
        preferred: Headings that take priority over `name`.
    """

    name: str
    kind: ColumnKind
    aliases: Sequence[str] = field(default=(), compare=False)
    required: bool = True
    blank_ok: bool = False
    low: float | None = None
    high: float | None = None
    preferred: Sequence[str] = field(default=(), compare=False)

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("number", "lat", "lon")

    @cached_property
    def accepted_headings(self) -> list[str]:
        """The accepted headings by priority: HXL hashtags first, and those with extra attributes (`+*`) last."""
        leading_names = (*GEOMETRY_ALIASES.get(self.name, ()), *self.preferred)
        names = [*leading_names, self.name, *DEFAULT_ALIASES.get(self.name, ()), *self.aliases]
        names.sort(key=lambda name: not name.startswith("#"))
        return names + [f"{name}+*" for name in names if name.startswith("#") and self.kind != "number"]


def make_optional_column(name: str, kind: ColumnKind, *aliases: str, preferred: Sequence[str] = ()) -> Column:
    """Return a Column that may be absent or have blank cells."""
    return Column(name, kind, aliases, required=False, blank_ok=True, preferred=preferred)


# Both coordinates in one cell, used when a table has no `lat` and `lon`.
POINT_ALIASES = ["#geo+coord", *make_axis_aliases("lat", AXIS_NAMES["lon"]), "coordinates", "gps_coordinates", "gps"]
POINT_COLUMN = make_optional_column("point", "raw", *POINT_ALIASES, "geopoint", "wkt", "geometry", "geom")


@lru_cache(maxsize=4096)
def _normalise_heading(name: str, drop_unit: bool = False) -> str:
    """Return the heading `name` casefolded and alphanumeric; with `drop_unit`, without a bracketed suffix."""
    return re.sub(r"[^\w*]|_", "", (re.sub(r"[(\[][^(\[]*[)\]]\s*$", "", name) if drop_unit else name).casefold())


def _matches_hashtag(tag: str, alias: str) -> bool:
    """Return whether the HXL hashtag `tag` matches `alias`, ignoring attributes that keep its meaning."""
    actual, expected = set("".join(tag.lower().split()).split("+")), set(alias.split("+"))
    extra_attributes = {
        attribute for attribute in actual - expected - NEUTRAL_HXL_ATTRIBUTES if not attribute.startswith(("i_", "v_"))
    }
    return expected - {"*"} <= actual and ("*" in expected or not extra_attributes)


@dataclass(frozen=True)
class TableHeader:
    """A table's headings and HXL hashtags. `is_supplied` means that the caller, not the file, gave the headings."""

    names: Sequence[str]
    tags: Sequence[str] = ()
    is_supplied: bool = False

    @cached_property
    def _indices_by_name(self) -> dict[tuple[str, bool], list[int]]:
        indices: dict[tuple[str, bool], list[int]] = {}
        for (index, name), drop_unit in product(enumerate(self.names), (False, True)):
            indices.setdefault((_normalise_heading(name, drop_unit), drop_unit), []).append(index)
        return indices

    def _find_alias(self, alias: str, drop_unit: bool) -> list[int]:
        """Return the indices of the headings that match `alias`; with `drop_unit`, ignoring a bracketed unit."""
        if alias.startswith("#"):
            return [index for index, tag in enumerate(self.tags) if _matches_hashtag(tag, alias)]
        key, indices = _normalise_heading(alias), self._indices_by_name
        if "*" in key:
            return [index for index, name in enumerate(self.names) if fnmatchcase(_normalise_heading(name), key)]
        return indices.get((key, False)) or indices.get((key, drop_unit), [])

    def match_column(self, column: Column, override: str | None, used_indices: Sequence[int] = ()) -> list[int]:
        """Return the indices not in `used_indices` that best match `column`, or the user's heading `override`."""
        override = None if self.is_supplied else override
        if override in self.names:
            return [index for index, name in enumerate(self.names) if name == override]
        for alias in column.accepted_headings if override is None else [override]:
            # Units are significant for numbers: "Latitude (°)" matches lat, but "sigma (m)" must not match sigma.
            matches = self._find_alias(alias, drop_unit=column.kind != "number")
            if indices := [index for index in matches if index not in used_indices]:
                return [index for index in indices if self.names[index] == alias] or indices
        return []


def match_hemisphere_columns(header: TableHeader, column_indices: Mapping[Column, int]) -> dict[str, int]:
    """Return the index in `header` of the hemisphere column of each coordinate in `column_indices`, by its name."""
    indices = {}
    for column, index in column_indices.items():
        if column.kind in AXIS_NAMES:
            stems = [header.names[index], *(AXIS_NAMES[column.kind] if column.name in AXIS_NAMES else ())]
            letters = "ns" if column.kind == "lat" else "ew"
            aliases = [f"{stem}_{suffix}" for stem, suffix in product(stems, (*HEMISPHERE_SUFFIXES, letters))]
            aliases += [letters] if column.name in AXIS_NAMES else []
            if matches := header.match_column(make_optional_column(aliases[0], "text", *aliases), None, [index]):
                indices[column.name] = matches[0]
    return indices


@dataclass(frozen=True)
class ReadRequest:
    """The `columns` to read from the source called `label`, with the user's heading overrides in `names`."""

    label: str
    columns: Sequence[Column]
    names: Mapping[str, str]
    header: HeaderLayout
    max_rows: int

    def __post_init__(self) -> None:
        valid_names = [column.name for column in self.columns]
        if unknown_names := [name for name in self.names if name not in valid_names]:
            raise make_unknown_name_error("column", unknown_names[0], valid_names)

    def check_row_count(self, row_count: int) -> None:
        """Raise InputError if `row_count` exceeds `max_rows`."""
        if row_count > self.max_rows:
            raise InputError(f"{self.label} has more than the limit of {self.max_rows:,} rows.")

    def match_columns(self, header: TableHeader) -> dict[str, list[int]]:
        """Return the matching indices in `header` by column name. A point column matches both `lat` and `lon`."""
        matches: dict[str, list[int]] = {}
        used_indices: list[int] = []
        # Match overrides first, then exact names, so that no alias claims their headings.
        columns = sorted(self.columns, key=lambda each: (each.name not in self.names, each.name not in header.names))
        for column in columns:
            matches[column.name] = header.match_column(column, self.names.get(column.name), used_indices)
            used_indices += matches[column.name]
        # With two positions matched, such as true and predicted, a point column is not needed.
        has_two_positions = sum(column.kind == "lat" and bool(matches[column.name]) for column in self.columns) > 1
        lacks_coordinates = matches.get("lat") == [] == matches.get("lon") and not {"lat", "lon"} & set(self.names)
        if lacks_coordinates and not has_two_positions:
            matches["lat"] = matches["lon"] = header.match_column(POINT_COLUMN, None, used_indices)
        return {name: indices for name, indices in matches.items() if indices}

    def resolve_indices(self, header: TableHeader) -> dict[Column, int]:
        """Return each column's index in `header`. Raise InputError if one is ambiguous, or required and missing."""
        matches = self.match_columns(header)
        for column in self.columns:
            if len(indices := matches.get(column.name, [])) > 1:
                conflicts = " and ".join(
                    f"{quote_value(header.names[index])} (column {index + 1})" for index in indices
                )
                raise InputError(
                    f"{self.label}: both {conflicts} could be '{column.name}'. Name, remove or rename one."
                )
            if not indices and (column.required or (column.name in self.names and not header.is_supplied)):
                raise make_missing_column_error(self.label, self.names.get(column.name, column.name), header.names)
        return {column: matches[column.name][0] for column in self.columns if column.name in matches}


def make_missing_column_error(label: str, name: str, headings: Sequence[str], hint: str = "") -> InputError:
    """Return the error for the source `label` lacking the column `name`, listing `headings` and a `hint`."""
    listing = ", ".join(quote_value(heading) for heading in headings[:40] if heading) or "none"
    return InputError(f"{label} has no column '{name}'. Its columns: {listing}. {hint}".strip())
