"""What limits a launch, and what is wrong with it. Pure functions of counters."""

from collections.abc import Sequence
from dataclasses import dataclass

from tuner.profile.faults import NOTABLE_CONFLICTS, fault_sentences
from tuner.profile.metrics import Counters, UnseenAccess
from tuner.profile.share import Limit
from tuner.store.lines import Origin, SourceLine

_SATURATED = 80  # Percent of a unit's peak.
_IDLE = 50  # Percent. With no unit as busy as this, a kernel mostly waits.
_LOW_OCCUPANCY = 34  # Percent. With a third of the warps or fewer, latency is hard to hide.
_MOST_PLACES = 3  # Named for each kind of unseen access. The JSON has all.

_NO_TIME = "Without counters, a launch has no time of its own."
_BANDWIDTH = "memory bandwidth"  # With no counters, a plain copy's speed stands for its peak.

PIPES = {
    "alu": "logic and integer",
    "fma": "multiply-add",
    "fmaheavy": "integer multiply",
    "fp16": "half-precision",
    "fp64": "double-precision",
    "lsu": "load and store",
    "tensor": "tensor",
    "shared": "tensor and double-precision",  # ncu's name has nothing to do with shared memory.
    "tex": "texture",
    "xu": "special-function",
    "adu": "indexed constant and branch",
    "uniform": "uniform",
}
STALLS = {
    "barrier": "a barrier",
    "branch_resolving": "a branch",
    "dispatch_stall": "dispatch",
    "drain": "its stores to drain",
    "imc_miss": "constant memory",
    "lg_throttle": "the global-memory queue",
    "long_scoreboard": "global memory",
    "math_pipe_throttle": "a busy pipe",
    "membar": "a memory fence",
    "mio_throttle": "the shared-memory queue",
    "no_instruction": "an instruction fetch",
    "not_selected": "the scheduler",
    "short_scoreboard": "shared memory",
    "tex_throttle": "the texture queue",
    "wait": "an earlier result",
}


@dataclass(frozen=True)
class Bound:
    """A unit of the GPU that may limit a kernel, and how busy it is."""

    unit: str
    percent: float  # Of that unit's peak.


def busiest(counters: Counters) -> Bound | None:
    """The unit nearest its peak. A speed-of-light total counts only if none of its known parts explains it."""
    parts = {
        "the shared-memory and L1 data path": counters.data_path_percent,
        "device memory": counters.dram_percent,
        "the L2 cache": counters.l2_percent,
        **{f"the {PIPES.get(pipe, pipe)} pipe": percent for pipe, percent in counters.pipes.items()},
        "instruction issue": counters.issue_percent,
        "shared memory": counters.shared_percent,
        _BANDWIDTH: counters.copy_percent,
    }
    totals = {"the SM": counters.sm_percent, "the memory system": counters.memory_percent}
    if counters.memory_percent is None and counters.data_path_percent is None:
        totals["the L1 cache"] = counters.l1_percent  # A last resort: it is of the SMs' active cycles, not the launch.
    ranked = [
        (percent - handicap, Bound(unit, percent))
        for units, handicap in ((parts, 0), (totals, 3))
        for unit, percent in units.items()
        if percent is not None
    ]
    return max(ranked, key=lambda item: item[0])[1] if ranked else None


def diagnose(counters: Counters) -> str:
    """Of a call with several launches, that of its main one."""
    main = counters.main_launch()
    sentences = [_limit(main), share_sentence(main), *fault_sentences(main), *_unseen_sentences(main.unseen)]
    return " ".join(filter(None, sentences))


def _unseen_sentences(unseen: Sequence[UnseenAccess]) -> list[str]:
    places = dict[str, list[str]]()
    for access in unseen:
        places.setdefault(access.instruction, []).append(SourceLine(access.file, access.line).place)
    kinds = []
    for instruction, own in places.items():
        more = f" and {len(own) - _MOST_PLACES} more" if own[_MOST_PLACES:] else ""
        kinds.append(f"{instruction} ({', '.join(own[:_MOST_PLACES])}{more})")
    return [f"Counting cannot see the accesses of {', '.join(kinds)}."] if kinds else []


def _limit_with_unseen(counters: Counters) -> str:
    """Only a unit that the counted accesses alone keep busy is known to be a limit."""
    bound = busiest(counters)
    if bound and bound.unit == _BANDWIDTH and bound.percent >= _SATURATED:
        return f"Bound by {bound.unit}, at {bound.percent:.0f}% of a plain copy's."
    return f"Only counters can show what limits it{_why_idle(counters)}."


def _limit(counters: Counters) -> str:
    if counters.unseen and counters.call_ns is not None:
        return _limit_with_unseen(counters)
    if counters.unseen:
        return _NO_TIME
    bound, conflicts = busiest(counters), counters.conflict_percent
    paths = (counters.data_path_percent, counters.l1_percent, counters.shared_percent)
    shared_path = next((percent for percent in paths if percent is not None), None)
    about = "" if counters.exact else "about "
    saturated = bound is not None and bound.percent >= _SATURATED
    notable = conflicts is not None and conflicts >= NOTABLE_CONFLICTS
    if notable and (shared_path is None or shared_path >= (_SATURATED if saturated else _SATURATED / 2)):
        per_load = counters.wavefronts_per_load or 1
        cost = f"conflicts cost {about}{conflicts:.0f}% of shared-memory cycles."
        return f"{per_load:.1f} wavefronts a shared load: bank {cost}" if per_load >= 1.05 else f"Bank {cost}"
    if bound is None and counters.origin is Origin.COUNTING:
        return _NO_TIME
    if bound is None:
        return "Too few counters were collected to say what limits it."
    if (counters.share_percent or 0) >= _SATURATED and counters.limit != Limit.LAUNCH:
        return _with_conflicts(f"Bound by {counters.limit_name}", counters)  # The share's sentence has the figure.
    if not saturated and counters.origin is Origin.COUNTING and counters.sectors is None:
        return f"Its accesses were not counted, so only counters can show what limits it{_why_idle(counters)}."
    if not saturated and counters.origin is Origin.COUNTING:
        return f"Memory is at most {bound.percent:.0f}% busy{_why_idle(counters)}. Only counters show the pipes."
    if not saturated:
        return f"Nothing measured is over {bound.percent:.0f}% busy{_why_idle(counters)}."
    peak = "a plain copy's" if bound.unit == _BANDWIDTH else "its peak"
    return _with_conflicts(f"Bound by {bound.unit}, at {bound.percent:.0f}% of {peak}", counters)


def _with_conflicts(sentence: str, counters: Counters) -> str:
    conflicts = counters.conflict_percent
    if conflicts is not None and conflicts >= NOTABLE_CONFLICTS:
        about = "" if counters.exact else "about "
        return f"{sentence}, which hides bank conflicts on {about}{conflicts:.0f}% of shared-memory cycles."
    free = counters.shared_loads and conflicts == 0 and counters.exact
    return f"{sentence}, with no bank conflicts." if free else f"{sentence}."


def _why_idle(counters: Counters) -> str:
    achieved, theoretical = counters.achieved_occupancy, counters.theoretical_occupancy
    if counters.waves is not None and counters.waves < 0.8:
        return f": the grid fills only {counters.waves:.0%} of the GPU's room for blocks"
    waits = [
        f"warps spend {percent:.0f}% of their time waiting for {STALLS.get(why, why)}"
        for why, percent in counters.stalls.items()
        if why != "not_selected"  # A warp that is ready is no cause.
    ][:1]
    if theoretical is not None and theoretical < _LOW_OCCUPANCY:
        limit = f" by {counters.occupancy_limit}" if counters.occupancy_limit else ""
        waits.insert(0, f"occupancy is held to {theoretical:.0f}%{limit}")
    elif achieved is not None and theoretical and achieved < theoretical / 2:
        waits.insert(0, f"occupancy reaches {achieved:.0f}% of a possible {theoretical:.0f}%")
    return f": {', and '.join(waits)}" if waits else ""


def describe_line(line: SourceLine, counters: Counters) -> str:
    """Its figures in words. It is one of the lines of `counters`."""
    parts = [line.shared_cost] if line.shared_access else []
    parts += [line.global_cost] if line.global_access else []
    parts += [f"{line.unseen} not counted"] if line.unseen else []
    if line.active_lanes and line.active_lanes < 31.5:
        parts.append(f"{line.active_lanes:.3g} active lanes")
    if share := round(100 * line.stall_samples / max(sum(one.stall_samples for one in counters.lines), 1)):
        reason = f", most for {STALLS.get(line.stall, line.stall)}" if line.stall else ""
        parts.append(f"{share}% of the stalls{reason}")
    return "; ".join(parts)


def share_sentence(counters: Counters) -> str:
    """How near the whole call is to the ceiling that binds it. Empty where that is not known."""
    share = counters.share_of_ceiling
    if not share:
        return ""
    gain = f"{1 / share:,.{2 if share > 0.8 else 1}f}"
    left = "nothing is left" if gain == "1.00" else f"at most {gain}x is left"
    percent = f"{share:.0%}" if share >= 0.01 else "under 1%"
    if counters.limit == Limit.LAUNCH and 100 * share >= _IDLE:
        return f"Launch cost limits it, since an empty launch takes {percent} of its time: {left}."
    sentence = f"It reaches {percent} of {counters.limit_name}'s ceiling: {left}."
    if counters.limit == Limit.LAUNCH:
        sentence = f"Its work needs less time than an empty launch, which takes {percent} of its time: {left}."
    bound = busiest(counters.main_launch())
    if max(100 * share, bound.percent if bound else 0) >= _IDLE:
        return sentence
    if counters.origin is Origin.COUNTING:
        return f"{sentence} Latency limits it, or a unit that only counters show."
    return f"{sentence} No unit is half busy, so latency limits it."


def verdict(counters: Counters) -> str:
    """The diagnosis, and how much is left: by the share of the ceiling, or else by the busiest unit's peak."""
    if counters.launches:
        main, which = counters.main_launch(), "longest" if counters.origin is Origin.COUNTERS else "busiest"
        return f"The {which} of its {len(counters.launches)} launches is {main.name}. {verdict(main)}"
    if counters.share_of_ceiling or counters.unseen:  # The diagnosis says it, or no unit's whole load is known.
        return diagnose(counters)
    limit, bound, faults = _limit(counters), busiest(counters), fault_sentences(counters)
    if bound is None or bound.percent <= 0 or bound.unit == _BANDWIDTH:  # A kernel may beat a copy.
        return " ".join([limit, *faults])
    gain = max(100 / bound.percent - 1, 0)
    most = f"{gain:.1%} faster" if gain < 1 else f"{1 + gain:,.1f} times as fast"
    unit = "that unit" if bound.unit in limit else f"{bound.unit}, now {bound.percent:.0f}% busy"
    return " ".join([limit, f"With the same work for {unit}, it could be at most {most}.", *faults])
