import shutil
from pathlib import Path

import pytest

import first72
from first72.plugins import import_file

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/custom_agents.py"
SCENARIO = """hours = 6
{policy}
[photos]
count = 30
{source}
[crowd]
size = 8
[crowd.groups.regulars]
schedule = "always"
{regulars}
[crowd.groups.strangers]
schedule = "always"
{strangers}
"""


@pytest.fixture(scope="session")
def agents():
    return import_file(EXAMPLE)


@pytest.fixture
def scenario_file(tmp_path):
    """Return a function that writes a small scenario beside a copy of the examples, whose import creates `ran`."""
    with Path(shutil.copy(EXAMPLE, tmp_path / "agents.py")).open("a") as file:
        file.write("\nimport pathlib\npathlib.Path(__file__).with_name('ran').touch()\n")

    def write_scenario(**agent_specs):
        keys = {"policy": "policy", "source": "source", "regulars": "volunteer", "strangers": "volunteer"}
        lines = {
            section: f'{key} = "{agent_specs[section]}"' if section in agent_specs else ""
            for section, key in keys.items()
        }
        (tmp_path / "small.toml").write_text(SCENARIO.format(**lines))
        return tmp_path / "small.toml"

    return write_scenario


@pytest.fixture
def small_scenario(scenario_file):
    return first72.load_scenario(scenario_file())
