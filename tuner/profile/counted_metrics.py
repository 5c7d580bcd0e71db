"""The metrics that need no hardware counter, under Nsight Compute's names where it has one. Pure functions."""

from collections.abc import Sequence

from tuner.compile.disassembly import GLOBAL, LOAD, SHARED
from tuner.compile.program import Function
from tuner.device.instrumented_run import LaunchShape
from tuner.device.interface import Gpu
from tuner.profile.metrics import by_metric
from tuner.store.lines import NO_PLACE, SourceLine, names_in, total
from tuner.store.records import Trial

SECTOR_BYTES = 32


def launch_metrics(
    gpu: Gpu, shape: LaunchShape, function: Function, lines: Sequence[SourceLine] | None
) -> dict[str, float]:
    """`lines` has one for each instruction. It is None where nothing could be counted.

    A memory space with unseen accesses gets no totals, which would pass for all of its traffic.
    """
    warps, shared_bytes = -(-shape.threads // 32), function.static_shared + shape.dynamic_shared
    limits = gpu.arch.block_limits(shape.threads, function.registers, shared_bytes)
    metrics = by_metric(
        grid_size=shape.blocks,
        block_size=shape.threads,
        threads=shape.blocks * shape.threads,
        waves=shape.blocks / (gpu.sm_count * shape.resident_blocks),
        registers=function.registers,
        spill_bytes=function.spill_bytes,
        static_shared=function.static_shared,
        dynamic_shared=shape.dynamic_shared,
        theoretical_warps=warps * shape.resident_blocks,
        theoretical_occupancy=100 * 32 * warps * shape.resident_blocks / gpu.arch.threads_per_sm,
        limit_registers=limits.registers,
        limit_shared=limits.shared,
        limit_warps=limits.warps,
        limit_blocks=limits.blocks,
    )
    if lines is None:
        return metrics
    every = total([SourceLine(*NO_PLACE), *lines])
    if every.active_lanes:
        metrics |= by_metric(active_lanes=every.active_lanes)
    unseen_spaces = names_in(every.unseen_spaces)
    if GLOBAL not in unseen_spaces:
        metrics |= by_metric(sectors=every.sectors, ideal_sectors=every.ideal_sectors)
    if SHARED not in unseen_spaces:
        loads = [line for line in lines if line.shared_access == LOAD]
        metrics |= by_metric(
            shared_loads=sum(line.shared_requests for line in loads),
            wavefronts=sum(line.wavefronts for line in loads),
            shared_cycles=every.wavefronts,
            ideal_shared_cycles=every.ideal_wavefronts,
        )
    return metrics


def call_metrics(
    gpu: Gpu, trial: Trial, array_bytes: int, copy_speed: float, lines: Sequence[SourceLine], uses_all: bool = True
) -> dict[str, float]:
    """What the call's time adds. It moves each of its arrays once, or less if its sectors cannot hold them.

    Unless it is known that it `uses_all` of them, only counts can tell. A capture's arrays are whole allocations.
    """
    every, seconds = total([SourceLine(*NO_PLACE), *lines]), trial.time_ns / 1e9
    metrics = by_metric(call_ns=trial.time_ns, copy_bytes_per_second=copy_speed)
    known = lines and all(line.exact for line in lines if line.global_access)
    # Or else nothing tells how much of the arrays it touches.
    if GLOBAL not in names_in(every.unseen_spaces) and (known or uses_all):
        moved = min(array_bytes, SECTOR_BYTES * every.sectors) if known else array_bytes
        metrics |= by_metric(bytes_per_second=moved / seconds)
    if trial.clock_mhz and every.wavefronts and every.exact:  # An SM serves one wavefront a cycle.
        metrics |= by_metric(shared_percent=100 * every.wavefronts / (gpu.sm_count * trial.clock_mhz * 1e6 * seconds))
    return metrics
