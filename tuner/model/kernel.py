"""A kernel: sources, knobs, arguments and launches. Every door makes one."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self

from tuner.digest import digest
from tuner.errors import BadInput
from tuner.model.arguments import Argument, Computed, Derived, Kind, Stream
from tuner.model.composites import Composite, Layout, Pointer, Struct, struct_layout
from tuner.model.elements import ElementType
from tuner.model.expr import Expr, Scope, Value, constant
from tuner.model.flags import Flag
from tuner.model.listing import ListedVariant, Listing
from tuner.model.machine_code import MachineCode, VariantBuilds
from tuner.model.parameter import POINTER_BYTES, TENSOR_MAP_BYTES
from tuner.model.problem import Dimension, Problem
from tuner.model.program_source import IDENTIFIER, ProgramSource
from tuner.model.space import Variant
from tuner.model.tensor_map import TensorMap
from tuner.model.tunable import Tunable

if TYPE_CHECKING:
    from tuner.model.workload import Workload

# What a grid expression may know of the GPU.
DEVICE_NAMES = ("sm_count", "resident_blocks")

# How the fingerprints start of kernels that have no template, and that the database therefore keeps.
FROM_PYTHON = "python-"
UNCHECKED = "python-unchecked-"  # It has no right answer either.
IN_A_PROGRAM = "program-"
STORED = (FROM_PYTHON, IN_A_PROGRAM)

Code = tuple[object, ...]  # A variant's macros, flags and functions.

# Starts the macro of a knob whose own name the source declares, as that of a constant or a template's parameter.
PLACED_PREFIX = "TUNER_KNOB_"

_NOTHING = constant(0)


@dataclass(frozen=True)
class LaunchSpec:
    """One launch of a __global__ function, for any variant and problem."""

    entry: str  # A C++ name, template arguments and all.
    parameters: tuple[str, ...]
    block: tuple[Expr, ...]
    grid: tuple[Expr, ...]
    shared_bytes: Expr = _NOTHING
    when: Expr | None = None  # Over knobs.
    cooperative: bool = False  # All its blocks are resident at once, so they may wait for each other.
    cluster: tuple[Expr, ...] = ()  # In blocks.
    starts_early: bool = False  # A programmatic dependent launch: it waits for the one before it by itself.

    @classmethod
    def of(cls, listed: ListedVariant, parameters: tuple[str, ...]) -> Self:
        block = tuple(map(constant, listed.block))
        grid = tuple(map(constant, listed.grid))
        return cls(listed.entry, parameters, block, grid, constant(listed.shared_bytes))

    @property
    def has_attributes(self) -> bool:
        return self.cooperative or self.starts_early or bool(self.cluster)

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return *self.block, *self.grid, self.shared_bytes, *filter(None, [self.when]), *self.cluster

    def threads(self, scope: Scope) -> int:
        return math.prod(extent.number(scope) for extent in self.block)


@dataclass(frozen=True)
class Returned:
    """How a Python function gives back a kernel's outputs."""

    names: tuple[str, ...]
    container: str  # "tuple", "list", or empty for one array or none.

    def finder(self, keys: Mapping[str, Any]) -> Callable[[Any], Any]:
        """From a dict or a list, which has each array under its key, to the result."""
        wanted = [keys[name] for name in self.names]
        if not self.container:
            return itemgetter(*wanted) if wanted else lambda _: None
        container = list if self.container == "list" else tuple
        return lambda values: container([values[key] for key in wanted])

    def of(self, values: Mapping[str, object]) -> Any:
        return self.finder({name: name for name in self.names})(values)


class CaseSource(Protocol):
    """Where a kernel's inputs and right answers come from: a template's workload.py, or a file of kept arrays."""

    def workload(self, kernel: "Kernel") -> "Workload": ...

    def data_files(self) -> set[Path]:
        """Those that are known to hold the user's own data. They stay out of what is shared."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Kernel(Tunable):
    """A function that can be compiled, checked, timed and exported."""

    source: str  # The entry file's name.
    sources: Mapping[str, str]  # The entry file and all it includes.
    arguments: tuple[Argument, ...]
    launches: tuple[LaunchSpec, ...]  # In order.
    scratch: tuple[Argument, ...] = ()  # Device memory that lasts for one call, and that no caller sees.
    computed: tuple[Computed, ...] = ()  # Those that some launch takes as parameters.
    pointers: tuple[Pointer, ...] = ()  # These three come from `with_composites`, which adds their rules too.
    tensor_maps: tuple[TensorMap, ...] = ()
    structs: tuple[Struct, ...] = ()  # Each after those that it holds.
    flags: tuple[Flag, ...] = ()
    arch_suffix: str = ""  # The a of sm_90a, where the architecture has one.
    macro_prefix: str = ""
    placed: tuple[str, ...] = ()  # The knobs and constants whose macros have PLACED_PREFIX instead.
    derived: tuple[Derived, ...] = ()
    host_sources: Mapping[str, str] = field(default_factory=dict)  # host.hpp and all it includes.
    stream: Stream | None = None
    stream_refused: str = ""  # Why it has no `stream`, where its template says.
    notice: str = ""
    cases: CaseSource | None = None  # None where they last only as long as the call that gave them.
    files: tuple[Path, ...] = ()  # Those that it was read from.
    folder: Path = Path()  # The files that its workload reads are named from there.
    only_at: Problem | None = None  # It will run nowhere else, so what failed at other problems does not bar it.
    fixed_scalars: Mapping[str, int] = field(default_factory=dict)  # Those that decide its arrays' sizes there.
    listing: Listing | None = None  # Each variant's sources, macros and launch, in place of the formulas above.
    machine_code: MachineCode | None = None  # A capture's, in place of compiling the sources.
    program: ProgramSource | None = None  # Of one that is tuned inside its program, and so is exported as a patch.
    builds: VariantBuilds | None = None  # While that program is being tuned. Other processes get only their results.
    warm_cache: bool = False  # It is always timed with the L2 as the launch before left it.
    returned: Returned | None = None
    checked_with: Mapping[str, str] = field(default_factory=dict)  # By float array, how its made-up values were drawn.
    stored_versions: tuple["Kernel", ...] = ()  # It as it ran at each problem, the latest first, if it was stored.
    peers: frozenset[str] = frozenset()  # The fingerprints that it had in its latest runs on other GPUs.

    def __getstate__(self) -> dict[str, object]:
        return super().__getstate__() | {"builds": None}

    def workload(self) -> "Workload":
        if self.cases is None and self.program:
            raise BadInput(
                f"{self.name} was tuned inside its program, whose data is not kept. To run it, give the program: "
                f"tuner profile {self.name} --run CMD"
            )
        if self.cases is None:
            raise BadInput(
                f"The arrays that {self.name} was tuned with are not kept, so there is nothing to run it on. "
                "Give keep_data=True where it is tuned, and run that program again."
            )
        return self.cases.workload(self)

    def data_files(self) -> set[Path]:
        return self.cases.data_files() if self.cases else set()

    @cached_property
    def limits_digest(self) -> str:
        """Of which problems a template's variants take. Other limits change no time, but may admit unchecked sizes."""
        if self.is_stored:
            return ""
        dimensions = [[d.name, d.minimum, d.maximum, d.multiple_of, d.scales] for d in self.dimensions]
        return digest([dimensions, sorted(rule.require.text for rule in (*self.problem_rules, *self.size_rules))])

    @property
    def unchecked(self) -> bool:
        """Whether it has no right answer at all, so that its variants are only compared with each other."""
        return self.fingerprint.startswith(UNCHECKED)

    @property
    def is_stored(self) -> bool:
        return self.fingerprint.startswith(STORED)

    def is_current(self, fingerprint: str) -> bool:
        return fingerprint == self.fingerprint or fingerprint in self.peers

    def is_version(self, fingerprint: str) -> bool:
        """Whether that is of the same kernel and knobs in a program, which may have been edited or built otherwise."""
        return self.program is not None and fingerprint.partition(".")[0] == self.fingerprint.partition(".")[0]

    @property
    def patch_name(self) -> str:
        """As the user typed it, where that suits a file."""
        return self.program.name if self.program and IDENTIFIER.fullmatch(self.program.name) else self.name

    def machine_code_of(self, variant: Variant) -> MachineCode | None:
        return self.builds.code_of(variant) if self.builds else self.machine_code

    def at_each_problem(self) -> Sequence["Kernel"]:
        return self.stored_versions if self.only_at is not None and self.stored_versions else [self]

    def as_run_near(self, problem: Problem) -> "Kernel":
        """Itself, or if it was stored, the version whose arrays have the sizes of the nearest problem."""
        if not self.stored_versions:
            return self
        nearest = min(self.stored_versions, key=lambda one: problem.distance(one.problem()))
        return replace(nearest, stored_versions=self.stored_versions)

    def _listed(self, scope: Scope) -> ListedVariant | None:
        return self.listing.of(self.space.knobs, scope) if self.listing else None

    def sources_of(self, variant: Variant) -> Mapping[str, str]:
        if self.listing:
            return self.listing.sources[self.listing.of(self.space.knobs, variant.values).sources]
        return self.sources

    @cached_property
    def entries(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(launch.entry for launch in self.launches))

    def launches_of(self, scope: Scope) -> list[LaunchSpec]:
        if listed := self._listed(scope):
            return [LaunchSpec.of(listed, self.launches[0].parameters)]
        return [launch for launch in self.launches if launch.when is None or launch.when(scope)]

    def entries_of(self, variant: Variant) -> tuple[str, ...]:
        return tuple(dict.fromkeys(launch.entry for launch in self.launches_of(self.space.scope(variant))))

    @cached_property
    def call_expressions(self) -> tuple[Expr, ...]:
        """All that a variant's call evaluates, beyond the sizes of its arguments."""
        of_launches = (expression for launch in self.launches for expression in launch.expressions)
        of_composites = (expression for one in self.composites.values() for expression in one.expressions)
        counts = (one.count for one in self.scratch)
        return *of_launches, *counts, *(one.value for one in self.computed), *of_composites

    @cached_property
    def composites(self) -> dict[str, Composite]:
        """By the names that launches give them, each after those that it is made of."""
        every: tuple[Composite, ...] = (*self.pointers, *self.tensor_maps, *self.structs)
        return {one.name: one for one in every}

    @cached_property
    def value_types(self) -> dict[str, ElementType]:
        """Of the scalars, the dimension arguments and the computed parameters."""
        types = {one.name: one.type for one in self.arguments if not one.kind.is_array}
        return types | {one.name: one.type for one in self.computed}

    @cached_property
    def layouts(self) -> dict[str, Layout]:
        """Of all that a launch can pass, but for derived parameters, whose sizes only their functions know."""
        pointer = Layout(POINTER_BYTES, POINTER_BYTES)
        by_value = Layout(TENSOR_MAP_BYTES, TENSOR_MAP_BYTES)
        layouts = {name: Layout(one.size, one.alignment) for name, one in self.value_types.items()}
        layouts |= {one.name: pointer for one in (*self.buffers, *self.scratch)}
        layouts |= {one.name: pointer for one in self.pointers}
        layouts |= {one.name: pointer if one.in_memory else by_value for one in self.tensor_maps}
        for struct in self.structs:
            layouts[struct.name] = struct_layout(layouts[name] for name in struct.fields)
        return layouts

    @cached_property
    def shared_varies(self) -> bool:
        """With the problem."""
        return any(d.name in launch.shared_bytes.names for launch in self.launches for d in self.dimensions)

    def flags_of(self, variant: Variant) -> tuple[str, ...]:
        scope = self.space.scope(variant) if self.flags else {}
        return tuple(flag.spelt(scope) for flag in self.flags if flag.applies(scope))

    @cached_property
    def buffers(self) -> tuple[Argument, ...]:
        """The arrays in device memory."""
        return tuple(argument for argument in self.arguments if argument.kind.on_device)

    @cached_property
    def outputs(self) -> tuple[Argument, ...]:
        return tuple(argument for argument in self.arguments if argument.kind.is_written)

    @cached_property
    def verifiers(self) -> tuple[str, ...]:
        """The workload's functions that judge outputs."""
        return tuple(dict.fromkeys(output.verify for output in self.outputs if output.verify))

    @cached_property
    def implicit_dimensions(self) -> tuple[Dimension, ...]:
        """Those that no argument gives."""
        return tuple(d for d in self.dimensions if all(argument.dimension != d.name for argument in self.arguments))

    @cached_property
    def given_arrays(self) -> tuple[Argument, ...]:
        return tuple(argument for argument in self.arguments if argument.kind.is_given and argument.kind.is_array)

    @cached_property
    def given_on_host(self) -> tuple[Argument, ...]:
        """The scalars, and the arrays in host memory."""
        return tuple(argument for argument in self.arguments if argument.kind.is_given and not argument.kind.on_device)

    @cached_property
    def in_variables(self) -> tuple[Argument, ...]:
        """The arguments that the module's variables hold."""
        return tuple(argument for argument in self.arguments if argument.variable_name)

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The C++ names of the module's variables that calls set or read, in the order of a Binary's."""
        return tuple(argument.variable_name for argument in self.in_variables)

    def of_kind(self, kind: Kind) -> list[Argument]:
        return [argument for argument in self.arguments if argument.kind is kind]

    def macros(self, variant: Variant) -> dict[str, Value]:
        if listed := self._listed(variant.values):
            return dict(listed.macros)
        launch_only = {knob.name for knob in self.space.knobs if knob.launch_only}
        scope = self.space.scope(variant)
        return {self.macro_of(name): value for name, value in scope.items() if name not in launch_only}

    def macro_of(self, name: str) -> str:
        """Of a knob or a constant."""
        return (PLACED_PREFIX if name in self.placed else self.macro_prefix) + name

    def code_of(self, variant: Variant) -> Code:
        """Equal for variants that differ only in their launches."""
        listed = self._listed(variant.values)
        sources = listed.sources if listed else 0
        return *self.macros(variant).items(), self.flags_of(variant), self.entries_of(variant), sources

    def demanding(self, alignment: Mapping[str, int]) -> Self:
        """With those arguments' `align` raised."""
        raised = (replace(a, align=max(a.align, alignment.get(a.name, 1))) for a in self.arguments)
        return replace(self, arguments=tuple(raised)) if alignment else self

    def threads(self, variant: Variant) -> int:
        scope = self.space.scope(variant)
        return max((launch.threads(scope) for launch in self.launches_of(scope)), default=0)

    def shared_bytes(self, variant: Variant, problem: Problem | None = None) -> int:
        scope = self.scope(variant, problem)
        return max((launch.shared_bytes.number(scope) for launch in self.launches_of(scope)), default=0)

    def bytes_of(self, argument: Argument, problem: Problem) -> int:
        return argument.size({**self.space.constants, **problem.values})
