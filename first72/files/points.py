"""Parses text that holds both coordinates: a pair of angles, a GIS point or a map URL."""

import re
from dataclasses import replace
from math import isfinite, nan
from urllib.parse import unquote_plus

import numpy as np
import pandas as pd

from first72.errors import InputError
from first72.files.addresses import quote_value
from first72.files.cells import MAX_RAW_LON, MISSING_VALUES, Cells, parse_degrees
from first72.geo import wrap_lon

MAX_POSITION_LENGTH = 4000
_LAT, _LON = r"(?P<lat>[-+]?\d[\d.]*(?:e-\d+)?)", r"(?P<lon>[-+]?\d[\d.]*(?:e-\d+)?)"
_ANGLE = r"(?>[-+]?\d[\d.]*(?:e-\d+)?°?(?: ?[NSEW]\b)?)(?!,\d| ?\d|º)"
_NAMED_AXES = (
    rf"(?=.*\bm?lat(?:itude)?[\"'=: ]+(?P<lat>{_ANGLE})).*\bm?(?:lon|lng|long|longitude)[\"'=: ]+(?P<lon>{_ANGLE})"
)


def _compile_patterns(*regexes: str) -> list[re.Pattern[str]]:
    return [re.compile(regex, re.IGNORECASE | re.DOTALL) for regex in regexes]


# Formats with an explicit axis order. Of several markers, the last is used.
POINT_PATTERNS = _compile_patterns(
    rf"(?:SRID=4326;)?(?:MULTI|GEOMETRYCOLLECTION[ Z]*\()?POINT.*[(,]\s*{_LON}\s+{_LAT}",
    rf"(?!.*(?:LineString|Polygon)).*coordinates.*\[\s*{_LON},\s*{_LAT}",  # GeoJSON
    _NAMED_AXES,
    rf"(?:geo:0,0\?q=|geo:|LatLng\(){_LAT},\s*{_LON}",
    rf"(?=-?\d+\.){_LAT}\s+{_LON}(?:\s+-?[\d.]+){{1,2}}$",  # KoBo and ODK add altitude and accuracy
)
# By the site's domain, because sites disagree on the axis order. A marker takes priority over the viewport.
# The viewport of a route is at neither of its ends.
URL_PATTERNS = {
    r"google(\.com?)?(\.\w\w)?|apple\.com|bing\.com": _compile_patterns(
        rf".*!3d{_LAT}!4d{_LON}",
        rf".*(?:[?&](?:q|query|coordinate|destination)=(?:loc:)?|/(?:place|search)/|sp=point\.){_LAT}[,_]\s*{_LON}",
        rf"(?!.*/dir/).*(?:/@|[?&](?:ll|cp|center|viewpoint)=){_LAT}[,~]\s*{_LON}",
    ),
    r"(openstreetmap|osm)\.org": _compile_patterns(_NAMED_AXES, rf".*#map=[\d.]+/{_LAT}/{_LON}"),
    r"yandex(\.com)?(\.\w\w)?": _compile_patterns(rf".*(?:\[point\]|[?&]pt)={_LON},{_LAT}", rf".*[?&]ll={_LON},{_LAT}"),
}
OTHER_URL_PATTERNS = _compile_patterns(_NAMED_AXES)
URL_HOST_PATTERN = re.compile(r"(?:https?://|(?=[\w.-]+\.[a-z]{2,}/))([^/?#]*)", re.IGNORECASE)
PAIR_SEPARATORS = (
    r"\s*[;/\t\n]\s*",
    r",\s+",
    r"(?<=\D),",
    r",",
    r"(?<=[NSEWnsew])\s*(?=[-+\d])(?=.*[NSEWnsew]$)",
    r"(?<=[^a-zA-Z\s])\s*(?=[NSEW]\s*\d)",
    r"\s+",
)
LONGITUDE_FIRST_PATTERN = re.compile(r"^((?!lat).)*(lon|lng).*lat", re.IGNORECASE)


def parse_position(text: str) -> tuple[float, float]:
    """Parse coordinates or a map's link.

    Args:
        text: A pair of decimal or sexagesimal angles, a WKT, GeoJSON or ODK point, or a URL.

    Returns:
        The latitude and the longitude, in degrees.

    Raises:
        InputError: `text` states no position, or an impossible one. The message gives the reason.
    """
    try:
        return _parse_point(text.strip(), is_longitude_first=False)
    except ValueError as error:
        raise InputError(f"{quote_value(text)} {error}") from None


def split_points(cells: Cells) -> tuple[Cells, ...]:
    """Split `cells` into latitudes and longitudes. A bare pair is lat, lon unless the heading says otherwise."""
    is_longitude_first, reasons = bool(LONGITUDE_FIRST_PATTERN.search(cells.header)), []

    def parse_cell(text: str) -> tuple[float, float]:
        try:
            return (nan, nan) if text.lower() in MISSING_VALUES else _parse_point(text, is_longitude_first)
        except ValueError as error:
            reasons.append(str(error))
            return np.inf, np.inf

    pairs = cells.map_text(parse_cell, float)
    if reasons:
        cells.reject_rows(np.isinf(pairs[:, 0]), "{} " + reasons[0])
    return tuple(replace(cells, values=pd.Series(coordinates, cells.values.index)) for coordinates in pairs.T)


def _parse_point(text: str, is_longitude_first: bool) -> tuple[float, float]:
    """Return the result of `parse_position` for `text`, or raise ValueError with the reason."""
    if re.fullmatch(r"-?\d+,\d+", text):
        raise ValueError("is not a position: it could be one number with a decimal comma.")
    patterns = POINT_PATTERNS
    if url := URL_HOST_PATTERN.match(text):
        sites = (site for domain, site in URL_PATTERNS.items() if re.search(rf"(^|\.)({domain})$", url[1].lower()))
        text, patterns = unquote_plus(text[:MAX_POSITION_LENGTH]), next(sites, OTHER_URL_PATTERNS)
    if match := next(filter(None, (pattern.match(text) for pattern in patterns)), None):
        lat, lon = parse_degrees(match["lat"], "NS"), parse_degrees(match["lon"], "EW")
    elif url:
        raise ValueError(
            "is not a position: the link is shortened, has no coordinates, or is from a site whose axis order is "
            "unknown. Paste the coordinates, or a full link to Google, OpenStreetMap, Bing, Apple or Yandex maps."
        )
    else:
        lat, lon = _parse_pair(text[:MAX_POSITION_LENGTH].lstrip("('\"@ ").rstrip(") "), is_longitude_first)
    if not (isfinite(lat) and isfinite(lon)):
        raise ValueError("is not a position. Write it like 41.31, 19.45, or paste a map's full link.")
    if abs(lat) > 360 or abs(lon) > MAX_RAW_LON:
        raise ValueError("is not a position in degrees. Use WGS84, not projected coordinates.")
    if abs(lat) > 90:
        raise ValueError("has a latitude beyond ±90. Are latitude and longitude swapped?")
    return lat, lon if abs(lon) <= 180 else float(wrap_lon(lon))


def _parse_pair(text: str, is_longitude_first: bool) -> tuple[float, float]:
    """Return (lat, lon) from the first of `PAIR_SEPARATORS` that splits `text` into two angles, or else NaN."""
    for separator in PAIR_SEPARATORS:
        if len(parts := list(filter(None, re.split(separator, text)))) == 2:
            # Hemisphere letters fix the order, because an angle with the other axis's letter does not parse.
            for lat_text, lon_text in (parts[::-1], parts) if is_longitude_first else (parts, parts[::-1]):
                lat, lon = parse_degrees(lat_text.strip(), "NS"), parse_degrees(lon_text.strip(), "EW")
                if isfinite(lat) and isfinite(lon):
                    return lat, lon
    return nan, nan
