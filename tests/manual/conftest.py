import sys

import pytest


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Run in an empty directory and on one core, so that no test waits for workers to start."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
