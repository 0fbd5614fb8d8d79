from functools import partial

import pytest

from benchmarks import forecast


@pytest.fixture
def write_activation(tmp_path):
    """Return a function that writes a simulated run as an activation directory."""
    (directory := tmp_path / "served").mkdir()
    return partial(forecast.write_activation, directory)
