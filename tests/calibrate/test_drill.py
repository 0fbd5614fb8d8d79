"""From a served drill to a plan."""

import json

import numpy as np
import pytest

import first72
from benchmarks.serving import serve_in_thread
from first72.files.activation import read_activation
from first72.geo import shift_position

POSITIONS = np.random.default_rng(0).uniform((44.2, 11.8), (44.3, 11.9), (20, 2))
GEOTAGGED_PHOTOS = [
    {"photo": f"p{index}", "image": f"https://photos.invalid/{index}", "lat": lat, "lon": lon, "known": False}
    for index, (lat, lon) in enumerate(POSITIONS.tolist())
]


@pytest.fixture(scope="module")
def drill_directory(tmp_path_factory):
    """Return a drill of six people with a sigma of 0.1 km, at 45 seconds a photo. One photo has no position."""
    rng = np.random.default_rng(0)
    with serve_in_thread(tmp_path_factory.mktemp("drill") / "served", policy="locked,estimator=mean") as client:
        client.set_hour(0)
        client.fetch_json("coordinator", "photos", [*GEOTAGGED_PHOTOS, {"photo": "untagged"}])
        tokens = [client.fetch_json("join", "join", {})["token"] for _ in range(6)]
        for round_number in range(1, 16):
            tasks = [client.fetch_json(token, "task", {}) for token in tokens]
            client.set_hour(round_number * 45 / 3600)
            for token, task in zip(tokens, tasks, strict=True):
                position = POSITIONS[int((task["image"] or "0").rpartition("/")[2])]
                lat, lon = map(float, shift_position(*position, *rng.normal(0, 0.1, 2)))
                client.fetch_json(token, "answer", {"task": task["task"], "lat": lat, "lon": lon})
    return client.directory


def test_a_drill_without_a_scenario_gives_a_whole_activation(drill_directory):
    fit = first72.calibrate(drill_directory)
    scenario = fit.scenario.with_overrides({"photos.count": 100})
    assert (scenario.hours, scenario.crowd.size, scenario.radius_km) == (72, 6, 1)
    assert "A drill shows no disaster" in fit.remarks[-1]
    run = first72.simulate(scenario, "locked,estimator=mean")
    assert run.volunteers[["seconds", "sigma_km"]].median().tolist() == pytest.approx([45, 0.1], rel=0.2)
    assert run.answers.end_hour.max() > 24 and run.photos.lat.median() == pytest.approx(44.25, abs=0.05)


@pytest.mark.parametrize("options", [[], ["--scenario", "hurricane"]])
def test_a_calibrated_drill_gives_a_plan_for_72_hours(drill_directory, cli, options):
    assert cli("calibrate", drill_directory, "--no-report", *options).returncode == 0
    settings = ["--set", "photos.count=20", "--policy", "locked,estimator=median", "--precision", 0.8, "--jobs", 1]
    process = cli("plan", "calibrated.toml", "--pins", 3, "--by", 72, *settings, "--no-report", "--json")
    assert process.returncode == 0, process.stderr
    assert json.loads(process.stdout)["recruit"] > 0


@pytest.mark.parametrize(
    ("untagged_count", "path", "body", "expected"),
    [
        (6, "photos", [], True),
        (7, "photos", [], False),
        (1, "end-drill", {}, False),
        (1, "priority", {"photo": "u0", "priority": 9}, False),
        (0, "photos", [{"photo": "late"}], False),
    ],
)
def test_the_service_and_its_directory_agree_on_what_is_a_drill(tmp_path, untagged_count, path, body, expected):
    with serve_in_thread(tmp_path / "served", policy="locked,estimator=mean") as client:
        untagged_photos = [{"photo": f"u{index}"} for index in range(untagged_count)]
        client.fetch_json("coordinator", "photos", [*GEOTAGGED_PHOTOS, *untagged_photos])
        token = client.fetch_json("join", "join", {})["token"]
        client.fetch_json(token, "answer", {"task": client.fetch_json(token, "task", {})["task"], "cannot_place": True})
        client.fetch_json("coordinator", path, body)
        assert client.fetch_json("coordinator", "status")["is_drill"] == expected
    assert read_activation(tmp_path / "served").is_drill == expected
