"""Counters side by side, as text, with their differences from a baseline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tuner.compile.disassembly import GLOBAL, SHARED
from tuner.profile.diagnosis import PIPES, STALLS
from tuner.profile.metrics import Counters
from tuner.store.lines import Origin, names_in

UNSEEN_NOTE = "A memory space with unseen accesses has no totals. Its counted lines keep their figures."

_COUNT, _PERCENT, _FRACTION = "{:,.0f}", "{:.1f}%", "{:,.2f}"
_FROM = "These are from"
_UNSEEN = "Lines with unseen accesses"
_COUNTED = {"Global memory": GLOBAL, "Shared memory": SHARED}  # The groups that may be approximate, and their spaces.
_TOP = 3  # Of each launch's pipes and stalls.

# Label, attribute of Counters, format, and a divisor if there is one.
_GROUPS: dict[str, list[tuple[str, str, str] | tuple[str, str, str, float]]] = {
    "Against the ceilings": [
        ("Share of the ceiling", "share_percent", _PERCENT),
        ("Set by", "limit_name", "{}"),
    ],
    "Speed of light": [
        ("Duration under the profiler", "duration_ns", "{:,.2f} us", 1e3),
        ("Elapsed cycles", "elapsed_cycles", _COUNT),
        ("SM active cycles", "active_cycles", _COUNT),
        ("SM frequency", "sm_hz", "{:.2f} GHz", 1e9),
        ("DRAM frequency", "dram_hz", "{:.2f} GHz", 1e9),
        ("SM", "sm_percent", _PERCENT),
        ("Memory", "memory_percent", _PERCENT),
        ("L1", "l1_percent", _PERCENT),
        ("L2", "l2_percent", _PERCENT),
        ("DRAM", "dram_percent", _PERCENT),
    ],
    "Against a copy": [
        ("Time of a call", "call_ns", "{:,.2f} us", 1e3),
        ("Arrays moved", "bytes_per_second", "{:,.1f} GB/s", 1e9),
        ("A plain copy", "copy_bytes_per_second", "{:,.1f} GB/s", 1e9),
    ],
    "Memory": [
        ("DRAM traffic", "dram_bytes_per_second", "{:,.1f} GB/s", 1e9),
        ("L1 hit rate", "l1_hit_rate", _PERCENT),
        ("L2 hit rate", "l2_hit_rate", _PERCENT),
        ("Memory busy", "memory_busy", _PERCENT),
        ("Max bandwidth", "max_bandwidth", _PERCENT),
        ("Memory pipes busy", "memory_pipes_busy", _PERCENT),
    ],
    "Global memory": [
        ("Sectors", "sectors", _COUNT),
        ("Ideal sectors", "ideal_sectors", _COUNT),
    ],
    "Shared memory": [
        ("Shared loads", "shared_loads", _COUNT),
        ("Wavefronts", "wavefronts", _COUNT),
        ("Wavefronts a load", "wavefronts_per_load", _FRACTION),
        ("Wavefronts, of peak", "wavefronts_of_peak", _PERCENT),
        ("Bank conflicts", "bank_conflicts", _COUNT),
        ("Data path busy", "data_path_percent", _PERCENT),
        ("Cycles with a wavefront", "shared_percent", _PERCENT),
    ],
    "Instructions": [
        ("Executed instructions", "instructions", _COUNT),
        ("Issued instructions", "issued_instructions", _COUNT),
        ("Issue slots busy", "issue_percent", _PERCENT),
        ("Active lanes a warp", "active_lanes", "{:.1f}"),
    ],
    "Launch": [
        ("Grid size", "grid_size", _COUNT),
        ("Block size", "block_size", _COUNT),
        ("Threads", "threads", _COUNT),
        ("Waves", "waves", _FRACTION),
        ("Dynamic shared bytes", "dynamic_shared", _COUNT),
    ],
    "Compiled code": [
        ("Registers a thread", "registers", _COUNT),
        ("Spilled bytes, by the compiler", "spill_bytes", _COUNT),
        ("Static shared bytes", "static_shared", _COUNT),
    ],
    "Occupancy": [
        ("Theoretical occupancy", "theoretical_occupancy", _PERCENT),
        ("Achieved occupancy", "achieved_occupancy", _PERCENT),
        ("Theoretical warps an SM", "theoretical_warps", _COUNT),
        ("Achieved warps an SM", "achieved_warps", _FRACTION),
        ("Block limit: registers", "limit_registers", _COUNT),
        ("Block limit: shared memory", "limit_shared", _COUNT),
        ("Block limit: warps", "limit_warps", _COUNT),
        ("Block limit: SM", "limit_blocks", _COUNT),
        ("Limited by", "occupancy_limit", "{}"),
    ],
}


@dataclass(frozen=True)
class CounterRow:
    """One counter, across the variants that are compared."""

    group: str
    label: str
    texts: tuple[str, ...]
    differences: tuple[str, ...]  # Empty for the baseline, and where there is none to speak of.


def compare(launches: Sequence[Counters], baseline: int = 0) -> list[CounterRow]:
    """Leaves out the lines that no launch has. Where some were counted, each group ends with where it came from."""
    lines = []
    for group, label, form, values in _lines(launches):
        counted = group in _COUNTED and label not in (_FROM, _UNSEEN)
        marks = ("~" if counted and counters.approximate else "" for counters in launches)
        texts = tuple("n/a" if v is None else mark + form.format(v) for v, mark in zip(values, marks, strict=True))
        differences = tuple(
            "" if text == texts[baseline] else difference(value, values[baseline], form == _PERCENT)
            for text, value in zip(texts, values, strict=True)
        )
        if any(value is not None for value in values):
            lines.append(CounterRow(group, label, texts, differences))
    return lines


def difference(value: float | str | None, base: float | str | None, in_points: bool) -> str:
    if value is None or base is None or isinstance(value, str) or isinstance(base, str):
        return ""
    if in_points:
        return f"{value - base:+.1f} pt" if abs(value - base) >= 0.05 else ""
    if base == 0 or abs(value / base - 1) < 0.0005:
        return ""
    return f"{value / base:,.1f}x" if value / base >= 2 else f"{value / base - 1:+.1%}"


def _origin(counters: Counters, attributes: Sequence[str]) -> str | None:
    return next((counters.origin_of(name) for name in attributes if getattr(counters, name) is not None), None)


def _unseen_lines(counters: Counters, space: str) -> str | None:
    """As text, since its difference from another launch's means nothing."""
    count = sum(space in names_in(line.unseen_spaces) for line in counters.lines)
    return str(count) if count else None


def _lines(launches: Sequence[Counters]) -> Iterator[tuple[str, str, str, Sequence[float | str | None]]]:
    for group, lines in _GROUPS.items():
        for label, attribute, form, *divisor in lines:
            values = [getattr(counters, attribute) for counters in launches]
            values = [
                value.replace(" and shared memory", ", shared") if isinstance(value, str) else value for value in values
            ]
            yield group, label, form, [value / divisor[0] if divisor and value else value for value in values]
        if group in _COUNTED:
            yield group, _UNSEEN, "{}", [_unseen_lines(counters, _COUNTED[group]) for counters in launches]
        if any(counters.origin is Origin.COUNTING for counters in launches):
            yield group, _FROM, "{}", [_origin(counters, [line[1] for line in lines]) for counters in launches]
    for group, words, shares in (
        ("Pipes busy", PIPES, [counters.pipes for counters in launches]),
        ("Warps wait for", STALLS, [counters.stalls for counters in launches]),
    ):
        for name in {name: None for share in shares for name in list(share)[:_TOP] if share[name] >= 1}:
            plain = words.get(name, name)
            label = plain.capitalize() if name in plain else f"{plain.capitalize()} ({name})"
            yield group, label, _PERCENT, [share.get(name) for share in shares]
    for name in {name: None for counters in launches for name in counters.others}:
        values = [counters.others.get(name) for counters in launches]
        yield "Other metrics", name, _FRACTION if any(value and value % 1 for value in values) else _COUNT, values
