"""The append-only event log of an activation, in SQLite. Events are on disk before they are acknowledged."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from first72.dispatch.journal_replay import JournalEvent, to_position
from first72.errors import InputError
from first72.files.activation import FORMAT_VERSION, JOURNAL_FILE_NAME, JOURNAL_SCHEMA, read_settings

LOCK_FILE_NAME = "serving.lock"
PROBE_BYTES = 2**18  # space for several hundred answers, so that a nearly full disk does not fail again at once


class Journal:
    """The journal in `directory`, which it locks against a second server until `close` is called."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        directory.mkdir(parents=True, exist_ok=True)
        with ExitStack() as exit_stack:
            _acquire_lock(exit_stack.enter_context(_open_database(directory / LOCK_FILE_NAME, timeout=0)), directory)
            (directory / JOURNAL_FILE_NAME).touch(0o600)  # It contains the API keys.
            self._database = database = exit_stack.enter_context(_open_database(directory / JOURNAL_FILE_NAME))
            if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                database.executescript(f"PRAGMA journal_mode = WAL; BEGIN; {JOURNAL_SCHEMA} COMMIT;")
            # Without fullfsync, macOS acknowledges a write that is still in the drive's cache.
            database.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
            self.settings = read_settings(database, directory)
            self.close = exit_stack.pop_all().close
        self._pending_rows: list[tuple[Any, ...]] = []
        self._pending_settings: dict[str, Any] = {}

    def read_events(self) -> Iterator[JournalEvent]:
        query = "SELECT kind, hour, photo, volunteer, lat, lon, details FROM facts ORDER BY number"
        for kind, hour, photo, volunteer, lat, lon, details in self._database.execute(query):
            yield JournalEvent(
                kind, hour, photo, volunteer, to_position(lat, lon), json.loads(details) if details else {}
            )

    def read_last_hour(self) -> float:
        """Return the hour of the last committed event, or 0."""
        return (self._database.execute("SELECT hour FROM facts ORDER BY number DESC").fetchone() or [0.0])[0]

    def append_event(self, event: JournalEvent) -> None:
        lat, lon = event.position or (None, None)
        self._pending_rows.append((*event[:4], lat, lon, json.dumps(event.details) if event.details else None))

    def update_settings(self, **settings: Any) -> None:
        self.settings |= settings
        self._pending_settings |= settings

    def commit_changes(self) -> None:
        """Write the pending events and settings in one transaction, or raise sqlite3.Error."""
        rows, self._pending_rows = self._pending_rows, []
        if rows or self._pending_settings:
            with self._database as database:
                database.executemany("INSERT INTO facts VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", rows)
                for name, value in self._pending_settings.items():
                    database.execute("REPLACE INTO settings VALUES (?, ?)", (name, json.dumps(value)))
                if self._pending_settings:  # Format 2 only adds to format 1, so this is the whole migration.
                    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            self._pending_settings = {}

    def has_disk_space(self) -> bool:
        """Return whether a test write of `PROBE_BYTES` succeeds."""
        try:
            with self._database as database:
                database.execute("INSERT INTO settings VALUES ('probe', randomblob(?))", [PROBE_BYTES])
                database.execute("DELETE FROM settings WHERE name = 'probe'")
        except sqlite3.Error:
            return False
        return True


def _open_database(path: Path, timeout: float = 5) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(path, timeout=timeout, check_same_thread=False))


def _acquire_lock(connection: sqlite3.Connection, directory: Path) -> None:
    """Lock `directory` through `connection`, or raise InputError. The lock is portable and ends with the process."""
    try:
        connection.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        raise InputError(f"{directory} is being served already. Stop that server first.") from None
