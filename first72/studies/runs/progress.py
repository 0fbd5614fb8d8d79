"""Progress on stderr: a bar in a terminal, and otherwise a periodic line."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

SECONDS_TO_FIRST_LINE = 3  # a short study prints no line
SECONDS_BETWEEN_LINES = 10


@contextmanager
def track_progress(total: int | None = None) -> Iterator[Callable[..., None]]:
    """Show progress towards `total` runs. Yield a callback that takes the counts `done` and `remaining`."""
    console, next_line_time = Console(stderr=True), time.monotonic() + SECONDS_TO_FIRST_LINE

    def advance_progress(done: int = 1, remaining: int | None = None) -> None:
        nonlocal next_line_time
        bar_task = bar.tasks[0]
        bar.update(
            bar_task.id, advance=done, total=None if remaining is None else bar_task.completed + done + remaining
        )
        if bar.disable and remaining is None and time.monotonic() > next_line_time:
            next_line_time = time.monotonic() + SECONDS_BETWEEN_LINES
            console.print(
                f"{bar_task.completed:,.0f}{f' of {bar_task.total:,.0f}' if bar_task.total else ''} runs done."
            )

    columns = ("Runs", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        bar.add_task("", total=total)
        yield advance_progress
