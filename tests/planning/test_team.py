import datetime as dt
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import first72
from first72.studies.shifts.assignment import AssignmentProblem
from first72.studies.shifts.team import read_team
from tests.browser import PHONE, find_layout_errors

TEAM = first72.load_scenario("team", {"hours": 30, "photos.count": 150})  # hour 0 is 06:00 on 30 October 2024


def solve(photo_counts, is_available, max_hours, shift_hours=2, rest_hours=2):
    is_available, edges = np.array(is_available, dtype=bool), np.arange(len(photo_counts) + 1.0)
    limits, rates = np.full((2, len(is_available)), [[max_hours], [10.0]])
    return AssignmentProblem(
        edges, np.array(photo_counts), 1, shift_hours, rest_hours, is_available, limits, rates
    ).solve()


def count_people(shifts, slot_count):
    return [int(((shifts["start_hour"] <= hour) & (shifts["end_hour"] > hour)).sum()) for hour in range(slot_count)]


def read_windows(tmp_path, text):
    (tmp_path / "team.csv").write_text(text, encoding="utf-8")
    windows = read_team(tmp_path / "team.csv", TEAM).windows[["start_hour", "end_hour"]].clip(0, TEAM.hours)
    return sorted(tuple(window) for window in windows.to_numpy().tolist() if window[0] < window[1])


@settings(max_examples=15)
@given(st.integers(0, 1000), st.integers(1, 12), st.sampled_from([1, 2.5, 7]), st.sampled_from([0, 1.5, 4]))
def test_every_constraint_holds(seed, person_count, max_hours, rest_hours):
    rng = np.random.default_rng(seed)
    is_available = rng.random((person_count, 14)) < 0.8
    shifts = solve(rng.integers(0, 30, 14), is_available, max_hours, 3, rest_hours)
    for person, rows in shifts.groupby("person"):
        start, end = rows["start_hour"].to_numpy(int), rows["end_hour"].to_numpy(int)
        assert all(is_available[person, first:last].all() for first, last in zip(start, end, strict=True))
        assert (end - start).sum() <= max_hours
        assert (start[1:] - end[:-1] >= rest_hours).all()


def test_staffing_is_proportional_to_the_photos():
    assert count_people(solve([10, 10, 0, 0, 30, 30], np.ones((12, 6)), 2), 6) == [3, 3, 0, 0, 9, 9]


def test_two_people_work_together_although_apart_they_would_see_more_photos():
    assert sorted(count_people(solve([10, 10, 10, 10], np.ones((2, 4)), 2), 4)) == [0, 0, 2, 2]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Full name\nAna María\n", [(0, 30)]),
        ("name,start_hour,end_hour\nA,4,\n", [(4, 30)]),
        ("Name;Available from;Available until\nA;08:00;11.30\n", [(2, 5.5), (26, 29.5)]),
        ("name,from,to\nA,10 pm,7am\n", [(0, 1), (16, 25)]),
        ("name,from,to\nA,0800,1000\n", [(2, 4), (26, 28)]),
        ("name,from,to\nA,20:00,\n", [(14, 18)]),
        ("name,from,to,zone\nA,08:00,09:00,America/Bogota\n", [(8, 9)]),
        ("name,date,from,to\nA,31/10/2024,,\nA,30/10/2024,8,10\n", [(2, 4), (18, 30)]),
        ("name,start,end\nA,2024-10-31 08:00,\nB,,2024-10-30 09:00\nC,,\n", [(0, 3), (0, 30), (26, 30)]),
        ('name,availability\nA,"13-15, 18:00–20:00"\nB,any time\n', [(0, 30), (7, 9), (12, 14)]),
        ("name,availability\nA,2024-10-30 09:00 to 2024-10-31 07:00\n", [(3, 25)]),
    ],
)
def test_availability_is_read(tmp_path, text, expected):
    assert read_windows(tmp_path, text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,Wed,Thu\nA,x,\n", "'Wed' looks like availability"),
        ("name,availability\nA,\nB,evenings\n", "row 3.*'evenings' is not a period"),
        ("name,from,to\nA,8,16\n", "row 2.*ambiguous"),
        ("name,from,to,zone\nA,08:00,09:00,\nB,08:00,09:00,Mars\n", "row 3.*not a zone"),
        ("name,start_hour,end_hour\nA,8,6\n", "before start_hour"),
        ("name,group\n", "no people"),
    ],
)
def test_unclear_availability_is_refused(tmp_path, text, message):
    with pytest.raises(first72.InputError, match=message):
        read_windows(tmp_path, text)


def test_a_workbook_gives_groups_times_and_limits(tmp_path):
    columns = {"Name": ["A", "a ", "B"], "Group": ["Locals", None, "experts"], "Max hours": [None, 3, None]}
    times = {"From": [dt.time(8), dt.time(20), None], "Until": [dt.time(9), dt.time(22), None]}
    pd.DataFrame(columns | times).to_excel(tmp_path / "team.xlsx", index=False)
    flood = first72.load_scenario("flood", {"start": "2030-05-16 06:00 Europe/Rome"})
    team = read_team(tmp_path / "team.xlsx", flood)
    assert team.people.fillna(0).to_numpy().tolist() == [["A", 3, "locals"], ["B", 0, "experts"]]
    assert {(0, 2, 3), (0, 14, 16), (1, 0, 72)} <= set(team.windows.itertuples(index=False, name=None))
    with pytest.raises(first72.InputError, match=r"'B'.*walk-ins"):
        read_team(pd.DataFrame({"name": ["B"], "group": ["students"]}), flood)


def test_the_command_writes_a_roster_that_beats_even_shifts(cli, tmp_path, open_page):
    (tmp_path / "team.csv").write_text("name,from,to\n=A,,\nB,,\nC,,\nD,12:00,23:00\nE,12:00,23:00\nF,10:10,10:50\n")
    arguments = ["--set", "hours=30", "--set", "photos.count=150", "--set", "photos.night_activity=0", "--jobs", 1]
    arguments += ["--max-hours", 6, "--rest-hours", 3, "--zone", "Manila", "--policy", "locked,redundancy=2"]
    result = json.loads(cli("shifts", "team", "--team", "team.csv", *arguments, "--out", "out", "--json").stdout)
    scenario = first72.load_scenario(tmp_path / "out" / "scenario.toml")
    assert first72.simulate(scenario).volunteers["volunteer"].tolist() == ["=A", "B", "C", "D", "E"]
    assert 28 <= result["person_hours"] <= 30
    assert result["fresh"] > result["even_fresh"] > 0
    assert any("'F'" in caveat for caveat in result["caveats"])
    page = open_page(tmp_path / "out" / "report.html", **PHONE)
    assert page.get_by_text("Time in Europe/Madrid").first.is_visible()
    assert page.get_by_text("Manila: ").first.is_visible()
    assert find_layout_errors(page) == []


def test_the_team_file_is_never_overwritten(cli, tmp_path):
    (tmp_path / "roster.csv").write_text("name\nA\nB\n")
    assert cli("shifts", "team", "--team", "roster.csv", "--out", ".", "--overwrite").returncode == 2
    assert (tmp_path / "roster.csv").read_text() == "name\nA\nB\n"


def test_a_scenario_with_a_crowd_file_keeps_each_persons_skills(table_scenario):
    scenario = table_scenario({"hour": np.arange(20) / 10}, {"sigma_km": [0.001, 0.001, 500]}, overrides={"hours": 3})
    result = first72.shifts(scenario, team=pd.DataFrame({"name": ["0", "1"]}), policy="locked,redundancy=1", jobs=1)
    assert (result.right, result.wrong) == (20, 0)
    with pytest.raises(first72.InputError, match=r"not in crowd\.file"):
        first72.shifts(scenario, team=pd.DataFrame({"name": ["7"]}))
