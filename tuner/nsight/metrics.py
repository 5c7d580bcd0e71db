"""The counters we ask Nsight Compute for, and what they come to."""

from collections.abc import Mapping
from dataclasses import dataclass

SECTIONS = ("SpeedOfLight", "LaunchStats", "Occupancy")

_FROM_SECTIONS = {
    "duration_ns": "gpu__time_duration.sum",
    "achieved_occupancy": "sm__warps_active.avg.pct_of_peak_sustained_active",
    "theoretical_occupancy": "sm__maximum_warps_per_active_cycle_pct",
    "sm_percent": "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    "memory_percent": "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed",
    "l1_percent": "l1tex__throughput.avg.pct_of_peak_sustained_active",
    "l2_percent": "lts__throughput.avg.pct_of_peak_sustained_elapsed",
    "dram_percent": "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
}
_ASKED_FOR = {
    "shared_loads": "smsp__inst_executed_op_shared_ld.sum",
    "wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum",
    "hardware_conflicts": "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum",
}
# Their difference is exact. The hardware's counter also counts clashes with global traffic.
_ACTUAL, _IDEAL = "memory_l1_wavefronts_shared", "memory_l1_wavefronts_shared_ideal"

METRICS = (*_ASKED_FOR.values(), _ACTUAL, _IDEAL)
KEPT = (*_FROM_SECTIONS.values(), *METRICS)


@dataclass(frozen=True)
class Counters:
    """None where Nsight Compute did not collect it. Occupancies and speed of light are percentages."""

    name: str
    duration_ns: float | None
    shared_loads: float | None
    wavefronts: float | None
    bank_conflicts: float | None
    hardware_conflicts: float | None
    achieved_occupancy: float | None
    theoretical_occupancy: float | None
    sm_percent: float | None
    memory_percent: float | None
    l1_percent: float | None
    l2_percent: float | None
    dram_percent: float | None

    @classmethod
    def of(cls, name: str, metrics: Mapping[str, float]) -> "Counters":
        values = {field: metrics.get(metric) for field, metric in (_FROM_SECTIONS | _ASKED_FOR).items()}
        exact = _ACTUAL in metrics and _IDEAL in metrics
        conflicts = metrics[_ACTUAL] - metrics[_IDEAL] if exact else values["hardware_conflicts"]
        return cls(name, bank_conflicts=conflicts, **values)

    @property
    def wavefronts_per_load(self) -> float | None:
        return self.wavefronts / self.shared_loads if self.wavefronts and self.shared_loads else None


def _cell(value: float | None, form: str) -> str:
    return "n/a" if value is None else form.format(value)


def rows(counters: Counters) -> dict[str, str]:
    """One variant's column of a comparison, as text."""
    count, percent = "{:,.0f}", "{:.1f}%"
    return {
        "Duration under the profiler": _cell(counters.duration_ns and counters.duration_ns / 1e3, "{:,.1f} us"),
        "Shared loads": _cell(counters.shared_loads, count),
        "Wavefronts": _cell(counters.wavefronts, count),
        "Wavefronts a load": _cell(counters.wavefronts_per_load, "{:.2f}"),
        "Bank conflicts": _cell(counters.bank_conflicts, count),
        "Achieved occupancy": _cell(counters.achieved_occupancy, percent),
        "Theoretical occupancy": _cell(counters.theoretical_occupancy, percent),
        "Speed of light: SM": _cell(counters.sm_percent, percent),
        "Speed of light: memory": _cell(counters.memory_percent, percent),
        "Speed of light: L1": _cell(counters.l1_percent, percent),
        "Speed of light: L2": _cell(counters.l2_percent, percent),
        "Speed of light: DRAM": _cell(counters.dram_percent, percent),
    }
