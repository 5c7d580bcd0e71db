"""Calls: the launches whose outputs are compared together."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tuner.doors.program import names
from tuner.doors.program.description import Description
from tuner.doors.program.tuning.trace import ANY_MEMORY, Copy, Event
from tuner.model.parameter import POINTER_BYTES

_LONGEST_CHAIN = 16  # Launches. A reduction has a handful.

Place = tuple[int, int]  # A call's process, and its number there.


class CallRule(NamedTuple):
    """Which launches make up a call."""

    functions: frozenset[str]  # As `function_of` names them. Each of their launches belongs to a call.
    chained: bool = False  # A call goes on through the launches that work on its memory, as a reduction's do.


class Allocation(NamedTuple):
    """One that a call's parameters point into."""

    start: int
    size: int


def function_of(symbol: str) -> str:
    """The same for all instantiations of a template, since a knob may choose among them."""
    return names.full_name(symbol).partition("<")[0]


def launch_shape(launch: Description) -> tuple[object, ...]:
    """The same in every copy of the tree, which a static kernel's symbol is not."""
    return names.full_name(launch.symbol), launch.grid, launch.block, launch.shared_bytes, launch.cluster


def without_addresses(launch: Description, modulus: int = 2**64) -> tuple[bytes, ...]:
    """Its parameters, with each pointer as its offset in its allocation."""
    parameters = list(map(bytearray, launch.parameters))
    for index, offset, start, _ in launch.pointers:
        word = slice(offset, offset + POINTER_BYTES)
        inside = int.from_bytes(parameters[index][word], "little") - start
        parameters[index][word] = (inside % modulus).to_bytes(POINTER_BYTES, "little")
    return tuple(map(bytes, parameters))


@dataclass(frozen=True, eq=False)
class Call:
    """One launch, or a chain of them with no copy between."""

    process: int
    number: int  # Among that process's calls. The same call has the same two numbers in every variant's run.
    launches: tuple[Description, ...]
    occurrence: int  # Which launch of its symbol the first one is, from 1.
    position: int  # Of that launch among the process's events.

    @property
    def place(self) -> Place:
        return self.process, self.number

    @property
    def shape(self) -> tuple[object, ...]:
        return tuple(map(launch_shape, self.launches))

    @cached_property
    def allocations(self) -> list[Allocation]:
        """In the order in which its parameters first name them."""
        words = (word for launch in self.launches for word in launch.pointers)
        return list(dict.fromkeys(Allocation(word.start, word.size) for word in words))

    @property
    def threads(self) -> int:
        return sum(math.prod(launch.grid) * math.prod(launch.block) for launch in self.launches)

    def __str__(self) -> str:
        first = self.launches[0]
        return f"launch {self.occurrence:,} of {names.short_name(first.symbol)}, with the grid {_extents(first.grid)}"


def _extents(extents: Sequence[int]) -> str:
    return "x".join(map(str, extents)).removesuffix("x1").removesuffix("x1")


def calls_in(events: Iterable[Event], rule: CallRule, process: int) -> Iterator[Call]:
    """Each as soon as it is known to have ended."""
    seen, chain = Counter[str](), list[Description]()
    number = occurrence = start = 0
    for position, event in enumerate(events):
        if chain and not _goes_on(chain, event):
            yield Call(process, number, tuple(chain), occurrence, start)
            number, chain = number + 1, []
        if isinstance(event, Copy) or event.in_graph:
            continue
        seen[event.symbol] += 1
        if chain:
            chain.append(event)
        elif function_of(event.symbol) in rule.functions:
            chain, occurrence, start = [event], seen[event.symbol], position
            if not rule.chained:
                yield Call(process, number, (event,), occurrence, start)
                number, chain = number + 1, []
    if chain:
        yield Call(process, number, tuple(chain), occurrence, start)


def _goes_on(chain: Sequence[Description], event: Event) -> bool:
    """A launch like the first begins the next call."""
    first = chain[0]
    if isinstance(event, Copy) or event.in_graph or event.module != first.module or len(chain) == _LONGEST_CHAIN:
        return False
    if (event.symbol, event.grid, event.pointers) == (first.symbol, first.grid, first.pointers):
        return False
    return not {word.start for launch in chain for word in launch.pointers}.isdisjoint(w.start for w in event.pointers)


def read_elsewhere(events: Sequence[Event], calls: Collection[Call]) -> set[int]:
    """The allocations of one process that copies read, or other launches get. It may have ANY_MEMORY."""
    in_calls = {at for call in calls for at in range(call.position, call.position + len(call.launches))}
    outside = {event for at, event in enumerate(events) if at not in in_calls}
    found = {event.source for event in outside if isinstance(event, Copy)}
    return found | {word.start for event in outside if not isinstance(event, Copy) for word in event.pointers}


def passed_along(call: Call, calls: Collection[Call], elsewhere: set[int]) -> set[int]:
    """The allocations that several of its launches get, and that nothing else reads: partial sums, for one."""
    kinds = {other.launches for other in calls}
    taken_once = {start for launches in kinds for start, count in _takers(launches).items() if count == 1}
    return set() if ANY_MEMORY in elsewhere else _takers(call.launches).keys() - taken_once - elsewhere


def _takers(launches: Iterable[Description]) -> Counter[int]:
    """By allocation, how many of them get it."""
    return Counter(start for launch in launches for start in {word.start for word in launch.pointers})
