"""A kernel's launch, in either of its spellings."""

from collections.abc import Sequence
from dataclasses import dataclass

from tuner.doors.program.constants.declarations import Declaration, Kind
from tuner.doors.program.constants.resolver import Resolver
from tuner.doors.program.constants.syntax import Spot
from tuner.doors.program.constants.terms import Bindings, Instance, Named, Operation, Term, parts
from tuner.doors.program.constants.units import Unit

_LAUNCHERS = ("cudaLaunchKernel", "cudaLaunchCooperativeKernel")


@dataclass(frozen=True)
class Launch:
    """The parts of `kernel<<<grid, block, shared>>>(arguments)`, or of a call to cudaLaunchKernel."""

    call: Spot
    kernel: Spot
    grid: Spot
    block: Spot
    shared: Spot | None
    arguments: tuple[Spot, ...]

    @classmethod
    def of(cls, call: Spot) -> "Launch | None":
        function = call.child("function")
        if call.type != "call_expression" or function is None:
            return None
        arguments = call.items("arguments")
        shape = [one for own in call.of_type("kernel_call_syntax") for one in own.children]
        if len(shape) >= 2:
            return cls(call, function, shape[0], shape[1], next(iter(shape[2:]), None), tuple(arguments))
        if function.text in _LAUNCHERS and len(arguments) >= 4:
            return cls(call, arguments[0], arguments[1], arguments[2], next(iter(arguments[4:]), None), (arguments[3],))
        return None

    def kernels(self, resolver: Resolver, bindings: Bindings) -> list[Instance]:
        """Those that it may start. A pointer can hold several."""
        found = list[Instance]()
        waiting = [resolver.term(self.kernel, bindings)]
        for term in waiting:  # It grows by each term's parts.
            if not isinstance(term, Instance):
                waiting += parts(term)
            elif term.declaration.kind is Kind.FUNCTION:
                found.append(term)
        return found

    def threads(self, resolver: Resolver, bindings: Bindings) -> Term:
        """In a block."""
        first, *others = (resolver.term(one, bindings) for one in _extents(self.block, resolver, bindings))
        for other in others:
            first = Operation("*", (first, other))
        return first


def may_have_other_launches(kernel: str, known: Sequence[Launch], unit: Unit) -> bool:
    """Such as in a macro, or in code that may not be compiled."""
    if any(
        kernel in directive.operands for file in unit.files for directive in file.directives if not directive.included
    ):
        return True
    calls = (mention.inside("call_expression") for file in unit.files for mention in file.mentions(kernel))
    return any(launch not in known for launch in map(Launch.of, filter(None, calls)) if launch)


def _extents(block: Spot, resolver: Resolver, bindings: Bindings) -> list[Spot]:
    """Of a dim3 that is written out, or that is a local which nothing but launches use."""
    if block.text.startswith("dim3") and block.type in ("call_expression", "compound_literal_expression"):
        return block.items("arguments") or block.items("value") or [block]
    match resolver.term(block, bindings):
        case Named(Declaration(kind=Kind.VARIABLE) as variable) if _is_unchanged_dim3(variable):
            values = variable.values
            if len(values) == 1 and values[0].type != "identifier":
                return _extents(values[0], resolver, bindings)
            return values or [block]
    return [block]


def _is_unchanged_dim3(variable: Declaration) -> bool:
    specifier = variable.statement.child("type")
    scope = variable.statement.inside("compound_statement")
    if specifier is None or specifier.text != "dim3" or scope is None:
        return False
    uses = (one for one in scope.file.mentions(variable.name.text, scope) if one != variable.name)
    return variable.is_constant or all(map(_only_reads, uses))


def _only_reads(use: Spot) -> bool:
    parent = use.parent
    if parent and parent.type == "field_expression":
        return parent.parent is not None and parent.parent.type in ("binary_expression", "init_declarator")
    call = use.inside("call_expression")
    launch = Launch.of(call) if call else None
    return launch is not None and use == launch.block
