"""A variant on a device: the one place where a CallPlan becomes launches."""

import math
import operator
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tuner.compile.program import Binary
from tuner.device.interface import Call, Device, Launch, LaunchRefused
from tuner.errors import BadInput
from tuner.model.arguments import Argument
from tuner.model.kernel import Kernel
from tuner.model.parameter import Bound, Descriptor, Parameter, bind, pack, pointer_to
from tuner.model.plan import HOPPER, Attributes, CallPlan, Dim3, PlannedLaunch
from tuner.model.problem import Problem
from tuner.model.space import Variant


class SizedLaunch(NamedTuple):
    """A Launch that lacks only its parameters' values. A caller with the same problem again can keep it."""

    function: int
    grid: Dim3
    block: Dim3
    shared_bytes: int
    parameters: tuple[Parameter, ...]
    attributes: Attributes

    def passing(self, packed: Iterable[bytes]) -> Launch:
        return Launch(self.function, self.grid, self.block, self.shared_bytes, tuple(packed), self.attributes)


class LoadedVariant:
    """A variant's module, with its functions and its variables looked up."""

    def __init__(self, device: Device, kernel: Kernel, variant: Variant, binary: Binary) -> None:
        self.variant, self.plan = variant, CallPlan.of(kernel, variant, binary.call)
        self._own_parameters = dict(binary.call.parameters()) if binary.call else {}
        self.original: LoadedVariant | None = None  # Of an instrumented copy, which must have the same grids.
        self._device, self._module = device, device.load(binary)
        self._kernel, handles = kernel, {}
        self.is_loaded = True
        self._static_shared = {
            entry: one.static_shared for entry, one in zip(self.plan.entries, binary.functions, strict=True)
        }
        try:
            for entry, function in zip(self.plan.entries, binary.functions, strict=True):
                most = self._room(entry) if kernel.shared_varies else self.plan.most_shared(entry)
                handles[entry] = device.function(self._module, function.symbol, most, binary.carveout)
            self._functions = [handles[launch.entry] for launch in self.plan.launches]
            # Where shared memory varies, these are with none of it, and so only tell whether the registers fit.
            self.resident_blocks = self._resident(None if kernel.shared_varies else self.plan)
        except LaunchRefused:
            self.unload()
            raise
        self.variables = dict[str, int]()  # Addresses, by the name of the argument that each holds.
        self._capacities = dict[str, int]()  # Their bytes.
        for argument, symbol in zip(kernel.in_variables, binary.variables, strict=True):
            self.variables[argument.name], self._capacities[argument.name] = device.variable(self._module, symbol)
        for argument in self.plan.constants:
            size = self._capacities[argument.name]
            if (declared := self.plan.size(argument)) > size:
                origin = "template.toml declares" if kernel.files else "its array has"
                raise BadInput(f"{argument.name} has {size:,} bytes in the source, but {origin} {declared:,}.")

    def unload(self) -> None:
        self.is_loaded = False
        self._device.unload(self._module)

    def check_parameters(self, values: Mapping[str, bytes]) -> None:
        """Against the sizes that the functions take. `values` are a case's."""
        for function, launch in zip(self._functions, self.plan.launches, strict=True):
            taken = self._device.parameter_sizes(function)
            given = self.plan.parameter_sizes(launch, values)
            if taken is not None and taken != given:
                origin = "launch.parameters in template.toml" if self._kernel.files else "the call"
                raise BadInput(
                    f"{launch.entry} takes parameters of {taken} bytes, but {origin} "
                    f"gives {given} ({', '.join(launch.parameters)})."
                )

    def scratch_sizes(self, problem: Problem) -> dict[Argument, int]:
        return self.plan.at(problem).scratch_sizes(self._device.gpu.sm_count) if self.plan.scratch else {}

    def refusal(self, problem: Problem) -> str | None:
        """Why it cannot be called at that problem, if it cannot."""
        reason = self._kernel.refusal(self.variant, problem)
        if reason or not (self._kernel.shared_varies or self.plan.variables):
            return reason
        plan, label = self.plan.at(problem), problem.label(self._kernel.dimensions)
        for array in plan.variables:
            if overflow := array.overflow(plan.known, self._capacities[array.name]):
                return f"cannot take {label or 'its arrays'}: {overflow}"
        for launch in plan.launches if self._kernel.shared_varies else ():
            if not 0 <= (needed := plan.shared(launch)) <= (room := self._room(launch.entry)):
                return f"cannot take {label}: that needs {needed:,} bytes of shared memory, and a block has {room:,}"
        return None

    def uses_shared_memory(self, problem: Problem) -> bool:
        plan = self.plan.at(problem)
        return any(self._static_shared.values()) or any(map(plan.shared, plan.launches))

    def variable(self, symbol: str) -> tuple[int, int]:
        return self._device.variable(self._module, symbol)

    def residents_at(self, problem: Problem) -> list[int]:
        """The blocks of each launch that an SM holds, as far as its grid goes."""
        if self.original:
            return self.original.residents_at(problem)
        return self._resident(self.plan.at(problem)) if self._kernel.shared_varies else self.resident_blocks

    def at(self, problem: Problem) -> list[SizedLaunch]:
        plan, sized = self.plan.at(problem), []
        for one, function, resident in zip(plan.launches, self._functions, self.residents_at(problem), strict=True):
            parameters = plan.parameters(one)
            grid = plan.grid(one, self._device.gpu.sm_count, resident)
            self._check_grid(one, grid, resident)
            sized.append(SizedLaunch(function, grid, one.block, plan.shared(one), parameters, one.attributes))
        return sized

    def computed(self, problem: Problem) -> dict[str, bytes]:
        return self.plan.at(problem).computed_parameters(self._device.gpu.sm_count) if self.plan.computed else {}

    def call(self, problem: Problem, addresses: Mapping[str, int], values: Mapping[str, bytes]) -> Call:
        """`addresses` are of the arrays and the scratch, and `values` are a case's."""
        own = {name: parameter.value(values, addresses) for name, parameter in self._own_parameters.items()}
        values = {**values, **own, **self.computed(problem)}
        return [
            launch.passing(pack(self.bind([one], addresses), values) for one in launch.parameters)
            for launch in self.at(problem)
        ]

    def bind(self, parameters: Iterable[Parameter], addresses: Mapping[str, int]) -> Bound:
        return bind(parameters, addresses, self._encode)

    def _encode(self, descriptor: Descriptor, address: int) -> bytes:
        arch = self._device.gpu.arch
        if arch.capability < HOPPER:
            raise LaunchRefused(f"{self._kernel.name} takes tensor maps, which {arch.name} does not have")
        encoded = self._device.tensor_map(descriptor.tiling, address)
        return pointer_to(self._device.keep_tensor_map(encoded)) if descriptor.in_memory else encoded

    def _check_grid(self, launch: PlannedLaunch, grid: Dim3, resident: int) -> None:
        """The driver refuses these too, but gives no figures."""
        gpu, blocks = self._device.gpu, math.prod(grid)
        cooperative, cluster, _ = launch.attributes
        if cooperative and blocks > gpu.sm_count * resident:
            raise LaunchRefused(
                f"{launch.entry} is cooperative and has {blocks:,} blocks, but only {gpu.sm_count * resident:,} are "
                "resident at once. Limit its grid to sm_count * resident_blocks"
            )
        if cluster and gpu.arch.capability < HOPPER:
            raise LaunchRefused(f"{launch.entry} runs in clusters, which {gpu.arch.name} does not have")
        if cluster and any(map(operator.mod, grid, cluster)):
            raise LaunchRefused(
                f"the grid of {launch.entry}, {tuple(grid)}, is no multiple of its cluster, {tuple(cluster)}"
            )

    def _room(self, entry: str) -> int:
        return self._device.gpu.arch.shared_per_block - self._static_shared[entry]

    def _resident(self, plan: CallPlan | None) -> list[int]:
        return [
            self._device.resident_blocks(function, launch.threads, plan.shared(launch) if plan else 0)
            for function, launch in zip(self._functions, self.plan.launches, strict=True)
        ]
