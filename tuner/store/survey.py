"""A survey of a program as a value, and as the database keeps it: totals, and no single launch."""

import json
from dataclasses import asdict, dataclass
from typing import Any, Self

from tuner.errors import TunerError

Dim3 = tuple[int, int, int]


@dataclass(frozen=True)
class LaunchShape:
    """A kernel's launches with one grid, block and size of dynamic shared memory."""

    grid: Dim3
    block: Dim3
    shared_bytes: int  # Dynamic.
    launches: int
    in_graphs: int  # Of those launches.
    time_ns: int  # In all.
    typical_ns: float  # The median. Of thousands of launches, that of a random sample.
    registers: int
    static_shared_bytes: int
    occupancy: float | None  # Theoretical, in percent. None, like the next two, on an unknown architecture.
    occupancy_limit: str | None
    waves: float | None  # The grid, over the blocks that the GPU holds at once.


@dataclass(frozen=True)
class SurveyedKernel:
    """All launches of one symbol."""

    name: str
    symbol: str
    launches: int
    time_ns: int
    share: float  # Of all kernels' time.
    shapes: tuple[LaunchShape, ...]  # By time. Of very many, the least are left out.
    library: str | None = None
    generator: str | None = None  # The compiler that made it from other code, as Triton does.
    sources: tuple[str, ...] = ()  # FILE:LINE of each definition with its name, the likeliest first.
    tunable: bool = False  # Its __global__ function is in the tree.
    # Where they were asked for, and of its heaviest shape that can be captured:
    share_of_ceiling: float | None = None
    limit: str | None = None  # What sets its least time.
    savable_ns: int | None = None  # Of all launches of that shape, if they reached the ceiling.


@dataclass(frozen=True)
class MemoryOperations:
    """All copies in one direction, or all fills."""

    direction: str
    count: int
    bytes: int
    time_ns: int
    bytes_per_second: float | None


@dataclass(frozen=True)
class Lane:
    """One kind of work along a timeline."""

    name: str
    shares: tuple[float, ...]  # Of each bin's time, from 0 to 1.


@dataclass(frozen=True)
class GpuUse:
    """One GPU, from the start of the program's first work on it to the end of its last."""

    name: str
    uuid: str
    span_ns: int
    idle_ns: int  # With no kernel, copy or fill of the program running.
    timeline: tuple[Lane, ...]  # Over the survey's span. The first lane has any work, and the rest its kinds.


@dataclass(frozen=True)
class Survey:
    """What one run of a program had its GPUs do."""

    command: str
    started: str  # UTC, ISO 8601
    exit_status: int | None  # None if it was stopped.
    programs: tuple[str, ...]  # One for each process that started CUDA.
    span_ns: int  # From the first work on any GPU to the last.
    kernels: tuple[SurveyedKernel, ...]  # By time.
    copies: tuple[MemoryOperations, ...]  # By time.
    fills: MemoryOperations | None
    gpus: tuple[GpuUse, ...]
    warnings: tuple[str, ...] = ()
    next_commands: tuple[str, ...] = ()

    def as_json(self) -> str:
        return json.dumps(asdict(self), separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> Self:
        try:
            stored = json.loads(text, object_hook=_with_tuples)
            parts = {
                "kernels": tuple(map(_kernel, stored["kernels"])),
                "copies": tuple(MemoryOperations(**one) for one in stored["copies"]),
                "fills": stored["fills"] and MemoryOperations(**stored["fills"]),
                "gpus": tuple(map(_gpu, stored["gpus"])),
            }
            return cls(**stored | parts)
        except (ValueError, TypeError, KeyError) as error:
            raise TunerError("The database's latest survey is damaged. Run `tuner survey` again.") from error


def _with_tuples(stored: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()}


def _kernel(stored: dict[str, Any]) -> SurveyedKernel:
    shapes = tuple(LaunchShape(**one) for one in stored.pop("shapes"))
    return SurveyedKernel(**stored, shapes=shapes)


def _gpu(stored: dict[str, Any]) -> GpuUse:
    timeline = tuple(Lane(**one) for one in stored.pop("timeline"))
    return GpuUse(**stored, timeline=timeline)
