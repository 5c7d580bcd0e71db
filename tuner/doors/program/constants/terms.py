"""A C++ expression with each of its names followed to what it stands for."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from tuner.doors.program.constants.declarations import Declaration, Macro
from tuner.doors.program.constants.syntax import Spot

LARGEST_INT = 2**31 - 1
GROUP = "()"
CHOICE = "?:"
_BY_PRECEDENCE = (CHOICE, "||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %", "!")
_PRECEDENCE = {operator: level for level, operators in enumerate(_BY_PRECEDENCE) for operator in operators.split()}


@dataclass(frozen=True)
class Number:
    """A whole number, and the literal that spells it, if one does."""

    value: int
    literal: Spot | None = None


@dataclass(frozen=True)
class KnobUse:
    """The text that a knob replaces."""

    knob: str
    original: "Term"


@dataclass(frozen=True)
class Operation:
    """An operator of C, `min`, `max`, GROUP or CHOICE."""

    operator: str
    operands: tuple["Term", ...]


@dataclass(frozen=True)
class Converted:
    """A value given to an integer type."""

    value: "Term"
    largest: int


@dataclass(frozen=True)
class Named:
    """A name, and what it stands for."""

    declaration: Declaration | Macro
    value: "Term"


@dataclass(frozen=True)
class PlainType:
    """A number's type, a vector's or a pointer's."""

    size: int
    largest: int | None = None  # Of an integer, up to LARGEST_INT.


@dataclass(frozen=True)
class Instance:
    """A class or a function, with its template's arguments."""

    declaration: Declaration
    bindings: "Bindings"


@dataclass(frozen=True)
class Opaque:
    """A value that is not known for sure, and the terms that go into it."""

    parts: tuple["Term", ...] = ()
    computed_by: str = ""  # A function or an operator. With none, the value is one of the parts, or holds them.


Term = Number | KnobUse | Operation | Converted | Named | PlainType | Instance | Opaque
Bindings = Mapping[Declaration, Term]  # The values of parameters.


def operation(operator: str, *operands: Term) -> Term:
    """Opaque where a macro with no brackets would make the compiler group the operands in another way."""
    own = _PRECEDENCE.get(operator, len(_BY_PRECEDENCE) + 1)
    first, *others = map(_precedence, operands)
    is_grouped = first >= own + (operator == CHOICE) and all(one > own or operator == CHOICE for one in others)
    return Operation(operator, operands) if is_grouped else Opaque(operands, operator)


def converted(value: Term, target: Term) -> Term:
    match meaning(target):
        case PlainType(largest=int(largest)):
            return Converted(value, largest)
    return Opaque((value,))


def is_single(term: Term) -> bool:
    """Whether a cast before it applies to all of it."""
    return _precedence(term) >= _PRECEDENCE["!"]


def meaning(term: Term) -> Term:
    """Without its names and brackets."""
    while isinstance(term, Named) or (isinstance(term, Operation) and term.operator == GROUP):
        term = parts(term)[0]
    return term


def parts(term: Term) -> tuple[Term, ...]:
    match term:
        case Operation(operands=inner) | Opaque(parts=inner):
            return inner
        case Converted(value=value) | Named(value=value):
            return (value,)
        case Instance(bindings=bindings):
            return tuple(bindings.values())
    return ()


def within(term: Term) -> Iterator[Term]:
    """Itself and all that goes into it, each once."""
    seen = set[int]()
    waiting = [term]
    while waiting:
        one = waiting.pop()
        if id(one) not in seen:
            seen.add(id(one))
            yield one
            waiting += reversed(parts(one))


def _precedence(term: Term) -> int:
    match term:
        case Named(Macro(), inner) | KnobUse(original=inner):
            return _precedence(inner)
        case Operation(operator) if operator in _PRECEDENCE:
            return _PRECEDENCE[operator]
    return len(_BY_PRECEDENCE)
