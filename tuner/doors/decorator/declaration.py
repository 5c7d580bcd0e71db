"""What `autotune` was given, checked when the function is defined."""

import inspect
import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from tuner.compile.cpp.sources import words_read
from tuner.compile.cpp.tokens import WORD
from tuner.doors.decorator.passing import Passing, checked_name, read_passing
from tuner.doors.decorator.sources import read_sources
from tuner.doors.decorator.watch import innermost
from tuner.doors.template.schema import ENTRY_PATTERN
from tuner.errors import BadInput, shorten, unknown
from tuner.model.expr import Expr, Value, split_expressions
from tuner.model.flags import check_flag
from tuner.model.kernel import DEVICE_NAMES, PLACED_PREFIX
from tuner.model.space import MOST_KNOBS, MOST_VALUES

Extents = str | int | Sequence[str | int]
Texts = str | Sequence[str]


@dataclass(frozen=True)
class Shape:
    """An array's extents."""

    extents: tuple[Expr, ...]
    folds: bool  # The first stands for any number of leading axes.


@dataclass(frozen=True)
class Declaration:
    """All that decides a decorated function's kernel, before any array is seen."""

    name: str
    sources: dict[str, str]
    entry: str
    placed: tuple[str, ...]  # As a Kernel's.
    knobs: dict[str, tuple[Value, ...]]
    shapes: dict[str, Shape]
    passing: Passing
    outputs: tuple[str, ...]  # Those that the body returns as new arrays.
    in_place: tuple[str, ...]  # Arguments that were named as outputs.
    dimensions: tuple[str, ...]
    block: tuple[Expr, ...]
    grid: tuple[Expr, ...]
    shared_bytes: Expr
    rules: tuple[Expr, ...]
    flags: tuple[str, ...]
    fill: dict[str, int]
    rtol: float | None
    atol: float | None
    as_given: tuple[str, ...]  # Arguments whose values are never made up.

    @property
    def words(self) -> set[str] | None:
        """Those of its code. None if it may paste others together."""
        words = words_read(self.sources)
        return None if words is None else words.union(WORD.findall(self.entry))

    @property
    def launch_only(self) -> tuple[str, ...]:
        words = self.words
        macros = {name: PLACED_PREFIX + name if name in self.placed else name for name in self.knobs}
        return () if words is None else tuple(name for name, macro in macros.items() if macro not in words)


def name_of(body: Callable[..., Any]) -> str:
    return getattr(body, "__name__", None) or getattr(innermost(body), "__name__", type(body).__name__)


def declare(body: Callable[..., Any], source: Any, options: Mapping[str, Any]) -> Declaration:
    """`options` are the keywords of `autotune` that describe the kernel."""
    signature = inspect.signature(body).parameters
    if any(one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD) for one in signature.values()):
        raise BadInput("the function must name each of its arguments, with no *args or **kwargs.")
    knobs = _knobs(options["knobs"] or {})
    named = _names(options["outputs"] or (), "outputs")
    passing = read_passing(options["parameters"], [*signature, *named, *knobs])
    if options["outputs"] is None and "out" in passing.passed and "out" not in signature:
        named = ("out",)
    outputs = tuple(name for name in named if name not in signature)
    shapes = {name: _shape(name, text, [*signature, *outputs]) for name, text in (options["shapes"] or {}).items()}
    block, grid = _extents(options["block"], "block"), _extents(options["grid"], "grid")
    shared, rules = Expr(str(options["shared_bytes"])), tuple(map(Expr, _texts(options["rules"], "rules")))
    of_shapes = [
        e.text for name, one in shapes.items() if name in signature for e in one.extents if e.text.isidentifier()
    ]
    sized = [*grid, shared, *rules, *(extent for one in shapes.values() for extent in one.extents)]
    sized += passing.expressions
    dimensions = (*of_shapes, *(name for name in signature if any(name in one.names for one in sized)))
    _check_names({"block": block}, knobs)
    _check_names({"grid": grid}, [*knobs, *dimensions, *DEVICE_NAMES])
    _check_names({"shared_bytes": [shared], "rules": rules, "parameters": passing.expressions}, [*knobs, *dimensions])
    _check_names({"shapes": [extent for one in shapes.values() for extent in one.extents]}, dimensions)
    for name in sorted(passing.passed):
        if name not in (known := [*signature, *outputs, *dimensions]):
            raise BadInput(f"parameters: {unknown('name', name, dict.fromkeys(known))} Name outputs in `outputs`.")
    clash = set(knobs).intersection([*signature, *outputs, *dimensions])
    if clash := clash or {*outputs, *passing.composites}.intersection(dimensions):
        raise BadInput(f"{min(clash)} names two things. Rename one.")
    if unwritten := [name for name in named if name not in passing.passed]:
        raise BadInput(f"the output {unwritten[0]} is not among the parameters, so the kernel cannot write it.")
    entry = _entry(options["entry"] or name_of(body))
    flags = _flags(options["flags"], knobs)
    placed = read_sources(source, body, entry, knobs, flags, options)
    declared = Declaration(
        name=name_of(body),
        sources=placed.sources,
        entry=placed.entry(entry),
        placed=tuple(placed.spellings),
        knobs=knobs,
        shapes=shapes,
        passing=passing,
        outputs=outputs,
        in_place=tuple(name for name in named if name in signature),
        dimensions=tuple(dict.fromkeys(dimensions)),
        block=block,
        grid=grid,
        shared_bytes=shared,
        rules=rules,
        flags=flags,
        fill=_fill(options["fill"] or {}, outputs),
        rtol=_tolerance(options["rtol"], "rtol"),
        atol=_tolerance(options["atol"], "atol"),
        as_given=_names(options["as_given"], "as_given"),
    )
    for name in declared.as_given:
        if name not in signature:
            raise BadInput(f"as_given: {unknown('argument', name, signature)}")
    read = {name for one in (*block, *grid, shared, *passing.expressions) for name in one.names}
    read.update(WORD.findall(" ".join(declared.flags)))
    if idle := [name for name in declared.launch_only if name not in read and knobs[name][1:]]:
        raise BadInput(f"neither the source nor the launch uses the knob {idle[0]}. Use it or remove it.")
    return declared


def _entry(text: object) -> str:
    if not isinstance(text, str) or not re.fullmatch(ENTRY_PATTERN, text):
        raise BadInput(f"{shorten(str(text))!r} is no name of a __global__ function. Give one as `entry`.")
    return text


def _knobs(given: Any) -> dict[str, tuple[Value, ...]]:
    if not isinstance(given, Mapping) or len(given) > MOST_KNOBS:
        raise BadInput(f'knobs must be a dict of up to {MOST_KNOBS} lists, such as {{"BLOCK": [128, 256]}}.')
    knobs = {}
    for name in _names(list(given), "knobs"):
        values = given[name]
        if isinstance(values, str) or not isinstance(values, Collection) or not 0 < len(values) <= MOST_VALUES:
            raise BadInput(f"the knob {name} must be a list of 1 to {MOST_VALUES:,} values.")
        knobs[name] = tuple(dict.fromkeys(_value(name, value) for value in values))
    return knobs


def _value(knob: str, value: Any) -> Value:
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real) and math.isfinite(value):
        return float(value)
    if isinstance(value, str) and re.fullmatch(r"[\w.]{1,64}", value, re.ASCII):
        return value
    raise BadInput(f"the knob {knob} has {shorten(repr(value))}, which is no number or word.")


def _texts(given: Any, what: str) -> list[str]:
    texts = [given] if isinstance(given, str) else given
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        raise BadInput(f"{what} must be a list of strings.")
    return list(texts)


def _names(given: Any, what: str) -> tuple[str, ...]:
    return tuple(checked_name(name.strip(), what) for text in _texts(given, what) for name in text.split(","))


def _extents(given: Any, what: str) -> tuple[Expr, ...]:
    if not 1 <= len(texts := split_expressions(given, what)) <= 3:
        raise BadInput(f"{what} has one to three extents.")
    return tuple(map(Expr, texts))


def _shape(name: str, given: Any, arrays: Sequence[str]) -> Shape:
    if name not in arrays:
        raise BadInput(f"shapes: {unknown('argument', str(name), arrays)}")
    first, *rest = split_expressions(given, f"the shape of {name}") or [""]
    return Shape(tuple(map(Expr, filter(None, [first.removeprefix("*"), *rest]))), first.startswith("*"))


def _check_names(expressions: Mapping[str, Sequence[Expr]], known: Collection[str]) -> None:
    for what, own in expressions.items():
        if strange := {name for one in own for name in one.names}.difference(known):
            raise BadInput(f"{what}: {unknown('name', min(strange), dict.fromkeys(known))}")


def _flags(given: Any, knobs: Collection[str]) -> tuple[str, ...]:
    flags = _texts(given, "flags")
    for flag in flags:
        check_flag(flag, knobs, "Remove it.", "Give folders as include_folders.")
    return tuple(flags)


def _fill(given: Any, outputs: Sequence[str]) -> dict[str, int]:
    if not isinstance(given, Mapping) or not all(
        name in outputs and byte in range(256) for name, byte in given.items()
    ):
        raise BadInput('fill gives new outputs a byte to start from, as in {"out": 0}.')
    return dict(given)


def _tolerance(given: Any, what: str) -> float | None:
    if given is not None and not (isinstance(given, Real) and 0 <= float(given) < math.inf):
        raise BadInput(f"{what} must be a number that is not negative.")
    return None if given is None else float(given)
