import json
import sqlite3
import threading
import zipfile
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely

from first72.errors import InputError
from first72.files.gis import encode_points, is_gis, read_features, read_points

RING = [[10, 45], [11, 45], [11, 46], [10, 46], [10, 45]]
SQUARE = {"type": "Polygon", "coordinates": [RING]}
FEATURE = {"type": "Feature", "properties": None, "geometry": SQUARE}
PLACEMARK = "<Placemark>{}<Point><coordinates>10,45</coordinates></Point></Placemark>"
VRT = '<OGRVRTDataSource><OGRVRTLayer name="a"><SrcDataSource>{}</SrcDataSource></OGRVRTLayer></OGRVRTDataSource>'


def write_origin(path):
    """Write a point at UTM zone 31's false origin, which is 0° N, 3° E by definition, to `path`."""
    wkb = shapely.to_wkb([shapely.Point(500_000, 0)])
    options = {"geometry_type": "Point", "crs": "EPSG:32631", "driver": "LIBKML" if path.suffix == ".kml" else None}
    pyogrio.raw.write(str(path), wkb, [np.array(["Forlì"], dtype=object)], ["town"], **options)
    return path


@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize("suffix", [".shp", ".gpkg", ".kml", ".geojson"])
def test_every_format_is_read_in_degrees(tmp_path, suffix, is_zipped):
    path = write_origin(tmp_path / f"towns{suffix}")
    if is_zipped:
        files, path = list(tmp_path.iterdir()), tmp_path / "odd! name.zip"
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(f"__MACOSX/._towns{suffix}", "\0\5\26\7")
            for file in files:
                archive.write(file, f"../directory/{file.name.upper()}")
    point = read_points(path).loc[1]
    assert point["town"] == "Forlì" and is_gis(path) == (suffix != ".geojson")
    assert (point["geometry_coordinates_0"], point["geometry_coordinates_1"]) == pytest.approx((3, 0), abs=1e-9)


@pytest.mark.parametrize("suffix", [".gpkg", ".kml"])
def test_written_points_read_back(write_file, suffix):
    table = pd.DataFrame({"photo": ["007", "<b>é"], "lat": [41.5, np.nan], "lon": [-19.25, np.nan], "answers": [3, 0]})
    points = read_points(write_file(encode_points(table, suffix, "pins"), f"pins{suffix}"))
    assert points[["photo", "answers"]].astype(str).values.tolist() == [["007", "3"], ["<b>é", "0"]]
    np.testing.assert_array_equal(points[["geometry_coordinates_1", "geometry_coordinates_0"]], table[["lat", "lon"]])


@pytest.mark.parametrize(
    "document",
    [
        SQUARE,
        FEATURE,
        [FEATURE],
        {"type": "MultiPolygon", "coordinates": [[[[*corner, 0] for corner in RING]]]},
        {"type": "GeometryCollection", "geometries": [SQUARE]},
        {"type": "FeatureCollection", "features": [{**FEATURE, "geometry": None}, FEATURE]},
        {**FEATURE, "crs": {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::4326"}}},
        {"type": "Polygon", "coordinates": [RING[:-1]]},
    ],
)
def test_geojson_in_any_wrapper(write_file, document):
    shape = read_features(write_file(json.dumps(document), encoding="utf-16"))["geometry"].iloc[-1]
    assert (shape.bounds, shape.area) == ((10, 45, 11, 46), 1)


@pytest.mark.parametrize(
    "content", ["", "a,b\n1,2", "[1, 2]", '{"features": 3}', "<kml", b"\0\0\x27\x0a", b"SQLite format 3\0"]
)
def test_corrupt_file_error_names_the_original_path(write_file, content):
    with pytest.raises(InputError, match=r"area\.kml") as error_info:
        read_features(write_file(content, "area.kml"))
    assert "first72-" not in str(error_info.value)


@pytest.fixture
def server():
    """The URL of a loopback server, and the list of paths requested from it."""
    requested_paths = []

    class Recorder(BaseHTTPRequestHandler):
        def do_GET(self):
            requested_paths.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Recorder) as http_server:
        threading.Thread(target=http_server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{http_server.server_port}/a.json", requested_paths
        http_server.shutdown()


def test_external_references_are_not_followed(write_file, server, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    url, requested_paths = server
    link = {"type": "link", "properties": {"href": url}}
    other = write_file(json.dumps({**FEATURE, "properties": {"secret": 1}}), "a.json")
    contents = [
        *(VRT.format(target) for target in (url, f"/vsicurl/{url}", other)),
        f"<kml>{VRT.format(url)}</kml>",
        f"<kml><NetworkLink><Link><href>{url}</href></Link></NetworkLink></kml>",
        f"<kml>{PLACEMARK.format(f'<styleUrl>{url}#a</styleUrl>')}</kml>",
        f"<OGRWFSDataSource><URL>{url}</URL></OGRWFSDataSource>",
        json.dumps({"type": "gdal_streamed_alg", "command_line": f"gdal vector pipeline read {url}"}),
        json.dumps({**FEATURE, "crs": link}),
        json.dumps({**FEATURE, "geometry": {**SQUARE, "CRS": link}}).replace("CRS", r"\u0043RS"),
    ]
    for content in contents:
        for name in ("area.vrt", "area.shp", "area.gpkg", "area.gdalg.json"):
            with suppress(InputError):
                assert "secret" not in read_features(write_file(content, name))
    named_crs = {"type": "name", "properties": {"name": url}}  # PROJ takes a second to search for an unknown name
    with suppress(InputError):
        read_features(write_file(json.dumps({**FEATURE, "crs": named_crs}), "area.json"))
    for path in (url, f"/vsicurl/{url}"):
        with pytest.raises(InputError, match="no such file"):
            read_features(path)
    assert requested_paths == []
    with suppress(RuntimeError):  # control: GDAL alone follows the link, and the server records it
        pyogrio.raw.read(str(write_file(contents[0], "area.vrt")))
    assert requested_paths


def test_a_shapefile_without_a_code_page_file_may_be_utf8(tmp_path):
    path = write_origin(tmp_path / "towns.shp")
    path.with_suffix(".cpg").unlink()
    assert read_points(path).loc[1, "town"] == "Forlì"


@pytest.mark.parametrize("statement", ["SELECT 1", "UPDATE towns SET town = 'edited'"])
def test_an_open_geopackage_is_read_with_its_write_ahead_log(tmp_path, statement):
    with closing(sqlite3.connect(path := write_origin(tmp_path / "towns.gpkg"), autocommit=True)) as database:
        for name in ("ST_IsEmpty", "ST_MinX", "ST_MaxX", "ST_MinY", "ST_MaxY"):  # for the spatial index's triggers
            database.create_function(name, 1, lambda geometry: 0)
        database.execute("PRAGMA journal_mode = WAL")
        database.execute(statement)
        (expected,) = database.execute("SELECT town FROM towns").fetchone()
        assert read_points(path).loc[1, "town"] == expected


@pytest.mark.parametrize("suffix", [".gpkg", ".geojson"])
def test_long_integers_beside_a_null_stay_exact(tmp_path, suffix):
    ids, wkb = np.array([0, 1, 2]) + 1_900_000_000_000_000_001, shapely.to_wkb([shapely.Point(3, 4)] * 3)
    options = {"field_mask": [np.array([False, True, False])], "geometry_type": "Point", "crs": "EPSG:4326"}
    pyogrio.raw.write(str(path := tmp_path / f"posts{suffix}"), wkb, [ids], ["post id"], **options)
    assert read_points(path)["post id"].dropna().to_dict() == {1: int(ids[0]), 3: int(ids[2])}
