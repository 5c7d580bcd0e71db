"""C++'s number literals, and plain arithmetic on them."""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tuner.compile.cpp.tokens import Token, tokenize

_INTEGER = re.compile(r"(0x[0-9a-f]{1,16}|0b[01]{1,64}|0[0-7]{0,22}|[1-9][0-9]{0,19})([ulz]{0,3})", re.IGNORECASE)
_FLOAT = re.compile(r"((?:[0-9]+\.[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?|[0-9]+e[+-]?[0-9]+)([fl]?)", re.IGNORECASE)
_MOST_TOKENS = 100  # Of an expression: more than any constant has, and too few to exhaust the stack.


def _quotient(a: int, b: int) -> int:
    """C++ rounds towards zero."""
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _quotient,
    ast.Mod: lambda a, b: a - _quotient(a, b) * b,
    ast.LShift: lambda a, b: a << min(b, 64),
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
}


class Number(NamedTuple):
    """A value, and the suffix that gives it its type."""

    value: int | float
    suffix: str


def number(literal: str) -> Number | None:
    """None for any other token."""
    text = literal.replace("'", "") if literal[:1].isdigit() else literal
    if match := _INTEGER.fullmatch(text):
        is_octal = match[1].startswith("0") and match[1].isdigit()
        return Number(int(match[1], 8 if is_octal else 0), match[2])
    match = _FLOAT.fullmatch(text)
    return Number(float(match[1]), match[2]) if match else None


def tokens_in(text: str, span: range) -> list[Token]:
    """Of a part of one statement or directive, with their offsets in the whole text."""
    found = tokenize(text[span.start : span.stop])
    return [one._replace(start=span.start + one.start, end=span.start + one.end) for one in found]


def code_tokens(text: str) -> Iterator[Token]:
    """Those inside directives too, but for the names of included files."""
    for token in tokenize(text):
        if token.directive is None:
            yield token
        elif token.directive != "include":
            yield from tokens_in(text, range(token.start + 1, token.end))


def evaluated(words: Sequence[str]) -> Number | None:
    """A literal, perhaps negative, or integer arithmetic on literals. None for anything else, and for an overflow."""
    numbers = [number(word) for word in words]
    literals = [one for one in numbers if one]
    if not literals or len(words) > _MOST_TOKENS:
        return None
    suffix = max((one.suffix for one in literals), key=len)
    if len(words) == 1:
        return literals[0]
    if words[:-1] == ["-"]:
        return Number(-literals[0].value, suffix)
    bits = 64 if "l" in suffix.lower() else 32
    allowed = range(2**bits) if "u" in suffix.lower() else range(-(2 ** (bits - 1)), 2 ** (bits - 1))
    text = " ".join(str(one.value) if one else word for word, one in zip(words, numbers, strict=True))
    try:
        return Number(_integer(ast.parse(text, mode="eval").body, allowed), suffix)
    except (SyntaxError, ValueError, ZeroDivisionError):
        return None


def _integer(node: ast.expr, allowed: range) -> int:
    match node:
        case ast.Constant(value=int() as value):
            pass
        case ast.UnaryOp(ast.USub(), operand):
            value = -_integer(operand, allowed)
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            value = _OPERATORS[type(op)](_integer(left, allowed), _integer(right, allowed))
        case _:
            raise ValueError("not integer arithmetic")
    if value not in allowed:
        raise ValueError("overflow")
    return value
