"""Mistakes in template.toml, and the lines that they stand on."""

import bisect
import re
import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tuner.errors import BadInput, shorten, unknown
from tuner.spec.expr import Expr, Scope
from tuner.spec.schema import Conditional, Expression
from tuner.spec.sources import read_text

Keys = tuple[str | int, ...]

_OPENING = re.compile(r"""^[ \t]*(\[|[\w"'. -]+=)""", re.MULTILINE)
_MOST_FALSE_OPENINGS = 50


class Mistake(BadInput):
    def __init__(self, keys: Keys, cause: str) -> None:
        super().__init__(keys, cause)
        self.keys, self.cause = keys, cause


@contextmanager
def under(*keys: str | int) -> Iterator[None]:
    """Blames bad input on this key, which is inside that of any `under` around it."""
    try:
        yield
    except Mistake as inner:
        raise Mistake((*keys, *inner.keys), inner.cause) from inner
    except BadInput as error:
        raise Mistake(keys, str(error)) from error


@contextmanager
def in_file(path: Path) -> Iterator[None]:
    try:
        yield
    except Mistake as mistake:
        place = shorten(".".join(key for key in mistake.keys if isinstance(key, str)))
        raise BadInput(f"{path}:{line_of(read_text(path), mistake.keys)}: {place}: {mistake.cause}") from mistake


def line_of(text: str, keys: Keys) -> int:
    """Where that key, or else its table, is set. The parser keeps no places, so this asks it about ever less text."""
    cuts = [*(match.start() for match in _OPENING.finditer(text)), len(text)]

    def depth_after(index: int) -> int:
        for cut in cuts[index + 1 : index + 1 + _MOST_FALSE_OPENINGS]:
            with suppress(tomllib.TOMLDecodeError):  # The cut is inside a value of several lines.
                return _depth(tomllib.loads(text[:cut]), keys)
        return 0

    index = bisect.bisect_left(range(len(cuts) - 1), _depth(tomllib.loads(text), keys), key=depth_after)
    return 1 + text.count("\n", 0, cuts[index])


def _depth(value: Any, keys: Keys) -> int:
    for depth, key in enumerate(keys):
        try:
            value = value[key]
        except (LookupError, TypeError):
            return depth
    return len(keys)


def distinct(names: list[str], what: str) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise BadInput(f"{name} is used twice among the {what}.")
        seen.add(name)


def known(name: str, names: Collection[str], what: str = "name") -> str:
    if name not in names:
        raise unknown(what, name, names)
    return name


def expression(text: Expression, constants: Scope, names: Collection[str] = ()) -> Expr:
    """A branch that the kernel's constants rule out may use names that only other kernels have."""
    return _checked(Expr(str(text)).given(constants), [*constants, *names])


def applies(table: Conditional, constants: Scope) -> bool:
    with under("when"):
        return table.when is None or bool(_checked(Expr(table.when), constants)(constants))


def _checked(parsed: Expr, names: Collection[str]) -> Expr:
    for name in sorted(parsed.names):
        known(name, names)
    return parsed
