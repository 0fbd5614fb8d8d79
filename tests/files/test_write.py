import csv
import json
import os

import numpy as np
import openpyxl
import pandas as pd
import pytest

from first72.errors import InputError
from first72.files.columns import Column
from first72.files.outputs import check_not_input, write_atomically
from first72.files.tables import read_table
from first72.files.write import WRITERS, write_table, write_text

IDS = ["007", "NA", "=1+1", "'=1+1", "+41", "-5", "-a", "@home", "{=A1}", "http://example.org", 'a,"b"\nc', "Durrës"]
PINS = pd.DataFrame({"photo": IDS, "lat": [*np.linspace(-22.5, 41.25, len(IDS) - 1), np.nan]})
PINS["lon"] = -PINS["lat"]


@pytest.mark.parametrize("suffix", WRITERS)
def test_written_tables_round_trip(tmp_path, suffix):
    path = tmp_path / "a=1" / f"it's [a]*{suffix}"
    write_table(PINS.head(1), path.with_name(f"it's a{suffix}"))
    write_table(PINS, path)
    columns = [Column("photo", "id"), Column("lat", "lat", blank_ok=True), Column("lon", "lon", blank_ok=True)]
    pd.testing.assert_frame_equal(read_table(path, columns).reset_index(drop=True), PINS, check_exact=True)


def test_formulas_stay_text_and_negative_numbers_stay_numbers(tmp_path):
    write_table(PINS, tmp_path / "pins.csv")
    with (tmp_path / "pins.csv").open(encoding="utf-8") as file:
        rows = list(csv.reader(file))[1:]
    assert [row[0] for row in rows[2:8]] == ["'=1+1", "''=1+1", "'+41", "-5", "'-a", "'@home"]
    assert rows[0][1] == "-22.5"
    write_table(PINS, tmp_path / "pins.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "pins.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet["A"][1:]] == [(name, "s") for name in IDS]
    assert sheet["B2"].value == -22.5


def test_geojson_is_strict_and_has_longitude_first(tmp_path):
    write_table(PINS.assign(radius=np.inf), tmp_path / "pins.geojson")
    text = (tmp_path / "pins.geojson").read_text(encoding="utf-8")
    features = json.loads(text, parse_constant=pytest.fail)["features"]
    assert features[0]["geometry"] == {"type": "Point", "coordinates": [22.5, -22.5]}
    assert features[-1]["geometry"] is None


def test_a_failed_write_leaves_the_old_file(tmp_path):
    write_text(tmp_path / "a", "old")
    with pytest.raises(KeyboardInterrupt), write_atomically(tmp_path / "a") as temporary_path:
        temporary_path.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_files_get_default_permissions(tmp_path):
    write_text(tmp_path / "ours", "")
    (tmp_path / "usual").touch()
    assert (tmp_path / "ours").stat().st_mode == (tmp_path / "usual").stat().st_mode


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_linked_input_is_not_overwritten(write_file, tmp_path, link):
    link(write_file("x"), tmp_path / "other.csv")
    with pytest.raises(InputError, match="overwrite"):
        check_not_input(tmp_path / "other.csv", [tmp_path / "table.csv"])
