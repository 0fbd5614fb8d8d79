from datetime import datetime, time, timedelta

import openpyxl
import pytest

from first72 import InputError, load_scenario
from first72.sim.world.draw import draw_world


def read_shift_hours(directory, name):
    (path := directory / "scenario.toml").write_text(
        f'start = "2030-03-14 06:00 Africa/Maputo"\n[photos]\ncount = 3\n[crowd]\nshifts = "{name}"\n'
    )
    return sorted(draw_world(load_scenario(path), 0).shifts[["start_hour", "end_hour"]].values.tolist())


@pytest.mark.parametrize("times", [("1600,2400", "0800,1200"), ("1600,0", "800,1200"), ("16:00,24:00", "8:00,12:00")])
def test_times_of_day_may_omit_the_colon(tmp_path, times):
    (tmp_path / "shifts.csv").write_text("Name,Date,Start,End\nB,2030-03-14,{}\nC,2030-03-14,{}\n".format(*times))
    assert read_shift_hours(tmp_path, "shifts.csv") == [[2, 6], [10, 18]]


@pytest.mark.parametrize(
    ("end", "end_hour"), [(timedelta(days=1), 18), (timedelta(hours=26.5), 20.5), (datetime(1900, 1, 1), 18)]
)
def test_a_workbook_shift_may_end_at_or_after_midnight(tmp_path, end, end_hour):
    book = openpyxl.Workbook()
    book.active.append(["Name", "Date", "Start", "End"])
    book.active.append(["B", datetime(2030, 3, 14), time(16), end])
    book.save(tmp_path / "shifts.xlsx")
    assert read_shift_hours(tmp_path, "shifts.xlsx") == [[10, end_hour]]


@pytest.mark.parametrize("columns", ["start,end", "start_hour,end_hour"])
def test_a_sheet_with_no_shift_inside_the_run_is_refused(tmp_path, columns):
    (tmp_path / "shifts.csv").write_text(f"name,{columns}\nB,800,1200\n")
    with pytest.raises(InputError, match="no shift in the 72 hours"):
        read_shift_hours(tmp_path, "shifts.csv")
