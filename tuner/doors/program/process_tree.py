"""The processes that a command has started, also those that have left its group, as torchrun's workers do."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_STARTED = 19  # Of the fields of /proc/PID/stat that follow the name.


class _Process(NamedTuple):
    id: int
    started: int  # With the id, it tells a process from a later one that got the same.
    parent: int
    session: int


class ProcessTree:
    """Of a session's leader. It remembers each process that it has seen, since an orphan loses its parent's id."""

    def __init__(self, leader: int) -> None:
        self._leader = leader
        self._seen = set[tuple[int, int]]()

    def living(self) -> set[int]:
        processes = list(_living_processes())
        found = {one.id for one in processes if one.session == self._leader or (one.id, one.started) in self._seen}
        while children := {one.id for one in processes if one.parent in found} - found:
            found |= children
        self._seen = {(one.id, one.started) for one in processes if one.id in found}
        return found

    def signal(self, number: int) -> None:
        """The leader's group gets it at once, so that none of those escapes by a fork."""
        living = self.living()
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._leader, number)
        for process in living:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                if os.getpgid(process) != self._leader:
                    os.kill(process, number)


def _living_processes() -> Iterator[_Process]:
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):  # It has ended meanwhile.
            fields = (folder / "stat").read_bytes().rpartition(b")")[2].split()
            if fields[0] != b"Z":
                yield _Process(int(folder.name), int(fields[_STARTED]), int(fields[1]), int(fields[3]))
