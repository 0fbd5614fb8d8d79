"""Reads USGS ShakeMap grids and OSMnx road graphs."""

import re
import zipfile
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
lazy import networkx as nx

from first72.errors import InputError
from first72.files.gis import is_gis, list_zip_members
from first72.files.text import decompress_file, read_first_bytes, read_text
from first72.geo import Floats, wrap_lon


class ShakeMap(NamedTuple):
    """The intensity (MMI) at each grid node, and the event's `time`, which is local if it is naive."""

    lat: Floats
    lon: Floats
    mmi: Floats
    time: datetime | None


def is_shakemap(path: Path) -> bool:
    """Return whether `path` looks like a USGS ShakeMap grid, compressed or not."""
    if zipfile.is_zipfile(path):
        return bool(list_zip_members(path, (".xml",))) and not is_gis(path)
    with decompress_file(path) as file:
        return b"shakemap_grid" in read_first_bytes(file, 4096).replace(b"\0", b"")


def check_degrees(path: str | Path, lat: Floats, lon: Floats) -> None:
    """Raise InputError, naming `path`, unless `lat` and `lon` are plausible degrees."""
    if not ((np.abs(lon) <= 720) & (np.abs(lat) <= 360)).all():
        raise InputError(f"{path} has coordinates that are not degrees. If they are projected, it must name its CRS.")
    if (np.abs(lat) > 90).any():
        raise InputError(f"{path} has latitudes beyond ±90. Are latitude and longitude swapped?")


def read_shakemap(path: str | Path) -> ShakeMap:
    """Return the ShakeMap in `path`, a USGS `grid.xml`, zipped or not. Raise InputError if it is invalid."""
    try:
        root = ElementTree.fromstring(read_text(path, member_pattern="*grid.xml").lstrip())
    except ElementTree.ParseError as error:
        raise InputError(f"{path} is not valid XML: {error}.") from None
    fields = {field.get("name", "").upper(): field.get("index", "") for field in root.iterfind("{*}grid_field")}
    data = root.findtext("{*}grid_data", "").strip()
    if not data or not {"LAT", "LON", "MMI"} <= set(fields):
        raise InputError(f"{path} is not a ShakeMap grid.xml: it needs grid_data with the fields LON, LAT and MMI.")
    event = next((element.attrib for element in root.iterfind("{*}event")), {})
    try:
        grid = np.loadtxt(data.splitlines(), ndmin=2)
        lat, lon, mmi = (grid[:, int(fields[name]) - 1].copy() for name in ("LAT", "LON", "MMI"))
    except (ValueError, IndexError) as error:
        raise InputError(f"{path}: the ShakeMap is damaged: {str(error).split(';')[0]}") from None
    check_degrees(path, lat, lon)
    if not ((mmi >= 0) & (mmi <= 12)).all():
        raise InputError(f"{path}: MMI must be a number from 0 to 12 at every node.")
    return ShakeMap(lat, wrap_lon(lon), mmi, _parse_event_time(event.get("event_timestamp", "")))


def _parse_event_time(timestamp: str) -> datetime | None:
    """Parse `timestamp`, or return None. An ambiguous zone such as WIB or PDT gives a naive, local time."""
    iso_text = re.sub(r"\s*[A-Z]{2,5}$", "", timestamp.strip())
    try:
        time = datetime.fromisoformat(iso_text)
    except ValueError:
        return None
    is_local = timestamp.strip().removeprefix(iso_text).strip() not in ("", "UTC", "GMT")
    return time if is_local or time.tzinfo else time.replace(tzinfo=UTC)


def read_roads(path: str | Path) -> Any:
    """Return the OSMnx GraphML file `path` as a networkx graph, with node longitude `x` and latitude `y`."""
    text = read_text(path, member_pattern="*.graphml").lstrip()
    try:
        graph = nx.parse_graphml(text)
    except (ElementTree.ParseError, nx.NetworkXError, ValueError, KeyError) as error:
        raise InputError(f"{path} is not valid GraphML: {error}.") from None
    for name, node in graph.nodes(data=True):
        try:
            # A graph projected by OSMnx stores degrees in `lon` and `lat`.
            node["x"], node["y"] = float(node.get("lon", node.get("x"))), float(node.get("lat", node.get("y")))
        except TypeError, ValueError:
            raise InputError(f"{path}: node {name} needs its longitude as x and its latitude as y.") from None
    if not graph.number_of_edges():
        raise InputError(f"{path} has no roads.")
    lon, lat = np.array([(node["x"], node["y"]) for node in graph.nodes.values()]).T
    check_degrees(path, lat, lon)
    return graph
