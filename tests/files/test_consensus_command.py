import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from first72.geo import geodesic_km


@pytest.fixture
def run_consensus(cli, write_file, tmp_path):
    """A function that runs `consensus` on rows of photo, volunteer, lat and lon, and returns the pins."""

    def run_command(rows, *options):
        write_file("photo,volunteer,lat,lon\n" + "".join(",".join(map(str, row)) + "\n" for row in rows))
        result = cli("consensus", "table.csv", "--out", "pins.csv", *options)
        assert result.returncode == 0, result.stderr
        return pd.read_csv(tmp_path / "pins.csv", dtype={"photo": str}, keep_default_na=False)

    return run_command


def make_answer_rows(*points):
    return [("p", volunteer, *point) for volunteer, point in enumerate(points)]


@pytest.mark.parametrize("estimator", ["robust", "mean", "median", "conservative2"])
def test_clicks_across_the_antimeridian(run_consensus, estimator):
    assert run_consensus(make_answer_rows((0, 179), (0, -177)), "--estimator", estimator)["lon"][0] == pytest.approx(
        -179, abs=0.01
    )


def test_a_web_maps_longitude_wraps(run_consensus):
    assert run_consensus(make_answer_rows((52.5, 373.351135)))["lon"][0] == 13.351135


def test_distances_at_the_extremes(run_consensus):
    assert geodesic_km(-15.625, 1, 15.625, -179) == pytest.approx(20_000, rel=0.001)
    assert geodesic_km(0, 10, 0, 10 + 0.005 / 111_319.49) == pytest.approx(5e-6, rel=0.001)
    for other in ((15.625, -179), (-15.625, 1 + 4.5e-8)):
        assert np.isfinite(
            run_consensus(make_answer_rows((-15.625, 1), other))[["lat", "lon", "radius90_km"]].to_numpy(float)
        ).all()


def test_identical_clicks_are_all_used(run_consensus):
    pin = run_consensus(make_answer_rows(*[(41.312, 19.445)] * 40)).iloc[0]
    assert (pin["lat"], pin["lon"], pin["answers"]) == (41.312, 19.445, 40)
    assert 0 <= pin["radius90_km"] < 1


def test_a_second_answer_replaces_the_first(run_consensus):
    pin = run_consensus([("007", "NA", 10, 10), ("007", "NA", 41.312, 19.445)]).iloc[0]
    assert (pin["photo"], pin["lat"], pin["answers"]) == ("007", 41.312, 1)


def test_two_towns_give_one_of_them_for_review(run_consensus):
    pin = run_consensus(
        make_answer_rows((41.312, 19.445), (41.3125, 19.4455), (41.328, 19.818), (41.3285, 19.8185))
    ).iloc[0]
    assert geodesic_km(pin["lat"], pin["lon"], [41.312, 41.328], [19.445, 19.818]).min() < 0.2
    assert pin["review"]


def test_a_pybossa_export_gives_pins_and_volunteers_without_addresses(cli, examples_directory, tmp_path):
    result = cli(
        "consensus", examples_directory / "pybossa/7_demo_task_run_csv.zip", "--out", "out/pins.geojson", "--json"
    )
    report = json.loads(result.stdout)
    assert [report[key] for key in ("rows", "used", "cannot_place", "pins", "volunteers")] == [7, 5, 2, 2, 4]
    first = json.loads((tmp_path / "out/pins.geojson").read_text())["features"][0]
    assert first["geometry"]["coordinates"] == pytest.approx([19.445, 41.312], abs=2e-4)
    assert list(first["properties"])[:7] == ["photo", "lat", "lon", "radius90_km", "p_within", "answers", "review"]
    volunteers = (tmp_path / "out/pins_volunteers.csv").read_text()
    assert "anonymous-1" in volunteers
    assert "192.0.2" not in volunteers + result.stdout + result.stderr


def test_excluded_rows_are_reported(cli, write_file):
    write_file("Bild;Wer;Breite;Länge\na;u;1;1\na;u;2;2\nb;;3;3\nc;u;;\n")
    names = ["photo=Bild", "volunteer=Wer", "lat=Breite", "lon=Länge"]
    result = cli("consensus", "table.csv", "--out", "pins.xlsx", *(f"--column={name}" for name in names))
    for expected_text in ("4 rows", "used 2", '1: "cannot place"', "1: replaced", "lat = 'Breite'", "2 of 3 photos"):
        assert expected_text in result.stdout


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("a_volunteers.csv", "overwrite"),
        ("a.csv", "overwrite"),
        ("a.shp", "must end in"),
        (".", "is a directory"),
        ("a_volunteers.csv/pins.csv", "not a directory"),
    ],
)
def test_a_bad_output_is_refused_before_reading(cli, write_file, tmp_path, out, message):
    write_file("not a table", "a_volunteers.csv")
    result = cli("consensus", "a_volunteers.csv", "--out", out)
    assert (result.returncode, message in result.stderr) == (2, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["not a table"]


def test_swapped_axes_are_detected_and_can_be_overridden(run_consensus, cli):
    assert run_consensus(make_answer_rows((120, 14.5)), "--column", "lat=lon", "--column", "lon=lat")["lon"][0] == 120
    result = cli("consensus", "table.csv", "--out", "pins.csv")
    assert (result.returncode, "row 2" in result.stderr, "swapped" in result.stderr) == (2, True, True)


def test_output_does_not_depend_on_the_hash_seed(cli, examples_directory, tmp_path):
    arguments = ["consensus", examples_directory / "pybossa/demo_task_run.json", "--out"]
    assert cli(*arguments, "1/pins.csv").returncode == 0
    command = [sys.executable, "-m", "first72", *arguments, tmp_path / "2/pins.csv"]
    subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": "random"}, check=True)
    for name in ("pins.csv", "pins_volunteers.csv"):
        assert (tmp_path / "1" / name).read_bytes() == (tmp_path / "2" / name).read_bytes()


def test_no_answers_give_no_pins(run_consensus):
    assert run_consensus([]).empty


def test_custom_estimator(run_consensus, write_file):
    write_file("from first72.estimators.averages import Mean\n\nclass Mine(Mean):\n    pass\n", "mine.py")
    assert run_consensus(make_answer_rows((0, 1), (0, 1), (0, 4)), "--estimator", "mine.py:Mine")["lon"][
        0
    ] == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize("user_content", ["name,phone\nAna,1\n", "volunteer,sigma_km,answers,phone\na,1,1,555\n"])
def test_the_table_of_volunteers_replaces_only_an_earlier_one(cli, run_consensus, write_file, user_content):
    assert [len(run_consensus([(photo, "a", 41, 19) for photo in range(count)])) for count in (1, 2)] == [1, 2]
    path = write_file(user_content, "pins_volunteers.csv")
    result = cli("consensus", "table.csv", "--out", "pins.csv")
    assert (result.returncode, path.read_text()) == (2, user_content)
    assert "pins_volunteers.csv exists" in result.stderr


def test_guesses_confirm_lone_clicks(run_consensus, tmp_path):
    positions = [(41 + photo * 0.01234, 19 + photo * 7 % 40 * 0.01234) for photo in range(40)]
    rows = [
        (photo, (photo + index) % 5, lat + index * 0.00123, lon)
        for photo, (lat, lon) in enumerate(positions)
        for index in range(1 + (photo > 0))
    ]
    guesses = pd.DataFrame(positions, columns=["guess_lat", "guess_lon"]).rename_axis("photo")
    (guesses + 0.00071).to_csv(tmp_path / "guesses.csv")
    assert run_consensus(rows)["review"][0]
    assert not run_consensus(rows, "--guesses", "guesses.csv", "--overwrite")["review"][0]
