"""What one run of a program did, and how another run's differs."""

import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tuner.doors.program import cubins
from tuner.doors.program.description import Description, Unreplayable
from tuner.doors.program.recording import cubin_of
from tuner.doors.program.records import WatchedProcess
from tuner.doors.program.tuning.calls import (
    Call,
    CallRule,
    Place,
    calls_in,
    function_of,
    launch_shape,
    without_addresses,
)
from tuner.doors.program.tuning.readbacks import Readback, readbacks_of
from tuner.doors.program.tuning.trace import REFUSAL, Event, events_of

_WORD = re.compile(r"(?<![\w.])[^\W\d]+\b")  # Whatever has a digit may be a time, a size or an address.
_MOST_PRINTED_BYTES = 2**26


class Activity(NamedTuple):
    """Of one kernel in one run."""

    code: frozenset[str] = frozenset()
    shapes: frozenset[object] = frozenset()  # Each with its number of launches.
    values: frozenset[object] = frozenset()  # Its parameters, less the pointers.
    sizes: frozenset[object] = frozenset()  # Of the allocations that those point into.
    launches: int = 0


@dataclass(frozen=True, eq=False)
class TracedRun:
    """It has ended, or was stopped. Its folder has what the watcher wrote."""

    folder: Path
    logs: Mapping[int, Path]  # Of its processes, by their numbers.
    seconds: float
    words: frozenset[str]  # That it printed.

    @cached_property
    def events(self) -> dict[int, list[Event]]:
        return {process: list(events_of(log)) for process, log in self.logs.items()}

    @property
    def refusals(self) -> int:
        return sum(own.count(REFUSAL) for own in self.events.values())

    def readbacks(self, process: int) -> list[Readback]:
        return list(readbacks_of(self.logs[process])) if process in self.logs else []

    @cached_property
    def _processes(self) -> dict[int, WatchedProcess]:
        return {process: WatchedProcess.read(log) for process, log in self.logs.items()}

    @cached_property
    def launches(self) -> Counter[tuple[int, Description]]:
        """Each with its process."""
        each = ((process, event) for process, own in self.events.items() for event in own)
        return Counter((process, event) for process, event in each if isinstance(event, Description))

    def calls(self, rule: CallRule) -> dict[Place, Call]:
        """By their places."""
        return {call.place: call for process, own in self.events.items() for call in calls_in(own, rule, process)}

    def cubin(self, process: int, launch: Description) -> Path:
        return cubin_of(launch, self._processes[process])

    @cached_property
    def activities(self) -> dict[str, Activity]:
        by_function = defaultdict[str, Counter[tuple[int, Description]]](Counter)
        for (process, launch), count in self.launches.items():
            by_function[function_of(launch.symbol)][process, launch] = count
        return {function: self._activity(own) for function, own in by_function.items()}

    def _activity(self, launches: Counter[tuple[int, Description]]) -> Activity:
        shapes = Counter[object]()
        for (_, launch), count in launches.items():
            shapes[launch_shape(launch)] += count
        examples = {launch.symbol: (process, launch) for process, launch in launches}
        return Activity(
            code=frozenset(self._code(*example) for example in examples.values()),
            shapes=frozenset(shapes.items()),
            values=frozenset(without_addresses(launch, 1) for _, launch in launches),
            sizes=frozenset(word.size for _, launch in launches for word in launch.pointers),
            launches=launches.total(),
        )

    def _code(self, process: int, launch: Description) -> str:
        try:
            return cubins.code_digest(self.cubin(process, launch), [launch.symbol])
        except Unreplayable:  # The driver's own, which no knob changes.
            return ""

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def differing(run: TracedRun, originals: Collection[TracedRun], aspects: Iterable[str]) -> set[str]:
    """The kernels for which one of those fields of Activity is the same in all `originals`, and not in `run`."""
    found = set[str]()
    for aspect in aspects:
        for function in set(run.activities).union(*(one.activities for one in originals)):
            own, *usual = (getattr(one.activities.get(function, Activity()), aspect) for one in (run, *originals))
            if len(set(usual)) == 1 and own not in usual:
                found.add(function)
    return found


def changed_kernels(run: TracedRun, originals: Collection[TracedRun]) -> set[str]:
    return differing(run, originals, ("code", "shapes", "values"))


def words_in(output: Path, root: Path) -> frozenset[str]:
    """Less the path of the copy that printed them."""
    with output.open(errors="replace") as file:
        return frozenset(_WORD.findall(file.read(_MOST_PRINTED_BYTES).replace(str(root), "")))


def unusual_words(words: frozenset[str], originals: Collection[frozenset[str]]) -> list[str]:
    """Those that the originals always print and this run does not, and new ones if the originals all print the same."""
    always, ever = frozenset.intersection(*originals), frozenset[str]().union(*originals)
    return sorted(words - ever if always == ever else ()) + sorted(always - words)
