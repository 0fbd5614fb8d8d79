import numpy as np
import pytest

from first72 import InputError, load_scenario
from first72.sim.world.draw import draw_world
from first72.sim.world.metadata import draw_photo_metadata
from first72.sim.world.tables import BehaviourParameters

PHOTOS, VOLUNTEERS, SHIFTS = "photo,hour,lat,lon", "volunteer,sigma_km,blunder_rate,seconds", "volunteer,start,end"


def test_defaults_add_no_effects_to_tables(write_tables):
    world = draw_world(load_scenario(write_tables()), 0)
    photos, volunteers = world.photos, world.volunteers
    assert photos[["photo", "hour", "kind", "difficulty", "priority", "original"]].values.tolist() == [
        ["b", 1, "placeable", 1, 1, -1],
        ["007", 5, "placeable", 1, 1, -1],
    ]
    assert photos[["hint_lat", "twin_lat", "guess_lat"]].isna().all(axis=None)
    assert volunteers[["sigma_km", "blunder_rate", "seconds"]].values.tolist()[1] == [0.5, 0.8, 90]
    assert np.isinf(volunteers[["patience_minutes", "max_answers"]]).all(axis=None)
    assert not volunteers[["abandon_rate", "cannot_place_rate", "guess_rate"]].any(axis=None)
    assert volunteers["home_lat"].isna().all()
    assert world.shifts.values.tolist() == [[0, 1, 7], [0, 9, 10], [1, 70, 72]]
    assert (world.behaviour, world.budget, world.hours, world.radius_km) == (BehaviourParameters(), None, 72, 1)
    assert (world.extent.west, world.extent.east) == pytest.approx((179.5, 180.2))


def test_empty_tables_give_an_empty_world(write_tables):
    scenario = load_scenario(write_tables(photos=PHOTOS, volunteers=VOLUNTEERS, shifts=SHIFTS))
    world = draw_world(scenario, 0)
    assert (len(world.photos), len(world.volunteers), len(world.shifts), world.forecast) == (0, 0, 0, 0)
    with pytest.raises(InputError, match="no rows to copy"):
        scenario.with_overrides({"crowd.size": 4})


def test_optional_columns_pass_through(write_tables):
    photos = (
        f"{PHOTOS},kind,original,priority,tags,user\nc,3,,,,a,1,,u2\na,1,5,6,,,2,red,u1\nb,2,,,Irrelevant,,1,cat,u1\n"
    )
    volunteers = (
        f"{VOLUNTEERS},group,home_lat,home_lon,max_answers\nann,1,0,9,near,5,6,\nbo,1,0,9,far,,,3\ncy,1,0,9,far,,,\n"
    )
    scenario = load_scenario(
        write_tables(photos=photos, volunteers=volunteers), {"crowd.groups.far.patience_minutes": 2}
    )
    world = draw_world(scenario, 0)
    assert world.photos["kind"].tolist() == ["placeable", "irrelevant", "duplicate"]
    assert world.photos.loc[2, ["lat", "lon", "original"]].tolist() == [5, 6, 0]
    assert draw_photo_metadata(scenario, world, 0).to_dict("list") == {
        "user": ["u1", "u1", "u2"],
        "tags": ["red", "cat", ""],
    }
    assert world.volunteers[["home_sharpness", "max_answers", "patience_minutes"]].values.tolist() == [
        [4, np.inf, np.inf],
        [1, 3, 2],
        [1, np.inf, 2],
    ]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"photos": f"{PHOTOS}\na,1,1,1\na,2,1,1"}, r"photos.csv, row 3: photo 'a' is listed twice"),
        ({"photos": f"{PHOTOS}\na,1,,"}, "row 2.*no lat and lon"),
        ({"photos": f"{PHOTOS}\na,-1,1,1"}, "row 2.*hour"),
        ({"photos": f"{PHOTOS},original\na,1,1,1,b\nb,2,1,1,"}, "not an earlier photo"),
        ({"photos": f"{PHOTOS},twin_share\na,1,1,1,0.5"}, "needs twin_lat"),
        ({"photos": f"{PHOTOS},hint_lat\na,1,1,1,1"}, "but not hint_lon"),
        ({"volunteers": f"{VOLUNTEERS}\nann,1,1.5,9"}, "row 2.*blunder_rate"),
        ({"volunteers": f"{VOLUNTEERS}\nann,1,0,0"}, "row 2.*seconds"),
        ({"shifts": f"{SHIFTS}\nann,2,1"}, "row 2.*before start_hour"),
        ({"shifts": f"{SHIFTS}\nann,1,2\nzed,1,2"}, "row 3: volunteer 'zed' is not in crowd.file"),
    ],
)
def test_invalid_rows_are_rejected(write_tables, files, message):
    with pytest.raises(InputError, match=message):
        load_scenario(write_tables(**files))


@pytest.mark.parametrize("generated", ["photos.file", "crowd.file", "crowd.shifts"])
def test_any_one_table_can_be_generated(write_tables, generated):
    world = draw_world(load_scenario(write_tables(), {generated: None}), 0)
    assert len(world.photos) == (5000 if generated == "photos.file" else 2)
    assert sorted(world.volunteers["volunteer"]) == ["ann", "bo", "cy"]
    assert world.volunteers["sigma_km"].isin([0.2, 0.5, 1]).all() == (generated != "crowd.file")
    assert (sorted(world.shifts["start_hour"]) == [1, 9, 70]) == (generated != "crowd.shifts")


def test_a_roster_is_replicated_or_subsampled_in_nested_subsets(write_tables):
    scenario = load_scenario(write_tables())
    worlds = [draw_world(scenario.with_overrides({"crowd.size": size}), 3) for size in range(10)]
    crowds = [set(world.volunteers["volunteer"]) for world in worlds]
    assert [len(crowd) for crowd in crowds] == list(range(10))
    assert all(crowds[size] < crowds[size + 1] for size in range(9))
    assert worlds[9].volunteers.head(4).equals(worlds[4].volunteers)
    assert (worlds[9].shifts["end_hour"] - worlds[9].shifts["start_hour"]).sum() == 3 * 9


def test_ids_saved_as_floats_still_match(write_tables):
    scenario = load_scenario(write_tables(volunteers=f"{VOLUNTEERS}\n4,1,0,9\n7,1,0,9", shifts=f"{SHIFTS}\n7.0,1,2"))
    assert draw_world(scenario, 0).shifts.values.tolist() == [[1, 1, 2]]


def test_multipliers_work_on_a_table(write_tables):
    scales = {"noise.sigma_scale": 2, "noise.blunder_scale": 1.5, "crowd.seconds_scale": 3, "crowd.max_answers": 7}
    volunteers = draw_world(load_scenario(write_tables(), scales), 0).volunteers
    assert volunteers.loc[1, ["sigma_km", "blunder_rate", "seconds", "max_answers"]].tolist() == [1, 1, 270, 7]


def test_volunteers_addresses_become_pseudonyms(tmp_path):
    (tmp_path / "shifts.csv").write_text("volunteer,start_hour,end_hour\n10.1.2.3,0,1\nana,0,1\n10.1.2.3,2,3\n")
    (tmp_path / "s.toml").write_text('[crowd]\nshifts = "shifts.csv"\n')
    world = draw_world(load_scenario(tmp_path / "s.toml"), 0)
    assert world.volunteers["volunteer"].tolist() == ["anonymous-1", "ana"]


def test_rows_past_the_limit_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("first72.limits.MAX_PHOTOS", 2)
    (tmp_path / "s.toml").write_text('[photos]\nfile = "photos.csv"\n')
    allowed = "photo,hour,lat,lon\n1,0,41,19\n\n,,,\n# note\n2,0,41,19\n"
    (tmp_path / "photos.csv").write_text(allowed)
    assert len(draw_world(load_scenario(tmp_path / "s.toml"), 0).photos) == 2
    (tmp_path / "photos.csv").write_text(allowed + "3,0,41,19\n")
    with pytest.raises(InputError, match="limit of 2 rows"):
        load_scenario(tmp_path / "s.toml")


@pytest.mark.parametrize(
    ("path", "message"), [("photos.csv", "'dificulty' to difficulty"), ("C:\\Users\\photos.csv", "write / in place")]
)
def test_a_typo_in_a_heading_or_path_is_reported(tmp_path, path, message):
    (tmp_path / "photos.csv").write_text("photo,hour,lat,lon,dificulty,notes\n1,0,41,19,3,x\n")
    (tmp_path / "s.toml").write_text(f'[photos]\nfile = "{path}"\n')
    with pytest.raises(InputError, match=message):
        load_scenario(tmp_path / "s.toml")
