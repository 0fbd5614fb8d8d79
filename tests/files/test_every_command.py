"""No command overwrites a user's file at any of its output paths."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from typer.main import get_command

from first72.cli.main import app
from first72.files.activation import JOURNAL_FILE_NAME

KOBO_PATH = Path(__file__).parent / "examples/exports/kobo.csv"
SCENARIO_ARGUMENTS = "small.toml --policy locked --out out"
COMMANDS = {
    "run": SCENARIO_ARGUMENTS,
    "compare": f"{SCENARIO_ARGUMENTS} --reps 1 --jobs 1",
    "tune": f"{SCENARIO_ARGUMENTS} --trials 2 --reps 2 --jobs 1",
    "plan": f"{SCENARIO_ARGUMENTS} --pins 1 --by 4 --precision 0.01 --confidence 0.5 --jobs 1",
    "shifts": f"{SCENARIO_ARGUMENTS} --share 0.05 --confidence 0.5 --jobs 1",
    "sensitivity": f"{SCENARIO_ARGUMENTS} --vary noise.sigma_scale=0.5:2 --runs 16 --jobs 1",
    "forecast": "answers.csv --photos posted.csv --until 3 --policy locked --runs 9 --jobs 1 --out out/forecast.html",
    "consensus": "answers.csv --estimator mean --out out/pins.gpkg",
    "calibrate": "answers.csv --out out/fitted.toml",
    "evaluate": "photos.csv --truth photos.csv --out out",
    "geotag": "photos.csv new_photos.csv --model basic --out out/places.csv",
    "new": "out/ours.toml",
    "reproduce": "gnm --reps 1 --photos 20 --jobs 1 --out out",
}
# One output of each command, where it is not report.html.
OUTPUT_NAMES = {
    "forecast": "forecast.html",
    "consensus": "pins.gpkg",
    "calibrate": "fitted.toml",
    "geotag": "places.csv",
    "new": "ours.toml",
    "evaluate": "spider.html",
    "reproduce": "gnm.html",
}
INPUTS = {
    "small.toml": "hours = 4\n[photos]\ncount = 20\n[crowd]\nsize = 12\n",
    "photos.csv": "photo,user,tags,country,lat,lon\n1,a,pier,AL,41,19\n2,b,pier,AL,41,19\n",
    "posted.csv": "photo,time\n" + "".join(f"p{photo},2030-03-13 09:00Z\n" for photo in range(12)),
    "new_photos.csv": "photo,user,tags\n3,c,pier\n",
}


def read_files(directory):
    """Return the content of each non-hidden file in `directory` by path, without subdirectories such as `runs`."""
    return {path: path.read_bytes() for path in directory.glob("[!.]*") if path.is_file()}


def test_every_command_is_covered():
    assert set(get_command(app).commands) == {*COMMANDS, "serve", "list", "replay"}  # the last two write nothing


@pytest.mark.parametrize("name", COMMANDS)
def test_edited_output_is_not_overwritten(cli, write_file, tmp_path, name):
    shutil.copy(KOBO_PATH, tmp_path / "answers.csv")
    for file, text in INPUTS.items():
        write_file(text, file)
    command, directory = [name, *COMMANDS[name].split()], tmp_path / "out"
    directory.mkdir()
    (user_file := directory / OUTPUT_NAMES.get(name, "report.html")).write_text("the user's own")
    first_result, outputs = cli(*command, "--overwrite"), read_files(directory)
    assert first_result.returncode == 0 and outputs[user_file] != b"the user's own", first_result.stderr
    for path, content in outputs.items():
        path.write_bytes(edited := content + b"\n# edited\n")
        result = cli(*command)
        assert (result.returncode, path.name in result.stderr, "--overwrite" in result.stderr) == (2, True, True)
        assert read_files(directory) == outputs | {path: edited}
        path.write_bytes(content)


def test_serve_does_not_modify_a_foreign_database(cli, tmp_path):
    with closing(sqlite3.connect(tmp_path / JOURNAL_FILE_NAME)) as database:
        database.execute("CREATE TABLE diary (entry)")
    for content in ((tmp_path / JOURNAL_FILE_NAME).read_bytes(), b"the user's own" * 100):
        (tmp_path / JOURNAL_FILE_NAME).write_bytes(content)
        assert cli("serve", ".", "--port", 0).returncode == 2
        assert (tmp_path / JOURNAL_FILE_NAME).read_bytes() == content
