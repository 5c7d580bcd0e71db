"""Launching the variant for one shape on a caller's arrays."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from tuner.compile.cache import compile_here
from tuner.compile.program import Compiler, program_for
from tuner.device.interface import StreamDevice
from tuner.doors.decorator.history import Choice
from tuner.doors.decorator.invocation import Invocation
from tuner.model.arguments import Kind
from tuner.model.case import Inputs
from tuner.model.fixed_size import shape_of
from tuner.runtime.dispatch import Dispatcher
from tuner.runtime.function import TunedKernel
from tuner.runtime.launcher import Launcher
from tuner.runtime.tensor_calls import Guard, TensorCall


class ShapeKernel:
    """The variant that is loaded for one set of shapes and types.

    An array that is strided or poorly aligned is copied, since no check has covered that.
    """

    def __init__(self, choice: Choice, compiler: Compiler, device: StreamDevice, index: int) -> None:
        self.kernel, self.variant = kernel, variant = choice.kernel, choice.variant
        assert kernel.returned is not None
        self.returned = kernel.returned
        binary = compile_here(compiler, program_for(kernel, variant, device.gpu.arch.name))
        with device.current(), device.beside_a_capture():
            self._launcher = Launcher(kernel, variant, binary, device, kernel.problem(), choice.alignment)
        self._function = TunedKernel(Dispatcher([self._launcher]), index)
        self._shapes = {one.name: shape_of(one) for one in kernel.buffers}

    def suits(self, call: Invocation) -> bool:
        return call.has_scalars(self.kernel.fixed_scalars)

    def writes_an_overlap(self, call: Invocation) -> bool:
        """Whether an argument that it changes overlaps another. The result then hangs on the body's order of steps."""
        for written in self.kernel.of_kind(Kind.INOUT):
            own = call.library.span(call.arrays[written.name])
            others = (call.library.span(array) for name, array in call.arrays.items() if name != written.name)
            if any(other.start < own.stop and own.start < other.stop for other in others):
                return True
        return False

    def __call__(self, call: Invocation, outputs: Inputs) -> tuple[Inputs, bool]:
        """All arrays by name, and whether they were used where they lie. Outputs that are not given are made."""
        library, arrays = call.library, call.arrays | outputs
        for output in (one for one in self.kernel.of_kind(Kind.OUTPUT) if one.name not in arrays):
            arrays[output.name] = library.new(call.model, self._shapes[output.name], output.type.number)
        copies = {name: library.copy(arrays[name]) for name in self._unusable(call, arrays)}
        used = arrays | copies
        if call.device is None:
            used = {name: library.to_numpy(array) for name, array in used.items()}
        self._function.fill(used | call.scalars)
        for output in (one for one in self.kernel.outputs if one.name in copies):
            arrays[output.name][...] = copies[output.name]
        for written in self.kernel.of_kind(Kind.INOUT):
            library.write_marker()(arrays[written.name])
        return arrays, not copies

    def result(self, call: Invocation, arrays: Inputs) -> Any:
        if call.library.name == "numpy":  # Its functions give a scalar, not an array with no axes.
            arrays = {name: one if one.ndim or name in call.arrays else one[()] for name, one in arrays.items()}
        return self.returned.of(arrays)

    def tensor_call(self, call: Invocation, arrays: Inputs, places: Mapping[str, int], guard: Guard) -> TensorCall:
        kernel = self.kernel
        fixed = [*call.plain, *kernel.problem().values, *kernel.fixed_scalars]
        values = call.values | dict.fromkeys(call.objects) | deepcopy(call.plain) | arrays  # It may outlive those.
        return TensorCall(self._launcher, self._launcher.plan(()), values, places, fixed, self.returned, guard)

    def _unusable(self, call: Invocation, arrays: Inputs) -> list[str]:
        library, buffers = call.library, self._launcher.arrays
        found = [one.name for one in buffers if not library.is_contiguous(arrays[one.name])]
        if call.device is None:  # The GPU gets copies of them anyway.
            return found
        found += [one.name for one in buffers if library.address(arrays[one.name]) % one.least_alignment]
        return list(dict.fromkeys(found))
