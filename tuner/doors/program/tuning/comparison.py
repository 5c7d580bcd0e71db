"""How a variant's memory is held against the original's: which arrays count, and within what tolerance."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tuner.compile.cpp.parameters import parameter_names
from tuner.doors.program import names
from tuner.doors.program.capture_format import Capture, Memory, contents
from tuner.doors.program.tuning.calls import Call
from tuner.errors import BadInput
from tuner.model.elements import ELEMENT_TYPES
from tuner.model.numbers import Number
from tuner.model.parameter import POINTER_BYTES
from tuner.model.tolerance import is_close, usual_tolerance

_FLOATS = {"double": "double", "float": "float", "__half": "half", "__nv_bfloat16": "bfloat16"}
_POINTER_TO_FLOATS = re.compile(rf"({'|'.join(_FLOATS)})[234]?( volatile)?\*( restrict)?")
_CHUNK = 2**22  # Numbers.
_MOST_SAMPLED = 2**18
_MOST_HIDDEN = 0.01  # The share of a launch's changes that a tolerance may take for no change.


@dataclass(frozen=True)
class Comparison:
    """What the user has said of it."""

    exact: bool = False  # To the bit, wherever the original's own replay is.
    tolerance: float | None = None  # Relative to each number, plus as much of the array's typical size.
    only: tuple[str, ...] = ()  # The parameters, by name or by number, and the variables whose memory counts.
    files: Mapping[str, str] = field(default_factory=dict)  # The sources that have the parameters' names.

    def __post_init__(self) -> None:
        if self.tolerance is not None and not (isinstance(self.tolerance, int | float) and 0 <= self.tolerance < 1):
            raise BadInput(f"--tolerance is a share from 0 to below 1, such as 1e-4, not {self.tolerance!r}.")

    def check_names(self, calls: Collection[Call], variables: Collection[str]) -> None:
        known = [*dict.fromkeys(name for call in calls for name, _ in self._named(call)), *variables]
        if unknown := [name for name in self.only if name not in known]:
            raise BadInput(f"--compare: the kernel has no array {unknown[0][:80]!r}. It has {', '.join(known)}.")

    def names_all_in(self, calls: Collection[Call]) -> bool:
        return {name for call in calls for name, _ in self._named(call)}.issuperset(self.only)

    def _named(self, call: Call) -> Iterator[tuple[str, int]]:
        """Each pointer's names, with its allocation. The numbers are those of the first launch's parameters."""
        for launch in call.launches:
            own = parameter_names(self.files.values(), names.function_name(launch.symbol), len(launch.parameters))
            for word in launch.pointers:
                yield from [(own[word.parameter], word.start)] if own else []
                yield from [(str(word.parameter + 1), word.start)] if launch is call.launches[0] else []

    def labels(self, call: Call, capture: Capture) -> dict[str, str]:
        """For messages, what the source calls each memory. One that several parameters point into has the first."""
        found = {one.name: names.variable_name(one.symbol) for one in capture.memory if one.symbol}
        for name, start in self._named(call):
            if memory := memory_at(capture, start):
                found.setdefault(memory.name, f"parameter_{name}" if name.isdigit() else name)
        times = Counter(found.values())
        return {memory: name for memory, name in found.items() if times[name] == 1}

    def left_out(self, call: Call, capture: Capture) -> set[str]:
        """The memory that the call writes and the user has not named. If it writes none that is named, none."""
        written = {one.name for one in capture.memory if one.kind != "input"}
        named = self._named_memory(call, capture) & written
        return written - named if named else set()

    def _named_memory(self, call: Call, capture: Capture) -> set[str]:
        starts = [start for name, start in self._named(call) if name in self.only] if self.only else []
        named = {one.name for start in starts if (one := memory_at(capture, start))}
        return named | {
            one.name for one in capture.memory if one.symbol and names.variable_name(one.symbol) in self.only
        }

    def check_written(self, recorded: Collection[tuple[Call, Capture]]) -> None:
        named = ((capture, self._named_memory(call, capture)) for call, capture in recorded)
        if self.only and not any(one.kind != "input" and one.name in own for c, own in named for one in c.memory):
            raise BadInput(f"--compare: the kernel does not write {' or '.join(self.only)}. Parameters count from 1.")

    def lenience(self, call: Call, capture: Capture, folder: Path) -> dict[str, dict[str, Any]]:
        """What the user allows, for an original whose own replay differs. The values update each Memory."""
        found: dict[str, dict[str, Any]] = {name: {"compared": False} for name in self.left_out(call, capture)}
        return found if self.tolerance is None else self.tolerances(call, capture, folder) | found

    def tolerances(self, call: Call, capture: Capture, folder: Path) -> dict[str, dict[str, Any]]:
        """For the arrays of floats that it writes, since a variant may add them up in another order."""
        found = dict[str, dict[str, Any]]()
        types = _float_types(call, capture)
        for memory in (one for one in capture.memory if one.kind != "input" and one.compared):
            if self.tolerance is None and (self.exact or memory.rtol):
                continue
            name = memory.type if memory.rtol else types.get(memory.name, None if self.tolerance is None else "float")
            if name is None or memory.size % (number := ELEMENT_TYPES[name].number).size:
                continue
            rtol, share = usual_tolerance(number) if self.tolerance is None else (self.tolerance, self.tolerance)
            before, after = _changes(memory, number, folder)
            sizes = abs(after[np.isfinite(after) & (after != 0)])
            atol = max(share, number.epsilon) * float(np.quantile(sizes, 0.75)) if sizes.size else 0.0
            hides_the_work = before.size and np.mean(is_close(before, after, rtol, atol)) > _MOST_HIDDEN
            if math.isfinite(atol) and (self.tolerance is not None or not hides_the_work):
                found[memory.name] = {"type": name, "rtol": rtol, "atol": atol}
        return found


def memory_at(capture: Capture, address: int) -> Memory | None:
    return next((one for one in capture.allocations if one.address <= address < one.address + one.size), None)


def _float_types(call: Call, capture: Capture) -> dict[str, str | None]:
    """By memory. It is None where the kernel may write anything else there, as in a pool of many arrays."""
    found = dict[str, str | None]()
    for launch in call.launches:
        types = names.parameter_types(launch.symbol)
        for word in launch.pointers:
            is_known = len(types) == len(launch.parameters) and len(launch.parameters[word.parameter]) == POINTER_BYTES
            spelt = types[word.parameter] if is_known else ""
            if (memory := memory_at(capture, word.start)) and not re.search(r"const( volatile)?\*( restrict)?$", spelt):
                match = _POINTER_TO_FLOATS.fullmatch(spelt)
                own = _FLOATS[match[1]] if match else None
                found[memory.name] = own if found.get(memory.name, own) == own else None
    return found


def _changes(memory: Memory, number: Number, folder: Path) -> tuple[Any, Any]:
    """A sample of the numbers that the call changes, before and after. An `output` has none before."""
    after = contents(folder / memory.after).view(f"u{number.size}")
    step = after.size // _MOST_SAMPLED | 1
    before = None if memory.kind == "output" else contents(folder / memory.before).view(after.dtype)
    if before is None:
        places = np.arange(0, after.size, step)
    else:
        starts = range(0, after.size, _CHUNK)
        changed = (at + np.flatnonzero(before[at : at + _CHUNK] != after[at : at + _CHUNK]) for at in starts)
        places = np.concatenate([own[:: own.size * len(starts) // _MOST_SAMPLED | 1] for own in changed])
    with np.errstate(invalid="ignore"):
        right = after[places].view(number.numpy()).astype(float)
        return np.empty(0) if before is None else before[places].view(number.numpy()).astype(float), right
