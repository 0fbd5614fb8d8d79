"""The schema of an answer table, with the heading aliases that crowdsourcing platforms use."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import pandas as pd

from first72.errors import InputError
from first72.files.cells import Cells
from first72.files.columns import AXIS_NAMES, make_axis_aliases, make_missing_column_error, make_optional_column

PHOTO_ALIASES = ["task_id", "task", "image_id", "image", "img_id", "img", "picture_id", "picture", "subject_id"]
PHOTO_ALIASES += ["subject_ids", "subject", "item_id", "item", "media_id", "filename", "file", "image_url", "photo_url"]
PHOTO_ALIASES += ["image_name", "photo_name", "input_image_url", "hit_id", "unit_id", "tweet_id"]
VOLUNTEER_ALIASES = ["volunteer_id", "worker_id", "worker", "user_id", "user", "user_name", "annotator_id", "annotator"]
VOLUNTEER_ALIASES += ["contributor_id", "contributor", "participant_id", "participant", "mapper", "player", "rater"]
VOLUNTEER_ALIASES += ["volunteer_name", "worker_name", "labeler", "labeller", "respondent_id", "respondent"]
VOLUNTEER_ALIASES += ["creator", "created_user", "submitted_by", "submitter_id", "submitter_name", "enumerator"]
END_TIME_ALIASES = ["finish_time", "end_time", "finished_at", "finished", "ended_at", "submit_time", "submitted_at"]
END_TIME_ALIASES += [
    "submitted",
    "answered_at",
    "timestamp",
    "datetime",
    "date_time",
    "time",
    "submission_time",
    "#date",
]
# The volunteer id is the first of these columns that is non-null in a row.
IDENTITY_COLUMNS = [
    make_optional_column("volunteer", "id", *VOLUNTEER_ALIASES),
    make_optional_column("user_name", "id"),
    make_optional_column("address", "id", "user_ip", "ip", "ip_address"),
    make_optional_column("external_uid", "id"),
]
# If a heading has one of these qualifiers, a plain `lat` column is the task's position.
CLICK_QUALIFIERS = ("answer", "click", "guess", "marker")
LAT_COLUMN, LON_COLUMN = (
    make_optional_column(
        axis, axis, *make_axis_aliases(axis, ["info"])[::-1], preferred=make_axis_aliases(axis, CLICK_QUALIFIERS)
    )
    for axis in AXIS_NAMES
)
# Parsed on demand, so that an ambiguous date is an error only when the times are needed.
TIME_COLUMNS = [
    make_optional_column("start", "raw", "start_time", "started_at", "started", "accept_time", "created", "created_at"),
    make_optional_column("end", "raw", *END_TIME_ALIASES),
    make_optional_column("date", "raw"),
    *(replace(make_optional_column(name, "number"), low=-1e6, high=1e6) for name in ("start_hour", "end_hour")),
]
DURATION_COLUMN = make_optional_column("seconds", "raw", "duration_seconds", "duration_s", "work_time_in_seconds")
PLANAR_COLUMNS = [make_optional_column("x", "number"), make_optional_column("y", "number")]
HINT_COLUMNS = [make_optional_column(f"hint_{axis}", axis) for axis in AXIS_NAMES]
ANSWER_COLUMNS = [
    make_optional_column("photo", "id", *PHOTO_ALIASES),
    *IDENTITY_COLUMNS,
    LAT_COLUMN,
    LON_COLUMN,
    *PLANAR_COLUMNS,
    *TIME_COLUMNS,
    DURATION_COLUMN,
]


@dataclass(frozen=True)
class AnswerExport:
    """An answer source's unconverted columns, the heading matched to each, its header, and a loader of all columns."""

    label: str
    raw: pd.DataFrame
    headings: dict[str, str]
    header: list[str]
    read_all_columns: Callable[[], pd.DataFrame]

    @property
    def is_pybossa(self) -> bool:
        return self.headings.get("start", "").lower() == "created" and "finish" in self.headings.get("end", "").lower()

    def make_missing_error(self, name: str) -> InputError:
        """Return the error that reports the column `name` as missing."""
        return make_missing_column_error(
            self.label, name, self.header, f"Specify its heading with --column {name}=HEADING."
        )

    def get_cells(self, name: str) -> Cells:
        """Return the cells of the column `name`, or raise InputError if it is missing."""
        if name not in self.raw:
            raise self.make_missing_error(name)
        return Cells(self.label, self.headings.get(name, name), self.raw[name])
