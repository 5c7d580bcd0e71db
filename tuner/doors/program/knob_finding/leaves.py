"""The constants and literals that an expression's value comes from."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from tuner.doors.program.constants.declarations import Declaration, Kind, Macro, parameters, plain_name
from tuner.doors.program.constants.formulas import formula
from tuner.doors.program.constants.resolver import Resolver, assigned_values
from tuner.doors.program.constants.syntax import ParsedFile, Spot
from tuner.doors.program.constants.terms import (
    CHOICE,
    GROUP,
    Converted,
    Instance,
    Named,
    Number,
    Opaque,
    Operation,
    Term,
    meaning,
    parts,
)
from tuner.doors.program.constants.units import Sources

_WARP_SIZE = re.compile(r"warp_?(size|threads|width)|(threads|lanes)_?per_?warp|^k?_?warp$", re.IGNORECASE)
_DIVIDES = re.compile(r"^[/%]$|^>>$|div", re.IGNORECASE)
_KEEP_A_VALUE = ("", GROUP, CHOICE, "min", "max")
_MOST_CALLS_UP = 5
_MOST_FILES = 16  # That name one function.
_MOST_CALLS = 40  # Of one function.


@dataclass(frozen=True)
class Leaf:
    """A constant that only literals define, or a literal."""

    file: ParsedFile
    start: int
    value: int
    constant: str = ""  # Its name, unless it is a literal.


@dataclass(frozen=True)
class Route:
    """How a leaf gets into a value."""

    is_whole: bool = True  # No arithmetic is done with it.
    is_divisor: bool = False
    is_dividend: bool = False
    variable: str = ""  # The last one on the way.
    calls_up: int = 0


Reached = tuple[Leaf, Route]


class Tracer:
    """Follows values back through variables, reference parameters and callers."""

    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self.files = dict[ParsedFile, None]()  # Those that values have led through.
        self._resolvers = dict[ParsedFile, Resolver]()
        self._inputs = dict[Declaration, list[Term]]()

    def resolver(self, file: ParsedFile) -> Resolver:
        """Of a unit that has the file."""
        if file not in self._resolvers:
            roots = sorted(self.sources.roots(file.name), key=lambda name: not name.endswith(".cu"))
            unit = self.sources.unit(roots[0])
            self._resolvers[file] = Resolver(unit if file in unit.files else self.sources.unit(file.name))
        return self._resolvers[file]

    def term(self, spot: Spot) -> Term:
        self.files[spot.file] = None
        return self.resolver(spot.file).term(spot, {})

    def leaves(self, term: Term, asks_callers: bool = True) -> Iterator[Reached]:
        """In the order of the text, and those that come from callers last."""
        waiting = deque([(term, Route(calls_up=0 if asks_callers else _MOST_CALLS_UP))])
        seen = set[tuple[object, bool, bool, bool]]()
        while waiting:
            term, route = waiting.popleft()
            leaf = _leaf(term)
            key = (leaf or _identity(term), route.is_whole, route.is_divisor, route.is_dividend)
            if key in seen:
                continue
            seen.add(key)
            if leaf:
                yield leaf, route
                continue
            steps = list(self._steps(term, route))
            waiting.extendleft(step for step in reversed(steps) if step[1].calls_up == route.calls_up)
            waiting.extend(step for step in steps if step[1].calls_up > route.calls_up)

    def _steps(self, term: Term, route: Route) -> Iterator[tuple[Term, Route]]:
        match term:
            case Named(Macro(parameters=tuple())) | Named(Declaration(kind=Kind.FUNCTION)):
                yield parts(term)[0], route
            case Named(Macro() as macro, value) if not _is_warp_size(term):
                yield value, replace(route, variable=macro.name)
            case Named(Declaration() as declaration, value) if not _is_warp_size(term) and not _is_array(declaration):
                inner = replace(route, variable=declaration.name.text)
                yield value, inner
                if route.calls_up < _MOST_CALLS_UP and isinstance(value, Opaque):
                    yield from ((one, replace(inner, calls_up=route.calls_up + 1)) for one in self._given(declaration))
            case Operation("*", (left, right)) if _is_warp_size(left) or _is_warp_size(right):
                yield from ((one, route) for one in (left, right))  # The other factor is a count of warps.
            case Operation(name, operands) | Opaque(operands, name):
                inner = replace(route, is_whole=route.is_whole and name in _KEEP_A_VALUE)
                for index, operand in enumerate(operands):
                    is_last = index == len(operands) - 1
                    if _DIVIDES.search(name):
                        yield operand, replace(inner, is_divisor=True) if is_last else replace(inner, is_dividend=True)
                    elif name != CHOICE or index > 0:
                        yield operand, inner
            case Converted(value):
                yield value, route
            case Instance():
                yield from ((one, replace(route, is_whole=False)) for one in parts(term))

    def _given(self, declaration: Declaration) -> list[Term]:
        """What callers pass for a parameter, or what callees assign to a variable."""
        if declaration not in self._inputs:
            is_variable = declaration.kind is Kind.VARIABLE
            spots = self._assigned_by_callees(declaration) if is_variable else self._passed(declaration)
            self._inputs[declaration] = [self.term(one) for one in islice(spots, _MOST_CALLS)]
        return self._inputs[declaration]

    def _passed(self, parameter: Declaration) -> Iterator[Spot]:
        is_of_template = parameter.kind is Kind.TEMPLATE_PARAMETER
        owner = parameter.statement.inside("template_declaration" if is_of_template else "function_definition")
        if owner is None or parameter not in parameters(owner):
            return
        function = owner.children[-1] if is_of_template else owner
        name = plain_name(function)
        index = parameters(owner).index(parameter)
        for mention in self._uses(name) if name else ():
            call = mention.parent if is_of_template else call_of(mention)
            if call and call.child("arguments") and (not is_of_template or call.type.startswith("template")):
                arguments = call.items("arguments")
                if is_of_template or _fits(len(arguments), parameters(owner)):
                    yield from arguments[index : index + 1] or parameter.values

    def _uses(self, name: Spot) -> Iterator[Spot]:
        """Of a function, but not in the units that define another of that name."""
        for file in islice(self.sources.naming(name.text), _MOST_FILES):
            defined = [one.name for one in self.resolver(file).unit.named(name.text) if one.body]
            if not defined or name in defined:
                yield from (one for one in file.mentions(name.text) if one != name)

    def _assigned_by_callees(self, variable: Declaration) -> Iterator[Spot]:
        block = variable.statement.inside("compound_statement")
        for mention in block.file.mentions(variable.name.text, block) if block else ():
            listed = mention.parent
            callee = listed.parent.child("function") if listed and listed.parent else None
            if listed is None or listed.type != "argument_list" or callee is None:
                continue
            function = meaning(self.term(callee))
            if isinstance(function, Instance):
                index = listed.children.index(mention)
                for one in parameters(function.declaration.statement)[index : index + 1]:
                    if one and one.declarator.type == "reference_declarator":
                        yield from assigned_values(one)


def call_of(name: Spot) -> Spot | None:
    """The call that has this as its function's name."""
    call = name.inside("call_expression")
    function = call.child("function") if call else None
    return call if function and plain_name(function) == name else None


def _fits(given: int, listed: Sequence[Declaration | None]) -> bool:
    """Whether a call with so many arguments can be to this function, and not to another of its name."""
    return given <= len(listed) and all(one and one.initializer for one in listed[given:])


def _identity(term: Term) -> object:
    """Each mention of a variable makes a term of its own, and following one of them is enough."""
    match term:
        case Named(Declaration(kind=Kind.VARIABLE | Kind.PARAMETER) as declaration, Opaque(inner)):
            return declaration, len(inner)
    return id(term)


def _leaf(term: Term) -> Leaf | None:
    match term:
        case Number(value, Spot() as literal):
            return Leaf(literal.file, literal.start, value)
        case Named(Macro(parameters=None) as macro, inner) if not _is_warp_size(term):
            return _constant(macro.name, macro.file, macro.start, inner)
        case Named(Declaration() as one, inner) if _can_be_named(one, inner) and not _is_warp_size(term):
            return _constant(one.name.text, one.name.file, one.name.start, inner)
    return None


def _can_be_named(declaration: Declaration, value: Term) -> bool:
    """A template's parameter is a constant only where its default is used."""
    if declaration.kind is Kind.TEMPLATE_PARAMETER:
        default = declaration.initializer
        literal = _first_literal(value)
        return (
            default is not None
            and literal is not None
            and literal.file is default.file
            and literal.start in default.span
        )
    return declaration.kind is Kind.ENUMERATOR or (declaration.kind is Kind.VARIABLE and declaration.is_constant)


def _first_literal(term: Term) -> Spot | None:
    while inner := parts(term):
        term = inner[0]
    return term.literal if isinstance(term, Number) else None


def _constant(name: str, file: ParsedFile, start: int, value: Term) -> Leaf | None:
    plain = _only_literals(value)
    found = formula(plain, {}) if plain else None
    return Leaf(file, start, found.least, name) if found and not found.provided else None


def _only_literals(term: Term) -> Term | None:
    """Without the doubts that an #if or an unknown type casts on it. None if it has names."""
    match term:
        case Number(literal=Spot()):
            return term
        case Converted(inner) | Opaque((inner,), ""):
            return _only_literals(inner)
        case Operation(name, operands):
            plain = tuple(filter(None, map(_only_literals, operands)))
            return Operation(name, plain) if len(plain) == len(operands) else None
    return None


def _is_warp_size(term: Term) -> bool:
    match term:
        case Named(Macro(name=name)):
            return bool(_WARP_SIZE.search(name))
        case Named(Declaration(name=spot)):
            return bool(_WARP_SIZE.search(spot.text))
    return False


def _is_array(declaration: Declaration) -> bool:
    """A program that goes through a list of sizes has no one value to change."""
    return any(one.type == "array_declarator" for one in declaration.wrappers)
