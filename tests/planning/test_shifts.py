import json
import shutil
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import first72
from first72.studies.shifts.clock import find_zones, format_clock_times
from first72.studies.shifts.planning import shifts
from first72.studies.shifts.roster import apportion_slots, build_roster, build_roster_scenario
from tests.browser import PHONE, find_layout_errors

# Each person answers 6 photos an hour. The first hour brings 12 photos and the second 60, each fresh for 15 minutes.
PHOTOS = {"hour": np.append(np.arange(12) / 12, 1 + np.arange(60) / 60)}
PEOPLE = {"sigma_km": [0.001], "seconds": [599]}
OVERRIDES = {"hours": 2.3, "fresh_hours": 0.25, "crowd.task_spread": 0, "policy": "locked,redundancy=1"}
START = {"start": "2030-10-27 01:00 Europe/Rome"}  # the clocks go back at three


@pytest.fixture
def surge_scenario(table_scenario):
    return table_scenario(PHOTOS, PEOPLE, overrides=OVERRIDES)


def test_staffing_tracks_workload_and_output_is_relocatable(cli, surge_scenario, tmp_path, open_page):
    settings = [f"--set={key}={value}" for key, value in (OVERRIDES | START).items()]
    arguments = ["--share", 0.9, "--shift-hours", 1, "--zone", "kathmandu", "--jobs", 1, "--out", "out", "--json"]
    result = json.loads(cli("shifts", "scenario.toml", *arguments, *settings).stdout)
    sheet = pd.read_csv("out/shifts.csv")
    assert sheet["photos"].tolist() == [12, 60, 0]
    assert 2 <= sheet["people"][0] <= 3
    assert 9 <= sheet["people"][1] <= 11
    assert sheet["start"].tolist() == ["2030-10-27 01:00", "2030-10-27 02:00+0200", "2030-10-27 02:00+0100"]
    assert sheet["end Asia/Kathmandu"].tolist() == ["2030-10-27 05:45", "2030-10-27 06:45", "2030-10-27 07:03"]
    assert result["person_hours"] == pytest.approx(sheet["people"] @ (sheet["end_hour"] - sheet["start_hour"]))
    assert result["flat_person_hours"] == pytest.approx(2.3 * result["flat_people"])

    saved_scenario = first72.load_scenario(shutil.move("out", tmp_path / "moved") / "scenario.toml")
    summary = first72.simulate(saved_scenario, seed=99).summary
    assert summary["fresh"] / summary["placeable"] == pytest.approx(result["share"], abs=0.03)
    assert result["share"] >= 0.9
    assert summary["volunteer_hours"] == pytest.approx(result["person_hours"], rel=0.15)

    def simulate_flat_share(per_shift):
        roster = build_roster(surge_scenario, np.array([0, 1, 2, 2.3]), np.full(3, per_shift))
        return (
            first72.simulate(build_roster_scenario(surge_scenario, roster, tmp_path / "flat.csv")).summary["fresh"] / 72
        )

    assert simulate_flat_share(result["flat_people"] - 1) < 0.9 <= simulate_flat_share(result["flat_people"])
    page = open_page(tmp_path / "moved" / "report.html", **PHONE)
    assert page.get_by_role("figure", name="People against photos").locator(".bars .point").count() == 6
    assert find_layout_errors(page) == []


def test_unreachable_share_gives_no_sheet(surge_scenario, tmp_path):
    result = shifts(surge_scenario.with_overrides({"fresh_hours": 0.1}), 0.5, 2, jobs=1)
    assert (result.person_hours, result.flat_person_hours, result.share) == (None, None, pytest.approx(0, abs=0.01))
    assert "The reachable share is about 0%" in result.finding
    with pytest.raises(first72.InputError, match="no shifts"):
        result.save(tmp_path / "out")


def test_only_the_roster_works_and_it_stays_for_the_whole_shift(tmp_path):
    scenario = first72.load_scenario("flood", {"photos.count": 5, "events.surge.hour": 1, "events.surge.volunteers": 9})
    roster = build_roster(scenario, np.array([0, 4.0, 8]), np.array([20, 10]))
    run = first72.simulate(build_roster_scenario(scenario, roster, tmp_path / "roster.csv"), "locked")
    assert run.summary["volunteer_hours"] == pytest.approx(120, abs=0.5)
    assert run.volunteers["group"].value_counts().to_dict() == pytest.approx(
        {"walk-ins": 16.5, "locals": 10.5, "experts": 3}, abs=0.5
    )


@given(st.integers(0, 300), st.lists(st.integers(0, 1000), min_size=1, max_size=20).filter(any))
def test_slots_are_apportioned_proportionally(slot_count, workload):
    workload = np.array(workload, dtype=float)
    staffing = apportion_slots(slot_count, workload)
    assert staffing.sum() == slot_count
    assert not staffing[workload == 0].any()
    assert np.abs(staffing - slot_count * workload / workload.sum()).max() <= 1 + len(workload) / 2
    assert (apportion_slots(slot_count + 1, workload) >= staffing).all()


def test_days_are_numbered_without_a_start_date():
    flood = first72.load_scenario("flood")
    assert format_clock_times(flood, [0, 18.5]) == ["day 1, 06:00", "day 2, 00:30"]
    assert format_clock_times(flood, [0], ZoneInfo("Asia/Tokyo")) == ["day 1, 14:00"]
    assert list(map(str, find_zones(["utc", "New York", "Europe/Rome"]))) == ["UTC", "America/New_York", "Europe/Rome"]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["--share", 70], "share"),
        (["--share", 0], "share"),
        (["--shift-hours", 0], "shift_hours"),
        (["--shift-hours", 0.001], "limit"),
        (["--zone", "Europe/Rom"], "Europe/Rome"),
        (["--set", "photos.count=0"], "no photo"),
    ],
)
def test_invalid_argument_is_named_in_the_error(cli, tmp_path, arguments, expected_message):
    process = cli("shifts", "hurricane", "--share", 0.5, *arguments)
    assert (process.returncode, expected_message in process.stderr) == (2, True)
    assert not list(tmp_path.iterdir())
