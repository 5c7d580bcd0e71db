"""A call's work, from its counters or its counts, and the metrics that keep its share. Pure functions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from tuner.compile.disassembly import ATOMIC, LOAD, STORE
from tuner.device.interface import Gpu
from tuner.model.arguments import Kind
from tuner.model.ceiling import Ceiling
from tuner.model.kernel import Kernel
from tuner.model.problem import Problem
from tuner.model.timing import TimingMethod
from tuner.profile.counted_metrics import SECTOR_BYTES
from tuner.profile.metrics import CEILING, LEAST_TIME, Counters, by_metric
from tuner.profile.share import Ceilings, Conditions, Work, least_times
from tuner.store.lines import SourceLine
from tuner.store.records import Setup

# By ncu's names. All types share the tensor pipe's cycles, so its work is given as so much fp16.
_PIPES = {"alu": Ceiling.INTEGER, "fma": Ceiling.FP32, "fp64": Ceiling.FP64, "tensor": Ceiling.TENSOR_FP16}
_STRAY_TENSOR_PERCENT = 5  # ptxas moves constants through that pipe, in kernels that multiply no matrices.
_STRAY_TEXTURE_PERCENT = 0.1  # Kernels with no textures show a trace there.


@dataclass(frozen=True)
class Arrays:
    """The bytes of a call's arrays, which are the most that it can need."""

    inputs: int
    outputs: int
    inouts: int

    @classmethod
    def of(cls, kernel: Kernel, problem: Problem) -> "Arrays":
        kinds = (Kind.INPUT, Kind.OUTPUT, Kind.INOUT)
        return cls(*(sum(kernel.bytes_of(one, problem) for one in kernel.buffers if one.kind is k) for k in kinds))


def counted_work(arrays: Arrays, lines: Sequence[SourceLine], operations: Mapping[str, float]) -> Work | None:
    """None if any access is unseen, since that may be most of the work."""
    if any(line.unseen for line in lines):
        return None
    work = _traffic(arrays, *_touched(lines))
    return replace(work, wavefronts=sum(line.ideal_wavefronts for line in lines), operations=operations)


def profiled_work(arrays: Arrays, launches: Sequence[Counters], gpu: Gpu, ceilings: Ceilings) -> Work | None:
    """None if a counter that it needs is missing."""
    operations = dict[str, float]()
    dram_bytes = 0.0
    for one in launches:
        if not (one.duration_ns and one.elapsed_cycles and one.pipes) or one.dram_bytes_per_second is None:
            return None
        dram_bytes += one.dram_bytes_per_second * one.duration_ns / 1e9
        clock = ceilings.get(Ceiling.CLOCK) or 1e9 * one.elapsed_cycles / one.duration_ns
        for pipe, ceiling in _PIPES.items():
            percent = one.pipes.get(pipe, 0)
            if percent > (_STRAY_TENSOR_PERCENT if ceiling.is_tensor else 0):
                if ceiling not in ceilings:
                    return None
                busy_cycles = percent / 100 * one.elapsed_cycles * gpu.sm_count
                width = _pipe_width(ceilings[ceiling], gpu.sm_count * clock)
                operations[ceiling] = operations.get(ceiling, 0) + busy_cycles * width
    read, written, moved = _touched_by_counters(launches)
    # ncu empties the caches first, so all that a launch needs passes device memory, but for writes that the L2 keeps.
    kept = min(written, arrays.outputs + arrays.inouts, gpu.l2_bytes)
    work = _traffic(arrays, min(read, dram_bytes), written, min(moved, dram_bytes + kept))
    return replace(work, wavefronts=sum(one.ideal_shared_cycles or 0 for one in launches), operations=operations)


def share_metrics(work: Work | None, ceilings: Ceilings, gpu: Gpu, setup: Setup, time_ns: float) -> dict[str, float]:
    """All that a report needs to show the share with no GPU. Empty where there is none."""
    conditions = Conditions(gpu.l2_bytes, setup.warm_cache, setup.timing is TimingMethod.GRAPH)
    least = least_times(work, ceilings, conditions, time_ns) if work else {}
    if not least:
        return {}
    metrics = {LEAST_TIME + limit: own for limit, own in least.items()}
    return metrics | {CEILING + name: rate for name, rate in ceilings.items()} | by_metric(timed_ns=time_ns)


def _pipe_width(rate: float, cycles_a_second: float) -> float:
    """Operations in one busy cycle of an SM. On every GPU that is a power of two, and the ceiling is near it."""
    return float(2 ** round(math.log2(rate / cycles_a_second)))


def _touched(lines: Sequence[SourceLine]) -> tuple[float, float, float]:
    """The most bytes that these lines can have read, written, and both together."""

    def without(access: str) -> int:
        return SECTOR_BYTES * sum(line.ideal_sectors for line in lines if line.global_access != access)

    moved = sum(line.ideal_sectors * (2 if line.global_access == ATOMIC else 1) for line in lines)
    return without(STORE), without(LOAD), SECTOR_BYTES * moved


def _touched_by_counters(launches: Sequence[Counters]) -> tuple[float, float, float]:
    """As `_touched`. Sectors tell nothing of bulk copies and textures, and long calls have none."""
    has_others = any(one.pipes.get("tma") or one.pipes.get("tex", 0) > _STRAY_TEXTURE_PERCENT for one in launches)
    if has_others or any(one.ideal_sectors is None for one in launches):
        return math.inf, math.inf, math.inf
    every = SECTOR_BYTES * sum(one.ideal_sectors or 0 for one in launches)
    lines = [line for one in launches for line in one.lines]
    unplaced = max(every - SECTOR_BYTES * sum(line.ideal_sectors for line in lines), 0)
    read, written, moved = _touched(lines)
    return read + unplaced, written + unplaced, moved + unplaced


def _traffic(arrays: Arrays, most_read: float, most_written: float, most_moved: float) -> Work:
    """A kernel may use a part of an array, and a capture's arrays are whole allocations."""
    read = min(arrays.inputs + arrays.inouts, most_read)
    written = min(arrays.outputs + arrays.inouts, most_written)
    scale = min(most_moved / (read + written), 1) if read + written else 1
    distinct = min(arrays.inputs + arrays.outputs + arrays.inouts, scale * (read + written))
    return Work(scale * read, scale * written, distinct)
