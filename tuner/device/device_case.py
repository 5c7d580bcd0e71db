"""One problem's inputs and right answer, resident on the device, and a variant's check against them."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import numpy as np

from tuner.device.checks import Buffer, Checker, Difference
from tuner.device.interface import Call, Launch
from tuner.device.loaded import LoadedVariant
from tuner.device.mismatch import explain
from tuner.device.module_variables import ModuleVariables
from tuner.device.replies import Failure
from tuner.device.scratch import Scratch
from tuner.device.sketch import Sketch
from tuner.digest import digest
from tuner.errors import BadInput
from tuner.model.arguments import Argument, Kind
from tuner.model.arrays import Library, array_at, release_pools
from tuner.model.case import Bytes, Case, Inputs, as_array
from tuner.model.kernel import Kernel
from tuner.model.numbers import Number
from tuner.model.plan import CallPlan
from tuner.model.problem import Problem
from tuner.model.status import Status

# An output has its right answer beside it, and an array that is read first has its first contents too.
_COPIES = {Kind.INPUT: 1, Kind.OUTPUT: 2, Kind.INOUT: 3}
_READS_ITS_OUTPUT = (
    ", though right when output, scratch and shared memory held other bytes before. "
    "To start an array from a set byte, give it a `fill`"
)
# `min`, `max`, `and` and `or` each swallow some. As floats they are NaN, very high, very low and zero.
_SHARED_POISONS = (0xFF, 0x7B, 0xFB, 0x00)


def footprint(kernel: Kernel, problem: Problem) -> int:
    """Device bytes that a DeviceCase takes."""
    return sum((_COPIES[one.kind] if one.compared else 2) * kernel.bytes_of(one, problem) for one in kernel.buffers)


class DeviceCase:
    """A Case in guarded device buffers, which all variants share."""

    def __init__(
        self, checker: Checker, case: Case, in_place: bool = False, shifts: Mapping[str, int] | None = None
    ) -> None:
        """`in_place` makes outputs overwrite their inputs. `shifts` moves arrays so many bytes off their alignment."""
        self.problem, self._kernel, self._in_place, self._shifts = case.problem, case.kernel, in_place, shifts or {}
        self.checker, self._device, self._outputs = checker, checker.device, case.kernel.outputs
        plan = CallPlan.of(case.kernel, case.kernel.default).at(case.problem)

        def allocate(arrays: Sequence[Argument]) -> dict[str, Buffer]:
            return {a.name: checker.allocate(plan.size(a), a.name, self._shifts.get(a.name, 0)) for a in arrays}

        self._buffers, self._expected = allocate(plan.buffers), allocate([a for a in self._outputs if a.compared])
        self._originals = allocate(case.kernel.of_kind(Kind.INOUT))
        case = case.placed({name: buffer.data for name, buffer in self._buffers.items()})
        self._recorded = case.relocation.digest if case.relocation else ""
        self._upload(case)
        release_pools()
        self._verify = case.verify
        self._label = case.label
        given = {array.name: self._buffers[array.name] for array in case.kernel.of_kind(Kind.INPUT)}
        self.read_only = {f"the input {one.label!r}": given[one.name] for one in case.kernel.of_kind(Kind.INPUT)}
        self.read_only |= {f"the reference for {name!r}": buffer for name, buffer in self._expected.items()}
        self.read_only |= {f"the first contents of {name!r}": buffer for name, buffer in self._originals.items()}
        self.checksums = checker.checksums(list(self.read_only.values()))
        self._given = given | self._originals
        self.parameters = case.parameters
        self._given_on_host = {argument.name: case.given(argument) for argument in case.kernel.given_on_host}
        overwritten = [a for a in case.kernel.of_kind(Kind.OUTPUT) if not (in_place and a.in_place)]
        self._poisons = max((len(output.poisons) for output in (*overwritten, *case.kernel.scratch)), default=1)
        self._scratch = Scratch(checker)
        self._variables = ModuleVariables(checker, case, self._buffers)
        reset = (*case.kernel.of_kind(Kind.INOUT), *(array for array, _ in plan.fills))
        self._resets = {array.name: self._poisoning(array, 0) for array in reset}
        self._unwritten = set[str]()  # Of those that are not compared, by the variant that was checked last.
        self.addresses = {name: buffer.data for name, buffer in self._buffers.items()}
        self._overwritten = self._overlay_inputs(case) if in_place else {}

    def resets(self, of_the_last_checked: bool = False) -> list[Launch]:
        """What must run before every call, timed or not, for the call to do the same work."""
        names = (name for name in self._resets if not (of_the_last_checked and name in self._unwritten))
        return [launch for name in names for launch in (self._resets[name], *self._variables.resets(name))]

    @cached_property
    def inputs(self) -> dict[str, str]:
        """A digest of each argument that is given. Ask before any variant runs, since one may spoil them."""
        if self._recorded:
            return {"recorded": self._recorded}
        on_device = {name: self.checker.digest(buffer) for name, buffer in self._given.items()}
        return on_device | {name: digest(data.data.hex()) for name, data in self._given_on_host.items()}

    def identity(self) -> str:
        """A digest of all that a check goes by."""
        if self._recorded:
            return self._recorded
        contents = [self.inputs, list(map(self.checker.digest, self._expected.values()))]
        parameters = {name: value.hex() for name, value in self.parameters.items()}
        outputs = [[one.name, one.type.name, one.fill, one.rtol, one.atol] for one in self._outputs]
        return digest([self.problem.items, contents, parameters, outputs])

    def _upload(self, case: Case) -> None:
        for array in case.kernel.given_arrays:
            if array.kind.on_device:
                buffer = self._originals.get(array.name, self._buffers[array.name])
                self._device.upload(buffer.data, case.given(array))
        for output, offset, data in case.expected():
            self._device.upload(self._expected[output.name].data + offset, data)

    def refill(self, case: Case) -> None:
        """Other inputs of the same problem, with their right answer, at the same addresses."""
        self._upload(case)
        release_pools()
        self._verify = case.verify
        self.parameters = case.parameters
        self._given_on_host = {argument.name: case.given(argument) for argument in case.kernel.given_on_host}
        self._variables = ModuleVariables(self.checker, case, self._buffers)
        self.checksums = self.checker.checksums(list(self.read_only.values()))

    def _overlay_inputs(self, case: Case) -> dict[str, Bytes]:
        """Points each such input at its output. Returns what those outputs hold before a call."""
        inputs, contents = {argument.name: argument for argument in case.kernel.of_kind(Kind.INPUT)}, {}
        for output in self._outputs:
            if output.in_place:
                contents[output.name] = case.given(inputs[output.in_place])
                if contents[output.name].size != self._buffers[output.name].size:
                    raise BadInput(f"{output.name} cannot overwrite {output.in_place}: their sizes differ.")
                self.addresses[output.in_place] = self.addresses[output.name]
        return contents

    def __str__(self) -> str:
        text = self.problem.label(self._kernel.dimensions) + (" in place" if self._in_place else "")
        text = f"{text} {self._label}".strip()
        return f"{text} with {' and '.join(self._shifts)} less aligned" if self._shifts else text

    def call_of(self, loaded: LoadedVariant) -> Call:
        """Also sets the variant's variables, so the call holds until another case is asked for one."""
        self._variables.upload(loaded)
        self._variables.use([loaded])
        self._scratch.use(loaded.scratch_sizes(self.problem))
        addresses = self.addresses | self._scratch.addresses
        return [*self._scratch.fills, *loaded.call(self.problem, addresses, self.parameters)]

    def spoiled_call_of(self, loaded: LoadedVariant) -> Call:
        """No earlier call has left anything in its outputs or its scratch."""
        self.poison()
        call = self.call_of(loaded)
        self._scratch.poison(0)
        return call

    def calls_of(self, variants: Sequence[LoadedVariant]) -> list[Call]:
        """These all hold at once."""
        for loaded in variants:
            self._scratch.use(loaded.scratch_sizes(self.problem))
        calls = list(map(self.call_of, variants))
        self._variables.use(variants)
        return calls

    def poison(self, turn: int = 0) -> None:
        """The buffers. A variant's variables take that over when its call is asked for."""
        self._variables.use([])
        for output in self._outputs:
            self._device.launch(self._poisoning(output, turn))
            if output.kind is Kind.OUTPUT:
                self.checker.poison_head(output.poison(turn), self._buffers[output.name], self._expected[output.name])
        for name, data in self._overwritten.items():
            self._device.upload(self._buffers[name].data, data)

    def _poisoning(self, output: Argument, turn: int) -> Launch:
        actual = self._buffers[output.name]
        if output.kind is Kind.INOUT:
            return self.checker.restoring(actual, self._originals[output.name])
        return self.checker.poisoning(output.poison(turn), actual, self._expected[output.name])

    def check(
        self, loaded: LoadedVariant, every_poison: bool = False, after_each_launch: Callable[[], object] = object
    ) -> None:
        """A variant is not called at a problem that it refuses, since no caller can call it there."""
        if loaded.refusal(self.problem):
            return
        call = self.call_of(loaded)
        poisons_shared = every_poison and loaded.uses_shared_memory(self.problem)
        turns = max(self._poisons, len(_SHARED_POISONS)) if poisons_shared else self._poisons
        for turn in range(turns if every_poison else 1):
            self.poison(turn)
            self._variables.use([loaded])
            self._scratch.poison(turn)
            for launch in call:
                if poisons_shared:
                    self._device.launch(self.checker.poisoning_shared(_SHARED_POISONS[turn % len(_SHARED_POISONS)]))
                self._device.launch(launch)
                after_each_launch()
            if overrun := self._scratch.overrun():
                raise Failure(Status.STRAY_WRITE, f"wrote outside the scratch {overrun!r} at {self}")
            self.compare(_READS_ITS_OUTPUT if turn else "")

    def launch(self, loaded: LoadedVariant) -> None:
        """As a check does, and compares nothing."""
        self.poison()
        for launch in self.call_of(loaded):
            self._device.launch(launch)
        self._variables.fetch()

    def buffers_of(self, name: str) -> tuple[Buffer, Buffer, Buffer]:
        """Of an `inout`: its first contents, the array itself, and its right answer."""
        return self._originals[name], self._buffers[name], self._expected[name]

    def compare(self, hint: str = "") -> None:
        self._unwritten.clear()
        self._variables.fetch()
        if changed := self._variables.changed_input():
            raise Failure(Status.STRAY_WRITE, f"wrote into the input {changed!r} at {self}")
        for output in self._outputs:
            if not output.compared:
                found = self.checker.changes(self._buffers[output.name], self._originals[output.name])
                self._unwritten.update([] if found.wrong_bytes else [output.name])
            else:
                found = self.checker.compare(output, self._buffers[output.name], self._expected[output.name])
            if found.guard_bytes:
                raise Failure(
                    Status.STRAY_WRITE, f"wrote {found.guard_bytes:,} bytes outside {output.label!r} at {self}"
                )
            judged_here = output.compared and not output.verify
            if judged_here and (how := self._how_it_differs(output, self._expected[output.name], found, hint)):
                raise Failure(Status.WRONG, f"{output.label!r} is wrong in {how}")
        if self._verify:
            outputs = {one.name: self._download(one) for one in self._outputs if one.compared or one.verify}
            if rejected := self._verify(outputs):
                raise Failure(Status.WRONG, f"{rejected[0]!r} is wrong at {self}{hint}. {rejected[1]}")

    def _how_it_differs(self, output: Argument, right: Buffer, found: Difference, hint: str = "") -> str:
        """Empty if it is within its tolerance."""
        if found.wrong_bytes and output.type.is_exact:
            return f"{found.wrong_bytes:,} bytes at {self}, first at byte {found.first_wrong:,}{hint}"
        if found.wrong_bytes and (mismatches := self.checker.mismatches(output, self._buffers[output.name], right)):
            scope = {**self._kernel.space.constants, **self.problem.values}
            worst = explain(output, tuple(one.number(scope) for one in output.shape or [output.count]), mismatches)
            return f"{sum(one.wrong for one in mismatches):,} numbers at {self}{hint}. {worst}"
        return ""

    def sketches(self, formats: Mapping[str, Number]) -> dict[str, Sketch]:
        """Of the arrays with no right answer that the variant just checked has written. `formats` override types."""
        written = [one for one in self._outputs if not one.compared and one.name not in self._unwritten]
        numbers = {one.name: formats.get(one.name, one.type.number) for one in written}
        return {
            name: self.checker.sketch(number, self._buffers[name], self._originals[name])
            for name, number in numbers.items()
        }

    def _download(self, array: Argument) -> Bytes:
        buffer = self._buffers[array.name]
        return np.frombuffer(self._device.download(buffer.data, buffer.size), np.uint8)

    def library_arguments(self, library: Library) -> Inputs:
        """This case's own buffers as that library's arrays, and the host's arguments as NumPy's."""
        scope, found = {**self._kernel.space.constants, **self.problem.values}, Inputs()
        for one in self._kernel.buffers:
            buffer = self._buffers[one.name]
            found[one.name] = array_at(library, buffer.data, buffer.size, one.type.numpy(), one.array_shape(scope))
        for one in self._kernel.given_on_host:
            data = self._given_on_host[one.name]
            found[one.name] = as_array(one, data, scope) if one.kind.is_array else one.type.unpack(data.tobytes())
        return found

    def release(self) -> None:
        self._scratch.release()
        for buffer in (*self._buffers.values(), *self._expected.values(), *self._originals.values()):
            self._device.release(buffer.base)


def check_untouched(checker: Checker, cases: Sequence[DeviceCase]) -> None:
    """Raises if anything that a variant may only read has changed."""
    found = iter(checker.checksums([buffer for case in cases for buffer in case.read_only.values()]))
    for case in cases:
        for name, checksum in zip(case.read_only, case.checksums, strict=True):
            if next(found) != checksum:
                raise Failure(Status.STRAY_WRITE, f"wrote into {name} at {case}")
