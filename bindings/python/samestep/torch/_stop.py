"""SIGTERM, as a scheduler sends it before it takes the machine away."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType


class Stop:
    """Turns SIGTERM into a request. The ranks get it at different times, and have to agree."""

    def __init__(self) -> None:
        self.is_requested = False

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """A handler of the program's own is still called, and is put back afterwards."""
        # Python gives signals to the main thread alone.
        if threading.current_thread() is not threading.main_thread():
            yield
            return

        def handle(number: int, frame: FrameType | None) -> None:
            self.is_requested = True
            if callable(previous):
                previous(number, frame)

        previous = signal.getsignal(signal.SIGTERM)
        signal.signal(signal.SIGTERM, handle)
        try:
            yield
        finally:
            is_main = threading.current_thread() is threading.main_thread()
            if is_main and signal.getsignal(signal.SIGTERM) is handle:
                signal.signal(signal.SIGTERM, previous or signal.SIG_DFL)
