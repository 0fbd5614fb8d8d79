"""Shared errors, known photos, network outages, and the information given to the platform."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from first72 import InputError, load_scenario
from first72.geo import Extent, geodesic_km
from first72.sim.world.draw import draw_world
from first72.sim.world.tables import snap_to_grid

ERROR_COLUMNS = ["offset_north_km", "offset_east_km", "decoy_lat", "decoy_lon", "misled_share"]


def test_tables_have_no_shared_errors_and_keep_known(write_tables):
    world = draw_world(
        load_scenario(write_tables(photos="photo,hour,lat,lon,known\na,1,1,1,TRUE\nb,2,1,1,\nc,3,1,1,1.0")), 0
    )
    assert world.photos["known"].tolist() == [True, False, True]
    assert not world.photos[[*ERROR_COLUMNS, "report_hours"]].fillna(0).any(axis=None)
    assert not world.volunteers[["spam_rate", "hint_rate", "accept_rate"]].any(axis=None)
    with pytest.raises(InputError, match="row 2: known 'maybe'"):
        load_scenario(write_tables(photos="photo,hour,lat,lon,known\na,1,1,1,maybe"))


def test_shared_errors_have_their_sizes_and_duplicates_their_originals(earthquake):
    overrides = {"photos.count": 20_000, "noise.offset_km": 0.2, "noise.misleading_share": 0.1, "noise.shared_scale": 2}
    photos = draw_world(earthquake.with_overrides(overrides), 0).photos
    duplicates, originals = photos.query("original >= 0"), photos.query("kind == 'placeable'")
    np.testing.assert_array_equal(
        duplicates[[*ERROR_COLUMNS, "lat"]], photos.loc[duplicates["original"], [*ERROR_COLUMNS, "lat"]]
    )
    assert (originals["offset_east_km"] / originals["difficulty"]).std() == pytest.approx(0.4, rel=0.03)
    misleading = originals.query("misled_share > 0")
    assert len(misleading) / len(originals) == pytest.approx(0.2, abs=0.015)
    displacement_km = geodesic_km(*misleading[["lat", "lon", "decoy_lat", "decoy_lon"]].T.values)
    assert displacement_km.mean() == pytest.approx(6 * np.sqrt(np.pi / 2), rel=0.05)  # Rayleigh's mean


def test_known_photos_change_nothing_else(earthquake):
    baseline = earthquake.with_overrides({"photos.known_stock": 0, "photos.report_share": 0})
    with_known = baseline.with_overrides(
        {"photos.known_stock": 30, "photos.known_share": 0.2, "photos.report_share": 0.5}
    )
    before, after = (draw_world(scenario, 0).photos for scenario in (baseline, with_known))
    known_photos, stream = after[:30], after[30:].reset_index(drop=True)
    assert known_photos["known"].all() and not known_photos["hour"].any() and (known_photos["photo"] < 0).all()
    assert stream[["photo", "hour", "lat", "town", *ERROR_COLUMNS]].equals(
        before[["photo", "hour", "lat", "town", *ERROR_COLUMNS]]
    )
    located = stream.dropna(subset="lat")
    assert stream["known"].sum() == located["known"].sum() == pytest.approx(0.2 * len(located), rel=0.15)
    assert located["report_hours"].describe()[["count", "mean"]].tolist() == pytest.approx(
        [len(located) / 2, 6], rel=0.1
    )


def test_known_stock_applies_to_a_photo_table(write_tables):
    photos = draw_world(load_scenario(write_tables(), {"photos.known_stock": 2}), 0).photos
    assert (
        photos["photo"].tolist() == ["stock 0", "stock 1", "b", "007"] and photos["lon"].abs().between(179, 180).all()
    )


def test_spammers_and_turnout(default_scenario):
    overrides = {"crowd.size": 4000, "crowd.turnout": 0.5, "crowd.groups.everyone.spammer_share": 0.1}
    rates = draw_world(default_scenario.with_overrides(overrides), 0).volunteers["spam_rate"]
    assert (len(rates), set(rates), rates.mean()) == (2000, {0, 1}, pytest.approx(0.1, abs=0.02))


def test_network_outage_thins_posts_by_damage_until_it_ends(default_scenario):
    towns = [{"name": name, "lat": 0, "lon": lon, "population": 1000} for name, lon in (("Hit", 0), ("Far", 0.3))]
    overrides = {"hazard.lat": 0, "hazard.lon": 0, "hazard.magnitude": 7, "towns.places": towns, "photos.count": 40_000}
    overrides |= {"photos.arrivals": "steady", "photos.silence_hours": 36, "photos.silenced_share": 0.8}
    world = draw_world(default_scenario.with_overrides(overrides), 0)
    posted = world.photos.groupby(["district", world.photos["hour"] < 36]).size().unstack()
    hit = world.districts.set_index("district")["hit"]
    assert len(world.photos) == 40_000 and world.photos["hour"].is_monotonic_increasing and hit["Far"] < hit["Hit"] == 1
    assert (posted[True] / posted[False]).tolist() == pytest.approx((1 - 0.8 * hit).tolist(), rel=0.06)
    assert world.districts["people"].tolist() == [1000, 1000]


@pytest.mark.parametrize("from_table", [False, True])
def test_forecast_error_matches_forecast_spread(default_scenario, write_tables, from_table):
    rows = "photo,hour,lat,lon\n" + "".join(f"{n},1,1,1\n" for n in range(200))
    scenario = (
        load_scenario(write_tables(photos=rows))
        if from_table
        else default_scenario.with_overrides({"photos.count": 200})
    )
    errors = np.log([draw_world(scenario, seed).forecast / 200 for seed in range(60)])
    assert (errors.mean(), errors.std()) == pytest.approx((0, 0.4), abs=0.12)


def test_the_platform_area_reveals_no_photo_position(write_tables):
    areas = {
        draw_world(load_scenario(write_tables(photos=f"photo,hour,lat,lon\na,1,{lat},{lon}\n")), 0).area
        for lat, lon in ((41, 19), (41.004, 19.003))
    }
    assert len(areas) == 1 and min(areas.pop().size_km) > 5


@given(st.floats(-90, 90), st.floats(-180, 180), st.floats(0, 300))
def test_the_snapped_extent_contains_the_original(lat, west, width):
    area = snap_to_grid(Extent(lat, west, lat, west + width))
    assert -90 <= area.south <= lat <= area.north <= 90 and area.west <= west <= west + width <= area.east
