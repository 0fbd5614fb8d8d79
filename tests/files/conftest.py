from pathlib import Path

import pytest


@pytest.fixture
def examples_directory():
    """The directory of synthetic files in the PyBossa, HXL and ShakeMap formats."""
    return Path(__file__).parent / "examples"


@pytest.fixture
def write_file(tmp_path):
    """A function that writes text or bytes to a file in `tmp_path` and returns its path."""

    def write_content(content, name="table.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write_content
