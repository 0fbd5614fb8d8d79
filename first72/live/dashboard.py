"""The data of the coordinator's page: counts, precision, estimates, volunteers and the forecast."""

import asyncio
import json
import os
import sys
import time
from dataclasses import astuple
from heapq import nlargest
from math import inf, isfinite
from typing import Any

from first72.live.advice import compute_advice
from first72.live.clock import format_clock_time
from first72.live.feeds import Feed, Point
from first72.live.photo_views import make_row
from first72.live.platform import Platform
from first72.live.service import Service

MAX_LISTED_VOLUNTEERS = 2000
MAX_LISTED_URGENT_PHOTOS = 20
AUDIT_SAMPLE_SIZE, DOUBTFUL_PIN_COUNT = 10, 5
SPARE_FACTOR = 3  # More pins are drawn than shown, to replace those that are checked during the backoff.
# A pass over all pins delays the next by about 500 times its CPU time, except in a small activation.
BACKOFF_SECONDS_PER_PIN, MAX_UNTHROTTLED_PINS = 0.002, 200
# Any event can change the volunteers' skills, and so every estimate. Recomputing one takes about 1 % of this.
BACKOFF_SECONDS_PER_ESTIMATE, MAX_UNTHROTTLED_ESTIMATES = 0.01, 50
ESTIMATES_PER_STEP = 20  # between which the event loop serves other requests
FORECAST_TTL_SECONDS = 180
FORECAST_ADDED_VOLUNTEERS = 20


class Throttle:
    """Spaces out a pass over many items, by `seconds_per_item` for each item beyond `free_item_count`."""

    def __init__(self, seconds_per_item: float, free_item_count: int) -> None:
        self._seconds_per_item, self._free_item_count = seconds_per_item, free_item_count
        self._last_event_count, self._last_time = -1, -inf

    def admit_pass(self, event_count: int, item_count: int) -> bool:
        """Return whether a pass over `item_count` items is due: `event_count` has changed, and the backoff is over."""
        backoff_seconds = (item_count - self._free_item_count) * self._seconds_per_item
        if event_count == self._last_event_count or (now := time.monotonic()) < self._last_time + backoff_seconds:
            return False
        self._last_event_count, self._last_time = event_count, now
        return True


class Dashboard:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._precision: dict[str, Any] = {}
        self._audit_ids: list[str] = []
        self._doubtful_ids: list[str] = []
        self._pin_throttle = Throttle(BACKOFF_SECONDS_PER_PIN, MAX_UNTHROTTLED_PINS)
        self._estimate_throttle = Throttle(BACKOFF_SECONDS_PER_ESTIMATE, MAX_UNTHROTTLED_ESTIMATES)
        self._forecast_expiry_time = 0.0
        self._forecast: dict[str, Any] = {"sentences": []}
        self._forecast_task: asyncio.Task[None] | None = None

    def get_status(self) -> dict[str, Any]:
        """Return the body of `GET /api/status`: settings, counts, precision and what to do next."""
        service, platform = self._service, self._service.get_committed_platform()
        board, settings = platform.board, service.journal.settings
        audit_sample, urgent_ids = self.list_audit_sample(), platform.urgent_unplaced_ids
        listed_urgent_ids = nlargest(
            MAX_LISTED_URGENT_PHOTOS, urgent_ids, lambda id: (platform.get_photo(id).priority, id)
        )
        return {
            "hour": board.hour,
            "hours": board.hours,
            "time": format_clock_time(settings, board.hour),
            **{name: settings[name] for name in ("speed", "policy", "radius_km", "is_rehearsal")},
            "area": astuple(platform.get_map_area()),
            "can_write": service.can_write,
            "photos": len(board.photos),
            "known": len(platform.catalogue.known_ids),
            "is_drill": platform.is_drill,
            "backlog": platform.backlog,
            "pins": len(platform.feed.by_photo),
            "answers": platform.answer_count,
            "volunteers": len(platform.volunteer_names),
            "online": len(board.online),
            "remark": platform.dispatcher.remark,
            "precision": self._precision | {"target": platform.dispatcher.policy.precision_target},
            "counts": platform.photo_index.counts,
            "advice": compute_advice(platform),
            "urgent": [make_row(platform, photo_id) for photo_id in listed_urgent_ids],
            "urgent_count": len(urgent_ids),
            "audit": audit_sample,
            "doubtful": _select_unchecked_pins(platform, self._doubtful_ids)[:DOUBTFUL_PIN_COUNT],
        }

    def list_volunteers(self) -> list[dict[str, Any]]:
        """Return a record for each volunteer: those online or set aside first, then by descending answer count."""
        platform = self._service.get_committed_platform()
        board, members = platform.board, platform.dispatcher.members_by_id.values()
        listed_members = nlargest(
            MAX_LISTED_VOLUNTEERS,
            members,
            lambda member: (member.is_set_aside or member.index in board.online, member.answers),
        )
        return [
            {
                "volunteer": member.index + 1,
                "name": platform.volunteer_names[member.index],
                "online": member.index in board.online,
                "set_aside": member.is_set_aside,
                "answers": member.answers,
                "sigma_km": sigma_km if isfinite(sigma_km := board.sigma_km(member)) else None,
                "blunder_rate": board.beliefs.skill(member.index)[2],
            }
            for member in listed_members
        ]

    def get_forecast(self) -> dict[str, Any]:
        """Return the cached forecast, and start a new one in the background if it has expired."""
        if (platform := self._service.get_committed_platform()).is_drill and not platform.backlog:
            return {"sentences": ["A drill has no forecast."], "is_working": False}
        if self._forecast_task is None and time.monotonic() >= self._forecast_expiry_time:
            self._forecast_task = asyncio.create_task(self._refresh_forecast())
        return self._forecast | {"is_working": self._forecast_task is not None}

    def list_audit_sample(self) -> list[Point]:
        """Return the randomly drawn pins that responders should report on."""
        platform = self._service.get_committed_platform()
        self._refresh_pin_summary(platform)
        return _select_unchecked_pins(platform, self._audit_ids)[:AUDIT_SAMPLE_SIZE]

    async def refresh_estimates(self) -> Feed:
        """Recompute the estimates of the photos that changed, or all if that is due. Return their feed."""
        platform = self._service.get_committed_platform()
        feed, stale_ids = platform.estimate_feed, platform.stale_estimate_ids
        if self._estimate_throttle.admit_pass(platform.event_count, len(feed.by_photo)):
            stale_ids.update(feed.by_photo)
        for step, photo_id in enumerate([*stale_ids], 1):
            if photo_id in stale_ids:  # Another request may have refreshed it.
                platform.refresh_estimate(photo_id)
            if step % ESTIMATES_PER_STEP == 0:
                await asyncio.sleep(0)
                self._service.get_committed_platform()
        return feed

    def _refresh_pin_summary(self, platform: Platform) -> None:
        """Recompute what takes a pass over every pin, unless nothing has changed or the backoff still holds."""
        if not self._pin_throttle.admit_pass(platform.event_count, len(platform.board.closed)):
            return
        assurance = platform.board.beliefs.assurance()
        self._precision = assurance.as_dict() | {"sentence": str(assurance)}
        self._audit_ids = platform.dispatcher.sample_pins(AUDIT_SAMPLE_SIZE * SPARE_FACTOR)
        released_pins = (pin for pin in platform.feed.by_photo.values() if pin["status"] == "released")
        doubtful_pins = nlargest(
            DOUBTFUL_PIN_COUNT * SPARE_FACTOR, released_pins, lambda pin: pin["priority"] * (1 - (pin["p_within"] or 0))
        )
        self._doubtful_ids = [pin["photo"] for pin in doubtful_pins]

    async def _refresh_forecast(self) -> None:
        """Run `first72 forecast` in a low-priority subprocess, and cache its result or error message."""
        directory, hour = self._service.journal.directory.absolute(), self._service.get_committed_platform().board.hour
        options = f"--at {hour} --add {FORECAST_ADDED_VOLUNTEERS} --jobs 1 --no-report --json".split()
        options += ["--policy", self._service.journal.settings["policy"]]
        command, pipe = [sys.executable, "-m", "first72", "forecast", str(directory), *options], asyncio.subprocess.PIPE
        process = None
        try:
            process = await asyncio.create_subprocess_exec(*command, stdout=pipe, stderr=pipe)
            if hasattr(os, "setpriority"):
                os.setpriority(os.PRIO_PROCESS, process.pid, 19)
            output, error_output = await process.communicate()
            message = error_output.decode(errors="replace").strip().rpartition("\n")[2].removeprefix("Error: ")
            self._forecast = {"sentences": [message]} if process.returncode else json.loads(output)
        finally:
            if process and process.returncode is None:
                process.kill()
            self._forecast_task, self._forecast_expiry_time = None, time.monotonic() + FORECAST_TTL_SECONDS


def _select_unchecked_pins(platform: Platform, photo_ids: list[str]) -> list[Point]:
    """Return the pins of `photo_ids` that are still in the feed, and that nobody has confirmed or moved."""
    return [pin for pin in map(platform.feed.by_photo.get, photo_ids) if pin and pin["status"] == "released"]
