"""Variants whose code and launch no formula gives, so that each is listed with its own."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tuner.model.expr import Expr, Scope, Value
from tuner.model.space import Knob, Rule, Space


@dataclass(frozen=True)
class ListedVariant:
    """How one variant is compiled and launched."""

    entry: str
    block: tuple[int, ...]
    grid: tuple[int, ...]
    shared_bytes: int = 0
    macros: dict[str, str] = field(default_factory=dict)
    sources: int = 0  # Its place in `Listing.sources`.


@dataclass(frozen=True)
class Listing:
    """The variants that are known so far, by their texts. A search adds to them."""

    variants: dict[str, ListedVariant]
    sources: list[dict[str, str]]  # Each has the entry file first. Generated code has one for each text.

    def of(self, knobs: Iterable[Knob], scope: Scope) -> ListedVariant:
        return self.variants[_text((knob.name for knob in knobs), scope)]

    def space(self, knobs: Sequence[Knob]) -> Space:
        """It grows as the listing does."""
        is_listed = _IsListed([knob.name for knob in knobs], self.variants)
        return Space(tuple(knobs), (Rule(is_listed, "only variants that were tried are known"),), {})

    def only(self, texts: Iterable[str]) -> "Listing":
        """With those variants, and the sources that they use."""
        kept = {text: self.variants[text] for text in texts}
        places = {old: new for new, old in enumerate(dict.fromkeys(one.sources for one in kept.values()))}
        renumbered = {text: replace(one, sources=places[one.sources]) for text, one in kept.items()}
        return Listing(renumbered, [self.sources[old] for old in places])


class _IsListed(Expr):
    """True of the variants whose texts are in a collection."""

    def __init__(self, knobs: Sequence[str], listed: Container[str]) -> None:
        self.text = "tried"
        self.names = frozenset(knobs)
        self._knobs = knobs
        self._listed = listed

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return _IsListed, (self._knobs, self._listed)

    def __call__(self, scope: Scope) -> Value:
        return _text(self._knobs, scope) in self._listed


def _text(knobs: Iterable[str], scope: Mapping[str, Value]) -> str:
    return ",".join(f"{name}={scope[name]}" for name in knobs)
