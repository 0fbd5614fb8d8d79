"""Reads the rows of a photo table for the live service, and finds each row's images."""

import re
from collections.abc import Iterator
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import Any

import pandas as pd

from first72.errors import InputError
from first72.files.addresses import quote_value
from first72.files.columns import make_optional_column
from first72.files.photo_table import read_photo_table, select_photo_columns
from first72.files.tables import HeadingOverrides
from first72.live.schemas import NewPhoto, is_http_url

MAX_PHOTOS = 1_000_000
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".avif", ".tif", ".tiff", ".gif", ".bmp", ".heic", ".heif")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
PHOTO_COLUMNS = [
    *(replace(column, blank_ok=True) for column in select_photo_columns([], [*NewPhoto.model_fields])),
    make_optional_column("accuracy_m", "text", "accuracy", "gps_accuracy", "GPSHPositioningError"),
]
IMAGE_SEPARATOR_PATTERN = re.compile(
    rf"[\s,;|]+(?=https?://)|(?:{'|'.join(f'(?<=\\{suffix})' for suffix in IMAGE_SUFFIXES)})\s*[,;|\n]\s*",
    re.IGNORECASE,
)
ANY_HEADING_PATTERN = re.compile("")
GEOPOINT_ACCURACY_REGEX = r"^(?:-?[\d.]+\s+){3}([\d.]+)$"  # after latitude, longitude and altitude
METRES_REGEX = r"^±? ?(\d+)(?:\.\d*|,\d\d?)? ?(?:m|metres|meters)?$"


def read_photo_rows(source: Path, headings: HeadingOverrides) -> tuple[pd.DataFrame, list[str]]:
    """Return the table `source` under the user's `headings`, with each row's `image`, and the problems of its columns.

    Raise InputError if the table has neither ids nor images, or if its images are where they cannot be read.
    """
    table = read_photo_table(
        source, PHOTO_COLUMNS, headings, MAX_PHOTOS, known_by_default=True, keep_others=ANY_HEADING_PATTERN
    )
    geopoint = {} if "accuracy_m" in table else _find_geopoint_headings(table.attrs["header"])
    lat_heading = table.attrs["headings"].get("lat")
    if "accuracy_m" not in table and lat_heading and lat_heading == table.attrs["headings"].get("lon"):
        geopoint = dict.fromkeys(("lat", "lon", "accuracy_m"), lat_heading)
    if geopoint and lat_heading in (None, geopoint["lat"]):
        return read_photo_rows(source, geopoint | dict(headings or {}))
    other_headings = [heading for heading in map(str, table) if heading not in table.attrs["headings"]]
    problems = [
        f"has the column {quote_value(heading)}, which was not read. For positions, pass --column lat=… --column lon=…."
        for heading in other_headings
        if "lat" not in table
        and re.search(r"latitude|(\b|_)lat(\b|_)|geopoint|location|coord|gps", heading, re.IGNORECASE)
    ]
    if "accuracy_m" in table:
        table["accuracy_m"] = _parse_accuracy(table["accuracy_m"], table.attrs["headings"]["accuracy_m"] == lat_heading)
    ids, images = (table.get(name, pd.Series("", table.index)) for name in ("photo", "image"))
    images = images.mask(images == "", ids.where(ids.map(is_image_reference), ""))
    if not (images != "").any():
        for heading in other_headings:
            if table[heading].map(str).map(is_image_reference).any():
                raise InputError(
                    f"{source} has no image column. Pass --column image={quote_value(heading)} if that is it."
                )
        if source.suffix.lower() in WORKBOOK_SUFFIXES:
            raise InputError(
                f"{source} has no image. A cell's hyperlink or picture is not read: write its URL as text."
            )
        if "photo" not in table:
            raise InputError(
                f"{source} needs a column named photo or image. It has: {', '.join(table.attrs['header'])}."
            )
        problems.append("has no image, so volunteers see only captions.")
    return table.drop(columns=other_headings).assign(image=images), problems


def split_photo_row(cells: dict[Any, Any]) -> Iterator[dict[str, Any]]:
    """Yield the non-blank `cells` of one row once for each image that it lists, with a distinct `photo` id."""
    fields = {name: value for name, value in cells.items() if value == value and value != ""}
    images = filter(None, IMAGE_SEPARATOR_PATTERN.split(cells["image"])) if cells["image"] else [""]
    for number, image in enumerate(images, 1):
        photo_id = fields.get("photo", cells["image"])
        if photo_id == cells["image"]:
            yield fields | {"photo": image, "image": image}
        else:
            yield fields | {"photo": photo_id if number == 1 else f"{photo_id} #{number}", "image": image}


def is_image_reference(text: str) -> bool:
    return is_http_url(text) or text.lower().endswith(IMAGE_SUFFIXES)


def _parse_accuracy(cells: pd.Series, is_geopoint: bool) -> pd.Series:
    """Return `cells`, which are whole points if `is_geopoint`, in metres: NaN if blank, and infinite if unreadable."""
    if is_geopoint:
        cells = cells.str.extract(GEOPOINT_ACCURACY_REGEX, expand=False).fillna("")
    accuracy_m = cells.str.extract(METRES_REGEX, expand=False).astype(float)
    return accuracy_m.mask(accuracy_m.isna() & (cells != ""), inf)


def _find_geopoint_headings(header: list[str]) -> dict[str, str]:
    """Return the headings of the only ODK or KoBo geopoint in `header`, which spans four columns, or an empty dict."""
    geopoints = [
        {"lat": lat, "lon": lon, "accuracy_m": accuracy}
        for lat, lon, altitude, accuracy in zip(header, header[1:], header[2:], header[3:], strict=False)
        if re.fullmatch(
            r"(.*)latitude\n\1longitude\n\1altitude\n\1(accuracy|precision)",
            f"{lat}\n{lon}\n{altitude}\n{accuracy}".lower(),
        )
    ]
    return geopoints[0] if len(geopoints) == 1 else {}
