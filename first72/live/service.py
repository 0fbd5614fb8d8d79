"""Runs the platform in real time, and exposes only state that is committed to disk."""

import asyncio
import gc
import logging
import sqlite3
from collections.abc import Callable
from functools import partial

from first72.geotagging.model import Geotagger
from first72.live.clock import ActivationClock
from first72.live.journal import Journal
from first72.live.platform import Platform
from first72.live.posting import ImportEntry, post_photos
from first72.live.rehearsal import Rehearsal
from first72.sim.crowd import SimulatedCrowd

CLOCK_INTERVAL_SECONDS = 0.25  # between clock updates when there are no requests

logger = logging.getLogger("first72")


class CommitError(Exception):
    def __str__(self) -> str:
        return "The server cannot write to its disk, so the request was not saved. Retry it later."


class Service:
    """A platform backed by `journal` and timed by `clock`, for one event loop. `crowd` is given in a rehearsal."""

    def __init__(self, journal: Journal, clock: ActivationClock, crowd: SimulatedCrowd | None = None) -> None:
        self.journal, self.clock, self._crowd = journal, clock, crowd
        self.can_write = True
        self.geotagger: Geotagger | None = None
        self.startup_report: list[ImportEntry] = []
        self._platform: Platform | None = None
        self._rehearsal: Rehearsal | None = None

    @property
    def platform(self) -> Platform:
        """The platform, rebuilt from the journal on first use and after a failed commit."""
        if self._platform is None:
            gc.disable()  # Replay creates no garbage, and collections would take a quarter of its time.
            try:
                self._platform = Platform(self.journal)
            finally:
                gc.enable()
            if self._crowd:
                add_photos = partial(post_photos, self._platform)
                self._rehearsal = Rehearsal(self._crowd, self._platform, add_photos, self._platform.board.hour)
        return self._platform

    def advance_platform(self) -> Platform:
        """Advance the platform to the clock's hour and return it. Raise CommitError if the disk is not writable."""
        if not self.can_write:
            raise CommitError
        platform, hour = self.platform, self.clock.get_hour()
        if self._rehearsal:
            self._rehearsal.run_until(hour)
        platform.advance_clock(hour)
        return platform

    async def run_transaction[Result](self, operation: Callable[[Platform], Result]) -> Result:
        """Return `operation(platform)` once its events are on disk, or raise CommitError."""
        result = operation(platform := self.advance_platform())
        await asyncio.sleep(0)  # Group commit: other pending requests add their events, and one write saves them all.
        if platform is not self._platform or platform is not self.get_committed_platform():
            raise CommitError
        return result

    def get_committed_platform(self) -> Platform:
        """Commit pending events and return the platform, rebuilt without them if the commit fails."""
        try:
            if self.can_write:
                self.platform.commit_events()
        except sqlite3.Error as error:
            logger.error(
                f"Cannot write to {self.journal.directory}: {error}. Changes are rejected until space is free."
            )
            self._platform, self.can_write = None, False
        return self.platform

    async def run_clock_loop(self) -> None:
        """Advance the platform every `CLOCK_INTERVAL_SECONDS`, and resume writing once the disk has space."""
        while True:
            await asyncio.sleep(CLOCK_INTERVAL_SECONDS)
            self.can_write = self.can_write or self.journal.has_disk_space()
            try:
                await self.run_transaction(lambda platform: None)
            except CommitError:
                pass
            except Exception as error:  # An exception in a custom policy must not stop the clock.
                logger.error(f"Error: {error}")
