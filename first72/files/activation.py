"""The activation directory of `first72 serve`: its journal format, and a reader that is safe during serving."""

import json
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from first72.errors import InputError

JOURNAL_FILE_NAME = "journal.sqlite"
FORMAT_VERSION = 2
DRILL_MIN_KNOWN_FRACTION = 0.75  # below 1, because a drill's directory often has a few images without a GPS tag
# The table `facts` is an append-only event log. Besides its hour, each kind of event has:
#   photo      photo, any true position; details: text, priority, hint_lat, hint_lon, image, file_hash
#   join       volunteer; details: name, home, token_hash
#   task       photo, volunteer, the pin that was shown
#   answer     photo, volunteer, the click or none
#   pin        photo, position; details: radius90_km, p_within, answers, is_sent (false for a known photo's)
#   verify     photo, its true position; details: audit (false if it is a biased sample)
#   set_aside  volunteer; details: aside
#   give_up, confirm, withdraw: photo
# Format 2 adds:
#   photo      details: known (false pins it), duplicate_of, guess_lat, guess_lon, guess_confidence, image hashes
#   answer     details: irrelevant
#   undo       as its task
#   place      photo, position; details: status
#   reopen     photo; details: keep_answers and reason, if the Dispatcher reopened it
#   guess      photo, position; details: confidence
#   priority   photo; details: priority
#   split      photo
PHOTO_DETAILS = "text priority hint_lat hint_lon image guess_lat guess_lon guess_confidence duplicate_of known"
PHOTO_EVENT_KINDS = "pin verify give_up confirm withdraw place reopen guess priority split"
TEXT_COLUMNS = ("photo", "kind", "text", "image", "name", "details", "duplicate_of")
TRUTH_DTYPES = {"photo": "str", "lat": float, "lon": float}
JOURNAL_SCHEMA = f"""
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE facts (
    number INTEGER PRIMARY KEY, kind TEXT NOT NULL, hour REAL NOT NULL,
    photo TEXT, volunteer INTEGER, lat REAL, lon REAL, details TEXT
);
PRAGMA user_version = {FORMAT_VERSION};
"""


@dataclass(frozen=True)
class Activation:
    """A snapshot of an activation directory. Photo ids are strings, and volunteer ids are integers.

    settings: scenario (a name, a path or None), policy, start (ISO time of hour 0), speed, hours, radius_km,
        area (south, west, north, east), budget, forecast, fresh_hours, is_rehearsal.
    photos, as posted: photo, hour, lat, lon, text, priority, hint_lat, hint_lon, image, guess_lat, guess_lon,
        guess_confidence, duplicate_of, known (whether it has a position that only measures volunteers).
    volunteers: volunteer, hour, name, home_lat, home_lon, set_aside.
    answers, except undone ones: photo, volunteer, lat, lon, start_hour, end_hour, shown_lat, shown_lon, set_aside.
    pins, each release except those of known photos: photo, hour, lat, lon, radius90_km, p_within, answers.
    photo_events, except postings, tasks, answers and undos: kind, hour, photo, lat, lon, details (JSON), audit.
    """

    settings: dict[str, Any]
    photos: pd.DataFrame
    volunteers: pd.DataFrame
    answers: pd.DataFrame
    pins: pd.DataFrame
    photo_events: pd.DataFrame

    @property
    def truth(self) -> pd.DataFrame:
        """The true positions that are an unbiased sample, as last corrected: photo, lat, lon.

        Withdrawing or reopening a photo retracts its position. A merged copy has none apart from its original's.
        """
        events, photos = self.photo_events, self.photos.dropna(subset="lat")
        is_split = photos["photo"].isin(events["photo"][events["kind"] == "split"])
        positions = {
            row.photo: (row.lat, row.lon) for row in photos[photos["duplicate_of"].isna() | is_split].itertuples()
        }
        for event in events.itertuples():
            if event.kind in ("verify", "place") and (event.audit == 1 or event.photo in positions):
                positions[event.photo] = event.lat, event.lon
            elif event.kind == "withdraw" or (event.kind == "reopen" and pd.isna(event.details)):
                positions.pop(event.photo, None)
        table = pd.DataFrame([(photo, *position) for photo, position in positions.items()], columns=[*TRUTH_DTYPES])
        return table.astype(TRUTH_DTYPES)

    @property
    def is_drill(self) -> bool:
        """Whether the service runs this activation as a drill."""
        kinds = self.photo_events["kind"]
        photos = self.photos[self.photos["duplicate_of"].isna()]
        has_late_photo = (photos["hour"][photos["lat"].isna()] > self.answers["start_hour"].min()).any()
        has_real_work = has_late_photo or (kinds == "priority").any()
        return is_drill(self.settings, has_real_work, photos["lat"].count(), len(photos) + (kinds == "split").sum())


def is_drill(settings: Mapping[str, Any], has_real_work: bool, known_count: int, original_count: int) -> bool:
    """Return whether an activation with `settings`, and `known_count` of `original_count` photos known, is a drill.

    `has_real_work` means that a priority was set, or that a photo without a position came after the first task.
    """
    return not (has_real_work or settings.get("is_real")) and known_count > DRILL_MIN_KNOWN_FRACTION * original_count


def is_activation(source: object) -> bool:
    """Return whether `source` is the path of a directory that contains a journal."""
    return isinstance(source, str | Path) and (Path(source) / JOURNAL_FILE_NAME).is_file()


@contextmanager
def translate_sqlite_errors(directory: str | Path) -> Iterator[None]:
    """Convert a sqlite3.Error in the context to an InputError that names the journal in `directory`."""
    try:
        yield
    except sqlite3.Error as error:
        raise InputError(f"{Path(directory) / JOURNAL_FILE_NAME}: {error}.") from None


def read_settings(journal: sqlite3.Connection, directory: str | Path) -> dict[str, Any]:
    """Return the settings in `journal`. Raise InputError, naming `directory`, if its format is unsupported."""
    if (version := journal.execute("PRAGMA user_version").fetchone()[0]) not in range(1, FORMAT_VERSION + 1):
        cause = (
            f"has format {version}, and this first72 reads up to {FORMAT_VERSION}. Upgrade it"
            if version
            else "is not first72's"
        )
        raise InputError(f"{Path(directory) / JOURNAL_FILE_NAME} {cause}.")
    return {name: json.loads(value) for name, value in journal.execute("SELECT name, value FROM settings")}


def read_activation(directory: str | Path) -> Activation:
    """Return a snapshot of the activation in `directory`. Raise InputError if it has no readable journal."""
    if not is_activation(directory):
        raise InputError(f"{directory} is not a directory that `first72 serve` made: it has no {JOURNAL_FILE_NAME}.")
    with _open_snapshot(directory) as journal:
        settings = read_settings(journal, directory)
        settings.pop("keys", None)
        photos = _query_events(journal, "photo", "photo hour lat lon", PHOTO_DETAILS)
        volunteers = _query_events(journal, "join", "volunteer hour", "name home[0] home[1]")
        aside_events = _query_events(journal, "set_aside", "volunteer", "aside")
        answers = _query_events(journal, "task answer undo", "photo volunteer lat lon hour kind")
        pins = _query_events(journal, "pin", "photo hour lat lon", "radius90_km p_within answers is_sent")
        events = _query_events(journal, PHOTO_EVENT_KINDS, "kind hour photo lat lon details", "audit")
    photos["known"] = photos["lat"].notna() & (photos["known"] != 0)
    # A volunteer may be assigned a reopened photo again.
    answers["attempt"] = (answers["kind"] == "task").groupby([answers["photo"], answers["volunteer"]]).cumsum()
    tasks, task_key = answers[answers["kind"] == "task"].drop(columns="kind"), ["photo", "volunteer", "attempt"]
    tasks = tasks.rename(columns={"hour": "start_hour", "lat": "shown_lat", "lon": "shown_lon"})
    answers = answers.drop_duplicates(task_key, keep="last")
    answers = answers[answers.pop("kind") == "answer"].merge(tasks, on=task_key).drop(columns="attempt")
    answers.insert(4, "start_hour", answers.pop("start_hour"))
    answers.insert(5, "end_hour", answers.pop("hour"))
    volunteers = volunteers.rename(columns={"home[0]": "home_lat", "home[1]": "home_lon"})
    is_set_aside = aside_events.groupby("volunteer")["aside"].last() > 0
    for table in (answers, volunteers):
        table["set_aside"] = table["volunteer"].isin(is_set_aside.index[is_set_aside])
    sent_pins = pins[pins.pop("is_sent") > 0].astype({"answers": int}).reset_index(drop=True)
    return Activation(settings, photos, volunteers, answers, sent_pins, events)


def read_photo_events(directory: str | Path, photo_ids: list[str]) -> list[tuple[Any, ...]]:
    """Return kind, hour, photo, volunteer, lat, lon and details of each event of `photo_ids`, except their tasks."""
    query = """SELECT kind, hour, photo, volunteer, lat, lon, details FROM facts
        WHERE photo IN (SELECT value FROM json_each(?)) AND kind != 'task' ORDER BY number"""
    with _open_snapshot(directory) as journal:
        return journal.execute(query, [json.dumps(photo_ids)]).fetchall()


@contextmanager
def _open_snapshot(directory: str | Path) -> Iterator[sqlite3.Connection]:
    """Return a context manager with a read-only connection to the journal in `directory`, in one transaction."""
    path = Path(directory, JOURNAL_FILE_NAME)
    with translate_sqlite_errors(directory), ExitStack() as exit_stack:
        # Even a reader needs the shared-memory file, which a read-only directory cannot gain.
        is_writable = os.access(directory, os.W_OK, effective_ids=os.access in os.supports_effective_ids)
        if not (is_writable or Path(f"{path}-shm").exists()):
            path = Path(exit_stack.enter_context(TemporaryDirectory()), JOURNAL_FILE_NAME)
            for file in Path(directory).glob(f"{JOURNAL_FILE_NAME}*"):
                file.copy_into(path.parent)
        journal = exit_stack.enter_context(closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)))
        journal.execute("BEGIN")
        yield journal


def _query_events(journal: sqlite3.Connection, kinds: str, columns: str, details: str = "") -> pd.DataFrame:
    """Return the `columns` and `details` keys of the events of `kinds` in `journal`. Each is space-separated."""
    expressions = [*columns.split(), *(f"json_extract(details, '$.{name}') AS \"{name}\"" for name in details.split())]
    query = f"SELECT {', '.join(expressions)} FROM facts WHERE kind IN (SELECT value FROM json_each(?)) ORDER BY number"
    table = pd.read_sql(query, journal, params=[json.dumps(kinds.split())])
    dtypes = dict.fromkeys(TEXT_COLUMNS, "str") | {"volunteer": "int64"}
    return table.astype({name: dtypes.get(name, "float64") for name in table})
