"""Rosters and shift tables."""

from datetime import UTC, datetime
from pathlib import Path

import pytest

from first72 import InputError, load_scenario
from first72.scenarios.template import format_scenario
from first72.sim.world.draw import draw_world

PLACES = Path(__file__).parent / "places"
START = "2030-10-30 06:00 Europe/Madrid"


@pytest.fixture
def load_shift_sheet(tmp_path):
    def load_text(text, **overrides):
        (tmp_path / "sheet.csv").write_text(text)
        return load_scenario("flood", {"crowd.shifts": tmp_path / "sheet.csv", "start": START} | overrides)

    return load_text


def test_a_shift_sheet_gives_groups_and_hours(load_shift_sheet):
    world = draw_world(load_shift_sheet((PLACES / "shift_sheet.csv").read_text()), 0)
    assert world.shifts.values.tolist() == [[0, 2, 6], [1, 8, 12], [2, 16, 20]]
    traits = world.volunteers[["group", "patience_minutes"]].values.tolist()
    assert traits == [["locals", 10], ["experts", 20], ["experts", 20]]
    assert world.start == datetime(2030, 10, 30, 5, tzinfo=UTC)


def test_a_roster_takes_absent_and_blank_traits_from_the_groups(tmp_path):
    volunteers = draw_world(load_scenario("flood", {"crowd.file": PLACES / "roster.csv"}), 0).volunteers
    assert volunteers["home_lat"].notna().tolist() == [True, True, False]
    (path := tmp_path / "roster.csv").write_text("Name,Team,sigma_km\nAna,Walk ins,7\nBo,EXPERTS,\n")
    overrides = {"crowd.file": path, "crowd.columns.group": "Team", "crowd.groups.experts.sigma_spread": 0}
    volunteers = draw_world(load_scenario("flood", overrides), 0).volunteers
    assert volunteers[["group", "sigma_km"]].values.tolist() == [["walk-ins", 7], ["experts", 0.45]]
    path.write_text("name,group,sigma (m)\nAna,locals,300\n")
    with pytest.raises(InputError, match=r"rename the column 'sigma \(m\)'"):
        load_scenario("flood", {"crowd.file": path})


@pytest.mark.parametrize(
    "text",
    [
        "name,start,end\na,2030-11-01 22:00,2030-11-02 02:00",
        "name,start,end\na,2030-11-01T21:00Z,2030-11-01T20:00-05:00",
        "name,start,end\na,01/11/2030 22:00,02/11/2030 02:00",
        "name,start,end\na,11/1/2030 10:00 PM,11/2/2030 2:00 AM",
        "name,start,end\na,2030-11-01 22:00,02:00",
        "Name;Date;From;To\na;01.11.2030;22:00;2:00",
        "name,date,start,end\na,2030-11-01,22,2",
        "name,date,start,end\na,2030-11-01,10 pm,2am",
        "name,date,start,end,time zone\na,2030-11-01,20:00,24:00,Atlantic/Azores",
        "name,day,start,end\na,Friday,2030-11-01 22:00,2030-11-02 02:00",
        "name;start;end\na;64,0;68",
        "name,day,start_hour,end\na,3,64,68",
    ],
)
def test_time_formats_give_the_same_shift(load_shift_sheet, text):
    assert load_shift_sheet(text).shifts[["start_hour", "end_hour"]].values.tolist() == [[64, 68]]


def test_hours_are_counted_across_a_change_of_clocks_and_cut_at_the_start(load_shift_sheet):
    text = "name,date,start,end\na,2030-10-26,22:00,06:00\nb,2030-10-26,08:00,14:00"
    shifts = load_shift_sheet(text, start="2030-10-26 12:00 Europe/Madrid").shifts
    assert shifts[["start_hour", "end_hour"]].values.tolist() == [[10, 19], [0, 2]]


@pytest.mark.parametrize(
    ("text", "overrides", "message"),
    [
        ("name,start,end\na,2030-10-30 08:00,2030-10-30 09:00", {"start": None}, "needs the time of hour 0"),
        ("name,start,end\na,1,2", {"start": "2030-10-30 06:00"}, "with its zone"),
        ("name,start,end\na,1,2", {"start": "2030-10-30 06:00 Europe/Nowhere"}, "with its zone"),
        ("name,start,end\na,2031-10-30 08:00,2031-10-30 09:00", {}, "no shift in the 72 hours"),
        ("name,start,end\na,08:00,12:00", {}, "row 2.*has no date"),
        ("name,start,end\na,2030-10-30 08:00,2030-10-30 07:00", {}, "row 2.*before the shift's start"),
        ("name,start,end\na,2030-10-30 08:00,", {}, "row 2.*is empty"),
        ("name,von,bis\na,1,2", {}, "crowd.shift_columns"),
        ("name,group,start,end\na,expert,1,2", {}, "Did you mean 'experts'"),
        ("name,group,start,end\na,locals,1,2\na,experts,3,4", {}, "row 3: group 'experts'"),
        ("name,group,start,end\na,locals,1,2\nb,,3,4", {}, "no group for 'b'"),
    ],
)
def test_ambiguous_sheets_are_rejected(load_shift_sheet, text, overrides, message):
    with pytest.raises(InputError, match=message):
        load_shift_sheet(text, **overrides)


def test_overrides_supply_missing_headings_and_round_trip(write_tables):
    path = write_tables(photos="Bild,hour,lat,lon\na,1,2,3\n", shifts="volunteer,1,2\nann,5,6\n")
    with pytest.raises(InputError, match=r"--set photos\.columns\.NAME=HEADING"):
        load_scenario(path)
    headings = {"photos.columns.photo": "Bild", "crowd.shift_columns.start": "1", "crowd.shift_columns.end": "2"}
    scenario = load_scenario(path, headings | {"start": START})
    assert "Read photos.csv: columns photo from 'Bild', hour, lat, lon." in scenario.sources()
    path.write_text(format_scenario(scenario), encoding="utf-8")
    assert load_scenario(path) == scenario and load_scenario(path).start.tzinfo.key == "Europe/Madrid"
    assert scenario.with_overrides({"photos.file": None}).photos.columns is None


def test_the_start_sets_the_time_of_day():
    scenario = load_scenario("flood", {"start": datetime(2030, 5, 1, 22, tzinfo=UTC)})
    assert scenario.area.local_hour == pytest.approx(22 + 12.04 / 15)


def test_an_unread_group_like_column_logs_a_warning(load_shift_sheet, caplog):
    load_shift_sheet("name,Team,start,end\na,locals,1,2")
    assert "team is not read" in caplog.text
