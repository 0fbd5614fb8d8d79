import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from first72 import load_scenario
from first72.sim.world.draw import draw_world
from first72.sim.world.shifts import ShiftArrays


def draw_test_crowd(scenario, size=20_000, other_overrides=None, **group_values):
    overrides = {f"crowd.groups.everyone.{key}": value for key, value in group_values.items()}
    world = draw_world(scenario.with_overrides({"crowd.size": size} | overrides | (other_overrides or {})), 0)
    return world.volunteers, world.shifts.eval("hours = end_hour - start_hour")


@given(st.integers(0, 60), st.integers(1, 200), st.integers(0, 2**40), st.sampled_from(["visits", "roster"]))
def test_a_larger_crowd_keeps_everyone_exactly(earthquake, size, added_count, seed, schedule):
    extras = {"events.surge": {"hour": 9, "volunteers": 5}, "events.outage.hour": 20, "crowd.groups.locals.extra": 2}
    scenario = earthquake.with_overrides(extras | {"photos.count": 20, "crowd.groups.experts.schedule": schedule})
    small, large = (draw_world(scenario.with_overrides({"crowd.size": n}), seed) for n in (size, size + added_count))
    assert len(small.volunteers) == size + 7
    assert_frame_equal(large.volunteers.head(size + 7), small.volunteers, check_exact=True)
    assert_frame_equal(large.shifts.query(f"volunteer < {size + 7}"), small.shifts, check_exact=True)
    assert_frame_equal(large.photos, small.photos, check_exact=True)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 12), st.integers(0, 5)), max_size=12))
def test_merged_shifts_cover_the_same_hours_once(rows):
    person, start, length = np.array(rows, dtype=int).reshape(-1, 3).T
    merged = ShiftArrays(person, 1.0 * start, 1.0 * start + length).merge_overlaps(10)
    covered = [
        (volunteer, hour)
        for volunteer, first, last in zip(*merged, strict=True)
        for hour in range(int(first), int(last))
    ]
    assert covered == sorted(
        {(volunteer, hour) for volunteer, first, n in rows for hour in range(first, min(first + n, 10))}
    )


def test_a_seed_fixes_the_world(earthquake):
    first, again, other = (draw_world(earthquake, seed) for seed in (1, 1, 2))
    for table in ("photos", "volunteers", "shifts"):
        assert getattr(first, table).equals(getattr(again, table))
        assert not getattr(first, table).equals(getattr(other, table))
    assert first.towns.equals(other.towns)


def test_skills_have_the_stated_distributions(default_scenario):
    volunteers, _ = draw_test_crowd(
        default_scenario, sigma_km=0.5, sigma_spread=0.8, blunder_rate=0.2, seconds=40, seconds_spread=0.3
    )
    assert (volunteers["sigma_km"].median(), np.log(volunteers["sigma_km"]).std()) == pytest.approx(
        (0.5, 0.8), rel=0.03
    )
    assert (volunteers["seconds"].median(), np.log(volunteers["seconds"]).std()) == pytest.approx((40, 0.3), rel=0.03)
    assert (volunteers["blunder_rate"].mean(), volunteers["blunder_rate"].var()) == pytest.approx(
        (0.2, 0.16 / 11), rel=0.05
    )


def test_default_visits_match_mapswipe(default_scenario):
    _, shifts = draw_test_crowd(default_scenario, other_overrides={"hours": 2000}, arrivals="start")
    assert shifts["hours"].median() * 60 == pytest.approx(5.4, rel=0.03)
    assert np.log(shifts["hours"]).std() == pytest.approx(np.hypot(0.7, 0.9), rel=0.03)
    assert (shifts["volunteer"].value_counts() > 1).mean() == pytest.approx(0.24, abs=0.01)
    gaps = shifts["start_hour"] - shifts.groupby("volunteer")["end_hour"].shift()
    assert gaps.median() == pytest.approx(8, rel=0.05)


def test_night_activity_follows_the_group_time_zone(default_scenario):
    flat = {"peak_hour": 0, "decay_hours": 1e6, "night_activity": 0, "return_rate": 0}
    at_noon_in_india = {"hazard.lat": 20, "hazard.lon": 75, "hazard.local_hour": 12}
    for offset, trough_hour in ((None, 15), (-5, 1)):
        _, shifts = draw_test_crowd(default_scenario, 3000, at_noon_in_india, utc_offset_hours=offset, **flat)
        assert (abs(shifts["start_hour"] % 24 - trough_hour) < 1).mean() < 0.002


def test_recruits_follow_the_first_volunteer(default_scenario):
    overrides = {"crowd.recruited_share": 1, "crowd.recruit_delay_hours": 1}
    _, shifts = draw_test_crowd(default_scenario, 2000, overrides, hourly_weights=[0, 0, 0, 1], return_rate=0)
    delay_hours = shifts["start_hour"] - shifts["start_hour"][0]
    assert delay_hours.min() == 0
    assert 2 < delay_hours.mean() < np.log(2000)  # generations grow with the log of the crowd, hubs shortening them


def test_always_and_roster(default_scenario):
    assert draw_test_crowd(default_scenario, 2, schedule="always")[1].values.tolist() == [
        [0, 0, 72, 72],
        [1, 0, 72, 72],
    ]
    _, shifts = draw_test_crowd(
        default_scenario, 2, schedule="roster", roster_teams=2, roster_start_hour=8, roster_shift_hours=6
    )
    assert shifts["start_hour"].tolist() == [8, 32, 56, 20, 44, 68]
    assert shifts["hours"].tolist() == [6, 6, 6, 6, 6, 4]


def test_hurricane_matches_its_activation():
    world = draw_world(load_scenario("hurricane"), 0)
    assert (len(world.volunteers), (~world.photos["known"]).sum()) == (20, 600)
    assert world.shifts.eval("end_hour - start_hour").sum() == pytest.approx(170, rel=0.05)
    mean_minutes = world.volunteers["seconds"].mean() * np.exp(world.behaviour.task_log_deviation**2 / 2) / 60
    assert mean_minutes == pytest.approx(17, abs=0.1)


def test_home_sharpness_applies_only_under_gnm(default_scenario):
    volunteers, _ = draw_test_crowd(default_scenario, 2000, home_share=0.25, home_sharpness=5)
    assert volunteers["home_lat"].notna().mean() == pytest.approx(0.25, abs=0.03)
    assert volunteers["home_sharpness"].equals(volunteers["home_lat"].notna().map({True: 5.0, False: 1.0}))
    flat, _ = draw_test_crowd(default_scenario, 2000, {"noise.model": "cnm"}, home_share=0.25, home_sharpness=5)
    assert flat["home_lat"].equals(volunteers["home_lat"]) and (flat["home_sharpness"] == 1).all()


def test_an_outage_cuts_shifts(default_scenario):
    _, shifts = draw_test_crowd(
        default_scenario, 1, {"events.outage": {"hour": 10, "duration_hours": 5}}, schedule="always"
    )
    assert shifts[["start_hour", "end_hour"]].values.tolist() == [[0, 10], [15, 72]]


def test_an_outage_can_affect_one_group(earthquake):
    world = draw_world(
        earthquake.with_overrides({"events.outage": {"hour": 0, "duration_hours": 72, "group": "locals"}}), 0
    )
    assert set(world.volunteers["group"][world.shifts["volunteer"]]) == {"experts", "walk-ins"}


def test_the_busiest_leave(default_scenario):
    _, before = draw_test_crowd(default_scenario, 200, return_rate=0.7)
    _, after = draw_test_crowd(default_scenario, 200, {"events.leave": {"hour": 24, "share": 0.1}}, return_rate=0.7)
    busiest = before.groupby("volunteer")["hours"].sum().nlargest(20).index
    assert after[after["volunteer"].isin(busiest)]["end_hour"].max() <= 24
    others = [shifts[~shifts["volunteer"].isin(busiest)].values.tolist() for shifts in (before, after)]
    assert others[0] == others[1]


def test_surge_volunteers_arrive_after_the_event(default_scenario):
    volunteers, shifts = draw_test_crowd(
        default_scenario, 10, {"events.surge": {"hour": 30, "volunteers": 2000, "duration_hours": 2}}
    )
    assert volunteers["volunteer"].nunique() == 2010
    first_hour = shifts.query("volunteer < 2000").groupby("volunteer")["start_hour"].min()
    assert first_hour.min() >= 30 and first_hour.mean() == pytest.approx(32, abs=0.15)
