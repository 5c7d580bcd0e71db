"""A kernel: sources, knobs, arguments and launches. Reading a template is one way to build one."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from tuner.digest import digest
from tuner.doors.template.fingerprint import fingerprint_of
from tuner.model.arguments import Argument, Computed, Derived, Kind, Stream
from tuner.model.elements import ElementType
from tuner.model.expr import Expr, Scope, Value
from tuner.model.flags import Flag
from tuner.model.parameter import Parameter
from tuner.model.problem import Dimension, Problem
from tuner.model.space import Variant
from tuner.model.tunable import Tunable

# What a grid expression may know of the GPU.
DEVICE_NAMES = ("sm_count", "resident_blocks")

Code = tuple[object, ...]  # A variant's macros, flags and functions.

_NOTHING = Expr("0")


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

    @property
    def has_attributes(self) -> bool:
        return self.cooperative or self.starts_early or bool(self.cluster)

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return *self.block, *self.grid, self.shared_bytes, *filter(None, [self.when]), *self.cluster

    def threads(self, scope: Scope) -> int:
        return math.prod(extent.number(scope) for extent in self.block)


@dataclass(frozen=True)
class Template:
    """The folder that a kernel was read from."""

    folder: Path
    workload: str  # The text of workload.py.
    structs: tuple[ElementType, ...] = ()
    files: tuple[Path, ...] = ()  # template.toml with its parts, workload.py, and the sources with their includes.


@dataclass(frozen=True, eq=False, kw_only=True)
class Kernel(Tunable):
    """A function that can be compiled, checked, timed and exported."""

    source: str  # The entry file's name.
    sources: Mapping[str, str]  # The entry file and all it includes.
    arguments: tuple[Argument, ...]
    launches: tuple[LaunchSpec, ...]  # In order.
    scratch: tuple[Argument, ...] = ()  # Device memory that lasts for one call, and that no caller sees.
    computed: tuple[Computed, ...] = ()  # Those that some launch takes as parameters.
    # By the names that launches give them: structs that hold pointers, and pointers into the middle of a buffer.
    composites: Mapping[str, Parameter] = field(default_factory=dict)
    flags: tuple[Flag, ...] = ()
    arch_suffix: str = ""  # The a of sm_90a, where the architecture has one.
    macro_prefix: str = ""
    derived: tuple[Derived, ...] = ()
    host_sources: Mapping[str, str] = field(default_factory=dict)  # host.hpp and all it includes.
    stream: Stream | None = None
    stream_refused: str = ""  # Why it has no `stream`, where its template says.
    notice: str = ""
    template: Template | None = None
    only_at: Problem | None = None  # It will run nowhere else, so what failed at other problems does not bar it.

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint_of(self)

    @cached_property
    def limits_digest(self) -> str:
        """Of which problems a template's variants take. Other limits change no time, but may admit unchecked sizes."""
        if self.template is None:
            return ""
        dimensions = [[d.name, d.minimum, d.maximum, d.multiple_of, d.scales] for d in self.dimensions]
        return digest([dimensions, sorted(rule.require.text for rule in (*self.problem_rules, *self.size_rules))])

    def is_current(self, fingerprint: str) -> bool:
        return fingerprint == self.fingerprint

    @property
    def unchecked(self) -> bool:
        """Whether it has no right answer at all, so that its variants are only compared with each other."""
        return False

    def sources_of(self, variant: Variant) -> Mapping[str, str]:
        return self.sources

    @cached_property
    def entries(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(launch.entry for launch in self.launches))

    def launches_of(self, scope: Scope) -> list[LaunchSpec]:
        return [launch for launch in self.launches if launch.when is None or launch.when(scope)]

    def entries_of(self, variant: Variant) -> tuple[str, ...]:
        return tuple(dict.fromkeys(launch.entry for launch in self.launches_of(self.space.scope(variant))))

    @cached_property
    def call_expressions(self) -> tuple[Expr, ...]:
        """All that a variant's call evaluates, beyond the sizes of its arguments."""
        of_launches = (expression for launch in self.launches for expression in launch.expressions)
        return *of_launches, *(one.count for one in self.scratch), *(one.value for one in self.computed)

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

    def of_kind(self, kind: Kind) -> list[Argument]:
        return [argument for argument in self.arguments if argument.kind is kind]

    def macros(self, variant: Variant) -> dict[str, Value]:
        launch_only = {knob.name for knob in self.space.knobs if knob.launch_only}
        scope = self.space.scope(variant)
        return {self.macro_prefix + name: value for name, value in scope.items() if name not in launch_only}

    def code_of(self, variant: Variant) -> Code:
        """Equal for variants that differ only in their launches."""
        return *self.macros(variant).items(), self.flags_of(variant), self.entries_of(variant)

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
