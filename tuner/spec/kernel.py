"""A kernel: a template with its job fixed."""

import hashlib
import math
import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from tuner.errors import BadInput
from tuner.spec.expr import Expr, Value
from tuner.spec.problem import Dimension, Problem
from tuner.spec.showing import HeatMap, Quote
from tuner.spec.space import Rule, Space, Variant
from tuner.spec.tags import Tag, required_tags

# The codes of the struct module, which NumPy reads too.
TYPE_CODES = {
    "void": "B", "uint8_t": "B", "uint16_t": "H", "int": "i", "unsigned": "I", "int32_t": "i", "uint32_t": "I",
    "int64_t": "q", "uint64_t": "Q", "size_t": "Q", "float": "f", "double": "d",
}  # fmt: skip

# What a grid expression may know of the GPU.
DEVICE_NAMES = ("sm_count", "resident_blocks")

Shape = tuple[int, int, int]


@dataclass(frozen=True)
class Argument:
    """One argument of the function that the user calls."""

    name: str
    kind: str  # input, output (both device memory), host, scalar or dimension
    type: str
    count: Expr
    dimension: str
    align: int
    in_place: str | None  # The input that this output may overwrite.
    fill: int | None  # The byte that this output is set to before each launch.
    rtol: float
    atol: float
    help: str = field(repr=False)  # What has no repr is no part of the fingerprint.
    secret: bool = field(repr=False)
    advance: str | None = field(repr=False)  # The workload's function that gives its value for the next chunk.
    read_first: bool = field(repr=False)  # An output that the kernel reads too.
    in_constant_memory: bool = field(repr=False)  # A host array, copied to the __constant__ variable of its name.

    @property
    def declared_kind(self) -> str:
        return "inout" if self.read_first else "constant" if self.in_constant_memory else self.kind

    @property
    def is_given(self) -> bool:
        """An array whose contents the caller supplies."""
        return self.kind in ("input", "host") or self.read_first

    @property
    def code(self) -> str:
        return TYPE_CODES[self.type]

    @property
    def item_bytes(self) -> int:
        return struct.calcsize(self.code)

    @property
    def on_device(self) -> bool:
        return self.kind in ("input", "output")


@dataclass(frozen=True)
class Derived:
    """A kernel parameter that the host computes, by a function in both workload.py and host.hpp."""

    name: str
    function: str
    of: tuple[str, ...]


@dataclass(frozen=True)
class LaunchSpec:
    parameters: tuple[str, ...]
    block: tuple[Expr, ...]
    grid: tuple[Expr, ...]
    shared_bytes: Expr


@dataclass(frozen=True)
class Stream:
    """How a long input is cut into chunks: along one dimension, at multiples of `step`."""

    input: Argument
    output: Argument
    dimension: str
    step: Expr


@dataclass(frozen=True)
class Preset:
    variant: Variant
    description: str


def _shape(expressions: tuple[Expr, ...], scope: Mapping[str, Value]) -> Shape:
    x, y, z, *_ = *(expression.number(scope) for expression in expressions), 1, 1
    return x, y, z


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str
    reference: str  # What to type to get this kernel again.
    description: str
    space: Space
    dimensions: tuple[Dimension, ...]
    launch: LaunchSpec
    imported_as: str = ""  # The fingerprint of one that is known only by another tool's results. It has no more.
    relatives: tuple[str, ...] = ()  # The template's other kernels, the most alike first.
    notice: str = ""
    folder: Path = Path()
    source: str = ""
    sources: Mapping[str, str] = field(default_factory=dict)  # The entry file and all it includes.
    host_sources: Mapping[str, str] = field(default_factory=dict)  # host.hpp and all it includes.
    workload: str = ""
    entry: str = ""
    macro_prefix: str = ""
    presets: Mapping[str, Preset] = field(default_factory=dict)
    tags: Mapping[str, Tag] = field(default_factory=dict)
    problem_rules: tuple[Rule, ...] = ()
    arguments: tuple[Argument, ...] = ()
    derived: tuple[Derived, ...] = ()
    stream: Stream | None = None
    heat_maps: tuple[HeatMap, ...] = ()
    quoted: tuple[Quote, ...] = ()
    required: tuple[Tag, ...] = ()  # What the user demands of a winner or an export.

    @property
    def identifier(self) -> str:
        return self.name.replace("-", "_")

    @cached_property
    def default(self) -> Variant:
        return self.space.complete({})

    @cached_property
    def fingerprint(self) -> str:
        """Covers all in the template that could change a variant's time. More values, rules or presets do not."""
        idle_values = [(knob.name, knob.default) for knob in self.space.knobs if knob.when]
        parts = (sorted(self.sources.items()), self.workload, self.entry, self.macro_prefix, idle_values)
        parts_of_job = (sorted(self.space.constants.items()), self.arguments, self.derived, self.launch)
        special = [(a.name, a.declared_kind) for a in self.arguments if a.declared_kind != a.kind]
        return self.imported_as or hashlib.sha256(repr((parts, parts_of_job, *special)).encode()).hexdigest()[:16]

    @cached_property
    def constant_arguments(self) -> tuple[Argument, ...]:
        return tuple(argument for argument in self.arguments if argument.in_constant_memory)

    def knows(self, names: Iterable[str]) -> bool:
        """Whether each is one of its knobs or constants."""
        return self.space.scope(self.default).keys() >= set(names)

    def requiring(self, names: Iterable[str]) -> "Kernel":
        return replace(self, required=required_tags(self.name, self.space, self.tags, names))

    @cached_property
    def admitted(self) -> Space:
        """The variants that have the required tags."""
        return self.space.narrow({}, [tag.rule for tag in self.required])

    def tags_of(self, variant: Variant) -> tuple[str, ...]:
        return tuple(name for name, tag in self.tags.items() if tag.holds(self.space, variant))

    @cached_property
    def families(self) -> list[tuple[str, Value]]:
        return [(knob.name, value) for knob in self.space.knobs if knob.family for value in knob.values]

    def first_of_each_kind(self, variants: Sequence[Variant]) -> list[Variant]:
        """The first with each tag, and the first of each family."""
        firsts = [next((v for v in variants if tag.holds(self.space, v)), None) for tag in self.tags.values()]
        firsts += [next((v for v in variants if family in v.items), None) for family in self.families]
        return list(dict.fromkeys(filter(None, firsts)))

    def problem(self, given: Mapping[str, int] | None = None) -> Problem:
        values = dict(given or {})
        for dimension in self.dimensions:
            if dimension.name not in values:
                values[dimension.name] = dimension.default_for({**self.space.constants, **values})
        problem = Problem.of(self.dimensions, values)
        if rule := self.broken_rule(problem):
            raise BadInput(f"{self.name} cannot take {problem.label(self.dimensions)}: {rule.because}.")
        return problem

    def broken_rule(self, problem: Problem) -> Rule | None:
        scope = {**self.space.constants, **problem.values}
        return next((rule for rule in self.problem_rules if not rule.require(scope)), None)

    def shrunk(self, problem: Problem, keep: Iterable[str] = ()) -> Problem:
        """Half the problem, or less where the rules need that; unchanged when it cannot shrink."""
        last = problem
        while (smaller := last.halved(self.dimensions, keep)) != last:
            if not self.broken_rule(smaller):
                return smaller
            last = smaller
        return problem

    def macros(self, variant: Variant) -> dict[str, Value]:
        launch_only = {knob.name for knob in self.space.knobs if knob.launch_only}
        scope = self.space.scope(variant)
        return {self.macro_prefix + name: value for name, value in scope.items() if name not in launch_only}

    def block(self, variant: Variant) -> Shape:
        return _shape(self.launch.block, self.space.scope(variant))

    def threads(self, variant: Variant) -> int:
        return math.prod(self.block(variant))

    def shared_bytes(self, variant: Variant) -> int:
        """Dynamic shared memory. Only the compiler knows the static part."""
        return self.launch.shared_bytes.number(self.space.scope(variant))

    def grid(self, variant: Variant, problem: Problem, sm_count: int, resident_blocks: int) -> Shape:
        device = dict(zip(DEVICE_NAMES, (sm_count, resident_blocks), strict=True))
        return _shape(self.launch.grid, self.space.scope(variant) | problem.values | device)

    def bytes_of(self, argument: Argument, problem: Problem) -> int:
        return argument.count.number({**self.space.constants, **problem.values}) * argument.item_bytes
