"""Reading and caching of the files that a scenario references."""

import hashlib
import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from first72 import limits
from first72.errors import InputError
from first72.files import gis, hazards
from first72.files.addresses import quote_value
from first72.files.columns import Column, make_optional_column
from first72.files.photo_table import check_coordinate_pairs, read_photo_table, reject_rows, select_photo_columns
from first72.files.tables import get_source_label, read_table
from first72.geo import Floats
from first72.scenarios import geonames
from first72.scenarios.schema import Headings, Settings
from first72.scenarios.zones import read_zones

PHOTO_KINDS = ("placeable", "duplicate", "irrelevant", "unplaceable")
KINDS_WITHOUT_POSITION = ("irrelevant", "unplaceable")


_optional_number = partial(Column, kind="number", required=False, blank_ok=True, low=0)


_VOLUNTEER_COLUMN = Column("volunteer", "id", ("volunteer_id", "worker", "user", "id", "name", "person", "email"))
_PHOTO_COLUMNS = select_photo_columns(
    ("photo", "hour", "lat", "lon"),
    (
        *("difficulty", "priority", "original", "kind", "known", "town", "district", "place_id", "user", "tags"),
        *("concepts", "hint_lat", "hint_lon", "twin_lat", "twin_lon", "twin_share"),
        *("guess_lat", "guess_lon", "guess_confidence"),
    ),
)
# Photos after the end of the run are dropped, so `hour` needs no maximum.
PHOTO_COLUMNS = [replace(column, high=None) if column.name == "hour" else column for column in _PHOTO_COLUMNS]
VOLUNTEER_COLUMNS = (
    _VOLUNTEER_COLUMN,
    _optional_number("sigma_km", high=1e6),
    _optional_number("blunder_rate", high=1),
    _optional_number("seconds", low=0.01, high=1e7),
    Column("group", "text", required=False),
    make_optional_column("home_lat", "lat"),
    make_optional_column("home_lon", "lon"),
    _optional_number("home_sharpness", low=0.01),
    *(_optional_number(name) for name in ("home_radius_km", "patience_minutes", "max_answers")),
    *(
        _optional_number(f"{habit}_rate", high=1)
        for habit in ("abandon", "cannot_place", "guess", "spam", "hint", "accept")
    ),
)
SHIFT_COLUMNS = (
    _VOLUNTEER_COLUMN,
    make_optional_column("group", "text"),
    *(_optional_number(name, blank_ok=False) for name in ("start_hour", "end_hour")),
    Column("start", "raw", ("start_time", "shift_start", "starts", "begin", "from"), required=False),
    Column("end", "raw", ("end_time", "shift_end", "ends", "finish", "until", "to"), required=False),
    Column("date", "raw", ("start_date", "day"), required=False),
    Column("zone", "raw", ("time_zone", "tz"), required=False),
)
TOWN_COLUMNS = (
    Column("town", "text", ("name", "city", "place", "#loc+name")),
    Column("district", "text", ("#adm2+name", "#adm1+name", "adm1name"), required=False, blank_ok=True),
    Column("lat", "lat"),
    Column("lon", "lon"),
    Column("population", "number", ("pop", "people", "pop_max", "#population"), blank_ok=True, high=1e9),
)
MAX_LISTED_TOWNS = 5_000_000
UNKNOWN_POPULATION = -99  # Natural Earth's missing value
# An unmatched heading with this prefix probably holds the trait in another unit, so it is rejected.
TRAIT_PREFIXES = frozendict(sigma_km="sigma", blunder_rate="blunder", seconds=r"sec(ond)?s|minutes")
GROUP_LIKE_HEADINGS = {"team", "role", "type", "category"}
log = logging.getLogger("first72")


@dataclass(frozen=True)
class InputFile:
    """An input file: its path, reader options, SHA-256 and parsed content."""

    path: Path
    options: list[Any]
    sha256: str
    content: Any

    @property
    def summary(self) -> str:
        """A description of the columns or features that were read; empty for a fixed format."""
        return (
            self.content.attrs.get("summary", "")
            if isinstance(self.content, pd.DataFrame)
            else getattr(self.content, "summary", "")
        )


def _read_input_table(path: Path, columns: Sequence[Column], headings: Headings | None, max_rows: int) -> pd.DataFrame:
    """Read `columns` from the table at `path`, with the user's `headings` and at most `max_rows` rows."""
    table = read_table(path, columns, headings, max_rows=max_rows)
    check_coordinate_pairs(str(path), table)
    return _check_headings(path, table, columns)


def _check_headings(source: Path | pd.DataFrame, table: pd.DataFrame, columns: Sequence[Column]) -> pd.DataFrame:
    """Reject headings of `source` that resemble missing `columns`; return `table` with a summary in `attrs`."""
    unused_headings = [
        heading.lower() for heading in table.attrs["header"] if heading not in table.attrs["headings"].values()
    ]
    for name in (column.name for column in columns if column.is_numeric and column.name not in table):
        prefix_matches = [
            heading for heading in unused_headings if name in TRAIT_PREFIXES and re.match(TRAIT_PREFIXES[name], heading)
        ]
        if misspelt := get_close_matches(name, unused_headings, cutoff=0.9) or prefix_matches:
            raise InputError(
                f"{get_source_label(source)}: rename the column {quote_value(misspelt[0])} to {name}, or remove it."
            )
    if (
        _VOLUNTEER_COLUMN in columns
        and not {"group", "sigma_km"} & set(table)
        and (group_headings := GROUP_LIKE_HEADINGS.intersection(unused_headings))
    ):
        log.warning(
            f"{source}: {min(group_headings)} is not read. If it is each person's group, name that column group."
        )
    descriptions = (
        name if heading.lower() == name else f"{name} from {quote_value(heading)}"
        for name, heading in table.attrs["headings"].items()
    )
    table.attrs = {"summary": f"columns {', '.join(descriptions)}"}
    return table


def read_photos(source: Path | pd.DataFrame, headings: Headings | None = None) -> pd.DataFrame:
    """Return the validated photos of `source` sorted by hour, with `kind`, and `original` as a row index."""
    label, photos = get_source_label(source), read_photo_table(source, PHOTO_COLUMNS, headings)
    photos = _check_headings(source, photos, PHOTO_COLUMNS).sort_values("hour", kind="stable")
    reject_rows(label, photos, photos["photo"].duplicated(), "photo", "is listed twice.")
    photos["kind"] = photos["kind"].str.lower().replace("", "placeable") if "kind" in photos else "placeable"
    reject_rows(label, photos, ~photos["kind"].isin(PHOTO_KINDS), "kind", f"should be one of {', '.join(PHOTO_KINDS)}.")
    photos["original"] = _resolve_originals(label, photos) if "original" in photos else -1
    is_duplicate = photos["original"].to_numpy() >= 0
    source_rows = np.where(is_duplicate, photos["original"], np.arange(len(photos)))
    for axis in ("lat", "lon"):
        photos[axis] = np.where(photos["kind"].isin(KINDS_WITHOUT_POSITION), np.nan, photos[axis])[source_rows]
    photos["kind"] = (
        photos["kind"].mask(is_duplicate, "duplicate").mask(is_duplicate & photos["lat"].isna(), "unplaceable")
    )
    lacks_position = photos["lat"].isna() & ~photos["kind"].isin(KINDS_WITHOUT_POSITION)
    reject_rows(
        label, photos, lacks_position, "photo", "has no lat and lon. Give them, or set its kind to unplaceable."
    )
    if "known" in photos:
        photos["known"] &= photos["lat"].notna()
    if "twin_share" in photos:
        lacks_twin = (photos["twin_share"] > 0) & (photos["twin_lat"].isna() if "twin_lat" in photos else True)
        reject_rows(label, photos, lacks_twin, "twin_share", "needs twin_lat and twin_lon.")
    return photos.reset_index(drop=True)


def _resolve_originals(label: str, photos: pd.DataFrame) -> Any:
    """Return the row index of the original of each of `photos`, or -1. Errors name `label`."""
    has_original = (photos["original"].notna() & (photos["original"] != "")).to_numpy()
    rows = pd.Index(photos["photo"]).get_indexer(photos["original"])
    is_invalid = has_original & ((rows < 0) | (rows >= np.arange(len(rows))) | has_original[rows])
    reject_rows(label, photos, is_invalid, "original", "is not an earlier photo that is itself an original.")
    return np.where(has_original, rows, -1)


def _read_volunteers(path: Path, headings: Headings | None) -> pd.DataFrame:
    volunteers = _read_input_table(path, VOLUNTEER_COLUMNS, headings, limits.MAX_VOLUNTEERS)
    reject_rows(path, volunteers, volunteers["volunteer"].duplicated(), "volunteer", "is listed twice.")
    return volunteers.reset_index(drop=True)


def _read_shifts(path: Path, headings: Headings | None) -> pd.DataFrame:
    return _read_input_table(path, SHIFT_COLUMNS, headings, limits.MAX_SHIFTS)


def _read_towns(path: Path, headings: Headings | None) -> pd.DataFrame:
    """Return the towns at `path` that have a population. MAX_TOWNS applies later, inside the footprint."""
    if not headings and not gis.is_gis(path) and geonames.is_dump(path):
        towns = geonames.read_dump(path).assign(district=None)
    else:
        towns = _read_input_table(path, TOWN_COLUMNS, headings, MAX_LISTED_TOWNS)
        towns["population"] = towns["population"].replace(UNKNOWN_POPULATION, np.nan)
        reject_rows(path, towns, towns["population"] < 0, "population", "is below the minimum of 0.")
        if len(unpopulated := towns["town"][towns["population"].isna()]):
            log.warning(
                f"towns.file: left out {len(unpopulated):,} with no population, "
                f"such as {quote_value(unpopulated.iloc[0])}."
            )
        towns["district"] = towns.get("district", "")
    if not towns["population"].any():
        raise InputError(f"{path} lists no town with a population above 0.")
    return towns[towns["population"] > 0]


def _read_hazard(path: Path, features: str | None, intensity_column: str | None) -> Any:
    """Return the ShakeMap at `path`, or its Zones selected by `features` and `intensity_column`."""
    return hazards.read_shakemap(path) if hazards.is_shakemap(path) else read_zones(path, features, intensity_column)


def _read_roads(path: Path) -> list[Floats]:
    """Return each road at `path` as (lon, lat) rows. OSMnx stores a simplified road's vertices in `geometry`."""
    graph, lines = hazards.read_roads(path), []
    for start, end, text in graph.edges(data="geometry"):
        endpoints = np.array([(graph.nodes[node]["x"], graph.nodes[node]["y"]) for node in (start, end)])
        vertices = shapely.get_coordinates(
            shapely.from_wkt(text if isinstance(text, str) else None, on_invalid="ignore")
        )
        in_degrees = len(vertices) > 1 and np.abs(vertices[0] - endpoints).sum(axis=1).min() < 1e-3
        lines.append(vertices if in_degrees else endpoints)
    return lines


# For each file key: its reader, and the keys that are passed to the reader as options.
READERS: dict[str, tuple[Callable[..., Any], tuple[str, ...]]] = {
    "hazard.file": (_read_hazard, ("features", "intensity_column")),
    "towns.file": (_read_towns, ("columns",)),
    "towns.roads": (_read_roads, ()),
    "photos.file": (read_photos, ("columns",)),
    "crowd.file": (_read_volunteers, ("columns",)),
    "crowd.shifts": (_read_shifts, ("shift_columns",)),
}


def read_inputs(settings: Settings, cached_inputs: Mapping[str, InputFile]) -> dict[str, InputFile]:
    """Return the InputFile for each file key of `settings`, reusing `cached_inputs` with equal path and options."""
    inputs = {}
    for key, (reader, option_names) in READERS.items():
        section, _, name = key.partition(".")
        path, *options = (getattr(getattr(settings, section), field_name) for field_name in (name, *option_names))
        if key in cached_inputs and (cached_inputs[key].path, cached_inputs[key].options) == (path, options):
            inputs[key] = cached_inputs[key]
        elif path:
            try:
                inputs[key] = InputFile(path, options, _hash_file(path), reader(path, *options))
            except InputError as error:
                is_missing = section != "hazard" and " has no column " in str(error)
                advice = f" Map its heading with --set {section}.{option_names[0]}.NAME=HEADING." if is_missing else ""
                raise InputError(f"{key}: {error}{advice}") from None
    return inputs


def _hash_file(path: Path) -> str:
    """Return the hexadecimal SHA-256 of `path` and its sidecar files."""
    digest = hashlib.sha256()
    for part in filter(Path.is_file, gis.list_dataset_files(path)):
        with part.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()
