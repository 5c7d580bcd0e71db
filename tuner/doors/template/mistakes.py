"""Mistakes in template.toml, and the lines that they stand on."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from tuner.doors.template.parts import Keys, place_of, read_parts
from tuner.doors.template.schema import Conditional, Expression
from tuner.errors import BadInput, shorten, unknown
from tuner.model.expr import Expr, Scope
from tuner.model.space import Knob

_Table = TypeVar("_Table", bound=Conditional)
_Built = TypeVar("_Built")


class Mistake(BadInput):
    """Bad input under a key of the template. `in_file` adds its file and line."""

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
        raise BadInput(f"{place_of(read_parts(path), mistake.keys)}: {place}: {mistake.cause}") from mistake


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


def from_each(
    key: str, tables: Sequence[_Table], constants: Scope, build: Callable[[_Table], _Built]
) -> tuple[_Built, ...]:
    """What `build` makes of each table under that key which applies to this kernel."""
    built = []
    for index, table in enumerate(tables):
        with under(key, index):
            if applies(table, constants):
                built.append(build(table))
    return tuple(built)


def knob_condition(table: Conditional, constants: Scope, knobs: Sequence[Knob]) -> Expr | None:
    """None if it always holds in this kernel. One that never does has no names."""
    if table.when is None:
        return None
    with under("when"):
        when = expression(table.when, constants, [knob.name for knob in knobs])
        if when.names <= constants.keys():
            return None if when(constants) else Expr("0")
        return when


def _checked(parsed: Expr, names: Collection[str]) -> Expr:
    for name in sorted(parsed.names):
        known(name, names)
    return parsed
