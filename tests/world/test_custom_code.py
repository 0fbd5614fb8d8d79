import pandas as pd
import pytest

import first72
from first72 import InputError, load_scenario
from first72.errors import AgentError
from first72.plugins import import_file
from first72.sim.world.draw import draw_world

AGENTS = """
from pathlib import Path
import pandas as pd
import first72

Path(__file__).with_name("ran").touch()

class Drone(first72.PhotoSource):
    def __init__(self, photos: int = 1):
        self.count = photos

    def photos(self, rng, setting):
        lat, lon = setting.extent.centre
        hour = rng.uniform(0, setting.hours, self.count)
        return pd.DataFrame({"photo": range(self.count), "hour": hour, "lat": lat, "lon": lon})

class Slow(first72.Volunteer):
    def __init__(self, factor: float = 2):
        self.factor = factor
"""
SCENARIO = '[photos]\nsource = "agents.py:Drone,photos=7"\n[crowd]\nsize = 3\nvolunteer = "agents.py:Slow,factor=3"\n'


class Returns(first72.PhotoSource):
    def __init__(self, table_factory):
        self.table_factory = table_factory

    def photos(self, rng, setting):
        return self.table_factory()


class Tired(first72.Volunteer):
    def __init__(self, after=1):
        self.after = after


def get_volunteer_specs(scenario):
    return {group: (code.cls, code.values) for group, code in scenario.get_volunteer_classes().items()}


@pytest.fixture
def code_directory(tmp_path):
    (tmp_path / "agents.py").write_text(AGENTS)
    (tmp_path / "scenario.toml").write_text(SCENARIO)
    return tmp_path


def test_a_files_code_runs_only_once_the_user_imports_it(code_directory):
    with pytest.raises(InputError, match="--allow"):
        load_scenario(code_directory / "scenario.toml")
    assert not (code_directory / "ran").exists()
    agents = import_file(code_directory / "agents.py")
    scenario = load_scenario(code_directory / "scenario.toml")
    assert get_volunteer_specs(scenario) == {"everyone": (agents.Slow, {"factor": 3})}
    assert scenario.photos.source.cls is agents.Drone
    assert set(scenario.get_input_hashes()) == {"photos.source", "crowd.volunteer"}
    photos = draw_world(scenario, 0).photos
    assert len(photos) == 7 and photos["hour"].is_monotonic_increasing
    assert photos.equals(draw_world(scenario, 0).photos)


def test_new_copies_code_references_only_if_allowed(code_directory, cli):
    assert cli("new", "out/copy.toml", "--from", "scenario.toml").returncode == 2
    assert cli("new", "out/copy.toml", "--from", "scenario.toml", "--allow", "agents.py").returncode == 0
    assert load_scenario(code_directory / "out/copy.toml") == load_scenario(code_directory / "scenario.toml")


def test_an_override_names_code_by_text_class_or_object(code_directory, earthquake):
    overrides = {"crowd.volunteer": Tired, "crowd.groups.locals.volunteer": Tired(after=4)}
    scenario = earthquake.with_overrides(overrides | {"photos.source": f"{code_directory}/agents.py:Drone,photos=2"})
    assert get_volunteer_specs(scenario) == {
        "locals": (Tired, {"after": 4}),
        "experts": (Tired, {}),
        "walk-ins": (Tired, {}),
    }
    world = draw_world(scenario, 0)
    assert len(world.photos) == 2 and set(world.photos["town"]) <= set(world.towns["town"])
    assert world.shifts.equals(draw_world(earthquake, 0).shifts)
    with pytest.raises(InputError, match=r"subclass of first72\.PhotoSource"):
        earthquake.with_overrides({"photos.source": Tired})


def test_a_source_may_return_any_index_and_keeps_its_table(default_scenario):
    table = pd.DataFrame({"photo": [1, 2], "hour": [1.0, 2.0], "lat": 0.1, "lon": 0.1}, index=[5, 5])
    table["kind"] = ["placeable", "irrelevant"]
    photos = draw_world(default_scenario.with_overrides({"photos.source": Returns(lambda: table)}), 0).photos
    assert photos["lat"].isna().tolist() == [False, True]
    assert table["lat"].tolist() == [0.1, 0.1]


@pytest.mark.parametrize(
    ("make", "rule"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (list, "must return a pandas DataFrame"),
        (lambda: pd.DataFrame({"photo": [1], "lat": 1.0, "lon": 1.0}), "no column 'hour'"),
        (lambda: pd.DataFrame({"photo": [1], "hour": -1.0, "lat": 1.0, "lon": 1.0}), "hour"),
        (lambda: pd.DataFrame({"photo": [1, 1], "hour": 1.0, "lat": 1.0, "lon": 1.0}), "listed twice"),
    ],
)
def test_a_faulty_source_is_named_with_its_rule(default_scenario, make, rule):
    with pytest.raises(AgentError, match=f"Returns.*{rule}"):
        draw_world(default_scenario.with_overrides({"photos.source": Returns(make)}), 0)
