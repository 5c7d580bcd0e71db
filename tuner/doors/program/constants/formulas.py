"""Terms as expressions over knobs, with C's meaning.

Every value on the way must lie between 0 and the largest int. There, C's types all agree with Python's integers.
"""

import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from tuner.doors.program.constants.terms import (
    CHOICE,
    GROUP,
    LARGEST_INT,
    Converted,
    KnobUse,
    Named,
    Number,
    Operation,
    Term,
)
from tuner.model.expr import Expr

_MOST_CHARACTERS = 600  # Well within what an Expr may have, and quick to evaluate.
_MOST_ROWS = 64  # Of a table that stands for an operator which an Expr lacks.
_BITWISE: dict[str, Callable[[int, int], int]] = {"&": operator.and_, "|": operator.or_, "^": operator.xor}
_COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_CHOOSING, _LOGICAL, _COMPARING, _ADDING, _MULTIPLYING, _SINGLE = range(6)  # How tightly a text holds together.

Domains = Mapping[str, Sequence[int]]  # Each knob's values.


class _UnsureError(Exception):
    """The term has no formula that is sure to agree with the compiler."""


@dataclass(frozen=True)
class Formula:
    """The text of an Expr that never raises, and bounds on its value."""

    text: str
    least: int
    most: int
    tightness: int = _SINGLE
    provided: tuple[str, ...] = ()  # Unless these hold, C divides by zero, and the text's value means nothing.

    def operand(self, tightness: int) -> str:
        return self.text if self.tightness >= tightness else f"({self.text})"


def formula(term: Term, domains: Domains) -> Formula | None:
    try:
        return _Translator(domains).formula(term)
    except _UnsureError:
        return None


def combinations(names: Sequence[str], domains: Domains, most: int) -> Iterator[dict[str, int]] | None:
    """Of those knobs' values. None if there are over `most`."""
    if math.prod(len(domains[name]) for name in names) > most:
        return None
    return (dict(zip(names, row, strict=True)) for row in itertools.product(*(domains[name] for name in names)))


class _Translator:
    def __init__(self, domains: Domains) -> None:
        self._domains = domains
        self._known = dict[int, Formula]()  # By the term's id: a macro's argument may be used many times.

    def formula(self, term: Term) -> Formula:
        if id(term) not in self._known:
            found = self._translate(term)
            texts = (found.text, *found.provided)
            if found.least < 0 or found.most > LARGEST_INT or max(map(len, texts)) > _MOST_CHARACTERS:
                raise _UnsureError
            if found.least == found.most:
                found = replace(found, text=str(found.least), tightness=_SINGLE)
            self._known[id(term)] = replace(found, provided=tuple(dict.fromkeys(found.provided)))
        return self._known[id(term)]

    def _translate(self, term: Term) -> Formula:
        match term:
            case Number(value):
                return Formula(str(int(value)), int(value), int(value))
            case KnobUse(knob) if knob in self._domains:
                return Formula(knob, min(self._domains[knob]), max(self._domains[knob]))
            case Named(value=inner):
                return self.formula(inner)
            case Converted(inner, largest) if self.formula(inner).most <= largest:
                return self.formula(inner)
            case Operation(name, operands):
                return self._operation(name, [self.formula(one) for one in operands])
        raise _UnsureError

    def _operation(self, name: str, operands: Sequence[Formula]) -> Formula:
        first = operands[0]
        if name == GROUP:
            return first
        if name == "!":
            return Formula(
                f"not {first.operand(_SINGLE)}", int(not first.most), int(not first.least), _LOGICAL, first.provided
            )
        if name == CHOICE:
            return _choice(*operands)
        if name in ("&&", "||"):
            return _logical(name, *operands)
        second = operands[1]
        if name in _BITWISE:
            found = self._bitwise(name, first, second)
        elif name in ("<<", ">>") and second.most < LARGEST_INT.bit_length():
            found = _arithmetic("*" if name == "<<" else "/", first, self._table(lambda bits: 1 << bits, second))
        else:
            found = _arithmetic(name, first, second)
        return replace(found, provided=(*first.provided, *second.provided, *found.provided))

    def _bitwise(self, name: str, first: Formula, second: Formula) -> Formula:
        if name == "&" and second.least == second.most and (second.most + 1).bit_count() == 1:
            return _arithmetic("%", first, Formula(str(second.most + 1), second.most + 1, second.most + 1))
        return self._table(_BITWISE[name], first, second)

    def _table(self, function: Callable[..., int], *operands: Formula) -> Formula:
        """Lists the function's value at every value of the knobs."""
        expressions = [Expr(one.text) for one in operands]
        rows = combinations(sorted({name for one in expressions for name in one.names}), self._domains, _MOST_ROWS)
        if rows is None:
            raise _UnsureError
        cases = defaultdict[int, list[str]](list)
        for row in rows:
            value = function(*(one.number(row) for one in expressions))
            cases[value].append(" and ".join(f"{name} == {own}" for name, own in row.items()))
        *rare, usual = sorted(cases, key=lambda value: len(cases[value]))
        text = "".join(f"{value} if {' or '.join(cases[value])} else " for value in rare) + str(usual)
        return Formula(text, min(cases), max(cases), _CHOOSING if rare else _SINGLE)


def _arithmetic(name: str, a: Formula, b: Formula) -> Formula:
    def joined(symbol: str, tightness: int, least: int, most: int) -> Formula:
        left = a.operand(tightness + (tightness == _COMPARING))
        return Formula(f"{left} {symbol} {b.operand(tightness + 1)}", least, most, tightness)

    if name in ("/", "%") and b.least == 0:
        divisor = Formula(f"max({b.text}, 1)", 1, max(b.most, 1))
        return replace(_arithmetic(name, a, divisor), provided=(f"{b.operand(_ADDING)} != 0",))
    are_fixed = a.least == a.most and b.least == b.most
    match name:
        case "+":
            return joined(name, _ADDING, a.least + b.least, a.most + b.most)
        case "-":
            return joined(name, _ADDING, a.least - b.most, a.most - b.least)
        case "*":
            return joined(name, _MULTIPLYING, a.least * b.least, a.most * b.most)
        case "/":
            return joined("//", _MULTIPLYING, a.least // b.most, a.most // b.least)
        case "%" if are_fixed:
            return joined(name, _MULTIPLYING, a.least % b.least, a.least % b.least)
        case "%":
            return joined(name, _MULTIPLYING, 0, min(a.most, b.most - 1))
        case "min" | "max":
            pick = min if name == "min" else max
            return Formula(f"{name}({a.text}, {b.text})", pick(a.least, b.least), pick(a.most, b.most))
        case "==" | "!=" if not are_fixed:
            return joined(name, _COMPARING, 0, 1)
        case _ if name in _COMPARISONS:
            extremes = (int(_COMPARISONS[name](a.least, b.most)), int(_COMPARISONS[name](a.most, b.least)))
            return joined(name, _COMPARING, min(extremes), max(extremes))
    raise _UnsureError


def _logical(name: str, a: Formula, b: Formula) -> Formula:
    """C does not evaluate the second operand where the first decides."""
    word, pick = ("and", min) if name == "&&" else ("or", max)
    text = f"{a.operand(_COMPARING)} {word} {b.operand(_COMPARING)}"
    provided = (*a.provided, *_only_if(a, name == "&&", b.provided))
    return Formula(text, min(pick(a.least, b.least), 1), min(pick(a.most, b.most), 1), _LOGICAL, provided)


def _choice(test: Formula, yes: Formula, no: Formula) -> Formula:
    text = f"{yes.operand(_LOGICAL)} if {test.operand(_LOGICAL)} else {no.text}"
    provided = (*test.provided, *_only_if(test, True, yes.provided), *_only_if(test, False, no.provided))
    possible = [yes] if test.least else [yes, no] if test.most else [no]
    return Formula(text, min(one.least for one in possible), max(one.most for one in possible), _CHOOSING, provided)


def _only_if(test: Formula, truth: bool, conditions: Sequence[str]) -> Iterator[str]:
    return (f"{'not ' if truth else ''}{test.operand(_SINGLE)} or {one}" for one in conditions)
