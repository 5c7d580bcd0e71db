"""What a kernel and its launches use numbers for."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum, auto
from itertools import islice

from tuner.doors.program.constants.declarations import Declaration, Kind, declared_by, plain_name
from tuner.doors.program.constants.launches import Launch
from tuner.doors.program.constants.syntax import Spot
from tuner.doors.program.constants.terms import Instance, meaning
from tuner.doors.program.knob_finding.leaves import Leaf, Route, Tracer, call_of

_UNROLL = re.compile(r"#\s*pragma\s+unroll\b")
_ALLOCATES = re.compile(r"alloc|memcpy|memset|^new$", re.IGNORECASE)
_MOST_FILES = 8  # That name the kernel.
_MOST_LAUNCHES = 64
_MOST_FUNCTIONS = 24  # That the kernel calls.
_MOST_ALLOCATIONS = 300


class Role(IntEnum):
    """From the likeliest to be worth tuning."""

    BLOCK = auto()
    TEMPLATE = auto()
    BOUNDS = auto()
    MIN_BLOCKS = auto()
    UNROLL = auto()
    GRID = auto()
    SHARED = auto()
    ARRAY = auto()  # A static shared array's length.
    ARGUMENT = auto()
    ALLOCATION = auto()


@dataclass(frozen=True)
class Use:
    """A leaf that reaches one expression of a kernel or a launch."""

    leaf: Leaf
    route: Route
    role: Role
    where: Spot  # The expression, or a template's parameter.
    launch: Spot | None = None
    kernel: Declaration | None = None


def kernel_uses(tracer: Tracer, function: str) -> list[Use]:
    """Of every kernel that has the name."""
    uses = list[Use]()
    kernels = dict[Declaration, None]()
    for file in islice(tracer.sources.naming(function), _MOST_FILES):
        kernels |= {one: None for one in tracer.resolver(file).unit.named(function) if one.body}
        for launch in islice(_launches(tracer, file.mentions(function), function), _MOST_LAUNCHES):
            uses += launch
    for kernel in kernels:
        uses += _in_the_kernel(tracer, kernel)
    return uses


def allocation_uses(tracer: Tracer) -> Iterator[Use]:
    """In the files that the tracer has been through."""
    names = (name for file in list(tracer.files) for name in file.matching(_ALLOCATES))
    for name in islice(names, _MOST_ALLOCATIONS):
        call = call_of(name)
        sizes = call.items("arguments") if call else []
        if name.parent and name.parent.type == "new_expression":
            sizes = name.parent.items("declarator")
        for size in sizes:
            yield from (Use(leaf, route, Role.ALLOCATION, size) for leaf, route in tracer.leaves(tracer.term(size)))


def _launches(tracer: Tracer, mentions: list[Spot], function: str) -> Iterator[list[Use]]:
    """A kernel that is handed to some other function still shows its template's arguments."""
    for caller in dict.fromkeys(filter(None, (one.inside("function_definition") for one in mentions))):
        launched = False
        for launch in filter(None, map(Launch.of, caller.descendants())):
            kernels = launch.kernels(tracer.resolver(caller.file), {})
            own = [one for one in kernels if one.declaration.name.text == function]
            named = plain_name(launch.kernel)
            if own or (named and named.text == function):
                launched = True
                uses = [use for one in own for use in _template_uses(tracer, one, launch.call)]
                yield [*uses, *_shape_uses(tracer, launch, own[0].declaration if own else None)]
        for mention in mentions if not launched else ():
            if mention.parent and mention.parent.type == "template_function" and mention.start in caller.span:
                instance = meaning(tracer.term(mention.parent))
                if isinstance(instance, Instance):
                    yield list(_template_uses(tracer, instance, mention))


def _template_uses(tracer: Tracer, kernel: Instance, launch: Spot) -> Iterator[Use]:
    for parameter, value in kernel.bindings.items():
        for leaf, route in tracer.leaves(value):
            yield Use(leaf, route, Role.TEMPLATE, parameter.name, launch, kernel.declaration)


def _shape_uses(tracer: Tracer, launch: Launch, kernel: Declaration | None) -> Iterator[Use]:
    shape = [(Role.BLOCK, launch.block), (Role.GRID, launch.grid), (Role.SHARED, launch.shared)]
    for role, spot in (*shape, *((Role.ARGUMENT, one) for one in launch.arguments)):
        if spot:
            yield from (Use(*reached, role, spot, launch.call, kernel) for reached in tracer.leaves(tracer.term(spot)))


def _in_the_kernel(tracer: Tracer, kernel: Declaration) -> Iterator[Use]:
    bounds = [one for own in kernel.statement.of_type("launch_bounds") for one in own.children]
    spots = [
        *zip((Role.BOUNDS, Role.MIN_BLOCKS), bounds, strict=False),
        *((Role.UNROLL, one) for function in _called(tracer, kernel) for one in _unroll_counts(function)),
        *((Role.ARRAY, one) for one in _shared_lengths(kernel)),
    ]
    for role, spot in spots:
        term = tracer.term(spot)
        yield from (Use(*reached, role, spot, None, kernel) for reached in tracer.leaves(term, asks_callers=False))


def _called(tracer: Tracer, kernel: Declaration) -> list[Declaration]:
    """The kernel, and the functions that it calls."""
    unit = tracer.resolver(kernel.name.file).unit
    functions = [kernel]
    for function in functions:  # It grows by each one's callees.
        calls = (one for one in function.statement.descendants() if one.type == "call_expression")
        for name in filter(None, (plain_name(own) for one in calls for own in one.fields("function"))):
            new = [one for one in unit.named(name.text) if one.kind is Kind.FUNCTION and one not in functions]
            functions += [one for one in new if one.body][: _MOST_FUNCTIONS - len(functions)]
    return functions


def _unroll_counts(function: Declaration) -> Iterator[Spot]:
    file = function.name.file
    for directive in file.directives:
        head = _UNROLL.match(file.text, directive.start) if directive.start in function.statement.span else None
        if head:
            loop = file.next_code(directive.end)
            yield from file.expressions(range(head.end(), directive.end), loop)


def _shared_lengths(kernel: Declaration) -> Iterator[Spot]:
    statements = (one for one in kernel.statement.items("body") if "__shared__" in one.keywords)
    for array in (one for statement in statements for one in declared_by(statement)):
        yield from (size for one in array.wrappers for size in one.fields("size"))
