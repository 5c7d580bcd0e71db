"""The least time that a call's work allows, and its share of the time that the call took. Pure functions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from tuner.model.ceiling import Ceiling

Ceilings = Mapping[str, float]  # By the values of Ceiling.

WAVEFRONT_BYTES = 128
_PLAUSIBLE = 1.1  # A kernel may just beat the one that measured a ceiling. By more, its work was overstated.


class Limit(StrEnum):
    """What a call needs some least time for."""

    DRAM = "dram"
    L2 = "l2"
    SHARED = "shared"
    INTEGER = "integer"
    FP32 = "fp32"
    FP64 = "fp64"
    TENSOR = "tensor"
    LAUNCH = "launch"


LIMIT_NAMES: Mapping[str, str] = {
    Limit.DRAM: "device memory",
    Limit.L2: "the L2 cache",
    Limit.SHARED: "shared memory",
    Limit.INTEGER: "the logic and integer pipe",
    Limit.FP32: "the multiply-add pipe",
    Limit.FP64: "the double-precision pipe",
    Limit.TENSOR: "the tensor pipe",
    Limit.LAUNCH: "launch cost",
}


@dataclass(frozen=True)
class Conditions:
    """How a call was timed."""

    l2_bytes: int
    warm_cache: bool = False
    in_graph: bool = False  # Nothing empties the L2 between such calls.


@dataclass(frozen=True)
class Work:
    """What a call must do. A byte counts once however often it is moved, and a bank conflict not at all."""

    read_bytes: float = 0
    written_bytes: float = 0
    distinct_bytes: float = 0  # Those that it both reads and writes are here once.
    wavefronts: float = 0
    operations: Mapping[str, float] = field(default_factory=dict)  # By the ceiling that holds them.


def is_complete(ceilings: Ceilings) -> bool:
    return all(one in ceilings for one in Ceiling if not one.is_tensor and one is not Ceiling.CLOCK)


def least_times(work: Work, ceilings: Ceilings, conditions: Conditions, time_ns: float) -> dict[str, float]:
    """Nanoseconds by Limit. Empty if a ceiling is missing, or if the time shows that the work cannot be right."""
    if not is_complete(ceilings) or not work.operations.keys() <= ceilings.keys():
        return {}
    moved = work.read_bytes + work.written_bytes
    seconds = {
        Limit.DRAM: _dram_seconds(work, ceilings, conditions, time_ns / 1e9),
        Limit.L2: moved / ceilings[Ceiling.L2],
        # Global accesses take the same path through the L1.
        Limit.SHARED: (WAVEFRONT_BYTES * work.wavefronts + moved) / ceilings[Ceiling.SHARED] if work.wavefronts else 0,
        Limit.LAUNCH: 1 / ceilings[Ceiling.GRAPH_LAUNCH if conditions.in_graph else Ceiling.LAUNCH],
    }
    for name, count in work.operations.items():
        limit = Limit.TENSOR if Ceiling(name).is_tensor else Limit(name)
        seconds[limit] = seconds.get(limit, 0) + count / ceilings[name]
    seconds[Limit.LAUNCH] = min(seconds[Limit.LAUNCH], time_ns / 1e9)  # It moves with the host's load.
    least = {limit.value: 1e9 * own for limit, own in seconds.items() if own}
    return least if max(least.values(), default=0) <= _PLAUSIBLE * time_ns else {}


def share_of(least_ns: Mapping[str, float], time_ns: float | None) -> float | None:
    return min(max(least_ns.values()) / time_ns, 1.0) if least_ns and time_ns else None


def _dram_seconds(work: Work, ceilings: Ceilings, conditions: Conditions, took_s: float) -> float:
    is_warm = conditions.warm_cache or conditions.in_graph
    if is_warm and work.distinct_bytes <= conditions.l2_bytes:
        return 0
    seconds = _transfer_seconds(work.read_bytes, work.written_bytes, ceilings)
    if seconds <= _PLAUSIBLE * took_s:
        return seconds
    # Then the L2 has kept some: what was written last, and if it is warm also what was read.
    read = max(work.read_bytes - conditions.l2_bytes, 0) if is_warm else work.read_bytes
    return _transfer_seconds(read, max(work.written_bytes - conditions.l2_bytes, 0), ceilings)


def _transfer_seconds(read: float, written: float, ceilings: Ceilings) -> float:
    """Memory loses time in turning from reads to writes. So as much as can be is a copy, and the rest goes one way."""
    copied = min(read, written)
    one_way = (read - copied) / ceilings[Ceiling.DRAM_READ] + (written - copied) / ceilings[Ceiling.DRAM_WRITE]
    return 2 * copied / ceilings[Ceiling.DRAM_COPY] + one_way
