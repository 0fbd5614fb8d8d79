"""Options and output shared by the commands that read an answer table."""

from pathlib import Path
from typing import Annotated

import typer

lazy from first72.files.answers import AnswerTable

AnswerColumns = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=HEADING", help="Heading of photo, volunteer, lat, lon, x, y, start, time or seconds."),
]
TruthColumns = Annotated[list[str] | None, typer.Option(metavar="NAME=HEADING", help="As --column, for --truth.")]
DayFirst = Annotated[
    bool | None, typer.Option("--day-first/--month-first", help="Field order in a date like 01/02/2030.")
]

SKIP_REASONS = {
    "cannot_place": '"cannot place"',
    "repeats": "replaced by the same volunteer's later answer",
    "no_photo": "without a photo",
    "no_volunteer": "without a volunteer",
}


def print_row_counts(path: Path, answer_table: AnswerTable, also_used: tuple[str, ...] = ()) -> None:
    """Print the used and skipped row counts of `answer_table`, read from `path`; `also_used` reasons count as used."""
    used_count = sum(answer_table.counts[reason] for reason in ("used", *also_used))
    print(f"Read {answer_table.counts['rows']:,} rows of {path} and used {used_count:,}.")
    for reason, description in SKIP_REASONS.items():
        if answer_table.counts[reason] and reason not in also_used:
            print(f"  Set aside {answer_table.counts[reason]:,}: {description}.")
