"""One loaded variant, launched on device addresses. What a call has in common with earlier ones is remembered."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from tuner.device.case import constant_addresses
from tuner.device.interface import Launch, StreamDevice
from tuner.errors import BadInput
from tuner.jit.program import Binary
from tuner.runtime.arrays import host_bytes
from tuner.spec.kernel import Argument, Shape
from tuner.spec.known_answer import KnownAnswer
from tuner.spec.problem import Problem
from tuner.spec.sizing import problem_of
from tuner.spec.space import Variant
from tuner.spec.workload import Inputs, Workload

_ADDRESS = struct.Struct("Q")
_REMEMBERED = 64

Pairs = tuple[tuple[str, int], ...]


@dataclass(frozen=True, eq=False)
class Plan:
    problem: Problem
    grid: Shape
    sizes: dict[str, int]  # Bytes of each device array.
    packed: dict[str, bytes]  # The dimension arguments.
    operands: dict[str, Any]  # Those and the constants, for derived parameters.


class Launcher:
    """Safe from several threads. Its methods need `device.current()`."""

    def __init__(
        self,
        workload: Workload,
        known: KnownAnswer,
        variant: Variant,
        binary: Binary,
        device: StreamDevice,
        usual: Problem,
    ) -> None:
        self.kernel = kernel = workload.kernel
        self.workload, self.known, self.variant, self.device, self.usual = workload, known, variant, device, usual
        self.arrays = [argument for argument in kernel.arguments if argument.on_device]
        self._block, self._shared = kernel.block(variant), kernel.shared_bytes(variant)
        self._function = device.load(binary, self._shared)
        self._resident = device.resident_blocks(self._function, kernel.threads(variant), self._shared)
        addresses = constant_addresses(device, kernel, self._function, binary)
        self._constants = [(a.name, address) for a, address in zip(kernel.constant_arguments, addresses, strict=True)]
        self._hosts = [(a, kernel.bytes_of(a, usual)) for a in kernel.arguments if a.kind == "host"]
        self._scalars = [argument for argument in kernel.arguments if argument.kind == "scalar"]
        self._fills = [(argument.name, argument.fill) for argument in self.arrays if argument.fill is not None]
        self._place = lru_cache(_REMEMBERED)(self._placed)
        self.plan = lru_cache(_REMEMBERED)(self._plan)
        self._derive = lru_cache(_REMEMBERED)(self._derived)

    def _plan(self, dimensions: Pairs, sizes: Pairs = ()) -> Plan:
        """`dimensions` are those given, and `sizes` the bytes of the arrays given."""
        kernel = self.kernel
        problem = problem_of(kernel, dict(dimensions), dict(sizes), self.usual)
        extents = {a: problem.values[a.dimension] for a in kernel.arguments if a.kind == "dimension"}
        packed = {argument.name: _pack(argument, extent) for argument, extent in extents.items()}
        operands = {**kernel.space.constants, **{argument.name: extent for argument, extent in extents.items()}}
        grid = kernel.grid(self.variant, problem, self.device.gpu.sm_count, self._resident)
        return Plan(problem, grid, {a.name: kernel.bytes_of(a, problem) for a in self.arrays}, packed, operands)

    def enqueue(self, plan: Plan, addresses: Pairs, values: Inputs, stream: int) -> None:
        """`values` has the host and scalar arguments."""
        packed, operands = self._place(plan, addresses).copy(), plan.operands.copy()
        for argument, size in self._hosts:
            operands[argument.name] = self._host_bytes(argument, values[argument.name], size)
        for argument in self._scalars:
            packed[argument.name] = _pack(argument, values[argument.name])
            (operands[argument.name],) = struct.unpack(argument.code, packed[argument.name])
        for item in self.kernel.derived:
            packed[item.name] = self._derive(item.function, item.of, *map(operands.get, item.of))
        for name, address in self._constants:  # The driver has read pageable memory by the time a copy returns.
            self.device.copy(address, np.frombuffer(operands[name], np.uint8).ctypes.data, len(operands[name]), stream)
        for name, byte in self._fills:
            self.device.fill(dict(addresses)[name], byte, plan.sizes[name], stream)
        parameters = tuple(map(packed.__getitem__, self.kernel.launch.parameters))
        self.device.enqueue(Launch(self._function, plan.grid, self._block, self._shared, parameters), stream)

    def _placed(self, plan: Plan, pairs: Pairs) -> dict[str, bytes]:
        """The dimension and pointer parameters, once the addresses have been found usable."""
        addresses = dict(pairs)
        for array in self.arrays:
            align = max(array.align, array.item_bytes)
            if (past := addresses[array.name] % align) and plan.sizes[array.name]:
                raise BadInput(f"{array.name} must be aligned to {align} bytes, and is {past} past that.")
            if array.kind == "output":
                self._refuse_overlap(array, addresses, plan.sizes)
        return plan.packed | {name: _ADDRESS.pack(address) for name, address in pairs}

    def like_the_workloads(self, name: str, value: Any) -> Any:
        """A host argument's bytes as the type that the workload's functions expect."""
        model = self.known.inputs.get(name)
        if isinstance(model, np.ndarray) and isinstance(value, bytes):
            return np.frombuffer(value, model.dtype).reshape(model.shape)
        return value

    def _derived(self, function: str, names: tuple[str, ...], *operands: Any) -> bytes:
        return self.workload.derive(function, *map(self.like_the_workloads, names, operands))

    def _host_bytes(self, argument: Argument, value: Any, size: int) -> bytes:
        data = value if type(value) is bytes else host_bytes(argument, value).tobytes()
        if len(data) != size:
            raise BadInput(f"{argument.name} has {len(data):,} bytes, and {self.kernel.name} takes {size:,}.")
        return data

    def _refuse_overlap(self, output: Argument, addresses: Mapping[str, int], sizes: Mapping[str, int]) -> None:
        at, size = addresses[output.name], sizes[output.name]
        for name, other in addresses.items():
            meets = at < other + sizes[name] and other < at + size and size and sizes[name]
            if meets and name != output.name and not (name == output.in_place and other == at):
                same = ", and is not the very same array" * (name == output.in_place)
                raise BadInput(f"{output.name} overlaps {name}{same}. Give it memory of its own.")


def _pack(argument: Argument, value: Any) -> bytes:
    try:
        return struct.pack(argument.code, value)
    except (struct.error, OverflowError) as error:
        raise BadInput(f"{argument.name} is no value that {argument.type} can hold.") from error
