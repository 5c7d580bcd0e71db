"""The launches and copies of a watched process, in order. watcher/trace.c is the other side."""

import json
import time
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from tuner.doors.program.description import Description, Unreplayable
from tuner.errors import BadInput

ANY_MEMORY = -1
MOST_EVENTS = 2_000_000  # Reading so many takes a minute, and each finalist makes them again.
_POLL_S = 0.01


class Copy(NamedTuple):
    """A copy, a fill or a graph's launch."""

    source: int  # The start of the allocation that it reads: 0 for none, or ANY_MEMORY.


Event = Description | Copy
REFUSAL = Copy(-2)  # The driver did not take the launch before it.


def events_of(log: Path, is_running: Callable[[], bool] = bool) -> Iterator[Event]:
    """While the process `is_running`, this waits for more."""
    for count, line in enumerate(_lines(log.with_suffix(".trace"), is_running)):
        if count == MOST_EVENTS:
            raise BadInput(f"The program makes over {MOST_EVENTS:,} launches and copies. Give --run a shorter run.")
        yield _event(line)


def _lines(path: Path, is_running: Callable[[], bool]) -> Iterator[bytes]:
    while not path.exists():
        if not is_running():
            return
        time.sleep(_POLL_S)
    with path.open("rb") as file:
        line, has_ended = b"", False
        while True:
            line += file.readline()
            if line.endswith(b"\n"):
                yield line
                line = b""
            elif has_ended:  # A process that is killed may leave half a line.
                return
            elif is_running():
                time.sleep(_POLL_S)
            else:
                has_ended = True


@lru_cache(4096)  # Most programs repeat a few launches.
def _event(line: bytes) -> Event:
    if line.startswith(b"copy "):
        return Copy(int(line.removeprefix(b"copy ")))
    if line == b"refused\n":
        return REFUSAL
    try:
        return Description.of(json.loads(line))
    except Unreplayable:  # A launch of no valid function.
        return Copy(ANY_MEMORY)
