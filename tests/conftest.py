import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
lazy import pandas as pd

import first72
lazy from benchmarks.world import write_world
lazy from first72.cli.main import main

settings.register_profile(
    "quick", derandomize=True, max_examples=25, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """Return the directory of real data beside the checkout, or skip the test if it is absent."""
    directory = Path(__file__).resolve().parents[2] / "shared"
    if not (directory / "data").is_dir():
        pytest.skip("the directory of real data is absent")
    return directory


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Return a function that runs first72 in this process, in `tmp_path`, and returns a CompletedProcess."""

    def run_command(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["first72", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main()
        return subprocess.CompletedProcess(arguments, exit_info.value.code or 0, *capsys.readouterr())

    return run_command


@pytest.fixture
def table_scenario(tmp_path):
    """Return a function that builds a scenario from the columns of its three tables, with defaults for the rest."""

    def build_scenario(photos, volunteers, shifts=None, overrides=None):
        photos = pd.DataFrame({"lat": 41.0, "lon": 19.0, **photos})
        volunteers = pd.DataFrame({"blunder_rate": 0.0, "seconds": 60.0, **volunteers})
        shifts = pd.DataFrame(shifts or {"volunteer": volunteers.index, "start_hour": 0, "end_hour": 10_000})
        photos.to_csv(tmp_path / "photos.csv", index_label="photo")
        volunteers.to_csv(tmp_path / "volunteers.csv", index_label="volunteer")
        shifts.to_csv(tmp_path / "shifts.csv", index=False)
        files = '[photos]\nfile = "photos.csv"\n[crowd]\nfile = "volunteers.csv"\nshifts = "shifts.csv"\n'
        (tmp_path / "scenario.toml").write_text(files)
        return first72.load_scenario(tmp_path / "scenario.toml", overrides)

    return build_scenario


@pytest.fixture(scope="session")
def bench_world(tmp_path_factory):
    """Return a function that writes a benchmark world and returns its scenario's path."""
    return lambda **options: write_world(tmp_path_factory.mktemp("world"), **options)
