"""Which of a program's launches to record, and running the program until they are."""

import contextlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tuner.doors.program import names
from tuner.doors.program.description import Unreplayable
from tuner.doors.program.paused_launch import PausedLaunch, listening, paused_launches
from tuner.doors.program.recording import Recording
from tuner.doors.program.running import Command, WatchedProgram, watch_folder, watching
from tuner.errors import BadInput
from tuner.model.plan import Dim3

_MOST_LISTED = 12
ONLY_IN_GRAPHS = "it runs only inside CUDA graphs, where the program cannot be paused. Run it once without a graph"


@dataclass(frozen=True)
class Pick:
    """The first launch of a kernel that has all that is given here."""

    number: int | None = None  # Among the kernel's launches outside graphs, from 1.
    grid: Dim3 | None = None
    block: Dim3 | None = None
    shared_bytes: int | None = None
    program_ns: float | None = None  # What such a launch takes in the program, where a survey has shown it.

    def takes(self, launch: PausedLaunch, number: int) -> bool:
        own = (self.number, self.grid, self.block, self.shared_bytes)
        theirs = (number, launch.grid, launch.block, launch.shared_bytes)
        return all(wanted in (None, given) for wanted, given in zip(own, theirs, strict=True))


class Picker:
    """Follows one run. The name may turn out to mean another kernel than the first that it is a part of."""

    def __init__(self, name: str, picks: Sequence[Pick], record: Callable[[PausedLaunch, int], Recording]) -> None:
        self._name, self._picks, self._record = name, picks, record
        self._launches = Counter[str]()  # Of each kernel that was seen. Only those that may be meant are counted.
        self._grids = dict[tuple[str, Dim3], None]()
        self._recorded = dict[tuple[str, Pick], Recording]()

    def run(self, command: Command, stop: bool) -> dict[Pick, Recording]:
        """With `stop`, the program ends as soon as they are recorded."""
        with watch_folder() as folder, listening(folder) as server, watching(command, "capture", folder) as program:
            with contextlib.closing(paused_launches(server, program)) as launches:
                for launch in launches:
                    is_done = self._see(launch)
                    if is_done and stop:
                        program.stop()
                        break
                    launch.resume("ignore" if is_done or not names.is_part_of(self._name, launch.symbol) else "skip")
            program.check_outcome()
            return self._result(program)

    def _see(self, launch: PausedLaunch) -> bool:
        """Whether all picks of its kernel are now recorded."""
        symbol = launch.symbol
        self._launches[symbol] += not launch.is_for_a_graph
        if launch.is_for_a_graph or not names.is_part_of(self._name, symbol):
            return False
        self._grids[symbol, launch.grid] = None
        waiting = [pick for pick in self._picks if (symbol, pick) not in self._recorded]
        taking = [pick for pick in waiting if pick.takes(launch, self._launches[symbol])]
        if taking and names.matching(self._name, self._launches) == [symbol]:
            recording = self._record(launch, self._launches[symbol])
            self._recorded |= {(symbol, pick): recording for pick in taking}
        return all((symbol, pick) in self._recorded for pick in self._picks)

    def _result(self, program: WatchedProgram) -> dict[Pick, Recording]:
        if not self._launches:
            raise program.failure("launched no kernel" if program.processes() else "never started CUDA")
        symbol = names.the_one(self._name, self._launches)
        if not self._launches[symbol]:
            raise Unreplayable(ONLY_IN_GRAPHS)
        for pick in self._picks:
            if (symbol, pick) not in self._recorded:
                raise BadInput(f"The program made no such launch of {names.short_name(symbol)}. {self._seen(symbol)}")
        return {pick: self._recorded[symbol, pick] for pick in self._picks}

    def _seen(self, symbol: str) -> str:
        grids = [",".join(map(str, grid)) for own, grid in self._grids if own == symbol]
        more = " and others" if grids[_MOST_LISTED:] else ""
        return f"It made {self._launches[symbol]:,}, with the grids {'; '.join(grids[:_MOST_LISTED])}{more}."
