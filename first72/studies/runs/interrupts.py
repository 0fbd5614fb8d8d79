"""SIGINT handling: Ctrl-C always stops a study, and only the main process handles it."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any


@contextmanager
def override_sigint_handler(handler: Any) -> Iterator[None]:
    """Install `handler` for SIGINT within the block, unless this is not the main thread or SIGINT is ignored."""
    previous_handler = signal.getsignal(signal.SIGINT)
    if not callable(previous_handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)


@contextmanager
def propagate_interrupts() -> Iterator[None]:
    """Re-raise a KeyboardInterrupt from the block, even if DuckDB or numba converted it to another error."""
    previous_handler: Any = signal.getsignal(signal.SIGINT)
    interrupts = []

    def record_interrupt(signal_number: int, frame: FrameType | None) -> None:
        try:
            previous_handler(signal_number, frame)
        except KeyboardInterrupt as interrupt:
            interrupts.append(interrupt)
            raise

    try:
        with override_sigint_handler(record_interrupt):
            yield
    finally:
        if interrupts:
            raise interrupts[0] from None
