"""YFCC100M: the dataset in its 23- and 25-column releases, and the places and autotags packs."""

from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote_plus

import numpy as np
import pandas as pd

from first72.errors import InputError
from first72.files.columns import Column
from first72.files.tables import read_chunks

PackItems = list[list[str]]
_PACK_COLUMNS = (Column("photo", "id"), Column("items", "text", blank_ok=True))


def decode_yfcc_rows(items: pd.DataFrame) -> pd.DataFrame:
    """Return the YFCC100M rows `items` with tags and title URL-decoded, and the position -1, -1 as NaN."""
    if "lat" in items:
        items.loc[(items["lat"] == -1) & (items["lon"] == -1), ["lat", "lon"]] = np.nan
    # A comma inside a tag is encoded, and must not come to split it.
    tags = items["tags"].str.replace("%2C", "", case=False).map(unquote_plus)
    return items.assign(title=items["title"].map(unquote_plus), tags=tags)


def read_places(path: str | Path, photos: pd.Series) -> pd.DataFrame:
    """Return town, place_id, country and continent (from the time zone) for `photos`, from the pack at `path`."""

    def parse_places(items: PackItems) -> tuple[str, ...]:
        places_by_kind = {kind: (woeid, name) for woeid, name, kind in items}
        town, country, zone = (places_by_kind.get(kind, ("", "")) for kind in ("Town", "Country", "Timezone"))
        return town[1], town[0], country[1], zone[1].partition("/")[0]

    return _read_pack(path, photos, "woeid:name:type", parse_places, ["town", "place_id", "country", "continent"])


def read_autotags(path: str | Path, photos: pd.Series) -> pd.DataFrame:
    """Return the comma-separated `concepts` of `photos`, from the autotags pack at `path`."""
    return _read_pack(path, photos, "concept:score", lambda items: (",".join(name for name, _ in items),), ["concepts"])


def _read_pack(
    path: str | Path, photos: pd.Series, item_format: str, parse: Callable[[PackItems], tuple], columns: list[str]
) -> pd.DataFrame:
    """Return `columns` for `photos`, from `parse` applied to their items, in `item_format`, in the pack `path`."""
    ids, values_by_photo = photos.astype(str).tolist(), {}
    requested_ids, field_count = set(ids), item_format.count(":") + 1
    for chunk in read_chunks(path, _PACK_COLUMNS, header=[column.name for column in _PACK_COLUMNS]):
        for row, photo, text in zip(chunk.index, chunk["photo"].tolist(), chunk["items"].tolist(), strict=True):
            if photo in requested_ids:
                items = [[unquote_plus(part) for part in item.split(":")] for item in text.split(",") if item]
                if any(len(item) != field_count for item in items):
                    raise InputError(f"{path}, row {row}: each item should be {item_format}. Is this the right pack?")
                values_by_photo[photo] = parse(items)
    if not values_by_photo:
        raise InputError(f"{path} has none of these photos. It must use the same ids, such as '{ids[0]}'.")
    return pd.DataFrame([values_by_photo.get(photo, ("",) * len(columns)) for photo in ids], photos.index, columns)
