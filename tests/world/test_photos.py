import numpy as np
import pytest
from pandas.testing import assert_frame_equal

from first72.geo import geodesic_km
from first72.sim.world.draw import draw_world
from first72.sim.world.guesses import draw_archive
from first72.sim.world.metadata import draw_photo_metadata

GUESS_COLUMNS = ["guess_lat", "guess_lon", "guess_confidence"]


@pytest.fixture(scope="module")
def large_stream(earthquake):
    scenario = earthquake.with_overrides({"photos.count": 20_000, "crowd.size": 0})
    world = draw_world(scenario, 1)
    return world.photos, draw_photo_metadata(scenario, world, 1)


def draw_photo_hours(scenario, **keys):
    overrides = {f"photos.{key}": value for key, value in keys.items()}
    return draw_world(scenario.with_overrides({"photos.count": 20_000} | overrides), 0).photos["hour"]


def test_the_surge_is_a_gamma_curve(default_scenario):
    posted = draw_photo_hours(default_scenario, peak_hour=8, decay_hours=4, night_activity=1)
    assert (posted.mean(), posted.var()) == pytest.approx((3 * 4, 3 * 4**2), rel=0.04)


def test_the_night_is_local(default_scenario):
    scenario = default_scenario.with_overrides({"hazard.local_hour": 20})
    by_clock = (
        ((draw_photo_hours(scenario, peak_hour=0, decay_hours=1e6, night_activity=0.2) + 20) % 24)
        .astype(int)
        .value_counts()
    )
    assert by_clock[[2, 3]].mean() / by_clock[list(range(10, 20))].mean() == pytest.approx(0.2, abs=0.03)


def test_other_curves(default_scenario):
    gaps = np.diff(draw_photo_hours(default_scenario, arrivals="steady"))
    assert (gaps.mean(), gaps.std()) == pytest.approx((72 / 20_000, 72 / 20_000), rel=0.03)
    assert not draw_photo_hours(default_scenario, arrivals="start").any()
    counts = np.bincount(draw_photo_hours(default_scenario, hourly_weights=[1, 0, 3]).astype(int))
    assert counts == pytest.approx([5000, 0, 15_000], rel=0.04)


def test_an_aftershock_takes_a_share_and_a_surge_adds(default_scenario):
    steady = default_scenario.with_overrides({"photos.arrivals": "steady"})
    aftershock_hours = draw_photo_hours(
        steady.with_overrides({"events.aftershock": {"hour": 36, "share": 0.5, "duration_hours": 2}})
    )
    assert len(aftershock_hours) == 20_000
    assert aftershock_hours.between(36, 38).mean() == pytest.approx(0.5 * (1 - np.exp(-1)) + 0.5 * 2 / 72, abs=0.01)
    surge_hours, baseline_hours = (
        draw_photo_hours(steady.with_overrides({"events.surge": {"hour": 70, "photos": 900}})),
        draw_photo_hours(steady),
    )
    assert (surge_hours >= 70).sum() - (baseline_hours >= 70).sum() == 900 and surge_hours.max() <= 72


def test_kinds_and_duplicates(large_stream):
    photos, _ = large_stream
    shares = photos["kind"].value_counts(normalize=True).to_dict()
    assert shares == pytest.approx(
        {"placeable": 0.6, "irrelevant": 0.2, "unplaceable": 0.1, "duplicate": 0.1}, abs=0.01
    )
    assert photos["hour"].is_monotonic_increasing
    assert photos["lat"].isna().equals(photos["kind"].isin(["irrelevant", "unplaceable"]))
    duplicates = photos.query("kind == 'duplicate'")
    originals = photos.loc[duplicates["original"]]
    assert (originals.index < duplicates.index).all() and (originals["kind"] == "placeable").all()
    same = ["lat", "lon", "difficulty", "town"]
    assert (duplicates[same].values == originals[same].values).all()


def test_hints_are_noisy_and_independent_of_kind(large_stream):
    photos, _ = large_stream
    assert photos["hint_lat"].notna().groupby(photos["kind"]).mean().tolist() == pytest.approx([0.3] * 4, abs=0.04)
    error_km = geodesic_km(photos["lat"], photos["lon"], photos["hint_lat"], photos["hint_lon"])
    assert np.nanmedian(error_km) == pytest.approx(5 * np.sqrt(2 * np.log(2)), rel=0.05)


def test_buildings_are_easier(large_stream):
    photos, metadata = large_stream
    log_difficulty = np.log(photos["difficulty"])
    assert (log_difficulty.median(), log_difficulty.std()) == pytest.approx((0, 0.7), abs=0.03)
    by_concept = log_difficulty.groupby(metadata["concepts"]).mean()
    assert by_concept["building"] < -0.2 < 0.2 < by_concept["field"]


def test_the_twin_of_a_duplicate_name_is_its_namesake(earthquake, large_stream):
    photos, towns = large_stream[0].dropna(subset="lat").query("not known"), earthquake.area.towns
    is_shared = photos["town"].isin(towns["town"][towns["town"].duplicated()])
    assert photos["twin_share"].equals(is_shared.map({True: 0.6, False: 0.2}))
    for photo in photos[is_shared].drop_duplicates("place_id").itertuples():
        namesakes = towns[towns["town"] == photo.town].drop(int(photo.place_id))
        distance_km = geodesic_km(namesakes["lat"], namesakes["lon"], photo.twin_lat, photo.twin_lon)
        assert (distance_km < 5 * namesakes["spread_km"]).any()


def test_users_are_heavy_tailed_and_tags_name_towns(large_stream):
    photos, metadata = large_stream
    posted, tags = metadata["user"].value_counts(), metadata["tags"]
    assert posted.median() == 1 and posted.head(len(posted) // 100).sum() > 0.15 * len(photos)
    assert (tags == "").any() and tags.str.count(",").max() >= 10
    bulk = tags.groupby(metadata["user"]).agg(["size", "nunique"]).query("size >= 50")
    assert (bulk["nunique"] < bulk["size"] / 2).mean() > 0.4
    names_pokhara = tags.str.contains("pokhara")
    assert set(metadata["town"][names_pokhara]) == {"Pokhara"}
    assert 0.1 < names_pokhara[metadata["town"] == "Pokhara"].mean() < 0.8


def test_the_geotagger_guesses_and_changes_nothing_else(earthquake):
    scenario = earthquake.with_overrides({"geotagger.enabled": "true", "geotagger.archive_photos": 5000})
    world, without = draw_world(scenario, 2), draw_world(earthquake, 2)
    assert_frame_equal(world.photos.drop(columns=GUESS_COLUMNS), without.photos.drop(columns=GUESS_COLUMNS))
    assert_frame_equal(world.shifts, without.shifts)
    assert not set(draw_archive(scenario, 2)["user"]) & set(draw_photo_metadata(scenario, world, 2)["user"])
    photos = world.photos.dropna(subset=["lat", "guess_lat"])
    error_km = geodesic_km(photos["lat"], photos["lon"], photos["guess_lat"], photos["guess_lon"])
    is_confident = photos["guess_confidence"] > photos["guess_confidence"].quantile(0.75)
    assert np.mean(error_km[is_confident] < 1) > 2 * np.mean(error_km[~is_confident] < 1) > 0


def test_a_shared_name_misleads_the_geotagger_between_villages_that_are_otherwise_alike(default_scenario):
    names = ["Alpha", "Bravo", "Delta", "Echo", "Twin", "Twin", "Pair", "Pair"]
    places = [{"name": name, "lat": 0.2 * at, "lon": 0, "population": 900} for at, name in enumerate(names)]
    sizes = {"photos.count": 2000, "crowd.size": 0, "geotagger.archive_photos": 2000}
    scenario = default_scenario.with_overrides({"towns.places": places, "geotagger.enabled": True} | sizes)
    photos = draw_world(scenario, 0).photos.dropna(subset="guess_lat")
    is_near = geodesic_km(photos["lat"], photos["lon"], photos["guess_lat"], photos["guess_lon"]) < 2
    is_shared = photos["town"].isin(["Twin", "Pair"]).to_numpy()
    assert is_near[is_shared].mean() < is_near[~is_shared].mean() - 0.1
