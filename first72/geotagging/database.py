"""DuckDB connections for the geotagger."""

import os
import tempfile
import weakref
from functools import cache
from pathlib import Path
from shutil import rmtree

import duckdb

# Below this row count, threading overhead exceeds its benefit, and a study already uses every core.
_MIN_PARALLEL_ROWS = 200_000


class SpillingDatabase:
    """A temporary database that spills to disk above `memory_mb`. A small `row_count` selects one thread."""

    def __init__(self, row_count: int | None = None, memory_mb: int = 1024) -> None:
        directory = Path(tempfile.mkdtemp(prefix="first72-"))
        # Each thread needs about 256 MB, so the memory limit caps the thread count.
        thread_count = (
            1
            if row_count is not None and row_count < _MIN_PARALLEL_ROWS
            else max(1, min(memory_mb // 256, os.cpu_count() or 1))
        )
        self.connection = duckdb.connect(
            config={
                "memory_limit": f"{memory_mb}MiB",
                "temp_directory": str(directory / "spill"),
                "threads": thread_count,
            }
        )
        self.connection.execute("SET enable_progress_bar = false")
        weakref.finalize(self, _close_database, self.connection, directory)


def _close_database(connection: duckdb.DuckDBPyConnection, directory: Path) -> None:
    """Close `connection` and delete its spill `directory`."""
    connection.close()
    rmtree(directory, ignore_errors=True)


@cache
def _get_shared_connection() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"threads": 1, "temp_directory": ""})


def open_memory_cursor() -> duckdb.DuckDBPyConnection:
    """Return a cursor on a shared database for queries on in-memory tables, which avoids the start-up cost."""
    connection = _get_shared_connection().cursor()
    connection.execute("SET enable_progress_bar = false")
    return connection
