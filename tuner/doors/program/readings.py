"""Which words of a recording are pointers, and into what. Only a replay can tell, so there may be several guesses."""

from collections.abc import Iterator, Mapping
from itertools import combinations, islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tuner.doors.program.address_space import Found
from tuner.doors.program.capture_folder import POINTERS
from tuner.doors.program.capture_format import Capture, Memory, contents, parameter_name
from tuner.doors.program.recording import Recording
from tuner.model.parameter import POINTER_BYTES
from tuner.model.relocation import POINTER, Pointers

_MOST_GUESSES_OF_ENDS = 8  # A wrong one may cost a new worker.
_MOST_REGIONS = 64  # Of one allocation. Each costs a launch or two.


class Reading(NamedTuple):
    """One guess. Its capture has only the allocations that its pointers reach."""

    capture: Capture
    pointers: dict[str, Pointers]  # As in pointers.npz.

    def write_pointers(self, folder: Path) -> None:
        np.savez(folder / POINTERS, allow_pickle=False, **self.pointers)

    def regions(self, memory: Memory, folder: Path) -> list[range]:
        """Its parts between the places that are pointed to, each of which may be another array. None has a pointer."""
        cuts = {0, memory.size}
        for name, table in sorted(self.pointers.items(), key=lambda item: item[1].size):
            if not memory.symbol and name.endswith(".before"):
                own = table[table["target"] == self.capture.allocations.index(memory)]
                offsets = np.unique(self._values(name, own, folder) - np.uint64(memory.address))
                if len(cuts) + offsets.size <= _MOST_REGIONS:
                    cuts.update(map(int, offsets))
        held = np.concatenate(
            [self.pointers.get(name, np.empty(0, POINTER))["offset"] for name in (memory.before, memory.after)]
        )
        edges = sorted(cuts)
        return [range(a, b) for a, b in pairwise(edges) if not np.any((held >= a) & (held < b))]

    def _values(self, name: str, table: Pointers, folder: Path) -> Any:
        given = _parameters(self.capture).get(name)
        data = contents(folder / name) if given is None else np.frombuffer(given, np.uint8)
        return data[: data.size - data.size % POINTER_BYTES].view(np.uint64)[table["offset"] // POINTER_BYTES]


def readings(recording: Recording) -> Iterator[Reading]:
    """The simplest first: most words in memory that look like pointers are numbers, or belong to other arrays."""
    everywhere = {name: found for name, found in recording.pointers.items() if found.size}
    direct = {name: found for name, found in everywhere.items() if not name.startswith("memory")}
    changed = {one for one in recording.capture.memory if one.kind == "inout"}
    for found in (direct, everywhere) if len(everywhere) > len(direct) else (direct,):
        reading = _reading(recording.capture, found)
        if not changed.issubset(reading.capture.memory):  # It has written where these pointers do not lead.
            continue
        yield reading
        ends = list(_possible_ends(recording.capture, found))
        choices = (some for count in range(1, len(ends) + 1) for some in combinations(ends, count))
        for chosen in islice(choices, _MOST_GUESSES_OF_ENDS):
            guess = {name: table.copy() if name.startswith("parameter") else table for name, table in found.items()}
            for name, index, start in chosen:
                guess[name]["start"][index] = start
            yield _reading(recording.capture, guess)


def _parameters(capture: Capture) -> dict[str, bytes]:
    return {f"{parameter_name(at)}.before": bytes.fromhex(text) for at, text in enumerate(capture.parameters)}


def _possible_ends(capture: Capture, pointers: Mapping[str, Found]) -> Iterator[tuple[str, int, int]]:
    """Where one allocation ends and the next starts, a pointer that follows one into the first may be its end.

    Each has its parameter, its place among that one's pointers, and the first allocation's start.
    """
    ends = {one.address: one.address + one.size for one in capture.allocations}
    previous = 0
    for name, data in _parameters(capture).items():
        for index, (offset, start) in enumerate(pointers[name].tolist() if name in pointers else ()):
            if int.from_bytes(data[offset : offset + POINTER_BYTES], "little") == start == ends.get(previous):
                yield name, index, previous
            previous = start


def _reading(capture: Capture, pointers: Mapping[str, Found]) -> Reading:
    """A pointer that the launch writes may lead to memory that was not recorded. It stays as it is."""
    reached = {int(start) for found in pointers.values() for start in np.unique(found["start"])}
    capture = capture.model_copy(
        update={"memory": tuple(m for m in capture.memory if m.symbol or m.address in reached)}
    )
    starts = np.array([one.address for one in capture.allocations], np.uint64)
    order = np.argsort(starts)
    tables = {}
    for name, found in pointers.items():
        known = found[np.isin(found["start"], starts)]
        tables[name] = np.empty(known.size, POINTER)
        tables[name]["offset"] = known["offset"]
        tables[name]["target"] = order[np.searchsorted(starts[order], known["start"])]
    return Reading(capture, tables)
