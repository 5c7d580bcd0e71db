"""What one call of one variant does. The checker, timer, profiler and runtime carry it out; exports render it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

from tuner.errors import BadInput
from tuner.model.arguments import Argument, Computed, Kind
from tuner.model.composites import Composite, Layout, Pointer, Struct, reached
from tuner.model.elements import ELEMENT_TYPES, ElementType
from tuner.model.expr import Expr, Scope, constant
from tuner.model.kernel import DEVICE_NAMES, Kernel
from tuner.model.own_call import OwnCall
from tuner.model.parameter import Address, Fields, Parameter, Value
from tuner.model.problem import Problem
from tuner.model.space import Variant

SCRATCH_ALIGNMENT = 256  # As of what CUDA allocates. Headers have the same figure.
HOPPER = 90  # The first architecture with clusters and with launches that start early.
PORTABLE_CLUSTER = 8  # Blocks. A function must be allowed more, and not every GPU has room for them.
_ONE = Expr("1")


class Dim3(NamedTuple):
    """The extents of a block or a grid."""

    x: int
    y: int = 1
    z: int = 1


class Attributes(NamedTuple):
    """How a launch differs from a plain one."""

    cooperative: bool = False
    cluster: Dim3 | None = None  # None for a cluster of one block too, which every GPU can launch.
    starts_early: bool = False


PLAIN = Attributes()


@dataclass(frozen=True)
class PlannedLaunch:
    """One launch of one variant. Its grid and shared memory are still open: they may depend on the problem."""

    entry: str
    parameters: tuple[str, ...]
    block: Dim3
    grid: tuple[Expr, ...]  # Always three.
    shared_bytes: Expr
    attributes: Attributes

    @property
    def threads(self) -> int:
        return math.prod(self.block)


@dataclass(frozen=True)
class CallPlan:
    """A call fills some of its buffers, sets its module's variables, makes its launches, and reads the variables."""

    known: Scope  # The kernel's constants, the variant's knobs and, after `at`, the problem's dimensions.
    buffers: tuple[Argument, ...]
    fills: tuple[tuple[Argument, int], ...]  # Each with its byte.
    constants: tuple[Argument, ...]  # They go from the host to variables.
    variables: tuple[Argument, ...]  # The buffers that are copied to variables, or from them.
    launches: tuple[PlannedLaunch, ...]
    scratch: tuple[Argument, ...]  # That which these launches take. Any fill of it is part of the call.
    computed: tuple[Computed, ...]  # Those that these launches take.
    composites: Mapping[str, Composite]  # Likewise.
    layouts: Mapping[str, Layout]
    types: Mapping[str, ElementType]  # Of the parameters that are one value.

    @classmethod
    def of(cls, kernel: Kernel, variant: Variant, own: OwnCall | None = None) -> Self:
        """`own` is that of the variant's Binary."""
        known = kernel.space.scope(variant)
        launches = tuple(
            PlannedLaunch(
                entry=launch.entry,
                parameters=launch.parameters,
                block=_evaluate(launch.block, known),
                grid=(*launch.grid, _ONE, _ONE)[:3],
                shared_bytes=launch.shared_bytes,
                attributes=Attributes(launch.cooperative, _cluster(launch.cluster, known), launch.starts_early),
            )
            for launch in kernel.launches_of(known)
        )
        fills = tuple((buffer, buffer.fill) for buffer in kernel.buffers if buffer.fill is not None)
        taken = reached((name for launch in launches for name in launch.parameters), kernel.composites)
        composites = {name: one for name, one in kernel.composites.items() if name in taken}
        scratch = tuple(one for one in kernel.scratch if one.name in taken)
        computed = tuple(one for one in kernel.computed if one.name in taken)
        constants = tuple(one for one in kernel.in_variables if not one.kind.on_device)
        variables = tuple(one for one in kernel.in_variables if one.kind.on_device)
        parameters = computed, composites, kernel.layouts, kernel.value_types
        plan = cls(known, kernel.buffers, fills, constants, variables, launches, scratch, *parameters)
        return plan._making(own) if own else plan

    def _making(self, own: OwnCall) -> Self:
        launches = tuple(
            PlannedLaunch(
                entry=launch.symbol,
                parameters=own.parameter_names(index),
                block=Dim3(*launch.block),
                grid=tuple(map(constant, launch.grid)),
                shared_bytes=constant(launch.shared_bytes),
                attributes=Attributes(launch.cooperative, _cluster(tuple(map(constant, launch.cluster)), {})),
            )
            for index, launch in enumerate(own.launches)
        )
        scratch = tuple(
            Argument(name, Kind.SCRATCH, ELEMENT_TYPES["uint8_t"], constant(size), fill=0 if is_zeroed else None)
            for name, size, is_zeroed in own.scratch
        )
        layouts = {**self.layouts, **{name: self.layouts[parameter.like] for name, parameter in own.parameters()}}
        return replace(self, launches=launches, scratch=scratch, layouts=layouts)

    @property
    def entries(self) -> list[str]:
        """In the order of the binary's functions."""
        return list(dict.fromkeys(launch.entry for launch in self.launches))

    def at(self, problem: Problem) -> Self:
        return replace(self, known={**self.known, **problem.values})

    def parameters(self, launch: PlannedLaunch) -> tuple[Parameter, ...]:
        """What each of its names stands for. After `at`, with a problem that the variant takes."""
        return tuple(map(self._parameter, launch.parameters))

    def _parameter(self, name: str) -> Parameter:
        composite = self.composites.get(name)
        if composite is None:
            return Address(name) if name in self.arrays else Value(name)
        if isinstance(composite, Pointer):
            element = self.arrays[composite.array].type
            return Address(composite.array, composite.offset.number(self.known) * element.size)
        return self._fields(composite) if isinstance(composite, Struct) else composite.at(self.known)

    def _fields(self, struct: Struct) -> Fields:
        size, _, offsets = self.layouts[struct.name]
        fields = list[Parameter]()
        for name, start, following in zip(struct.fields, offsets, (*offsets[1:], size), strict=True):
            fields += [self._parameter(name), bytes(following - start - self.layouts[name].size)]
        return Fields(tuple(fields))

    @cached_property
    def arrays(self) -> dict[str, Argument]:
        """The buffers and the scratch."""
        return {one.name: one for one in (*self.buffers, *self.scratch)}

    @property
    def takes_turns(self) -> bool:
        """All calls share the module's variables."""
        return bool(self.constants or self.variables)

    def parameter_sizes(self, launch: PlannedLaunch, values: Mapping[str, bytes]) -> list[int]:
        """`values` has the derived parameters."""
        return [self.layouts[name].size if name in self.layouts else len(values[name]) for name in launch.parameters]

    def size(self, array: Argument) -> int:
        """In bytes."""
        return array.size(self.known)

    def scratch_sizes(self, sm_count: int) -> dict[Argument, int]:
        """In bytes."""
        sizes = {one: one.size({**self.known, "sm_count": sm_count}) for one in self.scratch}
        if negative := next((one for one, size in sizes.items() if size < 0), None):
            raise BadInput(f"The count of {negative.name}, {negative.count.text!r}, is negative here.")
        return sizes

    def computed_parameters(self, sm_count: int) -> dict[str, bytes]:
        packed = {}
        for one in self.computed:
            value = one.value.number({**self.known, "sm_count": sm_count})
            if value not in one.type.number.whole_numbers:
                raise BadInput(f"{one.name} is {value:,} here, which {one.type} cannot hold. Give it a wider type.")
            packed[one.name] = one.type.pack(value)
        return packed

    def shared(self, launch: PlannedLaunch) -> int:
        """Dynamic, in bytes."""
        return launch.shared_bytes.number(self.known)

    def most_shared(self, entry: str) -> int:
        """The dynamic shared memory that a function must be allowed, which may have several launches."""
        return max(self.shared(launch) for launch in self.launches if launch.entry == entry)

    def grid(self, launch: PlannedLaunch, sm_count: int, resident_blocks: int) -> Dim3:
        device = dict(zip(DEVICE_NAMES, (sm_count, resident_blocks), strict=True))
        return _evaluate(launch.grid, {**self.known, **device})

    def cpp(self, expression: Expr, spelling: Mapping[str, str]) -> str:
        """C++ for a count or an extent. `spelling` has the names that are still open."""
        return expression.cpp(self.known, spelling)


def _cluster(extents: Sequence[Expr], scope: Scope) -> Dim3 | None:
    cluster = _evaluate(extents or [_ONE], scope)
    if min(cluster) < 1:
        raise BadInput(f"A cluster needs at least one block each way, and this one has {tuple(cluster)}.")
    return None if cluster == Dim3(1) else cluster


def _evaluate(extents: Sequence[Expr], scope: Scope) -> Dim3:
    return Dim3(*(extent.number(scope) for extent in extents))
