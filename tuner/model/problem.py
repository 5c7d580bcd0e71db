"""What the user's job looks like: its dimensions, and sizes as people write them."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from tuner.errors import BadInput, shorten, unknown
from tuner.model.expr import Expr, Scope
from tuner.model.space import split_assignments

MAX_PROBLEMS = 256  # Each is a whole tuning job, so more is taken for a mistake.

_BINARY = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40}
_UNITS = {"B": 1, **_BINARY, "KB": 10**3, "MB": 10**6, "GB": 10**9, "TB": 10**12}
_FACTORS = {"": 1} | {name.lower(): factor for name, factor in _UNITS.items()}
_FACTORS |= {name[:2].lower(): factor for name, factor in _BINARY.items()}


def parse_size(text: str) -> int:
    """Reads 4096, 64KiB, 1.5 GiB or 100MB."""
    match = re.fullmatch(r"([0-9][0-9_]{0,24}(?:\.[0-9]{1,12})?)\s*([A-Za-z]*)", text.strip())
    if not match:
        raise BadInput(f"Cannot read the size {shorten(text)!r}. Write a number and a unit, as in 64MiB or 1.5GB.")
    if match[2].lower() not in _FACTORS:
        raise unknown("size unit", match[2], _UNITS)
    value = Fraction(match[1].replace("_", "")) * _FACTORS[match[2].lower()]
    if value.denominator != 1:
        raise BadInput(f"The size {text!r} is not a whole number. Try {math.floor(value)} or {math.ceil(value)}.")
    return int(value)


def format_size(size: int) -> str:
    """The shortest exact form that parse_size reads back."""
    for name, factor in reversed(_BINARY.items()):
        if size and size % factor == 0:
            return f"{size // factor}{name}"
    return str(size)


@dataclass(frozen=True)
class Dimension:
    """One of a problem's sizes, and the values that it may have."""

    name: str
    default: int
    minimum: int
    maximum: int
    multiple_of: int
    in_bytes: bool
    scales: bool  # More of it is more of the same work, so it may shrink for checks or to fit memory.
    help: str = ""
    follows: Expr | None = None  # The default, where it depends on the dimensions above.
    from_data: bool = False  # The workload's data settles it, so only callers of the tuned kernel give other values.

    def default_for(self, above: Scope) -> int:
        return self.nearest(self.follows.number(above)) if self.follows else self.default

    def format(self, value: int) -> str:
        return format_size(value) if self.in_bytes else str(value)

    def check(self, value: int) -> int:
        if not self.minimum <= value <= self.maximum:
            span = f"{self.format(self.minimum)} to {self.format(self.maximum)}"
            raise BadInput(f"{self.name}={self.format(value)} is out of range: it goes from {span}.")
        if value % self.multiple_of:
            below = self.nearest(value)
            raise BadInput(
                f"{self.name}={value} is not a multiple of {self.multiple_of}, which this kernel needs. "
                f"Try {below} or {below + self.multiple_of}."
            )
        return value

    def nearest(self, value: int) -> int:
        """The largest allowed value up to `value`, or else the smallest one above zero."""
        smallest = -(-max(self.minimum, 1) // self.multiple_of)
        return max(smallest, min(value, self.maximum) // self.multiple_of) * self.multiple_of


@dataclass(frozen=True)
class Problem:
    """A value for each of a kernel's dimensions."""

    items: tuple[tuple[str, int], ...]

    @classmethod
    def parse(cls, text: str) -> "Problem":
        pairs = (part.partition("=") for part in text.split(",") if part)
        return cls(tuple((name, parse_size(value)) for name, _, value in pairs))

    @classmethod
    def of(cls, dimensions: Sequence[Dimension], values: Mapping[str, int]) -> "Problem":
        return cls(tuple((d.name, d.check(values[d.name])) for d in dimensions))

    @property
    def values(self) -> dict[str, int]:
        return dict(self.items)

    def __str__(self) -> str:
        return ",".join(f"{name}={value}" for name, value in self.items)

    def label(self, dimensions: Sequence[Dimension]) -> str:
        formats = {dimension.name: dimension.format for dimension in dimensions}
        return ",".join(f"{name}={formats.get(name, str)(value)}" for name, value in self.items) or "fixed size"

    def distance(self, other: "Problem") -> float:
        """How many doublings apart two problems are."""
        theirs = other.values
        return sum(abs(math.log2(max(value, 1) / max(theirs.get(name, value), 1))) for name, value in self.items)

    def halved(self, dimensions: Sequence[Dimension], keep: Iterable[str] = ()) -> "Problem":
        """With its largest scaling dimension halved; unchanged when none can shrink."""
        values, kept = self.values, set(keep)
        smaller = {d.name: d.nearest(values[d.name] // 2) for d in dimensions if d.scales and d.name not in kept}
        name = max((n for n in smaller if smaller[n] < values[n]), key=values.__getitem__, default=None)
        return self if name is None else Problem(tuple((values | {name: smaller[name]}).items()))

    def following(
        self, before: "Problem", dimensions: Sequence[Dimension], constants: Scope, keep: Iterable[str] = ()
    ) -> "Problem":
        """A scaling dimension that had its default `before` the others shrank shrinks with its default."""
        old, new, kept = before.values, self.values, set(keep)
        for one in dimensions:
            if one.scales and one.name not in kept and old[one.name] == one.default_for({**constants, **old}):
                new[one.name] = min(new[one.name], one.default_for({**constants, **new}))
        return Problem(tuple(new.items()))


def requested_problems(dimensions: Sequence[Dimension], size: str | None, texts: Sequence[str]) -> list[dict[str, int]]:
    """Every combination of what --size and --problem ask for. Dimensions left out are not filled in."""
    by_name = {dimension.name: dimension for dimension in dimensions}
    if size is not None and "size" not in by_name:
        example = ",".join(f"{d.name}={d.format(d.default)}" for d in dimensions)
        remedy = f" Use --problem {example}." if example else ""
        raise BadInput(f"This kernel's problem has no size.{remedy}")
    asked: dict[str, list[int]] = {}
    for text in [*([] if size is None else [f"size={size}"]), *texts]:
        for name, values in split_assignments(text).items():
            if name not in by_name:
                raise unknown("problem dimension", name, by_name)
            if both := re.fullmatch(r"([0-9]),([0-9]{1,3} ?[KMGT]i?B)", ",".join(values), re.IGNORECASE):
                whole, rest = both.groups()
                raise BadInput(f"{both[0]} may be one size or two. Write {whole}.{rest} or {whole}B,{rest}.")
            asked.setdefault(name, []).extend(by_name[name].check(parse_size(value)) for value in values)
    if math.prod(map(len, asked.values())) > MAX_PROBLEMS:
        raise BadInput(f"That is over {MAX_PROBLEMS} problems. Ask for fewer at a time.")
    combinations = dict.fromkeys(itertools.product(*asked.values()))
    return [dict(zip(asked, values, strict=True)) for values in combinations]
