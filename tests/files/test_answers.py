import json

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from first72.errors import InputError
from first72.files.answers import read_answers

POINT = {"type": "Feature", "geometry": {"type": "Point", "coordinates": [19.4, 41.3]}}


def make_task_runs_json(*infos):
    return json.dumps([{"task_id": 1, "user_id": user, "info": info} for user, info in enumerate(infos)])


@pytest.mark.parametrize("name", ["demo_task_run.json", "demo_task_run.csv", "7_demo_task_run_csv.zip", "DataFrame"])
def test_pybossa_examples(examples_directory, name):
    nested = pd.DataFrame(json.loads((examples_directory / "pybossa/demo_task_run.json").read_text()))
    answers = read_answers(nested if name == "DataFrame" else examples_directory / "pybossa" / name)
    assert answers.counts == {"rows": 7, "used": 5, "cannot_place": 2, "repeats": 0, "no_photo": 0, "no_volunteer": 0}
    assert set(answers.table["volunteer"]) == {"11", "12", "anonymous-1", "vol-a"}
    clicks = answers.table.dropna().astype({"photo": str}).groupby("photo")
    assert clicks.size().to_dict() == {"101": 4, "102": 1}
    assert clicks[["lat", "lon"]].mean().loc["101"].tolist() == pytest.approx([41.312, 19.445])


def test_flat_pybossa_example(examples_directory):
    table = read_answers(examples_directory / "pybossa/flat_latlon_task_run.csv").table
    np.testing.assert_allclose(table["lon"], [19.445, 19.446, np.nan])


@pytest.mark.parametrize(
    ("infos", "lats"),
    [
        ([{"loc": POINT}, {"latitude": 41.5, "longitude": 19.5}, None, "no idea"], [41.3, 41.5, np.nan, np.nan]),
        ([{"loc": POINT, "latitude": 41, "longitude": 20}, {"latitude": 41, "longitude": 20}], [41.3, np.nan]),
        ([{"latitude": 41.5, "longitude": 19.5}, {"latitude": "unknown", "longitude": False}], [41.5, np.nan]),
        ([{"loc": "No Location Information", "lat": 41, "lon": 20}], [np.nan]),
        ([POINT, "skip"], [41.3, np.nan]),
        ([{"pin": POINT["geometry"]}], [41.3]),
        ([{"loc": {"type": "FeatureCollection", "features": [POINT]}}], [41.3]),
    ],
)
def test_pybossa_answer_structures(write_file, infos, lats):
    np.testing.assert_array_equal(read_answers(write_file(make_task_runs_json(*infos))).table["lat"], lats)


def test_copied_task_position_is_rejected(write_file):
    with pytest.raises(InputError, match="copies"):
        read_answers(write_file(make_task_runs_json(*[{"lat": 41, "lon": 20}] * 3)))


def test_nested_parquet(write_file, tmp_path):
    duckdb.read_json(str(write_file(make_task_runs_json({"loc": POINT}), "runs.json"))).write_parquet(
        str(tmp_path / "runs.parquet")
    )
    assert read_answers(tmp_path / "runs.parquet").table.to_numpy().tolist() == [["1", "0", 41.3, 19.4]]


def test_pybossa_work_starts_when_the_previous_task_ends(write_file):
    text = "task_id,user_id,created,finish_time\n2,1,2030-03-01T05:00:01,2030-03-01T05:03:00\n"
    text += "1,1,2030-03-01T05:00:00,2030-03-01T05:01:00\n1,2,2030-03-01T05:00:30,2030-03-01T05:02:00\n"
    assert read_answers(write_file(text), activity=True).table["seconds"].tolist() == [120, 60, 90]


def test_every_row_is_accounted_for(write_file):
    text = "Image,Worker,Latitude,Lng\na,u,1,1\na,u,2,2\n,u,3,3\nb,,4,4\nb,u,,\n"
    answers = read_answers(write_file(text))
    assert answers.counts == {"rows": 5, "used": 2, "cannot_place": 1, "repeats": 1, "no_photo": 1, "no_volunteer": 0}
    assert answers.table["lat"].to_dict() == pytest.approx({3: 2, 5: 4, 6: np.nan}, nan_ok=True)


@given(st.lists(st.tuples(st.integers(-1, 3), st.integers(0, 3), st.integers(0, 9)), max_size=30), st.booleans())
def test_the_last_answer_counts(answers, as_text):
    frame = pd.DataFrame(answers, columns=["photo", "volunteer", "time"], dtype=int).assign(x=range(len(answers)))
    last_rows = {}
    for row, (photo, volunteer, _) in sorted(enumerate(answers), key=lambda item: item[1][2]):
        last_rows[photo, volunteer] = row
    frame["time"] = pd.to_datetime(frame["time"], unit="h")
    answer_table = read_answers(frame.astype(str) if as_text else frame)
    assert answer_table.table["x"].tolist() == sorted(last_rows.values())
    assert answer_table.counts["repeats"] == len(answers) - len(last_rows)


def test_ambiguous_date_is_rejected_only_if_it_orders_duplicates(write_file):
    text = "photo,user,x,date,time\na,u,1,01/02/2030,9:00\nb,u,2,02/01/2030,9:00\n"
    assert read_answers(write_file(text)).counts["used"] == 2
    repeated = write_file(text.replace("b,", "a,"))
    with pytest.raises(InputError, match="--day-first"):
        read_answers(repeated)
    assert read_answers(repeated, day_first=True).table["x"].tolist() == [1]
    assert read_answers(repeated, day_first=False).table["x"].tolist() == [2]


@given(st.ip_addresses(), st.sampled_from(["{}", "[{}]:80", "anon_{}", "guest ({})", "ip:{}", "anon{}"]))
def test_addresses_become_pseudonyms(address, form):
    names = [form.format(address), "anonymous-1", form.format(address)]
    table = read_answers(pd.DataFrame({"photo": [1, 2, 3], "user": names, "x": 0.0})).table
    assert table["volunteer"].tolist() == ["anonymous-2", "anonymous-1", "anonymous-2"]


@pytest.mark.parametrize("text", ["a,192.0.2.17,1,2\n", "photo,user,lat,lon\na,u,192.0.2.17,2\n"])
def test_error_messages_redact_addresses(write_file, text):
    with pytest.raises(InputError, match="<address>") as error_info:
        read_answers(write_file(text))
    assert "192.0" not in str(error_info.value)


def test_host_names_are_pseudonymised(write_file):
    table = read_answers(write_file("task,user_ip,x\na,host.example.org,1\n"), {"volunteer": "user_ip"}).table
    assert table["volunteer"].tolist() == ["anonymous-1"]
    table = read_answers(write_file("task,user,x\na,c-192-0-2-17.example.org,1\n")).table
    assert table["volunteer"].tolist() == ["anonymous-1"]


def test_external_uid_does_not_collide_with_user_id(write_file):
    table = read_answers(write_file("task_id,user_id,external_uid,x\n1,11.0,,1\n1,,11,2\n")).table
    assert table["volunteer"].tolist() == ["11", "external-11"]


def test_dataframe_keeps_id_types_and_is_not_mutated():
    frame = pd.DataFrame({"task": [5, 5, 9], "worker": pd.Categorical(["a", "b", "a"]), "x": [1, 2, 3]}, [0, 0, 1])
    before = frame.copy()
    table = read_answers(frame).table
    assert table["photo"].dtype == np.int64
    assert table.to_numpy().tolist() == frame.to_numpy().tolist()
    pd.testing.assert_frame_equal(frame, before)


def test_simulated_hours_give_durations(write_file):
    text = "photo,volunteer,lat,lon,start_hour,end_hour\n1,1,41,19,1.5,1.75\n"
    assert read_answers(write_file(text), activity=True).table["seconds"].tolist() == [900]


def test_real_activity_has_times_but_no_positions(shared):
    path = shared / "data/mapswipe_haiti_activity.csv"
    table = read_answers(path, activity=True).table
    assert table["volunteer"].nunique() == 116
    assert table["seconds"].iloc[0] == pytest.approx(247.927)
    with pytest.raises(InputError, match="no column 'lat'"):
        read_answers(path)


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("_location_latitude,_location_longitude", "41.3,19.4"),
        ("Latitude WGS84,Longitude WGS84", "41.3,19.4"),
        ("Answer.lat,Answer.lng", "41.3,19.4"),
        ("lat,lon,answer_lat,answer_lon", "41,20,41.3,19.4"),
        ("GPS", "41.3 19.4 0 4.5"),
        ('"lon, lat"', '"19.4, 41.3"'),
        ("Coordinates (lng/lat)", "19.4 41.3"),
        ("Coordinates (lat/long as calculated)", "41.3 19.4"),
    ],
)
def test_positions_under_other_platforms_headings(write_file, headings, cells):
    table = read_answers(write_file(f"HITId,WorkerId,{headings}\n1,a,{cells}\n")).table
    assert table.to_numpy().tolist() == [["1", "a", 41.3, 19.4]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("photo,user,lat (°N),lon (°W)\n1,a,41,72\n", "row 2.*south or west"),
        ("photo,user,lat,lon\n7,a,41,19\n1.23457E+17,a,41,19\n", "row 3.*spreadsheet has rounded"),
        ("Dear all,\nthis is a letter, with commas, many, of them\nbye\n", "is not a table"),
    ],
)
def test_misleading_input_is_rejected(write_file, text, message):
    with pytest.raises(InputError, match=message):
        read_answers(write_file(text))


def test_null_user_ids_fall_back_to_distinct_addresses(write_file):
    rows = "1,NULL,10.0.0.1,41,19\n1,NULL,10.0.0.2,41,19\n1,NA,,41,19\n"
    table = read_answers(write_file("photo,user_id,user_ip,lat,lon\n" + rows)).table
    assert table["volunteer"].tolist() == ["anonymous-1", "anonymous-2", "NA"]


def test_ids_are_unicode_normalised(write_file):
    answers = read_answers(write_file("photo,user,lat,lon\n1,Jos\u00e9,41,19\n1,Jose\u0301,42,19\n"))
    assert answers.table.to_numpy().tolist() == [["1", "José", 42, 19]]


def test_a_duration_beside_one_timestamp_gives_the_start(write_file):
    text = "user;timestamp;Duration (s)\na;2030-03-01 10:00:00;30,5\na;2030-03-01 10:05:00;\n"
    table = read_answers(write_file(text), activity=True).table
    assert table["seconds"].tolist() == pytest.approx([30.5, np.nan], nan_ok=True)
    assert table["start"].iloc[0] == pd.Timestamp("2030-03-01 09:59:29.5", tz="UTC")


@pytest.mark.parametrize("hour", ["-1e300", "1e300"])
def test_an_impossible_hour_is_refused_by_column(write_file, hour):
    with pytest.raises(InputError, match="row 2, column 'end_hour'"):
        read_answers(write_file(f"user,end_hour\na,{hour}\n"), activity=True)


def test_address_with_underscores_is_pseudonymised(write_file):
    table = read_answers(write_file("photo,user,x\n1,ip_10_1_2_3,4\n1,2030_03_01_7,4\n")).table
    assert table["volunteer"].tolist() == ["anonymous-1", "2030_03_01_7"]


def test_one_start_time_for_a_whole_visit_gives_each_task_its_own_duration(write_file):
    rows = "".join(f"p{end},a,1,2,2030-03-14T08:05:00Z,2030-03-14T08:{end}Z\n" for end in ("06:12", "05:36", "06:37"))
    table = read_answers(write_file(f"photo,user,lat,lon,started_at,finished_at\n{rows}"), activity=True).table
    assert table["seconds"].tolist() == [36, 36, 25]


def test_a_warning_names_both_spellings_of_a_volunteer(write_file, caplog):
    read_answers(
        write_file("photo,volunteer,lat,lon\n1,ALPHA,1,2\n1,José B,1,3\n2,Alpha,1,4\n2,jose  b,1,5\n3,c,1,6\n")
    )
    assert "'ALPHA' and 'Alpha'; 'José B' and 'jose b' count as different volunteers" in caplog.text
