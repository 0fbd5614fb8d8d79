import json
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import shapely
from scipy.spatial import KDTree

from first72 import InputError, load_scenario
from first72.files.gis import read_features
from first72.files.hazards import read_shakemap
from first72.geo import geodesic_km
from first72.scenarios.footprint import predict_mmi
from first72.scenarios.load import BUILT_IN_SCENARIOS
from first72.scenarios.zones import read_zones
from first72.sim.world.draw import draw_world

TWO_TOWNS = "town,lat,lon,population\nWest,10,20.1,3000\nEast,10,20.9,1000\n"


def draw_located_photos(scenario):
    return draw_world(scenario, 0).photos.dropna(subset="lat")


def write_shakemap(path, mmi_at):
    fields = "".join(f'<grid_field index="{at}" name="{name}"/>' for at, name in enumerate(["LON", "LAT", "MMI"], 1))
    nodes = [f"{lon / 10} {lat / 10} {mmi_at(lon / 10)}" for lat in range(95, 106) for lon in range(200, 216)]
    event = '<event lat="10" lon="20.5" event_timestamp="2020-01-01T03:30:00UTC"/>'
    path.write_text(f"<shakemap_grid>{event}{fields}<grid_data>{chr(10).join(nodes)}</grid_data></shakemap_grid>")
    return path


def test_attenuation_matches_the_published_equation():
    # M6 at 20 km: 2.085 + 8.568 − 1.402 ln √(20² + 5.3417²). At 100 km, 0.078 ln 2 is added.
    assert predict_mmi(6, np.array([20, 100])) == pytest.approx([6.4047, 4.2486], abs=1e-3)


@pytest.mark.parametrize("name", BUILT_IN_SCENARIOS)
def test_built_ins_keep_their_towns_and_have_villages(name):
    scenario = load_scenario(name)
    towns, photos = scenario.area.towns, draw_located_photos(scenario)
    assert {town.name for town in scenario.settings.towns.places} <= set(towns["town"])
    assert towns["population"].max() > 30 * towns["population"].min()
    assert towns["town"].duplicated().any() and towns["district"].nunique() >= 5
    assert shapely.contains_xy(scenario.area.footprint.geometry, photos["lon"], photos["lat"]).all()


def test_photo_rate_is_population_times_intensity(default_scenario, tmp_path):
    (tmp_path / "towns.csv").write_text(TWO_TOWNS)
    grid = write_shakemap(tmp_path / "grid.xml", lambda lon: 7 if lon < 20.5 else 8 if lon < 21.2 else 3)
    scenario = default_scenario.with_overrides(
        {"hazard.file": grid, "towns.file": tmp_path / "towns.csv", "photos.count": 8000}
    )
    assert (draw_located_photos(scenario)["town"] == "West").mean() == pytest.approx(3000 / (3000 + 2 * 1000), abs=0.02)
    assert scenario.area.footprint.extent.east == pytest.approx(21.15)
    assert scenario.area.local_hour == pytest.approx(3.5 + 20.575 / 15)


def test_a_moved_epicentre_drops_the_built_in_towns(earthquake, caplog):
    overrides = {"hazard.lat": -17, "hazard.lon": 179.9, "hazard.magnitude": 6.5, "towns.geonames": False}
    scenario = earthquake.with_overrides(overrides)
    world = draw_world(scenario, 0)
    for lat, lon in (world.photos[["lat", "lon"]].T.values, world.volunteers[["home_lat", "home_lon"]].T.values):
        assert np.nanmax(geodesic_km(lat, lon, -17, 179.9)) < 40
        assert -180 <= np.nanmin(lon) < 0 < np.nanmax(lon) <= 180
    assert world.extent.west < 180 < world.extent.east
    assert "Kathmandu" not in set(world.towns["town"]) and not caplog.text


def test_polygons_split_at_the_antimeridian_stay_one_area(default_scenario, tmp_path):
    halves = shapely.MultiPolygon([shapely.box(179.8, 0, 180, 0.2), shapely.box(-180, 0, -179.9, 0.2)])
    (tmp_path / "area.geojson").write_text(json.dumps(halves.__geo_interface__))
    scenario = default_scenario.with_overrides({"hazard.file": tmp_path / "area.geojson", "photos.count": 500})
    photos = draw_located_photos(scenario)
    assert shapely.contains_xy(halves, photos["lon"], photos["lat"]).all()
    assert scenario.area.footprint.extent.size_km[1] == pytest.approx(33.4, abs=0.1)


def test_dropped_user_towns_are_reported(earthquake, tmp_path, caplog):
    (path := tmp_path / "towns.csv").write_text(TWO_TOWNS)
    with pytest.raises(InputError, match=r"no town lies inside.*(West.*East|East.*West)"):
        earthquake.with_overrides({"towns.file": path})
    scenario = earthquake.with_overrides({"towns.file": path, "hazard.outline": [[9, 20], [11, 20], [10, 20.5]]})
    assert scenario.area.towns["town"].tolist() == ["West"]
    assert "East" in caplog.text
    (path := tmp_path / "none.csv").write_text("town,lat,lon,population\n")
    with pytest.raises(InputError, match="lists no town"):
        earthquake.with_overrides({"towns.file": path})


def test_photos_lie_along_the_roads(default_scenario, tmp_path):
    graph = nx.MultiDiGraph([("a", "b")])
    nx.set_node_attributes(graph, {"a": {"x": "20.0", "y": "10.0"}, "b": {"x": "20.2", "y": "10.0"}})
    nx.write_graphml(graph, tmp_path / "roads.graphml")
    (tmp_path / "towns.csv").write_text(TWO_TOWNS)
    files = {"towns.roads": tmp_path / "roads.graphml", "towns.file": tmp_path / "towns.csv"}
    towns = draw_located_photos(default_scenario.with_overrides(files | {"photos.count": 300})).groupby("town")
    assert (towns.get_group("West")["lat"] == 10).all() and towns.get_group("West")["lon"].nunique() > 30
    assert towns.get_group("East")["lon"].min() > 20.8


def test_photos_lie_inside_loma_prietas_shaking(shared):
    path = shared / "data/loma_prieta_grid.xml"
    scenario, shakemap = load_scenario("earthquake", {"hazard.file": path}), read_shakemap(path)
    photos = draw_located_photos(scenario)
    grid = np.column_stack([shakemap.lat, shakemap.lon])
    node = KDTree(grid).query(photos[["lat", "lon"]])[1]
    assert shakemap.mmi[node].min() >= 6.5
    assert scenario.area.local_hour == pytest.approx(16, abs=0.2)  # 5:04 p.m., summer time


def test_photos_lie_inside_veronas_flood(shared):
    path = shared / "data/verona_flood.geojson"
    photos = draw_located_photos(load_scenario("flood", {"hazard.file": path}))
    assert shapely.contains_xy(shapely.union_all(read_features(path)["geometry"]), photos["lon"], photos["lat"]).all()
    assert not photos.query("kind == 'placeable'").duplicated(["lat", "lon"]).any()


def test_only_the_flood_layer_of_a_unosat_archive_is_the_footprint():
    zones = read_zones(path := Path(__file__).parent / "places" / "unosat.zip")
    flood = read_features(path).query("layer.str.contains('FloodExtent')")
    assert shapely.equals(shapely.union_all(zones.polygons), shapely.union_all(flood["geometry"]))


def test_a_city_is_not_added_to_its_own_districts(tmp_path):
    """A 12 km box holds the city of Paris, of 2.1 million people, and a rim of suburbs."""
    outline = [[48.803, 2.268], [48.803, 2.432], [48.911, 2.432], [48.911, 2.268]]
    (path := tmp_path / "paris.toml").write_text(f"[hazard]\noutline = {outline}\n")
    assert 2.1e6 < load_scenario(path).area.towns["exposed"].sum() < 2.9e6
