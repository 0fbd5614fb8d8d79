"""Reads and writes GIS files with pyogrio: Shapefile, GeoPackage, KML and GeoJSON, zipped or not.

GDAL selects its driver by file name and magic bytes, and some drivers open other files or the network. It therefore
receives only a temporary copy, with a generated name, that starts as one of these four formats does.
"""

import json
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd
lazy import pyogrio
lazy import pyproj
lazy import shapely

from first72 import limits
from first72.errors import InputError
from first72.files.records import iter_json_values
from first72.files.text import check_size, decompress_file, open_text

SUFFIX_BY_MAGIC = frozendict({b"\0\0\x27\x0a": ".shp", b"SQLite format 3\0": ".gpkg"})
# A GeoPackage that is open in another program has its latest edits in a write-ahead log.
SIDECARS_BY_SUFFIX = frozendict({".shp": (".shx", ".dbf", ".prj", ".cpg"), ".gpkg": (".gpkg-wal",), ".kml": ()})
GIS_SUFFIXES, SIDECAR_SUFFIXES = tuple(SIDECARS_BY_SUFFIX), sum(SIDECARS_BY_SUFFIX.values(), ())
SNIFFED_BYTES = 2**14  # exceeds the prefix that any GDAL driver inspects
CRS_KEY_PATTERN = re.compile(r'"(?=crs(?:[^"\\]|\\.)*": \{)', re.IGNORECASE)
# pyogrio's and pyproj's errors are RuntimeErrors, and ElementTree's a SyntaxError.
PARSE_ERRORS = (RuntimeError, SyntaxError, ValueError, TypeError, OSError, EOFError, zipfile.BadZipFile, zlib.error)


def list_dataset_files(path: Path) -> list[Path]:
    """Return `path` followed by its sidecar files."""
    suffixes = SIDECARS_BY_SUFFIX.get(path.suffix.lower(), ())
    siblings = sorted(path.parent.glob("*")) if suffixes else []
    return [path, *(file for file in siblings if file.stem == path.stem and file.suffix.lower() in suffixes)]


def list_zip_members(path: Path, suffixes: tuple[str, ...]) -> list[zipfile.ZipInfo]:
    """Return the non-hidden members of the ZIP archive `path` that end in `suffixes`; [] for any other file."""
    try:
        with zipfile.ZipFile(path) as archive:
            matching_members = [member for member in archive.infolist() if member.filename.lower().endswith(suffixes)]
    except OSError, zipfile.BadZipFile:
        return []
    return [member for member in matching_members if not Path(member.filename).name.startswith(".")]


def is_gis(path: Path) -> bool:
    """Return whether `path` is a Shapefile, GeoPackage or KML file, zipped or not."""
    return path.is_file() and (path.suffix.lower() in GIS_SUFFIXES or bool(list_zip_members(path, GIS_SUFFIXES)))


def _iter_file_contents(path: Path) -> Iterator[tuple[Path, bytes]]:
    """Yield the name and decompressed content of each GIS file or sidecar that belongs to `path`."""
    if archive_members := list_zip_members(path, GIS_SUFFIXES + SIDECAR_SUFFIXES) or list_zip_members(path, ("json",)):
        check_size(
            path, sum(member.file_size for member in archive_members), limits.MAX_DOCUMENT_BYTES, path.stat().st_size
        )
        with zipfile.ZipFile(path) as archive:
            yield from ((Path(member.filename), archive.read(member)) for member in archive_members)
        return
    for part in list_dataset_files(path):
        with decompress_file(part, max_bytes=limits.MAX_DOCUMENT_BYTES) as file:
            yield part, file.read_bytes()


def _copy_datasets(path: Path, directory: Path) -> list[tuple[str, Path]]:
    """Copy the datasets of `path` and their sidecars to `directory`. Return each dataset's name and new path."""
    dataset_indices: dict[Path, int] = {}
    copies = []
    for name, content in _iter_file_contents(path):
        detected_suffix = next((suffix for magic, suffix in SUFFIX_BY_MAGIC.items() if content.startswith(magic)), "")
        suffix = name.suffix.lower() if name.suffix.lower() in SIDECAR_SUFFIXES else detected_suffix
        copy = directory / f"{dataset_indices.setdefault(name.with_suffix(''), len(dataset_indices))}{suffix}"
        copy.write_bytes(content)
        copies += [] if suffix in SIDECAR_SUFFIXES else [(name.stem, copy)]
    for table in directory.glob("*.dbf"):
        if not table.with_suffix(".cpg").exists() and _has_utf8_records(table.read_bytes()):
            table.with_suffix(".cpg").write_text("UTF-8")
    return copies


def _has_utf8_records(table: bytes) -> bool:
    """Return whether the records of the dBase `table` are valid UTF-8, which text in a code page hardly ever is."""
    return "\ufffd" not in table[int.from_bytes(table[8:10], "little") :].decode(errors="replace")


def _sanitise_text_dataset(copy: Path, path: Path) -> tuple[str, Any]:
    """Rewrite `copy`, the KML or GeoJSON of `path`, without links. Return its GDAL source and any GeoJSON CRS."""
    with open_text(copy, path) as file:
        text = file.read().lstrip()
    if not text.startswith(("<", "{", "[", "\x1e")):
        raise ValueError("it is empty" if not text else "its content matches none of these formats")
    if text.startswith("<"):
        root = ElementTree.fromstring(text)
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
        if root.tag != "kml":
            raise ValueError("its XML root element is not <kml>")
        root.attrib, root.text = {"xmlns": "http://www.opengis.net/kml/2.2"}, " " * SNIFFED_BYTES
        ElementTree.ElementTree(root).write(copy.with_suffix(".kml"), encoding="utf-8")
        return str(copy.with_suffix(".kml")), None
    features, crs = [], None
    for value in map(dict, iter_json_values(text, str(path))):
        feature = value if "geometry" in value else {"type": "Feature", "geometry": value}
        features += value.get("features", [feature])
        crs_properties = dict(dict(value.get("crs") or {}).get("properties", {"name": None}))
        crs = crs_properties.get("name", crs_properties.get("code", "a link, which is not followed")) or crs
    # Rename every `crs` key, because GDAL fetches a CRS that is given as a URL.
    copy.write_text(CRS_KEY_PATTERN.sub('"_', json.dumps({"type": "FeatureCollection", "features": features})))
    return f"GeoJSON:{copy}", crs


def _iter_layers(name: str, copy: Path, path: Path) -> Iterator[pd.DataFrame]:
    """Yield the features of each layer of the dataset `name`, read from `copy` of `path`, in WGS84."""
    source, declared_crs = (str(copy), None) if copy.suffix else _sanitise_text_dataset(copy, path)
    for layer, geometry_type in pyogrio.list_layers(source):
        if geometry_type is not None:
            read_layer = partial(pyogrio.raw.read, source, layer=layer, return_fids=True)
            metadata, feature_ids, wkb, fields = read_layer(force_2d=True, datetime_as_string=True)
            shapes = shapely.from_wkb(wkb, on_invalid="fix")
            if crs := declared_crs or metadata["crs"]:
                transformer = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
                shapes = shapely.transform(shapes, transformer.transform, interleaved=False)
            properties = dict(zip(metadata["fields"], fields, strict=True))
            for field, dtype in zip(metadata["fields"], metadata["dtypes"], strict=True):
                # pyogrio rounds an integer column to floats if it has a null, so read it again without the nulls.
                if dtype == "int64" and properties[field].dtype.kind == "f" and (abs(properties[field]) >= 2**53).any():
                    condition = '"{}" IS NOT NULL'.format(field.replace('"', '""'))
                    _, filled_ids, _, (values,) = read_layer(columns=[field], where=condition, read_geometry=False)
                    properties[field] = pd.Series(values, filled_ids, object).reindex(feature_ids).to_numpy()
            yield pd.DataFrame({"layer": name if layer == copy.stem else layer, **properties, "geometry": shapes})


def read_features(source: str | Path) -> pd.DataFrame:
    """Return the features in `source`, indexed from 1: `layer`, properties, and `geometry` in WGS84 (lon, lat)."""
    path = Path(source).expanduser()
    with TemporaryDirectory(prefix="first72-") as directory, warnings.catch_warnings(action="ignore"):
        try:
            copies = _copy_datasets(path, Path(directory))
            layers = [layer for name, copy in copies for layer in _iter_layers(name, copy, path) if len(layer)]
        except InputError:
            raise
        except PARSE_ERRORS as error:
            message = re.sub(rf"{re.escape(directory)}.\d+", path.stem, str(error))
            reason = re.split(r";| Set SHAPE", message)[0].rstrip(".")
            raise InputError(f"{source} cannot be read as a Shapefile, GeoPackage, KML or GeoJSON: {reason}.") from None
    if not layers:
        raise InputError(f"{source} has no features. Links to other files are not followed.")
    features = pd.concat(layers, ignore_index=True)
    return features.set_axis(features.index + 1)


def read_points(source: str | Path) -> pd.DataFrame:
    """Return the features in `source` with each centroid in `geometry_coordinates_0` (lon) and `_1` (lat)."""
    features = read_features(source)
    lon, lat = shapely.bounds(shapely.centroid(features.pop("geometry").to_numpy()))[:, :2].T
    return features.dropna(axis=1, how="all").assign(geometry_coordinates_0=lon, geometry_coordinates_1=lat)


def encode_points(table: pd.DataFrame, suffix: str, layer: str) -> bytes:
    """Return `table`, which has `lat` and `lon`, as a ".gpkg" or ".kml" file. KML labels points by `Name`."""
    points = np.where(table["lat"].isna(), None, shapely.to_wkb(shapely.points(table["lon"], table["lat"])))
    fields = [
        cells.to_numpy(na_value=None) if cells.dtype.kind == "O" else cells.to_numpy() for _, cells in table.items()
    ]
    driver, content = {".gpkg": "GPKG", ".kml": "LIBKML"}[suffix], BytesIO()
    options = {"layer": layer, "driver": driver, "geometry_type": "Point", "crs": "EPSG:4326"}
    pyogrio.raw.write(content, points, fields, list(table), **options)
    return content.getvalue()
