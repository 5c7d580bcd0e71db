"""Reading what the watcher wrote in each process: its log, and a survey's records."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

KERNEL, COPY, FILL = 1, 2, 3
# As Record in watcher/survey.c. `name` is a kernel's number in the log, or a copy's CUpti_ActivityMemcpyKind.
RECORD = np.dtype(
    [
        *((name, "<u8") for name in ("start", "end", "bytes")),
        *((name, "<u4") for name in ("kind", "name", "device", "stream")),
        *((name, "<u4", 3) for name in ("grid", "block")),
        *((name, "<u4") for name in ("static_shared", "dynamic_shared")),
        ("registers", "<u2"),
        ("cluster", "u1", 3),
        ("in_graph", "u1"),
        ("unused", "<u2"),
    ]
)
Records = NDArray[Any]

_CHUNK = 2**16  # Records, so that memory stays flat however many there are.


class WatchedGpu(NamedTuple):
    """A GPU as one process saw it. Processes may number their GPUs differently."""

    uuid: str
    capability: int
    sm_count: int
    name: str


class Loaded(NamedTuple):
    """Code that the program gave to the driver."""

    address: int  # In the program's memory.
    cubin: int  # The number of the one that the driver made of it at once, or else 0.


@dataclass
class WatchedProcess:
    """One process's log. It may still be growing."""

    log: Path
    program: str = ""
    symbols: dict[int, str] = field(default_factory=dict)  # By a record's `name`.
    gpus: dict[int, WatchedGpu] = field(default_factory=dict)  # By a record's `device`.
    errors: list[str] = field(default_factory=list)  # Each has a function of CUPTI, and what it returned.
    dropped: int = 0  # Records that CUPTI or the disk had no room for.
    has_ended: bool = False  # By exit, so that it has written all its records.
    lost_buffers: int = 0  # The program took CUPTI over, and got these in place of the watcher.
    cubins: dict[int, Path] = field(default_factory=dict)
    loaded: dict[int, Loaded] = field(default_factory=dict)  # By the handle of a module or a library.
    allocated: set[int] = field(default_factory=set)  # Addresses, some of which have been freed since.
    mapped: set[int] = field(default_factory=set)  # Likewise, of the parts of virtual memory.

    @classmethod
    def read(cls, log: Path) -> Self:
        process = cls(log)
        with log.open(errors="replace") as lines:
            for line in lines:
                if line.endswith("\n"):  # A process that is killed may leave half a line.
                    process._take(*line[:-1].partition(" ")[::2])
        return process

    def _take(self, fact: str, text: str) -> None:
        match fact, text.split(" "):
            case "program", _:
                self.program = text
            case "name", [number, *symbol]:
                self.symbols[int(number)] = " ".join(symbol)
            case "device", [number, uuid, capability, sm_count, *name]:
                self.gpus[int(number)] = WatchedGpu(uuid, int(capability), int(sm_count), " ".join(name))
            case "error", _:
                self.errors.append(text)
            case "dropped", [count]:
                self.dropped += int(count)
            case "ended", [buffers]:
                self.has_ended = True
                self.lost_buffers = int(buffers)
            case "cubin", [number]:
                self.cubins[int(number)] = self.log.with_suffix(f".{number}.cubin")
            case "loaded", [handle, address, cubin]:
                self.loaded[int(handle)] = Loaded(int(address), int(cubin))
            case "allocated", [address]:
                self.allocated.add(int(address))
            case "mapped", [address]:
                self.mapped.add(int(address))

    @property
    def id(self) -> int:
        return int(self.log.stem.partition("-")[0])

    @property
    def chunks(self) -> int:
        path = self.log.with_suffix(".records")
        return -(-(path.stat().st_size // RECORD.itemsize) // _CHUNK) if path.exists() else 0

    def chunk(self, number: int) -> Records:
        """Less the work that had not ended when the process did. They are only roughly in order."""
        path = self.log.with_suffix(".records")
        records = np.fromfile(path, RECORD, _CHUNK, offset=number * _CHUNK * RECORD.itemsize)
        return records.compress((records["start"] > 0) & (records["end"] >= records["start"]))  # Quicker than a mask.

    def records(self) -> Iterator[Records]:
        return map(self.chunk, range(self.chunks))


def logs_in(folder: Path) -> list[Path]:
    """In the order in which their processes started CUDA."""
    return sorted(folder.glob("*.log"), key=lambda log: int(log.stem.partition("-")[2]))


def watched_processes(folder: Path) -> list[WatchedProcess]:
    return list(map(WatchedProcess.read, logs_in(folder)))
