import json
import math
import pickle
import shutil

import pytest
from pandas.testing import assert_frame_equal

from first72 import InputError, limits, load_scenario
from first72.scenarios.keys import iter_keys
from first72.scenarios.load import BUILT_IN_SCENARIOS, parse_overrides
from first72.scenarios.schema import Settings
from first72.scenarios.template import format_scenario
from first72.sim.world.draw import draw_world

NUMERIC_KEYS = [
    key.replace("groups.NAME", "groups.locals").replace("events.NAME", "events.aftershock")
    for key, field in iter_keys(Settings)
    if "float" in str(field.annotation).partition("[tuple")[0].partition("tuple[")[0] or "int" in str(field.annotation)
]


def get_statuses(scenario):
    return {row.key: row.status for row in scenario.describe()}


@pytest.mark.parametrize("value", [math.nan, math.inf, -1000, "nan", "-inf"])
def test_every_numeric_key_rejects_invalid_values(earthquake, value):
    assert len(NUMERIC_KEYS) > 60
    for key in NUMERIC_KEYS:
        with pytest.raises(InputError, match=key):
            earthquake.with_overrides({key: value})


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"crowd.sise": 3}, "Did you mean 'crowd.size'"),
        ({"size": 3}, "Did you mean 'crowd.size'"),
        ({"budgett": None}, "Did you mean 'budget'"),
        ({"crowd.groups.local.share": 0.3}, "Did you mean 'locals'"),
        ({"crowd.groups.locals.sigma": 1}, "Did you mean 'crowd.groups.locals.sigma_km'"),
        ({"crowd.groups.locals": 3}, "should be a table"),
        ({"events": '[{kind = "outage"}]'}, r"\[events.NAME\]"),
        ({"events.storm.hour": 3}, "events.storm.kind is missing"),
        ({"events.surge.hour": 3}, "volunteers or photos"),
        ({"events.leave": {"hour": 3, "group": "expert"}}, "Did you mean 'experts'"),
        ({"hours": True}, "should be a number"),
        ({"hours": "9" * 5000}, "hours"),
        ({"hazard.lon": None}, "both hazard.lat and hazard.lon"),
        ({"photos.irrelevant_share": 0.9}, "more than 1"),
        ({"photos.hourly_weights": "[0, 1]", "hours": 1}, "no weight above 0"),
        ({"crowd.groups.locals.roster_teams": 2}, "no effect unless schedule"),
        ({"crowd.groups.locals.share": 0.7, "crowd.groups.experts.share": 0.7}, "add up to 1"),
        ({"photos.count": limits.MAX_PHOTOS + 1}, "photos.count.*limit of 5,000,000"),
        ({"crowd.size": 10**12}, "crowd.size.*limit of 1,000,000"),
        ({"hours": limits.MAX_HOURS + 1}, "hours.*limit"),
        ({"crowd.size": 10**6, "crowd.groups.locals.return_rate": 0.99}, "shifts, past the limit"),
        ({"events.surge": {"hour": 1, "photos": limits.MAX_PHOTOS}}, "photos, past the limit"),
    ],
)
def test_invalid_overrides_are_rejected(earthquake, overrides, message):
    with pytest.raises(InputError, match=message):
        earthquake.with_overrides(overrides)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format = 2\nnovelty = 1", "newer"),
        ("[photos]\ncuont = 1", "Did you mean 'photos.count'"),
        ("hours = ", "not valid TOML"),
        ("# nothing", "empty"),
        ('[photos]\nfile = "photos.csv"\ncount = 5', "photos.count would have no effect with photos.file"),
        ('[photos]\nfile = "absent.csv"', "photos.file.*no such file"),
        ("#" * 2**21, "limit"),
    ],
    ids=lambda value: value[:12],
)
def test_file_errors_name_the_file(write_tables, text, message):
    with pytest.raises(InputError, match=f"scenario.toml.*{message}"):
        load_scenario(write_tables(scenario=text))


def test_unknown_name_suggests_a_built_in():
    with pytest.raises(InputError, match="Did you mean 'earthquake'"):
        load_scenario("earthqake")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings_read_the_same(tmp_path, encoding):
    text = '# Crue près de Besançon\n[towns]\nplaces = [{name = "Orléans", lat = 47.9, lon = 1.9, population = 9}]\n'
    (tmp_path / "s.toml").write_text(text, encoding=encoding, newline="\r\n")
    assert load_scenario(tmp_path / "s.toml").area.towns["town"].tolist() == ["Orléans"]


def test_overrides_take_text_and_leave_the_original(earthquake):
    changed = earthquake.with_overrides(parse_overrides(["crowd.size=1e2", "budget = 50", "name=2015"]))
    assert (changed.crowd.size, changed.settings.budget, changed.name) == (100, 50, "2015")
    assert changed.with_overrides({"budget": "none"}).settings.budget is None
    assert earthquake.crowd.size == 200
    with pytest.raises(InputError, match="KEY=VALUE"):
        parse_overrides(["crowd.size"])


def test_overriding_a_share_rescales_the_others(earthquake):
    groups = draw_world(earthquake.with_overrides({"crowd.groups.locals.share": "0.55"}), 0).volunteers["group"]
    assert groups.value_counts().to_dict() == {"locals": 110, "experts": 10, "walk-ins": 80}


def test_groups_can_be_removed_replaced_and_changed_together(earthquake):
    assert list(earthquake.with_overrides({"crowd.groups.experts": None}).groups) == ["locals", "walk-ins"]
    assert list(earthquake.with_overrides({"crowd.groups": {"all": {"seconds": 9}}}).groups) == ["all"]
    assert {g.seconds for g in earthquake.with_overrides({"crowd.groups.*.seconds": 9}).groups.values()} == {9}


def test_override_paths_start_at_the_working_directory(earthquake, write_tables, monkeypatch):
    monkeypatch.chdir(write_tables().parents[1])
    scenario = earthquake.with_overrides({"photos.file": "tables/photos.csv"})
    assert draw_world(scenario, 0).photos["photo"].tolist() == ["b", "007"]
    assert "photos.peak_hour" not in scenario.values()


def test_a_loaded_scenario_needs_no_disk(write_tables):
    scenario = load_scenario(path := write_tables())
    hashes = scenario.get_input_hashes()
    assert {file.name for file in scenario.get_input_paths()} == {file.name for file in path.parent.iterdir()}
    assert (
        load_scenario(write_tables(photos="photo,hour,lat,lon\n")).get_input_hashes()["photos.file"]
        != hashes["photos.file"]
    )
    shutil.rmtree(path.parent)
    restored = pickle.loads(pickle.dumps(scenario))
    assert len(draw_world(restored.with_overrides({"crowd.size": 5}), 0).volunteers) == 5
    assert json.loads(json.dumps(restored.get_nested_values()))["crowd"]["size"] == 3
    assert restored.get_input_hashes() == hashes


@pytest.mark.parametrize("name", BUILT_IN_SCENARIOS)
def test_new_loads_back_to_the_same_scenario(cli, tmp_path, name):
    assert cli("new", "mine.toml", "--from", name).returncode == 0
    written, original = load_scenario(tmp_path / "mine.toml"), load_scenario(name)
    assert written == original
    assert written.describe() == original.describe()
    assert_frame_equal(draw_world(written, 1).shifts, draw_world(original, 1).shifts)


def test_new_omits_unset_keys_and_the_towns_of_another_footprint(cli, tmp_path):
    overrides = {"hazard.outline": "[[10, 10], [10, 10.1], [10.1, 10]]", "towns.geonames": "false"}
    arguments = ["--from", "flood", *(f"--set={key}={value}" for key, value in overrides.items())]
    cli("new", "short.toml", *arguments)
    cli("new", "long.toml", *arguments, "--all-keys")
    short_text, long_text = ((tmp_path / name).read_text() for name in ("short.toml", "long.toml"))
    assert "Ravenna" not in short_text + long_text
    assert ("silence_hours" in short_text, "silence_hours" in long_text) == (False, True)
    assert load_scenario("short.toml") == load_scenario("long.toml") == load_scenario("flood", overrides)
    assert_frame_equal(load_scenario("short.toml").area.towns, load_scenario("flood", overrides).area.towns)


def test_one_key_disables_known_photos_and_reports(tmp_path, caplog):
    text = format_scenario(load_scenario("flood", {"photos.count": 50, "photos.known_share": 0.5}))
    (path := tmp_path / "ours.toml").write_text(text.replace("known = true", "known = false"), encoding="utf-8")
    scenario = load_scenario(path)
    assert (draw_world(scenario, 0).photos["known"].sum(), scenario.photos.report_share) == (0, 0)
    assert "photos.known_stock" in caplog.text
    assert draw_world(scenario.with_overrides({"photos.known_stock": 7}), 0).photos["known"].sum() == 7


def test_new_keeps_paths_right_and_never_overwrites(cli, write_tables, tmp_path):
    assert cli("new", "far/away/copy.toml", "--from", write_tables()).returncode == 0
    copy = tmp_path / "far/away/copy.toml"
    assert 'file = "../../tables/photos.csv"' in (text := copy.read_text())
    assert load_scenario(copy) == load_scenario(write_tables())
    again = cli("new", copy)
    assert (again.returncode, copy.read_text()) == (2, text)
    assert "already exists" in again.stderr


def test_editing_a_value_invalidates_its_status(tmp_path):
    flood = load_scenario("flood", {"hours": 48, "crowd.groups.locals.seconds": 61.5})
    expected = {"crowd.size": "measured", "photos.peak_hour": "assumed", "hours": "set"}
    expected |= {"crowd.groups.walk-ins.return_rate": "measured", "noise.model": "assumed"}
    assert get_statuses(flood).items() >= expected.items()

    text = format_scenario(flood, {"crowd.groups.locals.seconds": "fitted: from\n40 answers"})
    (path := tmp_path / "fitted.toml").write_text(text.replace("size = 300", "size = 30"), encoding="utf-8")
    rows = {row.key: row[1:] for row in load_scenario(path).describe()}
    assert rows["crowd.groups.locals.seconds"] == (61.5, "fitted", "from 40 answers")
    assert rows["crowd.size"] == (30, "set", "")


def test_a_short_fit_is_not_extrapolated(default_scenario):
    fitted = default_scenario.with_overrides({"fitted_hours": 9, "hours": 10})
    with pytest.raises(InputError, match=r"fitted to 9 hours.*run for 72"):
        fitted.with_overrides({"hours": 72})
