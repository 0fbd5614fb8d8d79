"""Selection of the affected area and its intensities from the features of a GIS file."""

import logging
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from first72.errors import InputError
from first72.files.addresses import quote_value
from first72.files.gis import read_features
from first72.files.hazards import check_degrees
from first72.geo import Floats
from first72.scenarios.geometry import polygonise_contours, repair_polygons, unwrap_shapes

# Filters for the affected area in order of precedence: (publisher, column, value pattern).
AFFECTED_AREA_FILTERS = (
    ("GDACS", "class", "poly_smpint_*"),
    ("GDACS", "polygonlabel", "*km/h"),  # a cyclone's wind swaths, and not its forecast circles
    ("GDACS", "class", "poly_affected|poly_area"),
    ("GDACS", "class", "poly_green|poly_orange|poly_red"),
    ("ShakeMap", "layer", "mi|cont_mi|cont_mmi"),
    ("Copernicus EMS", "layer", "*observedevent*|*observed_event*|*crisis_information*"),
    ("Copernicus EMS", "layer", "*areaofinterest*|*area_of_interest*"),
    ("UNOSAT", "layer", "*flood*extent*"),
    ("UNOSAT", "layer", "*water*extent*"),
)
# Layers that describe a satellite analysis, or the state before the disaster.
CONTEXT_LAYERS = (
    "*analy[sz]*extent*|*analy[sz]*area*|*notanaly*|*cloud*|*permanent*water*|*pre[_f]*lood*|*reference*water*"
)
GROUND_MOTION_LAYERS = "pga|pgv|psa[0-9]*|cont_pg[av]|cont_psa*"
WIND_SPEED_BY_CLASS = {"poly_green": 60, "poly_orange": 90, "poly_red": 120}  # km/h
MAX_MMI = 12
MAX_ORDINAL_CLASS = 4  # an "intensity" with this maximum is ordinal, since such an MMI causes no damage
ROMAN_NUMERALS = dict(
    zip(["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII"], range(1, 13), strict=True)
)
RANKED_LEVEL_RANGE = 2  # assumed: on any other scale, the worst zone posts four times as much as the mildest
MAX_CATEGORIES = 12  # a column with more distinct values is an identifier, not a category
log = logging.getLogger("first72")


@dataclass(frozen=True)
class Zones:
    """Valid polygons in (lon, lat). `intensity` is MMI, or else a relative level whose maximum is 0."""

    polygons: Any
    intensity: Floats
    summary: str  # describes the source features

    @property
    def in_mmi(self) -> bool:
        return bool(self.intensity.max() > 0)


def read_zones(path: Path, feature_filter: str | None = None, intensity_column: str | None = None) -> Zones:
    """Read the zones of the GIS file `path`, with intensities from `intensity_column` or a recognised column.

    `feature_filter` is COLUMN=VALUE, where VALUE may contain `*`, and `|` between alternatives.
    """
    features = _explode_features(read_features(path))
    lon, lat = shapely.get_coordinates(features["geometry"]).T
    check_degrees(path, lat, lon)
    if feature_filter:
        features = _filter_features(features, feature_filter, path)
    dimensions = shapely.get_dimensions(features["geometry"])
    has_polygons = (dimensions == 2).any()
    candidates = features[dimensions == (2 if has_polygons else 1)]
    features, selection_text = (
        (candidates, f" with {feature_filter}") if feature_filter else _select_affected_features(candidates)
    )
    levels, scale_text = _read_intensities(features, intensity_column, path)
    # Without an intensity, only a closed line is an outline: the others are roads or tracks.
    is_usable = ~np.isnan(levels) & (
        has_polygons | bool(scale_text) | shapely.is_closed(features["geometry"].to_numpy())
    )
    features, levels = features[is_usable], levels[is_usable]
    shapes = unwrap_shapes(features["geometry"].to_numpy())
    if not has_polygons:
        shapes, levels = polygonise_contours(shapes, levels)
    polygons, rows = shapely.get_parts(repair_polygons(shapes, path), return_index=True)
    has_area = shapely.area(polygons) > 0
    if not has_area.any():
        raise InputError(f"{path} has no polygons or closed contours{selection_text}, so it encloses no area.")
    if not (selection_text or scale_text):
        _warn_of_mixed_categories(features, path)
    count_text = f"{len(features):,}" + (f" of {len(candidates):,}" if len(features) < len(candidates) else "")
    noun = ("polygon" if has_polygons else "contour") + "s" * (len(candidates) > 1)
    summary = f"{count_text} {noun}{selection_text}, {scale_text or 'hit evenly'}"
    log.info(f"Read {path.name}: {summary}.")
    return Zones(polygons[has_area], levels[rows][has_area], summary)


def _explode_features(features: pd.DataFrame) -> pd.DataFrame:
    """Return `features` with one row for each point, line or polygon, and lower-case column names."""
    features = features.rename(columns=str.lower)
    features = features.loc[:, ~features.columns.duplicated(keep="last")]
    for _ in ("collections", "the multiple shapes in them"):
        shapes, rows = shapely.get_parts(features["geometry"].to_numpy(copy=True), return_index=True)
        features = features.iloc[rows].assign(geometry=shapes)
    return features.reset_index(drop=True)


def _match_features(features: pd.DataFrame, column: str, patterns: str) -> Any:
    """Return a mask of the `features` whose `column` matches one of the `|`-separated glob `patterns`."""
    if column not in features:
        return np.zeros(len(features), dtype=bool)
    texts = features[column].astype(str).str.lower().str.removesuffix(".0")
    matching_texts = [
        text for text in texts.dropna().unique() if any(fnmatchcase(text, pattern) for pattern in patterns.split("|"))
    ]
    return texts.isin(matching_texts).to_numpy()


def _filter_features(features: pd.DataFrame, feature_filter: str, path: Path) -> pd.DataFrame:
    """Return the `features` that match `feature_filter`; raise InputError naming `path` if none does."""
    column, _, patterns = (part.strip() for part in feature_filter.lower().partition("="))
    if not (rows := _match_features(features, column, patterns)).any():
        valid_names = features[column].dropna().astype(str).unique() if column in features else list(features)
        raise InputError(
            f"{path} has no feature with {quote_value(feature_filter)}. hazard.features is COLUMN=VALUE, "
            "and the file's "
            f"{'values' if column in features else 'columns'} are {', '.join(map(quote_value, valid_names[:40]))}."
        )
    return features[rows]


def _select_affected_features(features: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Return the `features` that a known publisher marks as affected (or all), and a phrase that says which."""
    is_context = _match_features(features, "layer", CONTEXT_LAYERS)
    features = features if is_context.all() else features[~is_context]
    for publisher, column, patterns in AFFECTED_AREA_FILTERS:
        if (rows := _match_features(features, column, patterns)).any():
            names = ", ".join(features[column][rows].unique()[:MAX_CATEGORIES])
            return features[rows], f" that {publisher} calls {names}"
    return features, ""


def _find_intensity_columns(features: pd.DataFrame, path: Path) -> dict[str, pd.Series]:
    """Return the candidate intensity columns of `features` in order of precedence. Errors name `path`."""
    if (
        _match_features(features, "units", "pctg|%g|cms|cm/s").any()
        or _match_features(features, "layer", GROUND_MOTION_LAYERS).any()
    ):
        raise InputError(f"{path} maps ground motion. Use the ShakeMap's intensity: grid.xml or cont_mmi.json.")
    scales = {}
    if "class" in features:
        classes = features["class"].astype(str).str.lower()
        scales = {"class": classes.str.extract(r"poly_smpint_(.+)")[0], "wind": classes.map(WIND_SPEED_BY_CLASS)}
    names = [
        "mmi",
        "intensity",
        "paramvalue",
        *(["value"] if _match_features(features, "units", "mmi|intensity").any() else []),
    ]
    return scales | {name: features[name] for name in names if name in features}


def _read_intensities(features: pd.DataFrame, intensity_column: str | None, path: Path) -> tuple[Floats, str]:
    """Return the intensity of each of `features` (NaN where missing), and a phrase that names its source."""
    if intensity_column and intensity_column.lower() not in features:
        raise InputError(
            f"{path} has no column {quote_value(intensity_column)}. Its columns: "
            f"{', '.join(map(quote_value, features))}."
        )
    for name, cells in (
        {intensity_column.lower(): features[intensity_column.lower()]}
        if intensity_column
        else _find_intensity_columns(features, path)
    ).items():
        values = pd.to_numeric(cells.replace(ROMAN_NUMERALS), errors="coerce").astype(float)
        if (intensity_column or values.notna().any()) and len(
            non_numeric := cells[values.isna() & cells.notna() & (cells != "")]
        ):
            raise InputError(f"{path}: {name} should be a number, not {quote_value(non_numeric.iloc[0])}.")
        low, high = values.min(), values.max()
        is_mmi = high > MAX_ORDINAL_CLASS if name == "intensity" else name == "mmi" or not intensity_column
        if is_mmi and 0 <= low <= high <= MAX_MMI:
            return values.to_numpy(), f"with MMI {low:g} to {high:g} from {quote_value(name)}"
        if values.notna().any():
            ranks = values.rank(method="dense")
            levels = RANKED_LEVEL_RANGE * (ranks - ranks.max()) / max(ranks.max() - 1, 1)
            return levels.to_numpy(), f"ranked by {quote_value(name)}"
    return np.zeros(len(features)), ""


def _warn_of_mixed_categories(features: pd.DataFrame, path: Path) -> None:
    """Log a warning if the merged `features` of `path` belong to several categories."""
    for column in features.select_dtypes(["str", "object"]).columns.drop("geometry"):
        categories = features[column].dropna().astype(str).unique()
        if len(categories) > 1 and (column == "layer" or (len(categories) <= MAX_CATEGORIES and column != "id")):
            names = ", ".join(map(quote_value, categories[:MAX_CATEGORIES]))
            log.warning(
                f"hazard.file: merged polygons of {path.name} whose {column} is {names}. "
                f"To choose, use --set hazard.features={quote_value(f'{column}={categories[0]}')}."
            )
            return
