"""One problem's inputs and right answer, resident on the device, and a variant's check against them."""

import struct
from dataclasses import dataclass

from tuner.device.checks import Buffer, Checker
from tuner.device.interface import Device, Launch
from tuner.device.outcome import Failure
from tuner.errors import BadInput
from tuner.jit.program import Binary
from tuner.spec.kernel import Kernel
from tuner.spec.problem import Problem
from tuner.spec.space import Variant
from tuner.spec.status import Status
from tuner.spec.workload import Inputs, Workload


@dataclass(frozen=True)
class Loaded:
    """A variant that is ready to launch."""

    variant: Variant
    function: int
    resident_blocks: int
    variables: tuple[int, ...] = ()  # The addresses of its constant arguments.


def constant_addresses(device: Device, kernel: Kernel, function: int, binary: Binary) -> tuple[int, ...]:
    found = [device.variable(function, symbol) for symbol in binary.variables]
    for argument, (_, size) in zip(kernel.constant_arguments, found, strict=True):
        if (declared := kernel.bytes_of(argument, Problem(()))) > size:
            raise BadInput(
                f"{argument.name} has {size:,} bytes in the source, but template.toml declares {declared:,}."
            )
    return tuple(address for address, _ in found)


def footprint(kernel: Kernel, problem: Problem) -> int:
    """Device bytes that a DeviceCase takes: an output has its right answer beside it, and any first contents."""
    copies = {"input": 1, "output": 2, "inout": 3}
    return sum(copies[a.declared_kind] * kernel.bytes_of(a, problem) for a in kernel.arguments if a.on_device)


class DeviceCase:
    def __init__(
        self, checker: Checker, workload: Workload, problem: Problem, inputs: Inputs, in_place: bool = False
    ) -> None:
        self.problem = problem
        self._checker, self._device, self._kernel = checker, checker.device, workload.kernel
        self._in_place = in_place
        self._outputs = [argument for argument in self._kernel.arguments if argument.kind == "output"]
        self._buffers: dict[str, Buffer] = {}
        self._expected: dict[str, Buffer] = {}
        raw = {a.name: workload.raw(a, inputs[a.name]) for a in self._kernel.arguments if a.kind == "input"}
        for name, data in raw.items():
            self._buffers[name] = checker.allocate(data.size)
            self._device.upload(self._buffers[name].data, data)
        for output in self._outputs:
            size = self._kernel.bytes_of(output, problem)
            self._buffers[output.name], self._expected[output.name] = checker.allocate(size), checker.allocate(size)
        self._originals: dict[str, Buffer] = {}
        for output in (output for output in self._outputs if output.read_first):
            right = self._expected[output.name]
            self._originals[output.name] = checker.allocate(right.size, guards_of=right)
            self._device.upload(self._originals[output.name].data, workload.raw(output, inputs[output.name]))
        self._constants = [workload.raw(a, inputs[a.name]) for a in self._kernel.constant_arguments]
        for output, offset, piece in workload.expected(problem, inputs):
            self._device.upload(self._expected[output.name].data + offset, piece)
        self._read_only = {f"the input {name!r}": self._buffers[name] for name in raw}
        self._read_only |= {f"the reference for {name!r}": buffer for name, buffer in self._expected.items()}
        self._read_only |= {f"the first contents of {name!r}": buffer for name, buffer in self._originals.items()}
        self._poisonings = {
            a: checker.restoring(self._buffers[a.name], self._originals[a.name])
            if a.read_first
            else checker.poisoning(a, self._buffers[a.name], self._expected[a.name])
            for a in self._outputs
        }
        self.resets = [launch for a, launch in self._poisonings.items() if a.read_first or a.fill is not None]
        self._digests = {name: checker.digest(buffer) for name, buffer in self._read_only.items()}

        self.addresses = addresses = {name: buffer.data for name, buffer in self._buffers.items()}
        self._overwritten = {}  # In place: what each output holds before the launch.
        for output in self._outputs:
            if in_place and output.in_place:
                if raw[output.in_place].size != self._buffers[output.name].size:
                    raise BadInput(f"{output.name} cannot overwrite {output.in_place}: their sizes differ.")
                addresses[output.in_place] = addresses[output.name]
                self._overwritten[output.name] = raw[output.in_place]
        values = workload.parameters(problem, inputs) | {name: struct.pack("Q", at) for name, at in addresses.items()}
        self.parameters = tuple(values[name] for name in self._kernel.launch.parameters)

    def __str__(self) -> str:
        return self.problem.label(self._kernel.dimensions) + (" in place" if self._in_place else "")

    def launch_of(self, loaded: Loaded) -> Launch:
        """Also sets the variant's constant memory, so the launch holds until another case is asked for one."""
        kernel, variant = self._kernel, loaded.variant
        for address, data in zip(loaded.variables, self._constants, strict=True):
            self._device.upload(address, data)
        grid = kernel.grid(variant, self.problem, self._device.gpu.sm_count, loaded.resident_blocks)
        return Launch(loaded.function, grid, kernel.block(variant), kernel.shared_bytes(variant), self.parameters)

    def poison(self) -> None:
        for launch in self._poisonings.values():
            self._device.launch(launch)
        for name, data in self._overwritten.items():
            self._device.upload(self._buffers[name].data, data)

    def check(self, loaded: Loaded) -> None:
        self.poison()
        self._device.launch(self.launch_of(loaded))
        self.compare()

    def compare(self) -> None:
        for output in self._outputs:
            found = self._checker.compare(output, self._buffers[output.name], self._expected[output.name])
            if found.guard_bytes:
                raise Failure(
                    Status.STRAY_WRITE, f"wrote {found.guard_bytes:,} bytes outside {output.name!r} at {self}"
                )
            if found.wrong_bytes:
                raise Failure(
                    Status.WRONG,
                    f"{output.name!r} is wrong in {found.wrong_bytes:,} bytes at {self}, "
                    f"first at byte {found.first_wrong:,}",
                )

    def check_untouched(self) -> None:
        for name, buffer in self._read_only.items():
            if self._checker.digest(buffer) != self._digests[name]:
                raise Failure(Status.STRAY_WRITE, f"wrote into {name} at {self}")

    def release(self) -> None:
        for buffer in (*self._buffers.values(), *self._expected.values(), *self._originals.values()):
            self._device.release(buffer.base)
