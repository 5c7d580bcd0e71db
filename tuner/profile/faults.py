"""Faults in a kernel's code or launch: where each is, and which knob ends it. Pure functions of counters."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from tuner.profile.metrics import Counters, Cure, FaultKind
from tuner.store.lines import NO_PLACE, SourceLine, total, worst_first

NOTABLE_CONFLICTS = 10  # Percent of shared-memory cycles.
_NOTABLE_SHARED_USE = 10  # Percent of its peak. With less, even the worst conflicts cost little.
_NOTABLE_EXCESS = 25  # Percent of the sectors. Rows that only start off a sector's edge waste 20%.
_NOTABLE_SECTORS_PER_NS = 0.5  # 16 GB/s, a twentieth of what the slowest GPU moves.
_FEW_LANES = 0.75  # Of those that the block gives a warp. Bounds checks and a sum's last steps leave more.
_NOTABLE_TAIL = 0.2  # Of the room for blocks in all waves.
LEAST_GAIN = 1.02  # A smaller one may be noise.


@dataclass(frozen=True)
class Fault:
    """A fault that one profile shows, and its line of source if it has one."""

    kind: FaultKind
    sentence: str  # Empty if there is no line to name, and the limit says all else.
    file: str = ""
    line: int = 0


@dataclass(frozen=True)
class Neighbour:
    """A variant that is one knob away."""

    setting: str
    speed_up: float
    counters: Counters


def faults(counters: Counters) -> list[Fault]:
    counted = _as_far_as_counted(counters)
    return [fault for rule in _RULES if (fault := rule(counted))]


def fault_sentences(counters: Counters) -> list[str]:
    cures, sentences = {cure.fault: cure for cure in counters.cures}, []
    for fault in faults(counters):
        sentences.append(fault.sentence)
        if cure := cures.get(fault.kind):
            gain = f"{cure.speed_up:.1f}x as fast" if cure.speed_up >= 1.5 else f"{cure.speed_up - 1:.0%} faster"
            sentences.append(f"{cure.setting} ends {'that' if fault.sentence else 'the conflicts'}, and is {gain}.")
    return list(filter(None, sentences))


def worst_lines(counters: Counters) -> list[SourceLine]:
    """Those that a fault names come first."""
    places = [(fault.file, fault.line) for fault in faults(counters) if fault.file]
    named = [line for place in places for line in counters.lines if (line.file, line.line) == place]
    return list(dict.fromkeys([*named, *worst_first(counters.lines)]))


def with_cures(counters: Counters, neighbours: Iterable[Neighbour]) -> Counters:
    """For each fault, the fastest neighbour that is known not to have it."""
    faster = sorted((one for one in neighbours if one.speed_up >= LEAST_GAIN), key=lambda one: -one.speed_up)
    cures = tuple(
        Cure(kind, cure.setting, cure.speed_up)
        for kind in kinds_of_fault(counters)
        if (cure := next((one for one in faster if _is_free_of(one.counters, kind)), None))
    )
    launches = tuple(replace(one, cures=cures) if one is counters.main_launch() else one for one in counters.launches)
    return replace(counters, cures=cures, launches=launches)


def kinds_of_fault(counters: Counters) -> list[FaultKind]:
    """Of the launch that stands for the call."""
    return [fault.kind for fault in faults(counters.main_launch())]


def _is_free_of(counters: Counters, kind: FaultKind) -> bool:
    evidence = {
        FaultKind.BANK_CONFLICTS: counters.bank_conflicts if counters.exact else None,
        FaultKind.UNCOALESCED: counters.sectors if counters.exact else None,
        FaultKind.SPILLS: counters.spill_bytes,
        FaultKind.DIVERGENCE: counters.active_lanes,
        FaultKind.LAST_WAVE: counters.waves,
    }
    return evidence[kind] is not None and kind not in kinds_of_fault(counters)


def _worst(lines: Sequence[SourceLine], cost: Callable[[SourceLine], int]) -> SourceLine | None:
    worst = max(lines, key=cost, default=None)
    return worst if worst and worst.file and cost(worst) else None


def _as_far_as_counted(counters: Counters) -> Counters:
    """With the totals of the accesses that were seen. Those are enough to find a line at fault."""
    if not counters.unseen:
        return counters
    seen = total([SourceLine(*NO_PLACE), *counters.lines])
    return replace(
        counters,
        shared_cycles=seen.wavefronts,
        ideal_shared_cycles=seen.ideal_wavefronts,
        bank_conflicts=seen.bank_conflicts,
        sectors=seen.sectors,
        ideal_sectors=seen.ideal_sectors,
    )


def _conflicts(counters: Counters) -> Fault | None:
    use = counters.shared_percent if counters.data_path_percent is None else counters.data_path_percent
    if (counters.conflict_percent or 0) < NOTABLE_CONFLICTS or (use is not None and use < _NOTABLE_SHARED_USE):
        return None
    if line := _worst(counters.lines, lambda line: line.bank_conflicts):
        return Fault(FaultKind.BANK_CONFLICTS, f"{line.place} takes {line.shared_cost}.", line.file, line.line)
    return Fault(FaultKind.BANK_CONFLICTS, "The counted accesses have bank conflicts." if counters.unseen else "")


def _uncoalesced(counters: Counters) -> Fault | None:
    time_ns = counters.duration_ns or counters.call_ns or 0
    if (excess := counters.excess_percent or 0) < _NOTABLE_EXCESS:
        return None
    if (counters.sectors or 0) < _NOTABLE_SECTORS_PER_NS * time_ns:
        return None
    if line := _worst(counters.lines, lambda line: line.excess_sectors):
        sentence = f"{line.place} is uncoalesced: it touches {line.global_cost}."
        return Fault(FaultKind.UNCOALESCED, sentence, line.file, line.line)
    which = "were counted" if counters.unseen else "it touches"
    return Fault(FaultKind.UNCOALESCED, f"Uncoalesced accesses waste {excess:.0f}% of the sectors that {which}.")


def _spills(counters: Counters) -> Fault | None:
    if not counters.spill_bytes:
        return None
    cause = f"Its {counters.registers:.0f} registers a thread are too few, so it" if counters.registers else "It"
    return Fault(FaultKind.SPILLS, f"{cause} spills {counters.spill_bytes:,.0f} bytes to local memory.")


def _divergence(counters: Counters) -> Fault | None:
    threads = counters.block_size or 32
    lanes = threads / math.ceil(threads / 32)
    if counters.active_lanes is None or counters.active_lanes >= _FEW_LANES * lanes:
        return None
    line = _worst(counters.lines, lambda line: line.idle_lanes)
    if line and line.active_lanes:
        sentence = f"{line.place} diverges: {line.active_lanes:.3g} of a warp's 32 lanes are active."
        return Fault(FaultKind.DIVERGENCE, sentence, line.file, line.line)
    return Fault(FaultKind.DIVERGENCE, f"It diverges: {counters.active_lanes:.3g} of a warp's 32 lanes are active.")


def _last_wave(counters: Counters) -> Fault | None:
    blocks, per_sm = counters.grid_size, counters.resident_blocks
    if not (blocks and per_sm and counters.waves) or not 1 <= counters.waves < 1 / _NOTABLE_TAIL:
        return None
    room = per_sm * max(round(blocks / counters.waves / per_sm), 1)  # ncu rounds the waves to two places.
    waves = math.ceil(blocks / room)
    if waves < 2 or 1 - blocks / (waves * room) < _NOTABLE_TAIL:
        return None
    last = blocks - (waves - 1) * room
    sentence = f"The last of its {waves} waves is partly filled: it has {last:,.0f} of the {room:,.0f} blocks that fit."
    return Fault(FaultKind.LAST_WAVE, sentence)


_RULES = (_conflicts, _uncoalesced, _spills, _divergence, _last_wave)
