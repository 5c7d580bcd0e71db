"""Checksums of what a kernel is first given, which tell a knob that changes the problem itself."""

import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from tuner.doors.program import cubins, names
from tuner.doors.program.paused_launch import MOST_READ, PausedLaunch
from tuner.doors.program.recording import Build, cubin_of
from tuner.doors.program.tuning.calls import Allocation, CallRule, function_of
from tuner.process import time_limit


@dataclass
class FirstInputs:
    """Of the first call in the first process that makes any, before any variant's output can have reached them."""

    rule: CallRule
    process: int
    checksums: dict[str, int] = field(default_factory=dict)  # By a variable's name, or an allocation's number.
    _is_done: bool = False

    def see(self, launch: PausedLaunch, process: int) -> None:
        """It leaves the program paused."""
        is_a_call = not launch.is_for_a_graph and function_of(launch.symbol) in self.rule.functions
        if is_a_call and process == self.process and not self._is_done:
            self._is_done = True
            launch.wait(time_limit("TUNER_TRIAL_TIMEOUT", 30), "the work that was queued before it")
            self.checksums = {name: _checksum(launch, memory) for name, memory in _given_to(launch)}

    def at_launch(self, launch: PausedLaunch, process: int, _: Build) -> None:
        self.see(launch, process)
        launch.resume("skip" if launch.is_for_a_graph else "ignore")

    def changed(self, first: "FirstInputs", second: "FirstInputs", among: Collection[str]) -> list[str]:
        """Those that the original's two runs had alike, and this run has not."""
        stable = (name for name in among if first.checksums.get(name) == second.checksums.get(name))
        return [name for name in stable if self.checksums.get(name) != first.checksums.get(name)]


def _given_to(launch: PausedLaunch) -> Iterator[tuple[str, Allocation]]:
    described = launch.describe()
    allocations = dict.fromkeys(Allocation(word.start, word.size) for word in described.pointers)
    yield from ((str(number), one) for number, one in enumerate(allocations))
    for variable in cubins.variables_of(cubin_of(described, launch.process())):
        if place := launch.variable(variable.symbol):
            yield names.variable_name(variable.symbol), Allocation(place.start, place.size)


def _checksum(launch: PausedLaunch, memory: Allocation) -> int:
    checksum = 0
    for offset in range(0, memory.size, MOST_READ):
        checksum = zlib.crc32(launch.read(memory.start + offset, min(MOST_READ, memory.size - offset)), checksum)
    return checksum
