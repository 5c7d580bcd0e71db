"""Knobs, the variants they make, and the set of variants that the rules allow."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from tuner.errors import BadInput, shorten, unknown
from tuner.model.enumeration import VariantCounter
from tuner.model.expr import Expr, Scope, Value

MOST_KNOBS = 64  # Of a template, a decorated function or imported results.
MOST_VALUES = 4096  # Of each knob.
_MOST_VALUES_AROUND = 64  # Listing every neighbour of longer knobs would take longer than a short search.
_GLIMPSE = 1000  # Variants that stand for a space which is too tangled to list.


@dataclass(frozen=True)
class Knob:
    """One choice that is tuned, and its values."""

    name: str
    values: tuple[Value, ...]
    default: Value  # Also its value in expressions and macros wherever it does not apply.
    when: Expr | None = None
    launch_only: bool = False
    family: bool = False  # Each value gets its own share of the search.
    help: str = ""

    def applies(self, scope: Scope) -> bool:
        return self.when is None or bool(self.when(scope))

    @cached_property
    def by_text(self) -> dict[str, Value]:
        return {str(value): value for value in self.values}

    @cached_property
    def positions(self) -> dict[Value, int]:
        return {value: position for position, value in enumerate(self.values)}

    def around(self, own: Value) -> Sequence[Value]:
        """Its values. Of a long list, only `own`, the ends, and those 1, 2, 4, ... places away from `own`."""
        if len(self.values) <= _MOST_VALUES_AROUND:
            return self.values
        at, last = self.positions.get(own, 0), len(self.values) - 1
        steps = [sign << shift for shift in range(last.bit_length() + 1) for sign in (-1, 1)]
        return [self.values[index] for index in sorted({at, *(min(max(at + step, 0), last) for step in steps)})]

    def parse(self, text: str) -> Value:
        if text.strip() not in self.by_text:
            raise unknown(f"{self.name} value", text.strip(), self.values)
        return self.by_text[text.strip()]


@dataclass(frozen=True)
class Rule:
    """A condition that a variant or a problem must meet, with the reason to give when it does not."""

    require: Expr
    because: str


@dataclass(frozen=True)
class Variant:
    """One value for each knob that applies, in the template's order."""

    items: tuple[tuple[str, Value], ...]

    def __str__(self) -> str:
        return ",".join(f"{name}={value}" for name, value in self.items)

    @property
    def values(self) -> dict[str, Value]:
        return dict(self.items)


def knob_values(variant: str) -> dict[str, str]:
    return dict(part.partition("=")[::2] for part in variant.split(",") if part)


def split_assignments(text: str) -> dict[str, list[str]]:
    """Reads "a=1,2,b=3" as {a: [1, 2], b: [3]}."""
    found: dict[str, list[str]] = {}
    name = None
    for part in text.split(","):
        before, equals, after = part.rpartition("=")
        if equals:
            name = before.strip()
            if name in found:
                raise BadInput(f"{shorten(text)!r} sets {shorten(name)} twice.")
        if name is None:
            raise BadInput(f"Cannot read {shorten(text)!r}: write name=value.")
        found.setdefault(name, []).append(after.strip())
    return found


@dataclass(frozen=True)
class Space:
    """All variants that the knobs make and the rules allow."""

    knobs: tuple[Knob, ...]
    rules: tuple[Rule, ...]
    constants: Mapping[str, Value]

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Space, (self.knobs, self.rules, self.constants)  # Without its counter, which may be large.

    @cached_property
    def _by_name(self) -> dict[str, Knob]:
        return {knob.name: knob for knob in self.knobs}

    @property
    def families(self) -> list[tuple[str, Value]]:
        return [(knob.name, value) for knob in self.knobs if knob.family for value in knob.values]

    def knob(self, name: str) -> Knob:
        if name not in self._by_name:
            raise unknown("knob", name, self._by_name)
        return self._by_name[name]

    def offered(self, knob: Knob) -> list[Value]:
        """Its values, less those that a rule about this knob alone excludes from this kernel."""
        alone = [rule.require for rule in self.rules if rule.require.names <= {knob.name, *self.constants}]
        return [v for v in knob.values if all(require({**self.constants, knob.name: v}) for require in alone)]

    def scope(self, variant: Variant) -> dict[str, Value]:
        """Every name that an expression or the source may use for this variant."""
        return {**self.constants, **{knob.name: knob.default for knob in self.knobs}, **variant.values}

    def complete(self, values: Scope) -> Variant:
        """Fills in defaults and drops the knobs that do not apply. The result may break a rule."""
        scope, items = dict(self.constants), []
        for knob in self.knobs:
            scope[knob.name] = knob.default
            if knob.applies(scope):
                first_choice = knob.default if knob.default in knob.positions else knob.values[0]
                scope[knob.name] = values.get(knob.name, first_choice)
                items.append((knob.name, scope[knob.name]))
        return Variant(tuple(items))

    def broken_rule(self, variant: Variant) -> Rule | None:
        scope = self.scope(variant)
        return next((rule for rule in self.rules if not rule.require(scope)), None)

    def __contains__(self, variant: object) -> bool:
        if not isinstance(variant, Variant):
            return False
        allowed = all(value in self.knob(name).positions for name, value in variant.items)
        return allowed and self.broken_rule(variant) is None

    def change(self, base: Scope, changes: Scope) -> Variant:
        """`base` with a user's changes, or the reason that is no variant."""
        variant = self.complete({**base, **changes})
        for name in changes:
            if name not in variant.values:
                when = self.knob(name).when
                raise BadInput(f"The knob {name} applies only when {when and when.text}. Leave it out.")
        if rule := self.broken_rule(variant):
            raise BadInput(f"{variant} is not allowed: {rule.because} (the rule is {rule.require.text}).")
        return variant

    def read(self, text: str) -> dict[str, Value]:
        changes = {}
        for name, values in split_assignments(text).items():
            if len(values) > 1:
                raise BadInput(f"A variant has one value for each knob, but {shorten(name)} has {len(values)}.")
            changes[name] = self.knob(name).parse(values[0])
        return changes

    def parse(self, text: str, base: Scope | None = None) -> Variant:
        return self.change(base or {}, self.read(text) if text else {})

    def adopt(self, text: str) -> Variant | None:
        """A stored variant in today's terms: knobs that are gone are dropped and new ones take defaults."""
        stored, values = knob_values(text), {}
        for knob in self.knobs:
            if knob.name in stored:
                if stored[knob.name] not in knob.by_text:
                    return None
                values[knob.name] = knob.by_text[stored[knob.name]]
        variant = self.complete(values)
        return None if self.broken_rule(variant) else variant

    def narrow(self, values: Mapping[str, Sequence[Value]], rules: Iterable[Rule] = ()) -> "Space":
        """Keeps only `values` of the named knobs, wherever those apply."""
        kept = {name: set(own) for name, own in values.items()}
        knobs = tuple(
            replace(knob, values=tuple(filter(kept[knob.name].__contains__, knob.values)))
            if knob.name in kept
            else knob
            for knob in self.knobs
        )
        return Space(knobs, (*self.rules, *rules), self.constants)

    def neighbours(self, variant: Variant) -> list[Variant]:
        """The variants one knob away."""
        return [neighbour for some in self.neighbours_by_knob(variant).values() for neighbour in some]

    def neighbours_by_knob(self, variant: Variant) -> dict[str, list[Variant]]:
        current = variant.values
        changed = {
            name: [self.complete({**current, name: value}) for value in self.knob(name).around(own) if value != own]
            for name, own in current.items()
        }
        return {name: [candidate for candidate in some if candidate in self] for name, some in changed.items()}

    @cached_property
    def _counter(self) -> VariantCounter:
        return VariantCounter(self.knobs, [rule.require for rule in self.rules], self.constants)

    @property
    def count(self) -> int:
        """An estimate, unless `counted`."""
        return self._counter.count if self.counted else max(self._counter.count, self.complete({}) in self)

    @property
    def counted(self) -> bool:
        return self._counter.exact

    @property
    def size(self) -> str:
        """The count, for people."""
        return f"{self.count:,}" if self.counted else f"about {int(float(f'{self.count:.2g}')):,}"

    def __iter__(self) -> Iterator[Variant]:
        """All of them if `counted`, and otherwise a sample."""
        return map(Variant, self._counter.listing()) if self.counted else iter(self.sample(_GLIMPSE, random.Random(0)))

    def sample(self, most: int, rng: random.Random) -> list[Variant]:
        """Each knob's values are equally likely, so a small family turns up as often as a large one."""
        return list(map(Variant, dict.fromkeys(self._counter.draws(most, rng))))

    def culprits(self) -> list[Rule]:
        """In an empty space, the rules without any one of which it would have variants."""
        without = ((rule, replace(self, rules=tuple(r for r in self.rules if r is not rule))) for rule in self.rules)
        return [rule for rule, rest in without if rest.count]
