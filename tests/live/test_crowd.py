import time

import numpy as np
import pytest

import first72
from benchmarks.serving import HttpPlatform, run_crowd, score_pins
from first72.files.activation import read_activation
from first72.geo import shift_position
from first72.sim.world.draw import draw_world
from tests.live.conftest import make_image


def test_the_simulated_crowd_has_equal_results_over_http(serve, bench_world):
    scenario = first72.load_scenario(bench_world(scale=0.01))
    site = serve("locked", scenario=scenario)
    world = run_crowd(scenario, 0, HttpPlatform(site))
    right, precision = score_pins(world, read_activation(site.directory).pins)
    expected = first72.simulate(scenario, "locked", 0).summary
    assert expected["right"] > 10
    assert (right, precision) == (
        pytest.approx(expected["right"], rel=0.1),
        pytest.approx(expected["precision"], abs=0.1),
    )


def test_a_rehearsal_has_pins_at_startup_and_resumes_after_a_restart(serve):
    initial_status = serve(None, rehearse=True).get_status()
    assert (
        initial_status["is_rehearsal"]
        and min(initial_status[name] for name in ("pins", "answers", "volunteers", "backlog")) > 0
    )
    site = serve(None, rehearse=True)
    site.set_hour(initial_status["hour"] + 3)
    site.register_volunteer()
    later_status = site.get_status()
    assert all(later_status[name] > initial_status[name] for name in ("pins", "answers", "photos"))
    names = read_activation(site.directory).volunteers["name"]
    assert names.is_unique


def test_a_rehearsal_skips_real_photos_and_verifies_reported_pins(serve):
    scenario = first72.load_scenario("hurricane", {"photos.count": 200, "crowd.size": 30, "photos.report_share": 1})
    site = serve(scenario=scenario, rehearse=True)
    site.add_photos({"photo": "real", "priority": 1000})
    site.set_hour(72)
    site.add_photos()
    activation = read_activation(site.directory)
    assert "real" not in set(activation.answers["photo"])
    verified = activation.photo_events.query("kind == 'verify'")
    assert len(verified) > len(activation.pins) / 2 > 10
    assert set(verified["photo"]) <= set(activation.pins["photo"])


def test_a_drill_always_has_a_task_and_calibrates_the_team(serve, tmp_path, cli):
    """Ten people with a sigma of 0.3 km, at 45 seconds a photo, for 25 photos each."""
    rng = np.random.default_rng(0)
    positions = rng.uniform((44.2, 11.8), (44.5, 12.2), (30, 2))
    (tmp_path / "album").mkdir()
    for index, position in enumerate(positions.tolist()):
        (tmp_path / "album" / f"{index}.jpg").write_bytes(make_image(index, position))
    site = serve(None, photos=tmp_path / "album", scenario=first72.load_scenario("flood"))
    photo_by_image_url = {
        f"/api/images/{row.image}": row for row in read_activation(site.directory).photos.itertuples()
    }
    tokens = [site.register_volunteer() for _ in range(10)]
    for round_number in range(1, 26):
        tasks = [site.request_task(token) for token in tokens]
        assert all(tasks), round_number
        site.set_hour(round_number * 45 / 3600)
        for token, task in zip(tokens, tasks, strict=True):
            lat, lon = shift_position(
                photo_by_image_url[task["image"]].lat, photo_by_image_url[task["image"]].lon, *rng.normal(0, 0.3, 2)
            )
            site.fetch_json(token, "answer", {"task": task["task"], "lat": float(lat), "lon": float(lon)})
    assert {pin["status"] for pin in site.get_pins().values()} == {"geotagged"}
    assert cli("calibrate", site.directory, "--out", "team.toml", "--no-report").returncode == 0
    team = draw_world(first72.load_scenario(tmp_path / "team.toml", {"crowd.size": 500}), 0)
    assert team.hours == 72
    assert team.volunteers["sigma_km"].median() == pytest.approx(0.3, rel=0.2)
    assert team.volunteers["seconds"].median() == pytest.approx(45, rel=0.2)


def test_the_forecast_is_computed_in_a_subprocess(serve, bench_world):
    site = serve(scenario=first72.load_scenario(bench_world(scale=0.01), {"hours": 12}), rehearse=True)
    assert site.fetch_json("coordinator", "forecast") == {"sentences": [], "is_working": True}
    while (forecast := site.fetch_json("coordinator", "forecast"))["is_working"]:
        time.sleep(0.1)
    assert forecast["sentences"] and forecast["pins"]["high"] >= site.get_status()["pins"]
