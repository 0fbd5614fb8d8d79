"""Answers as platforms export them and as volunteers type them."""

import json
import zipfile
from zoneinfo import ZoneInfo

import numpy as np
import openpyxl
import pandas as pd
import pyogrio
import pyproj
import pytest
import shapely

from first72.errors import InputError
from first72.files.answers import read_answers
from first72.files.cells import Cells
from first72.files.columns import Column
from first72.files.tables import read_table
from first72.files.times import to_times
from first72.files.truth import read_truth
from first72.geo import geodesic_km

TWELVE_PHOTO_EXPORTS = ["pybossa_two_markers.json", "geometry_collections.geojson", "mturk_short_rows.csv", "kobo.csv"]
TWELVE_PHOTO_EXPORTS += ["mturk_zone_names.csv", "hxl_one_untagged.csv", "hxl_arrays.json", "map_links.csv"]
POINT = {"type": "Point", "coordinates": [19.4, 41.3]}
FEATURE = {"type": "Feature", "properties": {}, "geometry": POINT}


def assert_twelve_pins(cli, path, tmp_path):
    result = cli("consensus", path, "--out", "pins.csv", "--json", "--estimator", "median")
    assert [json.loads(result.stdout)[key] for key in ("used", "pins", "volunteers")] == [60, 12, 5]
    pins = pd.read_csv(tmp_path / "pins.csv", dtype={"photo": str})
    step = pins["photo"].str.lstrip("p").astype(int) / 100
    assert geodesic_km(pins["lat"], pins["lon"], 41.3 + step, 19.4 + step).max() < 0.3


def read_click_array(path, **options):
    return read_answers(path, **options).table.iloc[:, 2:4].to_numpy()


@pytest.mark.parametrize("name", TWELVE_PHOTO_EXPORTS)
def test_export_gives_twelve_pins(cli, examples_directory, tmp_path, name):
    assert_twelve_pins(cli, examples_directory / "exports" / name, tmp_path)


@pytest.mark.parametrize("name", ["a.gpkg", "a.shp", "a.zip", "a.geojson", "a.kml"])
def test_projected_gis_export_gives_twelve_pins(cli, examples_directory, tmp_path, name):
    table = read_answers(examples_directory / "exports/kobo.csv").table
    crs = "EPSG:4326" if name == "a.kml" else "EPSG:32634"
    points = shapely.points(*pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(table.lon, table.lat))
    ids = {heading: table[heading].to_numpy(object) for heading in ("photo", "volunteer")}
    path = str(tmp_path / name.replace("zip", "shp"))
    options = {"geometry_type": "Point", "crs": crs, "driver": "LIBKML" if name == "a.kml" else None}
    pyogrio.raw.write(path, shapely.to_wkb(points), list(ids.values()), list(ids), **options)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for part in tmp_path.glob("a.[!z]*"):
            archive.write(part, part.name)
    assert_twelve_pins(cli, name, tmp_path)


@pytest.mark.parametrize("names", [None, {"lat": "y", "lon": "x"}])
def test_zero_placeholder_is_cannot_place(examples_directory, names):
    table = read_answers(examples_directory / "exports/no_position_as_zero.csv", names).table
    assert table.groupby("photo")[table.columns[2]].count()[:4].tolist() == [1, 2, 0, 5]


def test_origin_is_a_click_if_other_clicks_are_near(write_file):
    positions = read_click_array(write_file("photo,user,lat,lon\np,a,0,0\np,b,0.01,0\nq,a,0,0\nq,b,41,19\nq,c,0,19\n"))
    assert np.isnan(positions[:, 0]).tolist() == [False, False, True, False, False]


def test_the_marker_wins_over_a_copy_of_the_tasks_position(examples_directory, write_file):
    path = examples_directory / "exports/task_position_copied.csv"
    assert read_click_array(path)[:2].tolist() == [[41.5, 19.1], [41.7, 19.9]]
    for headings in ("dropped_lat,dropped_lon", "y,x", "north,east"):
        renamed = write_file(path.read_text().replace("marker_lat,marker_lon", headings))
        with pytest.raises(InputError, match=f"copies.*'{headings.partition(',')[0]}'"):
            read_answers(renamed)
    assert read_click_array(renamed, names={"lat": "lat", "lon": "lon"})[0].tolist() == [41.3, 19.4]


@pytest.mark.parametrize("heading", ["Input.lat,Input.lon", "home_lat,home_lon", "site_lat,site_lon"])
def test_non_click_position_is_never_selected(write_file, heading):
    with pytest.raises(InputError, match="--column lat="):
        read_answers(write_file(f"photo,user,{heading}\np,a,41.31,19.41\np,b,41.31,19.41\n"))


@pytest.mark.parametrize("name", ["nobody_named.csv", "logged_out.csv"])
def test_rows_without_ids_are_distinct_volunteers(cli, examples_directory, name):
    result = cli(
        "consensus", examples_directory / "exports" / name, "--out", "pins.csv", "--json", "--estimator", "mean"
    )
    assert [json.loads(result.stdout)[key] for key in ("used", "pins", "volunteers")] == [3, 1, 3]


def test_null_id_values_are_distinct_volunteers(write_file):
    assert read_answers(write_file("photo,user,x\np,Anonymous,1\np,Anonymous,2\np,NULL,3\n")).counts["used"] == 3
    with pytest.raises(InputError, match="no row names"):
        read_answers(write_file("photo,user,x\n,a,1\n"))


def make_task_runs_json(*infos):
    return json.dumps([{"task_id": 1, "user_id": user, "info": info} for user, info in enumerate(infos)])


@pytest.mark.parametrize(
    "answer",
    [
        {"type": "MultiPoint", "coordinates": [[1, 2], [19.4, 41.3]]},
        {"type": "FeatureCollection", "features": [FEATURE, FEATURE]},
        shapely.geometry.mapping(shapely.box(19.3, 41.2, 19.5, 41.4)),
        [FEATURE],
        POINT,
        {"lat": 41.3, "lng": 19.4},
        [{"lat": 1.25, "lng": 2.25}, {"lat": 41.3, "lng": 19.4}],
        "41.30, 19.40",
        "POINT (19.4 41.3)",
        json.dumps(FEATURE),
    ],
    ids=range(10),
)
def test_a_position_in_another_form_is_not_cannot_place(write_file, answer):
    positions = read_click_array(
        write_file(
            make_task_runs_json(
                {"loc": FEATURE}, {"result" if isinstance(answer, str) else "loc": answer}, {"loc": "no idea"}
            )
        )
    )
    np.testing.assert_allclose(positions, [[41.3, 19.4], [41.3, 19.4], [np.nan, np.nan]])


@pytest.mark.parametrize("answer", [[19.4, 41.3], {"type": "Polygon", "coordinates": [[1]]}])
def test_a_position_that_is_not_understood_is_refused(write_file, answer):
    with pytest.raises(InputError, match="row 2"):
        read_answers(write_file(make_task_runs_json({"loc": FEATURE}, {"loc": answer})))


@pytest.mark.parametrize(
    "cell",
    [
        "https://www.google.com/maps/place/X/@1.5,2.5,14z/data=!4m6!3d41.3!4d-19.4?entry=ttu",
        "https://www.google.com/maps/search/?api=1&query=41.3%2C-19.4",
        "https://www.google.com/maps/search/41.3,+-19.4/@1.5,2.5,14z",
        "https://www.google.com/maps/@41.3,-19.4,3a,75y",
        "https://maps.google.com/?ll=1.5,2.5&q=41.3,-19.4",
        "https://www.openstreetmap.org/?mlat=41.3&mlon=-19.4#map=12/1.5/2.5",
        "https://www.openstreetmap.org/#map=17/41.3/-19.4",
        "https://www.bing.com/maps?cp=41.3%7E-19.4&lvl=16",
        "https://maps.apple.com/?ll=41.3,-19.4&q=Pin",
        "geo:41.3,-19.4?z=17",
        "LatLng(41.3, -19.4)",
        '{"lng": -19.4, "lat": 41.3}',
        "MULTIPOINT ((1 2), (-19.4 41.3))",
        "POINT Z (-19.4 41.3 12)",
    ],
)
@pytest.mark.parametrize("heading", ["Coordinates", "Where is it?"])
def test_links_and_points(heading, cell):
    assert read_click_array(pd.DataFrame({"photo": [1], "user": [1], heading: [cell]})).tolist() == [[41.3, -19.4]]


def test_a_bare_list_of_coordinates_is_refused(write_file):
    with pytest.raises(InputError, match="row 1, column 'coordinates'"):
        read_click_array(write_file(json.dumps([{"photo": 1, "user": 1, "coordinates": [19.4, 41.3]}])))


def test_a_short_link_is_refused():
    with pytest.raises(InputError, match="full link"):
        read_click_array(pd.DataFrame({"photo": [1], "user": [1], "GPS": ["https://maps.app.goo.gl/a1,2"]}))


def test_mturks_times(examples_directory):
    table = read_answers(examples_directory / "exports/mturk_zone_names.csv", activity=True).table
    assert (len(table), table["seconds"].median()) == (60, pytest.approx(78, rel=0.1))


def parse_clock_times(*cells, **options):
    return to_times(Cells("t", "time", pd.Series(cells)), **options).dt.strftime("%H:%M").tolist()


def test_zones_by_name():
    assert parse_clock_times("Wed Mar 13 10:00:00 PDT 2030", "13 Mar 2030 10:00 CEST") == ["17:00", "08:00"]
    with pytest.raises(InputError, match="IST"):
        parse_clock_times("13 Mar 2030 10:00 IST")


def test_zone_applies_only_to_naive_times():
    local = ["2030-07-13 10:00", "13/07/2030 10:00 am", "47677.4166666667"]
    zoned = ["2030-07-13T08:00Z", "2030-07-13 09:00+01:00", "13 Jul 2030 04:00 EDT", "1910160000"]
    assert set(parse_clock_times(*local, *zoned, zone=ZoneInfo("Europe/Madrid"))) == {"08:00"}


def test_short_rows_are_accepted_only_if_consistent(write_file):
    rows = "".join(f"{photo},a,41,19\n" for photo in range(300))
    assert len(read_click_array(write_file(f"photo,user,lat,lon,note\n{rows}x,a,41,19,checked\n"))) == 301
    with pytest.raises(InputError, match="row 3: expected 5 cells"):
        read_click_array(write_file("photo,user,lat,lon,zoom\np,a,41,19,12\nq,41,19,12\nr,a,41,19,12\n"))


def test_a_long_cell_in_an_unused_column(write_file):
    assert len(read_click_array(write_file(f"photo,user,lat,lon,picture data\np,a,41,19,{'x' * 200_000}\n"))) == 1


def test_hidden_worksheet_is_ignored(tmp_path):
    book = openpyxl.Workbook()
    for sheet, lat in ((book.active, 1), (book.create_sheet(), 41)):
        sheet.append(["photo", "user", "lat", "lon"])
        sheet.append(["p", "a", lat, 19])
    book.active, book.worksheets[0].sheet_state = 1, "hidden"
    book.save(tmp_path / "t.xlsx")
    assert read_click_array(tmp_path / "t.xlsx").tolist() == [[41, 19]]


@pytest.mark.parametrize(("name", "encoding"), [("Dvořák", "cp1250"), ("Иван", "cp1251")])
def test_the_encoding_is_named_and_can_be_chosen(cli, write_file, tmp_path, name, encoding):
    write_file(f"photo,user,lat,lon\np,{name},41,19\n", encoding=encoding)
    command = ("consensus", "table.csv", "--out", "pins.csv", "--estimator", "mean")
    assert "table.csv is read as cp" in cli(*command).stdout
    assert f"read as {encoding}" in cli(*command, "--encoding", encoding).stdout
    assert name in (tmp_path / "pins_volunteers.csv").read_text(encoding="utf-8")
    assert "Unknown encoding" in cli(*command, "--encoding", "klingon").stderr


def test_a_hashtags_attributes_change_its_meaning(write_file):
    path = write_file("Name,Population,Displaced\n#loc+name,,#population+idps\nAville,120000,50\n")
    assert read_table(path, [Column("people", "number", ["population", "#population"])])["people"].tolist() == [120000]


def test_hashtags_in_a_row_of_data_are_data(write_file):
    path = write_file("photo,tags,more\np,#flood,#help\n")
    assert read_table(path, [Column("photo", "id"), Column("tags", "text")])["tags"].tolist() == ["#flood"]


def test_read_truth(write_file):
    truth = read_truth(write_file("Image,lat,lon,True lat,True lon\n7,1,1,41,19\n7,1,1,41,19\n8,1,1,,\n9,1,1,0,0\n"))
    assert truth.to_numpy().tolist() == [["7", 41, 19]]
    with pytest.raises(InputError, match="row 3: photo '7' has two"):
        read_truth(write_file("photo,x,y\n7,1,2\n7,1,3\n"))
