"""Taking turns on the GPU: variants' programs run side by side, and timings with none of them."""

import contextlib
import threading
import time
from collections.abc import Iterator

_QUIET_S = 0.05  # Trials that are ready follow each other sooner. A program between two would hold the next one up.


class GpuTurns:
    """A timing waits for the programs that are running, and no other starts meanwhile."""

    def __init__(self) -> None:
        self.most_programs = 0  # Until it is known how much memory one takes.
        self._change = threading.Condition()
        self._programs = self._timings = 0
        self._quiet_at = 0.0

    @contextlib.contextmanager
    def program(self) -> Iterator[None]:
        with self._change:
            while self._timings or self._programs >= self.most_programs or time.monotonic() < self._quiet_at:
                self._change.wait(_QUIET_S)
            self._programs += 1
        try:
            yield
        finally:
            with self._change:
                self._programs -= 1
                self._change.notify_all()

    @contextlib.contextmanager
    def timing(self) -> Iterator[None]:
        """Several may overlap, since each has a GPU of its own."""
        try:
            with self._change:
                self._timings += 1
                self._change.wait_for(lambda: not self._programs)
            yield
        finally:
            with self._change:
                self._timings -= 1
                self._quiet_at = time.monotonic() + _QUIET_S
