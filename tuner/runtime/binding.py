"""From a call's positional and named values to a kernel's arguments."""

import keyword
from collections.abc import Collection
from numbers import Number
from typing import Any

from tuner.errors import BadInput, unknown
from tuner.model.arguments import Argument, Kind
from tuner.model.case import Inputs
from tuner.model.kernel import Kernel
from tuner.runtime.launcher import ALLOW_REPLAY


class Binder:
    """Takes them in the exported function's order. If that cannot be meant, outputs and then dimensions are skipped."""

    def __init__(self, kernel: Kernel, prepared: Collection[str] = ()) -> None:
        """The caller does not give the `prepared` arguments."""
        self._kernel = kernel
        self._arguments = [argument for argument in kernel.arguments if argument.name not in prepared]
        self._names = [argument.name for argument in self._arguments]
        self._keywords = {name: name for name in self._names} | {
            f"{n}_": n for n in self._names if keyword.iskeyword(n)
        }
        if any(argument.nonce for argument in kernel.arguments):
            self._keywords[ALLOW_REPLAY] = ALLOW_REPLAY
        self.needed = {argument.name for argument in self._arguments if argument.kind.is_given}
        self._optional = [(index, a) for index, a in enumerate(self._arguments) if not a.kind.is_given]

    def __call__(self, positional: tuple[Any, ...], keywords: dict[str, Any]) -> Inputs:
        if len(positional) > len(self._names):
            raise BadInput(f"{self._kernel.name} takes at most {len(self._names)} arguments: {', '.join(self._names)}.")
        named = dict[str, Any]()
        for word, value in keywords.items():
            if word not in self._keywords:
                raise unknown("argument", word, self._keywords)
            if named.get(name := self._keywords[word]) is not None:  # As both `in` and `in_`.
                raise BadInput(f"{name} is given twice.")
            named[name] = value
        values = {name: value for name, value in zip(self._names, positional, strict=False) if value is not None}
        twice = values.keys() & named.keys()
        missing = self.needed - values.keys() - {name for name, value in named.items() if value is not None}
        if twice or missing or any(not _suits(a, positional[i]) for i, a in self._optional if i < len(positional)):
            if shorter := self._with_some_skipped(positional, named):
                return shorter
            if twice:
                raise BadInput(f"{min(twice)} is given twice.")
            if missing:
                raise BadInput(f"{self._kernel.name}({', '.join(self._names)}) needs {' and '.join(sorted(missing))}.")
        return values | {name: value for name, value in named.items() if value is not None} if named else values

    def places(self, positional: tuple[Any, ...], keywords: dict[str, Any], values: Inputs) -> dict[str, int]:
        """Where each of the bound `values` stood, with the keywords after the positional ones."""
        named = {self._keywords[w]: at for at, w in enumerate(keywords, len(positional)) if keywords[w] is not None}
        names = (name for name in self._names if name in values and name not in named)
        return named | dict(zip(names, (at for at, one in enumerate(positional) if one is not None), strict=True))

    def _with_some_skipped(self, positional: tuple[Any, ...], named: Inputs) -> Inputs | None:
        for skipped in ((Kind.OUTPUT,), (Kind.DIMENSION,), (Kind.OUTPUT, Kind.DIMENSION)):
            rest = [argument for argument in self._arguments if argument.kind not in skipped]
            pairs = list(zip(rest, positional, strict=False))
            if len(pairs) == len(positional) and all(_suits(a, value) and a.name not in named for a, value in pairs):
                values = {a.name: value for a, value in pairs} | named
                values = {name: value for name, value in values.items() if value is not None}
                if self.needed <= values.keys():
                    return values
        return None


def _suits(argument: Argument, value: Any) -> bool:
    """An array is no number, and a dimension no array."""
    if argument.kind is Kind.DIMENSION:
        return value is None or isinstance(value, Number) or getattr(value, "ndim", None) == 0
    return not (argument.kind.on_device and type(value) in (int, float))
