"""The counters we ask Nsight Compute for, and what they come to."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from functools import lru_cache
from typing import Any

from tuner.model.space import Variant
from tuner.profile.share import LIMIT_NAMES, share_of
from tuner.store.lines import Origin, SourceLine, by_line, names_in
from tuner.store.records import Profile

# Not MemoryWorkloadAnalysis: it patches every instruction, and a launch then takes 400 times as long.
SECTIONS = ("SpeedOfLight", "LaunchStats", "Occupancy")
_SECTORS = "memory_l2_theoretical_sectors_global"
# For these ncu patches much of the code, so their cost grows with a call's length.
LINE_METRICS = (_SECTORS, f"{_SECTORS}_ideal", "inst_executed", "thread_inst_executed_true")
DURATION = "gpu__time_duration.sum"
LEAST_TIME = "tuner__least_time."  # These two are ours. A Limit follows the one, and a Ceiling the other.
CEILING = "tuner__ceiling."

_ELAPSED, _ACTIVE = ".avg.pct_of_peak_sustained_elapsed", ".avg.pct_of_peak_sustained_active"
_PIPE = re.compile(rf"sm__(?:pipe_([a-z0-9]+)_cycles_active|inst_executed_pipe_([a-z0-9]+))({_ELAPSED}|{_ACTIVE})")
_COUNTED_STALL = re.compile(r"smsp__average_warps_issue_stalled_(\w+)_per_issue_active\.ratio")
_SAMPLED_STALL = re.compile(r"smsp__pcsamp_warps_issue_stalled_(\w+)(?<!_not_issued)")


@dataclass(frozen=True)
class ProfiledLaunch:
    """One launch's figures, from a page of ncu's or from counting."""

    name: str
    metrics: dict[str, float]  # By ncu's names, in base units.
    lines: Sequence[SourceLine] = ()
    gpu: str = ""  # Its name or else its architecture, if a page has either.


def profile_of(variant: Variant, run: int, launches: Sequence[ProfiledLaunch], main: ProfiledLaunch) -> Profile:
    """As it is stored. `main` is the launch that stands for the call."""
    each = tuple((launch.name, launch.metrics) for launch in launches) if launches[1:] else ()
    lines = tuple(line for launch in launches for line in launch.lines)
    return Profile(str(variant), main.metrics, run=run, launches=each, lines=lines)


def _metric(name: str, *labels: str, ask: bool = False) -> Any:
    """`labels` are what the details page calls it, now and in old versions. `ask` is for one that no section has."""
    return field(default=None, metadata={"metric": name, "labels": labels, "ask": ask})


class FaultKind(StrEnum):
    """What may be wrong with a kernel's code or launch."""

    BANK_CONFLICTS = "bank conflicts"
    UNCOALESCED = "uncoalesced"
    SPILLS = "spills"
    DIVERGENCE = "divergence"
    LAST_WAVE = "last wave"


@dataclass(frozen=True)
class Cure:
    """One knob's value that ends a fault, and how many times as fast the variant is with it."""

    fault: FaultKind
    setting: str
    speed_up: float


@dataclass(frozen=True)
class UnseenAccess:
    """A kind of memory instruction that ran at a line, and whose cost counting cannot tell."""

    instruction: str
    file: str  # Empty for code that belongs to no line of the kernel's.
    line: int


@dataclass(frozen=True)
class Counters:
    """One launch. None where a figure was not collected. Occupancies and hit rates are percentages."""

    name: str
    duration_ns: float | None = _metric(DURATION, "Duration")
    elapsed_cycles: float | None = _metric("gpc__cycles_elapsed.max", "Elapsed Cycles")
    active_cycles: float | None = _metric("sm__cycles_active.avg", "SM Active Cycles")
    sm_hz: float | None = _metric("gpc__cycles_elapsed.avg.per_second", "SM Frequency")
    dram_hz: float | None = _metric("dram__cycles_elapsed.avg.per_second", "DRAM Frequency", "Memory Frequency")
    sm_percent: float | None = _metric(f"sm__throughput{_ELAPSED}", "Compute (SM) Throughput", "SM", "Compute (SM)")
    memory_percent: float | None = _metric(f"gpu__compute_memory_throughput{_ELAPSED}", "Memory Throughput", "Memory")
    l1_percent: float | None = _metric(
        f"l1tex__throughput{_ACTIVE}", "L1/TEX Cache Throughput", "SOL L1/TEX Cache", "SOL TEX"
    )
    l2_percent: float | None = _metric(f"lts__throughput{_ELAPSED}", "L2 Cache Throughput", "SOL L2 Cache", "SOL L2")
    dram_percent: float | None = _metric(f"gpu__dram_throughput{_ELAPSED}", "DRAM Throughput", "SOL DRAM", "SOL FB")

    dram_bytes_per_second: float | None = _metric("dram__bytes.sum.per_second", "Memory Throughput", ask=True)
    l1_hit_rate: float | None = _metric("l1tex__t_sector_hit_rate.pct", "L1/TEX Hit Rate", "L1 Hit Rate", ask=True)
    l2_hit_rate: float | None = _metric("lts__t_sector_hit_rate.pct", "L2 Hit Rate", ask=True)
    memory_busy: float | None = _metric(f"gpu__compute_memory_access_throughput{_ELAPSED}", "Mem Busy", ask=True)
    max_bandwidth: float | None = _metric(
        f"gpu__compute_memory_request_throughput{_ELAPSED}", "Max Bandwidth", ask=True
    )
    memory_pipes_busy: float | None = _metric(f"sm__memory_throughput{_ELAPSED}", "Mem Pipes Busy", ask=True)

    shared_loads: float | None = _metric("smsp__inst_executed_op_shared_ld.sum", ask=True)
    wavefronts: float | None = _metric("l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum", ask=True)
    wavefronts_of_peak: float | None = _metric(
        "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum.pct_of_peak_sustained_elapsed", ask=True
    )
    # Of loads and stores alike. Their difference is exact; the hardware also counts clashes with global traffic.
    shared_cycles: float | None = _metric("memory_l1_wavefronts_shared", ask=True)
    ideal_shared_cycles: float | None = _metric("memory_l1_wavefronts_shared_ideal", ask=True)
    hardware_conflicts: float | None = _metric("l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum", ask=True)
    bank_conflicts: float | None = None
    data_path_percent: float | None = _metric(f"l1tex__data_pipe_lsu_wavefronts{_ELAPSED}", ask=True)

    instructions: float | None = _metric("smsp__inst_executed.sum", "Executed Instructions", ask=True)
    issued_instructions: float | None = _metric("smsp__inst_issued.sum", "Issued Instructions", ask=True)
    issue_percent: float | None = _metric(f"sm__issue_active{_ELAPSED}", "Issue Slots Busy", ask=True)

    grid_size: float | None = _metric("launch__grid_size", "Grid Size")
    block_size: float | None = _metric("launch__block_size", "Block Size")
    threads: float | None = _metric("launch__thread_count", "Threads")
    waves: float | None = _metric("launch__waves_per_multiprocessor", "Waves Per SM")
    registers: float | None = _metric("launch__registers_per_thread", "Registers Per Thread")
    static_shared: float | None = _metric("launch__shared_mem_per_block_static", "Static Shared Memory Per Block")
    dynamic_shared: float | None = _metric("launch__shared_mem_per_block_dynamic", "Dynamic Shared Memory Per Block")

    theoretical_occupancy: float | None = _metric("sm__maximum_warps_per_active_cycle_pct", "Theoretical Occupancy")
    achieved_occupancy: float | None = _metric(f"sm__warps_active{_ACTIVE}", "Achieved Occupancy")
    theoretical_warps: float | None = _metric(
        "sm__maximum_warps_avg_per_active_cycle", "Theoretical Active Warps per SM"
    )
    achieved_warps: float | None = _metric("sm__warps_active.avg.per_cycle_active", "Achieved Active Warps Per SM")
    limit_registers: float | None = _metric("launch__occupancy_limit_registers", "Block Limit Registers")
    limit_shared: float | None = _metric("launch__occupancy_limit_shared_mem", "Block Limit Shared Mem")
    limit_warps: float | None = _metric("launch__occupancy_limit_warps", "Block Limit Warps")
    limit_blocks: float | None = _metric("launch__occupancy_limit_blocks", "Block Limit SM")

    pipes: dict[str, float] = field(default_factory=dict)  # Percent of peak, the busiest first.
    stalls: dict[str, float] = field(default_factory=dict)  # Percent of the warps' time, the longest first.
    others: dict[str, float] = field(default_factory=dict)  # Those asked for by name.
    launches: tuple["Counters", ...] = ()  # Each of a call's, if it has several. The figures above are the longest's.

    sectors: float | None = _metric(_SECTORS)
    ideal_sectors: float | None = _metric(f"{_SECTORS}_ideal")
    active_lanes: float | None = _metric(
        "smsp__thread_inst_executed_pred_on_per_inst_executed.ratio",
        "Avg. Not Predicated Off Threads Per Warp",
        ask=True,
    )
    # These are not Nsight Compute's. The last four are of the whole call, and only counting gives them.
    spill_bytes: float | None = _metric("tuner__spill_bytes")
    call_ns: float | None = _metric("tuner__call_time")
    bytes_per_second: float | None = _metric("tuner__bytes.per_second")
    copy_bytes_per_second: float | None = _metric("tuner__copy_bytes.per_second")
    shared_percent: float | None = _metric("tuner__wavefronts.pct_of_cycles")

    # Of the whole call, where its work is known and the GPU's ceilings were measured.
    share_of_ceiling: float | None = None  # The largest of `least_ns` over `timed_ns`, from 0 to 1.
    timed_ns: float | None = _metric("tuner__timed_call")  # Outside the profiler.
    least_ns: dict[str, float] = field(default_factory=dict)  # By Limit, the longest first.
    ceilings: dict[str, float] = field(default_factory=dict)  # By Ceiling.

    lines: tuple[SourceLine, ...] = ()  # Of all its launches, with the lines round them.
    origin: Origin = Origin.COUNTERS
    cures: tuple[Cure, ...] = ()
    unseen: tuple[UnseenAccess, ...] = ()  # Of the whole call, in the launch that has the call's time.

    @classmethod
    def of_profile(cls, name: str, profile: Profile) -> "Counters":
        launches = tuple(
            cls.of(entry, metrics, [line for line in profile.lines if line.launch == index], profile.origin)
            for index, (entry, metrics) in enumerate(profile.launches)
        )
        call = cls.of(name, profile.metrics, by_line(profile.lines), profile.origin)
        launches = tuple(one if one.call_ns is None else replace(one, unseen=call.unseen) for one in launches)
        return replace(call, launches=launches)

    @classmethod
    def of(
        cls, name: str, metrics: Mapping[str, float], lines: Sequence[SourceLine] = (), origin: Origin = Origin.COUNTERS
    ) -> "Counters":
        """`metrics` is by Nsight Compute's names. Those that are not standard become `others`."""
        values: dict[str, Any] = {attribute: metrics.get(metric) for metric, attribute in _ATTRIBUTES.items()}
        actual, ideal = values["shared_cycles"], values["ideal_shared_cycles"]
        conflicts = values["hardware_conflicts"] if actual is None or ideal is None else actual - ideal
        if not actual and values["static_shared"] == values["dynamic_shared"] == 0:
            conflicts = 0
        others = {metric: value for metric, value in metrics.items() if not is_standard(metric)}
        least = {str(limit): metrics.get(LEAST_TIME + limit, 0) for limit in LIMIT_NAMES}
        least = _descending({limit: time_ns for limit, time_ns in least.items() if time_ns > 0})
        return cls(
            name,
            share_of_ceiling=share_of(least, values["timed_ns"]),
            least_ns=least,
            ceilings={key.removeprefix(CEILING): rate for key, rate in metrics.items() if key.startswith(CEILING)},
            bank_conflicts=conflicts,
            pipes=_pipes(metrics),
            stalls=_stalls(metrics),
            others=others,
            lines=tuple(lines),
            origin=origin,
            unseen=tuple(UnseenAccess(name, one.file, one.line) for one in lines for name in names_in(one.unseen)),
            **values,
        )

    def by_launch(self) -> list["Counters"]:
        """Itself, or else its launches, named after both."""
        return [replace(one, name=f"{self.name} {n}: {one.name}") for n, one in enumerate(self.launches, 1)] or [self]

    def main_launch(self) -> "Counters":
        """The longest. Counting times only whole calls, and gives that time to the launch with most instructions."""
        return max(self.launches, key=lambda launch: launch.duration_ns or launch.call_ns or 0, default=self)

    @property
    def limit(self) -> str | None:
        """The Limit that sets its least time."""
        return next(iter(self.least_ns), None)

    @property
    def limit_name(self) -> str | None:
        return LIMIT_NAMES.get(self.limit or "")

    @property
    def share_percent(self) -> float | None:
        return None if self.share_of_ceiling is None else 100 * self.share_of_ceiling

    @property
    def exact(self) -> bool:
        """False if its wavefronts and sectors are only approximate, or leave out unseen accesses."""
        return all(line.exact for line in self.lines)

    @property
    def approximate(self) -> bool:
        """Whether the figures that it does have are. A line that only has unseen accesses adds to none of them."""
        return any(not line.exact and (line.shared_access or line.global_access) for line in self.lines)

    def origin_of(self, attribute: str) -> str:
        if attribute == "spill_bytes":
            return "compiler"
        if attribute == "timed_ns":
            return "timing"
        return self.origin if self.origin is Origin.COUNTERS else _WITHOUT_COUNTERS.get(attribute, self.origin)

    @property
    def excess_percent(self) -> float | None:
        """Of the sectors that it touched."""
        if not self.sectors or self.ideal_sectors is None:
            return None
        return 100 * max(1 - self.ideal_sectors / self.sectors, 0)

    @property
    def copy_percent(self) -> float | None:
        moved, copied = self.bytes_per_second, self.copy_bytes_per_second
        return 100 * moved / copied if moved is not None and copied else None

    @property
    def resident_blocks(self) -> float | None:
        """On one SM."""
        if not (self.theoretical_warps and self.block_size):
            return None
        return self.theoretical_warps // -(-self.block_size // 32)

    @property
    def wavefronts_per_load(self) -> float | None:
        return self.wavefronts / self.shared_loads if self.wavefronts and self.shared_loads else None

    @property
    def conflict_percent(self) -> float | None:
        """Of the cycles that shared memory worked."""
        cycles = self.wavefronts if None in (self.shared_cycles, self.ideal_shared_cycles) else self.shared_cycles
        if self.bank_conflicts is None or cycles is None:
            return None
        return 100 * self.bank_conflicts / cycles if cycles else 0.0

    @property
    def occupancy_limit(self) -> str | None:
        """What keeps more blocks off an SM."""
        limits = {
            "warp slots": self.limit_warps,
            "block slots": self.limit_blocks,
            "registers": self.limit_registers,
            "shared memory": self.limit_shared,
        }
        known = {name: blocks for name, blocks in limits.items() if blocks is not None}
        if len(known) < len(limits):
            return None
        tightest = [name for name, blocks in known.items() if blocks == min(known.values())]
        return tightest[0] if tightest[0].endswith("slots") else " and ".join(tightest)


_DECLARED = [item for item in fields(Counters) if item.metadata]
_ATTRIBUTES = {item.metadata["metric"]: item.name for item in _DECLARED}
_WITHOUT_COUNTERS = {
    **dict.fromkeys(("registers", "static_shared"), "compiler"),
    **dict.fromkeys(("grid_size", "block_size", "threads", "dynamic_shared", "waves"), "launch"),
    **dict.fromkeys(("theoretical_occupancy", "theoretical_warps", "occupancy_limit"), "launch"),
    **dict.fromkeys(("limit_registers", "limit_shared", "limit_warps", "limit_blocks"), "launch"),
    **dict.fromkeys(("call_ns", "bytes_per_second", "copy_bytes_per_second", "copy_percent"), "timing"),
    "shared_percent": "counting and timing",
}
# Sampling the stalls takes fewer passes than counting them, and ties them to source lines.
METRICS = (
    *(item.metadata["metric"] for item in _DECLARED if item.metadata["ask"]),
    "group:smsp__pcsamp_warp_stall_reasons",
)


def by_metric(**figures: float) -> dict[str, float]:
    """From the names of the attributes of Counters."""
    return {metric: float(figures[attribute]) for metric, attribute in _ATTRIBUTES.items() if attribute in figures}


@lru_cache(maxsize=4096)
def metric_labelled(label: str, unit: str) -> str | None:
    """The metric behind a line of the details page. Only the unit tells two of them apart."""
    wanted = label.removesuffix(" [%]").casefold()
    found = [item.metadata["metric"] for item in _DECLARED if wanted in map(str.casefold, item.metadata["labels"])]
    return found[0 if unit == "%" else -1] if found else None


@lru_cache(maxsize=4096)
def is_standard(metric: str) -> bool:
    if metric in _ATTRIBUTES or metric.startswith((LEAST_TIME, CEILING)):
        return True
    return any(kind.fullmatch(metric) for kind in (_PIPE, _COUNTED_STALL, _SAMPLED_STALL))


def _descending(shares: Mapping[str, float]) -> dict[str, float]:
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


def _pipes(metrics: Mapping[str, float]) -> dict[str, float]:
    """A pipe has up to four metrics. Those over the whole launch count, and of them the larger."""
    found = sorted(
        (match[3] == _ELAPSED, value, match[1] or match[2])
        for name, value in metrics.items()
        if (match := _PIPE.fullmatch(name))
    )
    return _descending({pipe: value for _, value, pipe in found})


def _stalls(metrics: Mapping[str, float]) -> dict[str, float]:
    counted, sampled = (
        {
            match[1].replace("instructions", "instruction"): value
            for name, value in metrics.items()
            if (match := kind.fullmatch(name))
        }
        for kind in (_COUNTED_STALL, _SAMPLED_STALL)
    )
    cycles = counted or sampled
    total = sum(cycles.values())
    return _descending({why: 100 * value / total for why, value in cycles.items() if total and why != "selected"})
