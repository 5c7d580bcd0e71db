"""A profile's figures by line of source."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from enum import StrEnum
from typing import Any

from tuner.errors import shorten

MIXED = "access"  # What a line does that has several kinds of them.
NO_PLACE = ("", 0)  # For code that belongs to no line of the kernel's, or to one that is not kept.
_LEAST_SHARE = 0.01  # Of the stalls or the idle lanes. A line with less is kept only if it touches memory.
CONTEXT_LINES = 2  # Lines that are kept on each side of one with figures.
_LONGEST_TEXT = 300  # Generated code may have a whole table on a line.


class Origin(StrEnum):
    """What gave a profile."""

    COUNTERS = "counters"  # The hardware's, through Nsight Compute.
    COUNTING = "counting"  # An instrumented copy of the variant.


@dataclass(frozen=True)
class SourceLine:
    """One line in one launch. A request is one instruction of one warp. With no figures, it is there to be read."""

    file: str
    line: int
    text: str = ""
    launch: int = 0
    shared_access: str = ""  # load, store, atomic, copy or MIXED.
    shared_requests: int = 0
    wavefronts: int = 0
    ideal_wavefronts: int = 0
    global_access: str = ""
    global_requests: int = 0
    sectors: int = 0
    ideal_sectors: int = 0
    request_lanes: int = 0  # The active lanes of all those requests.
    instructions: int = 0  # Of all kinds. Counting has them in PTX, so they only weigh the lanes.
    instruction_lanes: int = 0
    stall_samples: int = 0
    stall: str = ""  # The commonest reason among them.
    exact: bool = True  # If not, some of its accesses could not be counted as the GPU makes them.
    unseen: str = ""  # The instructions that ran here and are in none of its figures, such as "mbarrier, tex".
    unseen_spaces: str = ""  # What those may touch: global, shared or tensor memory. It is a list like that.

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.file else "other code"

    @property
    def touches_memory(self) -> bool:
        return bool(self.shared_access or self.global_access or self.unseen)

    @property
    def bank_conflicts(self) -> int:
        return max(self.wavefronts - self.ideal_wavefronts, 0)

    @property
    def excess_sectors(self) -> int:
        return max(self.sectors - self.ideal_sectors, 0)

    @property
    def waste(self) -> int:
        return self.bank_conflicts + self.excess_sectors

    @property
    def active_lanes(self) -> float | None:
        return self.instruction_lanes / self.instructions if self.instructions else None

    @property
    def idle_lanes(self) -> int:
        return 32 * self.instructions - self.instruction_lanes

    @property
    def memory_work(self) -> int:
        """Either takes the L1 about a cycle."""
        return self.wavefronts + self.sectors

    @property
    def shared_cost(self) -> str:
        return self._cost(
            "wavefronts", self.shared_access, self.shared_requests, self.wavefronts, self.ideal_wavefronts
        )

    @property
    def global_cost(self) -> str:
        return self._cost("sectors", self.global_access, self.global_requests, self.sectors, self.ideal_sectors)

    def _cost(self, unit: str, access: str, requests: int, actual: int, ideal: int) -> str:
        about = "" if self.exact else "about "
        if not actual:
            return f"{unit} that cannot be counted"
        if not requests:
            return f"{about}{actual / max(ideal, 1):.3g} times the {unit} that it needs"
        each, least = (f"{round(count / requests, 1):g}" for count in (actual, ideal))
        cost = f"{about}{each} {unit[:-1] if each == '1' else unit} {'an' if access[0] == 'a' else 'a'} {access}"
        return cost if least == each or (least, unit) == ("1", "wavefronts") else f"{cost}, where {least} would do"

    def stated(self) -> dict[str, object]:
        """As it is stored."""
        return {one.name: value for one in fields(self) if (value := getattr(self, one.name)) != one.default}


_SUMMED = [one.name for one in fields(SourceLine) if one.type is int and one.name not in ("line", "launch")]


def read_lines(stored: Iterable[Mapping[str, Any]]) -> tuple[SourceLine, ...]:
    return tuple(SourceLine(**one) for one in stored)


def names_in(listed: str) -> list[str]:
    """Those of a line's `unseen` or `unseen_spaces`."""
    return listed.split(", ") if listed else []


def _union(lists: Iterable[str]) -> str:
    return ", ".join(sorted({name for listed in lists for name in names_in(listed)}))


def total(lines: Sequence[SourceLine]) -> SourceLine:
    """Under the place of the first."""

    def access(kinds: Iterable[str]) -> str:
        distinct = set(filter(None, kinds))
        return MIXED if len(distinct) > 1 else "".join(distinct)

    sums: dict[str, Any] = {name: sum(getattr(one, name) for one in lines) for name in _SUMMED}
    return replace(
        lines[0],
        **sums,
        shared_access=access(one.shared_access for one in lines),
        global_access=access(one.global_access for one in lines),
        stall=max(lines, key=lambda one: one.stall_samples).stall,
        exact=all(one.exact for one in lines),
        unseen=_union(one.unseen for one in lines),
        unseen_spaces=_union(one.unseen_spaces for one in lines),
    )


def by_line(parts: Iterable[SourceLine]) -> list[SourceLine]:
    """One for each place, in the order of the source."""
    places = dict[tuple[str, int], list[SourceLine]]()
    for part in parts:
        places.setdefault((part.file, part.line), []).append(part)
    return [total(places[place]) for place in sorted(places)]


def worst_first(lines: Iterable[SourceLine]) -> list[SourceLine]:
    """Those with figures: by what they waste, and then by their stalls and their work for memory."""
    own = (line for line in lines if line.file and (line.touches_memory or line.stall_samples))
    return sorted(own, key=lambda line: (line.waste, line.stall_samples, line.memory_work), reverse=True)


def numbered(source: str) -> dict[int, str]:
    """Its lines, as the compiler numbers them."""
    lines, number = {}, 1
    for text in source.split("\n"):
        if directive := re.fullmatch(r"\s*#\s*line\s+(\d{1,9})\s*", text):
            number = int(directive[1])
        else:
            lines[number], number = text, number + 1
    return lines


def with_text(
    parts: Iterable[SourceLine], sources: Mapping[str, Mapping[int, str]], launch: int = 0
) -> list[SourceLine]:
    """The lines that matter, with those round them. `sources` has each file's lines."""
    lines = by_line(parts)
    every = total([SourceLine(*NO_PLACE), *lines])

    def matters(line: SourceLine) -> bool:
        stalls = line.stall_samples > _LEAST_SHARE * every.stall_samples
        return line.touches_memory or stalls or line.idle_lanes > _LEAST_SHARE * every.instruction_lanes

    kept = by_line(line if matters(line) else replace(line, file="", line=0) for line in lines)
    found = {(one.file, one.line): one for one in kept}
    for file, line in list(found):
        for near in range(line - CONTEXT_LINES, line + CONTEXT_LINES + 1):
            if (text := sources.get(file, {}).get(near)) is not None:
                text = shorten(text.rstrip(), _LONGEST_TEXT)
                found[file, near] = replace(found.get((file, near), SourceLine(file, near)), text=text)
    return [replace(found[place], launch=launch) for place in sorted(found)]
