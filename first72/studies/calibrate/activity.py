"""Reconstruction of tasks and visits from answer timestamps, for real and simulated answers."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from first72.files.answers import AnswerTable
from first72.geo import Floats
from first72.studies.calibrate.values import DEFAULTS, GROUP_PREFIX

HOUR, EPOCH = pd.Timedelta(hours=1), pd.Timestamp(0, tz="UTC")
MIN_TASK_SECONDS = 0.01
MAX_TASK_DURATION_RATIO = 30  # to the median task; a longer task was left open
GAP_MINUTES = 30  # the conventional session timeout in studies of volunteers


@dataclass(frozen=True)
class Activity:
    """The tasks and visits of a crowd. Both tables are sorted by volunteer, then by time.

    tasks, by row number of the answer: volunteer, start_hour, end_hour, seconds (NaN if they are unknown).
    visits: volunteer, start_hour, end_hour, minutes, busy_minutes (less the pauses), last_task_minutes.
    """

    tasks: pd.DataFrame
    visits: pd.DataFrame
    has_starts: bool
    has_batches: bool

    @classmethod
    def from_answers(cls, answers: pd.DataFrame, gap_minutes: float) -> Activity:
        """Build the tables from `answers` (volunteer, end_hour, start_hour or NaN), splitting at `gap_minutes`."""
        volunteer, volunteer_ids = pd.factorize(answers["volunteer"])
        start, end = answers["start_hour"].to_numpy(), answers["end_hour"].to_numpy()
        order = np.lexsort((end, volunteer))
        volunteer, start, end = volunteer[order], start[order], end[order]
        is_same_volunteer = np.diff(volunteer, prepend=-1) == 0
        is_batched = is_same_volunteer & _find_repeated_times(start, end)
        previous_end = np.where(is_same_volunteer, np.roll(end, 1), np.nan)
        continues_visit = np.fmin(start, end) - previous_end <= gap_minutes / 60
        # Without a start time, a task is assumed to start when the previous one ends.
        start = np.where(np.isnan(start) & continues_visit, previous_end, start)
        start, end = _split_batch_times(start, end, is_batched)
        previous_end, seconds = np.where(is_same_volunteer, np.roll(end, 1), np.nan), (end - start) * 3600
        median_task_hours = _compute_median_seconds(seconds) / 3600
        start = np.where(np.isnan(start), end - median_task_hours, start)
        # A task that was left open includes a pause, so its duration is unknown.
        is_left_open = end - start > max(gap_minutes / 60, MAX_TASK_DURATION_RATIO * median_task_hours)
        seconds[is_left_open] = np.nan
        columns = {
            "volunteer": np.asarray(volunteer_ids)[volunteer],
            "start_hour": start,
            "end_hour": end,
            "seconds": seconds,
        }
        tasks = pd.DataFrame(columns, index=order)
        # Concurrent tasks overlap, and the overlap is counted once.
        busy_tasks = tasks.assign(
            minutes=np.where(is_left_open, median_task_hours, end - np.fmax(start, previous_end)) * 60
        )
        visits = busy_tasks.groupby(np.cumsum(~continues_visit)).agg(
            volunteer=("volunteer", "first"),
            start_hour=("start_hour", "min"),
            end_hour=("end_hour", "last"),
            busy_minutes=("minutes", "sum"),
            last_task_minutes=("minutes", "last"),
        )
        visits["minutes"] = (visits["end_hour"] - visits["start_hour"]) * 60
        return cls(
            tasks,
            visits,
            bool(answers["start_hour"].notna().any()),
            bool(is_batched.mean() > 0.5) if len(end) else False,
        )

    @property
    def arrival_hours(self) -> Floats:
        """The start hour of each volunteer's first visit."""
        return self.visits.groupby("volunteer")["start_hour"].min().to_numpy().clip(min=0)

    @property
    def median_visit_minutes(self) -> float:
        return float(self.visits["minutes"].median())

    @property
    def pause_share(self) -> float:
        """The fraction of total visit time that lies between tasks."""
        return 1 - self.visits["busy_minutes"].sum() / total if (total := self.visits["minutes"].sum()) else 0.0

    @property
    def return_rate(self) -> float:
        """The share of volunteers who made more than one visit."""
        return float((self.visits["volunteer"].value_counts() > 1).mean())


def _find_repeated_times(start: Floats, end: Floats) -> NDArray[np.bool_]:
    """Return a mask of the answers whose `start` and `end` hours equal the previous answer's.

    Without a start, timestamps at minute resolution coincide by chance and do not count.
    """
    has_seconds = ((end * 3600).round() % 60).any()
    return (np.diff(end, prepend=np.nan) == 0) & np.where(np.isnan(start), has_seconds, start == np.roll(start, 1))


def _split_batch_times(start: Floats, end: Floats, is_batched: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """Return new `start` and `end` hours that divide each batch in `is_batched` equally among its answers."""
    batch, first_indices = np.cumsum(~is_batched) - 1, np.flatnonzero(~is_batched)
    batch_sizes = np.bincount(batch)[batch]
    task_hours, remaining_count = (
        (end - start[first_indices][batch]) / batch_sizes,
        batch_sizes - 1 - (np.arange(len(end)) - first_indices[batch]),
    )
    end = end - np.nan_to_num(task_hours) * remaining_count
    return np.where(batch_sizes > 1, end - task_hours, start), end


def _compute_median_seconds(seconds: Floats) -> float:
    """Return the median of the valid task durations in `seconds`, or the scenario default if there are none."""
    valid_seconds = seconds[seconds >= MIN_TASK_SECONDS]
    return float(np.median(valid_seconds)) if len(valid_seconds) else DEFAULTS[f"{GROUP_PREFIX}seconds"]


def has_time_of_day(times: pd.Series) -> bool:
    """Return whether `times` are more than dates, which share one round time of day (two across a DST change)."""
    time_of_day = times.dropna() - times.dropna().dt.floor("D")
    return time_of_day.nunique() > 2 or bool((time_of_day % (HOUR / 4) != pd.Timedelta(0)).any())


def has_elapsed_hours(answer_table: AnswerTable) -> bool:
    """Return whether `answer_table` had elapsed hours, which are parsed as timestamps after `EPOCH`."""
    return not {"start_hour", "end_hour"}.isdisjoint(answer_table.headings)


def select_timed_answers(answers: pd.DataFrame) -> pd.DataFrame:
    """Return the `answers` that have an end time. If none has one, start times are used as end times."""
    if "start" in answers and answers["end"].isna().all():
        answers = answers.drop(columns="end").rename(columns={"start": "end"})
    return answers[answers["end"].notna()] if "end" in answers else answers[:0]


def convert_to_hours(answers: pd.DataFrame, origin: datetime | None) -> pd.DataFrame:
    """Return `answers` as volunteer, start_hour and end_hour since `origin` (default: the first start)."""
    end, start = answers["end"], answers["end"].where(pd.Series(False, answers.index))
    # A start that is only a date, or that repeats the end, does not determine the task's duration.
    if "start" in answers and (origin == EPOCH or has_time_of_day(answers["start"])) and (answers["start"] < end).any():
        start = answers["start"].where(answers["start"] <= end)
    origin = origin or start.fillna(end).min()
    hours = {"start_hour": (start - origin) / HOUR, "end_hour": (end - origin) / HOUR}
    return pd.DataFrame({"volunteer": answers["volunteer"], **hours})


def select_busiest_window(answers: pd.DataFrame, hours: float) -> pd.DataFrame:
    """Return the `answers` in the window of length `hours` that contains the most, dropping outlying dates."""
    start_hours = answers["start_hour"].fillna(answers["end_hour"])
    if start_hours.min() >= 0 and answers["end_hour"].max() <= hours:
        return answers
    end_hours = np.sort(answers["end_hour"])
    window_start = end_hours[np.argmax(end_hours.searchsorted(end_hours + hours - 24) - np.arange(len(end_hours)))]
    window = answers[answers["end_hour"].between(window_start, window_start + hours - 24)]
    start = window["start_hour"].where(window["start_hour"] >= window_start - 24)
    origin = start.fillna(window["end_hour"]).min()
    return window.assign(start_hour=start - origin, end_hour=window["end_hour"] - origin)
