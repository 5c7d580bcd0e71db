"""From a variant's call in its own run to the same call on the original's recorded memory."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tuner.device.replies import Failure
from tuner.doors.program import cubins, names
from tuner.doors.program.capture_format import Memory, contents
from tuner.doors.program.description import Description
from tuner.doors.program.tuning.calls import Allocation, Call, function_of, without_addresses
from tuner.doors.program.tuning.comparison import memory_at
from tuner.doors.program.tuning.reference import RecordedCall
from tuner.model.own_call import Change, OwnCall, OwnLaunch, OwnParameter, OwnScratch
from tuner.model.parameter import POINTER_BYTES
from tuner.model.status import Status

_FIELD_BYTES = 4  # Of a struct. One field may follow a knob, and the next the clock.
OTHER_SIZE = "it changes the size of an array that counts, so its output cannot be held against the original's"


def own_call(call: Call, recorded: RecordedCall, cubin: Path) -> OwnCall:
    """Raises Failure if the two cannot be compared."""
    matcher = _Matcher(call, recorded)
    launches = tuple(matcher.launch(index) for index in range(len(call.launches)))
    symbols = {names.variable_name(one.symbol): one for one in cubins.variables_of(cubin)}
    variables = []
    for memory in (one for one in recorded.capture.memory if one.symbol):
        own = symbols.get(names.variable_name(memory.symbol))
        if own is None or own.size != memory.size:
            raise Failure(Status.WRONG, OTHER_SIZE)
        variables.append(own.symbol)
    return OwnCall(launches, tuple(matcher.scratch), tuple(variables))


class _Matcher:
    """Allocations correspond in the order in which the two calls first name them."""

    def __init__(self, call: Call, recorded: RecordedCall) -> None:
        self._call, self._recorded = call, recorded
        self.scratch = list[OwnScratch]()
        self._originals = dict[int, Allocation]()  # By the start of the variant's.
        self._scratch_names = dict[int, str]()  # Likewise.
        left = list(recorded.call.allocations)
        for number, own in enumerate(call.allocations):
            spare = len(call.allocations) - number - len(left)
            if not left or (spare > 0 and left[0].size != own.size and self._counts(left[0])):
                self._add_scratch(own, None)
                continue
            while spare < 0 and left[0].size != own.size and not self._counts(left[0]):
                spare, left = spare + 1, left[1:]
            original = left.pop(0)
            if original.size == own.size:
                self._originals[own.start] = original
            elif self._counts(original):
                raise Failure(Status.WRONG, OTHER_SIZE)
            else:
                self._add_scratch(own, memory_at(recorded.capture, original.start))

    def _counts(self, original: Allocation) -> bool:
        memory = memory_at(self._recorded.capture, original.start)
        return memory is not None and memory.compared

    def _add_scratch(self, own: Allocation, like: Memory | None) -> None:
        is_zeroed = like is not None and not contents(self._recorded.folder / like.before).any()
        self.scratch.append(OwnScratch(f"scratch_{len(self.scratch)}", own.size, is_zeroed))
        self._scratch_names[own.start] = self.scratch[-1].name

    def launch(self, index: int) -> OwnLaunch:
        own = self._call.launches[index]
        like = self._most_alike(own, index)
        passed = self._recorded.capture.launches()[like][1]
        runs = [call.launches[like] for call in (self._recorded.call, *self._recorded.twins)]
        changes = (self._changes(own, runs, at) for at in range(len(passed)))
        parameters = tuple(map(OwnParameter, passed, map(tuple, changes)))
        grid, block, cluster = tuple(own.grid), tuple(own.block), tuple(own.cluster or ())
        return OwnLaunch(own.symbol, grid, block, own.shared_bytes, own.cooperative, cluster, parameters)

    def _most_alike(self, own: Description, index: int) -> int:
        """The original's launch of the same function that lies nearest in the call."""
        alike = [
            at
            for at, other in enumerate(self._recorded.call.launches)
            if function_of(other.symbol) == function_of(own.symbol)
            if list(map(len, other.parameters)) == list(map(len, own.parameters))
        ]
        if not alike:
            name = names.short_name(own.symbol)
            raise Failure(Status.WRONG, f"it launches {name}, and the original no kernel like it with such parameters")
        return min(alike, key=lambda at: abs(at - index))

    def _changes(self, own: Description, runs: Sequence[Description], index: int) -> Iterator[Change]:
        """What differs among the original's `runs` stays as it was recorded."""
        data, *usual = (without_addresses(launch)[index] for launch in (own, *runs))
        starts, their_starts = (
            {w.offset: w.start for w in one.pointers if w.parameter == index} for one in (own, runs[0])
        )
        offset = 0
        while offset < len(data):
            is_pointer = offset in starts or offset in their_starts
            size = min(POINTER_BYTES if is_pointer or len(data) <= POINTER_BYTES else _FIELD_BYTES, len(data) - offset)
            value, *theirs = (int.from_bytes(one[offset : offset + size], "little") for one in (data, *usual))
            amount = value - theirs[0] if len(set(theirs)) == 1 else 0
            original = self._originals.get(starts.get(offset, 0))
            if offset in starts and (original is None or original.start != their_starts.get(offset)):
                yield self._pointer(offset, starts[offset], value)
            elif is_pointer and offset not in starts:
                raise Failure(Status.WRONG, f"its parameter {index + 1} has no pointer where the original's has one")
            elif amount:
                yield Change(offset, size, amount)
            offset += size

    def _pointer(self, offset: int, start: int, inside: int) -> Change:
        if start in self._scratch_names:
            return Change(offset, POINTER_BYTES, inside, self._scratch_names[start])
        original = self._originals[start]
        memory = memory_at(self._recorded.capture, original.start)
        if memory is None:
            raise Failure(Status.WRONG, "it is given memory that the original does not use")
        return Change(offset, POINTER_BYTES, original.start - memory.address + inside, memory.name)
