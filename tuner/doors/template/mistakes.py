"""Mistakes in template.toml, and the lines that they stand on."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from tuner.doors.template.parts import place_of, read_parts
from tuner.doors.template.schema import Conditional, Expression
from tuner.doors.template.toml_lines import Keys
from tuner.errors import BadInput, shorten, unknown
from tuner.model.expr import Expr, Scope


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


def _checked(parsed: Expr, names: Collection[str]) -> Expr:
    for name in sorted(parsed.names):
        known(name, names)
    return parsed
