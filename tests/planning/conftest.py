import pytest

import first72
from tests.browser import browser, open_page  # noqa: F401

# Each person answers 60 photos in the hour, and every answer is a right pin.
CLOCKWORK = """
hours = 1
policy = "locked,redundancy=1"
[hazard]
lat = 10
lon = 10
[towns]
places = [{ name = "A", lat = 10, lon = 10, population = 1 }]
[photos]
count = 400
arrivals = "start"
[crowd]
size = 4
task_spread = 0
[crowd.groups.everyone]
schedule = "always"
seconds = 59.9
sigma_km = 0.001
blunder_rate = 0
blunder_evenness = 1e6
"""


@pytest.fixture
def clockwork(tmp_path):
    (tmp_path / "clockwork.toml").write_text(CLOCKWORK)
    return first72.load_scenario(tmp_path / "clockwork.toml")
