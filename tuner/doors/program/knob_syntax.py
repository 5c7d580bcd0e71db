"""The text of a --knob option: `[NAME@]PLACE[+PLACE...]=VALUE[,VALUE...]`.

A place is one of these:

    BM                  the macro, constant, enumerator or template default of that name
    SCOPE:BM            the one in a file, function, class, namespace, file:line or file:function
    FILE:LINE           the only integer literal of that line
    FILE:LINE:COLUMN    the literal at that column
    FILE:LINE/1024      every 1024 of that line
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from numbers import Integral, Real

from tuner.compile.cpp.literals import number
from tuner.errors import BadInput, shorten
from tuner.model.expr import Value
from tuner.model.program_source import IDENTIFIER, is_harmless
from tuner.model.space import MOST_VALUES

_LITERAL = re.compile(r"(?P<file>.+?):(?P<line>[0-9]{1,9})(?::(?P<column>[0-9]{1,9})|/(?P<every>[0-9]{1,19}))?")
_CONSTANT = re.compile(rf"(?:(?P<scope>.*[^:])::?)?(?P<name>{IDENTIFIER.pattern})")
_NAMED = re.compile(r"([^@:/]*)@(.*)", re.DOTALL)
_PLUS = re.compile(r"(?<!\+)\+(?!\+)")  # A folder may be called c++.


@dataclass(frozen=True)
class NamedConstant:
    """A place that is found by its name."""

    name: str
    scope: str = ""

    def __str__(self) -> str:
        return f"{self.scope}:{self.name}" if self.scope else self.name


@dataclass(frozen=True)
class LiteralAt:
    """A place that is found by its line."""

    file: str
    line: int
    column: int | None = None  # In bytes, from 1.
    every: int | None = None  # All of the line's literals that have this value.

    def __str__(self) -> str:
        column = "" if self.column is None else f":{self.column}"
        every = "" if self.every is None else f"/{self.every}"
        return f"{self.file}:{self.line}{column}{every}"


Target = NamedConstant | LiteralAt


@dataclass(frozen=True)
class KnobOption:
    """A knob as the user gives it."""

    name: str
    targets: tuple[Target, ...]
    values: tuple[Value, ...]
    is_named: bool = False  # The user gave the name, with an @.

    @property
    def key(self) -> str:
        """What stands before the equals sign."""
        return (f"{self.name}@" if self.is_named else "") + "+".join(map(str, self.targets))

    def __str__(self) -> str:
        return f"{self.key}={','.join(map(str, self.values))}"


def read_option(text: str) -> KnobOption:
    key, equals, values = text.rpartition("=")
    if not equals:
        raise BadInput(f"The knob {shorten(text)!r} has no values. Write it like BM=64,128,256.")
    if re.match(r"\s*\w+\s*=", key):
        raise BadInput(f"{shorten(text)!r} has several equals signs. Give each knob a --knob of its own.")
    return option_of(key, values.split(",") if values.strip() else [])


def option_of(key: str, values: object) -> KnobOption:
    if isinstance(values, str | bytes) or not isinstance(values, Collection) or not 0 < len(values) <= MOST_VALUES:
        raise BadInput(f"The knob {shorten(key)!r} needs a list of 1 to {MOST_VALUES:,} values.")
    named = _NAMED.fullmatch(key.strip())
    targets = _targets(named[2] if named else key.strip())
    constants = (one.name for one in targets if isinstance(one, NamedConstant))
    lines = (f"line_{one.line}" for one in targets if isinstance(one, LiteralAt))
    name = named[1] if named else next(constants, None) or next(lines)
    if not IDENTIFIER.fullmatch(name):
        raise BadInput(
            f"{shorten(name)!r} cannot name a knob. Use up to 64 letters, digits and _, as in BLOCK@k.cu:42."
        )
    return KnobOption(name, targets, tuple(dict.fromkeys(_value(name, one) for one in values)), bool(named))


def _targets(text: str) -> tuple[Target, ...]:
    """A plus sign that ends no place is part of a file's name."""
    targets = list[Target]()
    pending = list[str]()
    for piece in _PLUS.split(text):
        pending.append(piece)
        if target := _target("+".join(pending).strip()):
            targets.append(target)
            pending = []
    if pending:
        raise BadInput(
            f"Cannot read the knob {shorten(text)!r}. Write NAME, SCOPE:NAME, FILE:LINE, FILE:LINE:COLUMN or "
            "FILE:LINE/LITERAL, or several of those with + between them."
        )
    return tuple(targets)


def _target(text: str) -> Target | None:
    if "\0" in text:
        return None
    if match := _LITERAL.fullmatch(text):
        column, every = (int(part) if part else None for part in match.group("column", "every"))
        return LiteralAt(match["file"], int(match["line"]), column, every)
    match = _CONSTANT.fullmatch(text)
    return NamedConstant(match["name"], match["scope"] or "") if match else None


def _value(knob: str, given: object) -> Value:
    value = _as_value(given)
    if value is not None and is_harmless(value):
        return value
    advice = "Use an integer, a float or one C++ word."
    if "::" in str(value):
        advice = "Leave out its scope: the one that the source has today is kept."
    raise BadInput(f"The knob {knob} cannot take the value {shorten(repr(given))}. {advice}")


def _as_value(given: object) -> Value | None:
    if isinstance(given, bool):
        return str(given).lower()
    if isinstance(given, Real):
        return int(given) if isinstance(given, Integral) else float(given)
    if not isinstance(given, str) or re.match(r"\s*-?0[0-9]", given):  # C++ would read 010 as eight.
        return None
    text = given.strip()
    literal = number(text.removeprefix("-"))
    if literal is None:
        return text
    return -literal.value if text.startswith("-") else literal.value
