from pathlib import Path

import pytest

from first72 import InputError, load_scenario
from first72.scenarios.load import BUILT_IN_SCENARIOS
from first72.sim.world.draw import draw_world


@pytest.mark.parametrize("name", BUILT_IN_SCENARIOS)
def test_every_built_in_range_holds_its_value_and_changes_the_world(name):
    scenario = load_scenario(name, {"photos.count": 100, "crowd.size": 20})
    world = draw_world(scenario, 0)
    assert len(scenario.uncertain) == 6
    for key, (low, high) in scenario.uncertain.items():
        other = draw_world(scenario.with_overrides({key: low}), 0)
        assert low < scenario.values()[key] <= high
        assert not (other.photos.equals(world.photos) and other.volunteers.equals(world.volunteers))


def test_overrides_and_tables_remove_ranges(earthquake, write_tables):
    def get_removed_ranges(overrides):
        return set(earthquake.uncertain) - set(earthquake.with_overrides(overrides).uncertain)

    assert get_removed_ranges({"noise.sigma_scale": 3}) == {"noise.sigma_scale"}
    assert get_removed_ranges({"noise.sigma_scale": 3, "uncertain.noise.sigma_scale": "[2, 4]"}) == set()
    assert get_removed_ranges({"photos.file": write_tables().parent / "photos.csv"}) == {"photos.count_scale"}
    assert get_removed_ranges({"uncertain.crowd.turnout": "none"}) == {"crowd.turnout"}
    assert get_removed_ranges({"uncertain": "none"}) == set(earthquake.uncertain)
    replaced = earthquake.with_overrides(
        {"uncertain": {"crowd.groups.locals.seconds": [9, 99], "photos.count": [5, 50.0]}}
    )
    assert replaced.uncertain == {"crowd.groups.locals.seconds": (9, 99), "photos.count": (5, 50)}
    assert isinstance(replaced.uncertain["photos.count"][1], int)
    assert list(replaced.with_overrides({"crowd.groups.locals": None}).uncertain) == ["photos.count"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('"noise.sigma_scal" = [1, 2]', "Did you mean 'noise.sigma_scale'"),
        ("noise.sigma_scale = [2, 1]", r"\[low, high\]"),
        ("hours = 3", r"\[low, high\]"),
        ("hours = [1, nan]", "uncertain.hours = nan"),
        ('"photos.known_share" = [0, 2]', "uncertain.photos.known_share = 2 is past the limit"),
        ('"geotagger.enabled" = [0, 1]', "only a number"),
        ('"hazard.magnitude" = [5, 6]', "would have no effect"),
    ],
)
def test_invalid_ranges_are_rejected(tmp_path, line, message):
    (tmp_path / "s.toml").write_text(f"[uncertain]\n{line}\n")
    with pytest.raises(InputError, match=message):
        load_scenario(tmp_path / "s.toml")


def test_a_format_1_file_draws_the_reference_world():
    scenario = load_scenario(Path(__file__).parent / "format_1/flood.toml")
    world = draw_world(scenario, 1)
    sums = [world.photos["lat"], world.photos["hour"], world.volunteers["sigma_km"], world.shifts["end_hour"]]
    assert [column.sum() for column in sums] == pytest.approx(
        [41911.943406, 32999.002893, 322.975350, 14743.274451], abs=1e-5
    )
    assert scenario.uncertain == {} and not world.photos["known"].any()
