import pytest

import first72

TABLES = {
    "photos.csv": "photo,hour,lat,lon\n007,5,10.5,179.9\nb,1,10,-179.8\nlate,80,11,179.5\n",
    "volunteers.csv": "volunteer,sigma_km,blunder_rate,seconds\nann,0.2,0.1,60\nbo,0.5,0.8,90\ncy,1,0,30\n",
    "shifts.csv": "volunteer,start_hour,end_hour\nbo,70,90\nann,3,4\nann,1,6\nann,5,7\nann,9,10\ncy,2,2\n",
    "scenario.toml": '[photos]\nfile = "photos.csv"\n[crowd]\nfile = "volunteers.csv"\nshifts = "shifts.csv"\n',
}


@pytest.fixture
def write_tables(tmp_path):
    """A function that writes a small scenario of tables, with any file's text replaced, and returns its path."""

    def write_files(**replacements):
        directory = tmp_path / "tables"
        directory.mkdir(exist_ok=True)
        for name, text in TABLES.items():
            (directory / name).write_text(replacements.get(name.partition(".")[0], text), encoding="utf-8")
        return directory / "scenario.toml"

    return write_files


@pytest.fixture(scope="session")
def earthquake():
    return first72.load_scenario("earthquake", {"photos.count": 2000, "crowd.size": 200})


@pytest.fixture(scope="session")
def default_scenario(tmp_path_factory):
    """A scenario with every key at its default except `photos.count`."""
    path = tmp_path_factory.mktemp("plain") / "plain.toml"
    path.write_text("[photos]\ncount = 10\n")
    return first72.load_scenario(path)
