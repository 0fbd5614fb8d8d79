"""Converts wall-clock time to the hour of a served activation."""

import time
from bisect import bisect_left
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from first72.dispatch.arguments import MAX_HOUR

MAX_DOWNTIME_HOURS = 7 * 24  # After a longer downtime, the clock resumes this long after the last event.


class ActivationClock:
    """Starts at `hour` and runs `speed` times faster than wall-clock time."""

    def __init__(self, hour: float, speed: float) -> None:
        self.speed, self._start_hour, self._start_timestamp = speed, hour, time.time()

    def get_hour(self) -> float:
        return min(self._start_hour + max(time.time() - self._start_timestamp, 0) * self.speed / 3600, MAX_HOUR)

    def to_settings(self, clock_log: list[list[float]]) -> dict[str, Any]:
        """Return the journal settings that describe this clock, with `clock_log` extended by it."""
        start = [self._start_hour, self._start_timestamp]
        return {"clock": start, "speed": self.speed, "clock_log": [*clock_log, [*start, self.speed]]}


def compute_resume_hour(settings: Mapping[str, Any], last_event_hour: float) -> float:
    """Return the hour at restart: `last_event_hour` in a rehearsal, else that of the clock stored in `settings`."""
    if settings["is_rehearsal"]:
        return last_event_hour
    start_hour, start_timestamp = settings["clock"]
    hour = start_hour + (time.time() - start_timestamp) * settings["speed"] / 3600
    return min(max(hour, last_event_hour), last_event_hour + MAX_DOWNTIME_HOURS)


def format_clock_time(settings: Mapping[str, Any], hour: float) -> str:
    """Return the wall-clock time of `hour` in ISO 8601, from the clock of each start that `settings` logs."""
    clock_log = settings["clock_log"]
    start_hour, start_timestamp, speed = clock_log[max(bisect_left(clock_log, [hour]) - 1, 0)]
    return datetime.fromtimestamp(start_timestamp + (hour - start_hour) * 3600 / speed, UTC).isoformat("T", "seconds")
