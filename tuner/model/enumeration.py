"""Counting, listing and sampling the variants that rules allow, with a bound on the work.

Partial variants merge once they agree on all that later knobs and rules look at, which makes a small graph of most
spaces. Where rules tie too many knobs together for that, random walks stand in for it.
"""

import random
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from tuner.model.expr import Expr, Scope, Value

if TYPE_CHECKING:
    from tuner.model.space import Knob

MOST_STEPS = 300_000  # Knob values tried, for the graph or for one set of walks. Long rules count as several.
_CHARACTERS_A_STEP = 100  # A long rule takes longer to evaluate, and so counts as several steps.
_WALKS_TO_ESTIMATE = 2000  # The estimate is shown to two digits only, and `tuner list` must answer at once.

Items = tuple[tuple[str, Value], ...]
_Layer = dict[
    Items, list[tuple[Items, Items]]
]  # From a state: what each choice adds to the variant, and where it leads.


class VariantCounter:
    """Counts, lists and samples the variants that the rules allow."""

    def __init__(self, knobs: Sequence["Knob"], rules: Sequence[Expr], constants: Scope) -> None:
        self._knobs, self._constants = knobs, constants
        depth = {knob.name: index for index, knob in enumerate(knobs)}
        last_knobs = [max((depth.get(name, -1) for name in rule.names), default=-1) for rule in rules]
        *self._rules, fixed = (
            [rule for rule, last in zip(rules, last_knobs, strict=True) if last == index]
            for index in (*range(len(knobs)), -1)
        )
        self._possible = all(rule(constants) for rule in fixed)
        self._steps = [
            len(knob.values) * (1 + sum(len(rule.text) for rule in own) // _CHARACTERS_A_STEP)
            for knob, own in zip(knobs, self._rules, strict=True)
        ]

    @property
    def exact(self) -> bool:
        return self._graph is not None

    @cached_property
    def count(self) -> int:
        if self._graph is not None:
            return self._graph[1]
        weights = [weight for _, weight in self._walks(_WALKS_TO_ESTIMATE, random.Random(0))]
        return -(-sum(weights) // len(weights))  # Knuth's estimate of a tree's leaves.

    def listing(self) -> Iterator[Items]:
        assert self._graph is not None
        layers, count = self._graph

        def extend(depth: int, state: Items, items: Items) -> Iterator[Items]:
            if depth == len(layers):
                yield items
                return
            for added, following in layers[depth][state]:
                yield from extend(depth + 1, following, items + added)

        return extend(0, (), ()) if count else iter(())

    def draws(self, most: int, rng: random.Random) -> Iterator[Items]:
        if self._graph is None:
            yield from (items for items, weight in self._walks(most, rng) if weight)
            return
        layers, count = self._graph
        for _ in range(most if count else 0):
            state: Items = ()
            items: Items = ()
            for layer in layers:
                added, state = rng.choice(layer[state])
                items += added
            yield items

    def _choices(self, depth: int, scope: dict[str, Value]) -> list[tuple[Value, Items]]:
        """The next knob's values that the rules allow, each with what it adds to the variant."""
        knob, allowed = self._knobs[depth], list[tuple[Value, Items]]()
        applies = knob.applies(scope)
        for value in knob.values if applies else (knob.default,):
            scope[knob.name] = value
            if all(rule(scope) for rule in self._rules[depth]):
                allowed.append((value, ((knob.name, value),) if applies else ()))
        return allowed

    @cached_property
    def _graph(self) -> tuple[list[_Layer], int] | None:
        """Without its dead ends, and with its number of paths."""
        layers, steps = list[_Layer](), 0
        states: list[Items] = [()] if self._possible else []
        for depth, knob in enumerate(self._knobs):
            if (steps := steps + len(states) * self._steps[depth]) > MOST_STEPS:
                return None
            later = [other.when for other in self._knobs[depth + 1 :] if other.when]
            needed = {name for e in (*later, *(r for own in self._rules[depth + 1 :] for r in own)) for name in e.names}
            layers.append({})
            for state in states:
                kept = tuple(item for item in state if item[0] in needed)
                layers[-1][state] = [
                    (added, (*kept, (knob.name, value)) if knob.name in needed else kept)
                    for value, added in self._choices(depth, {**self._constants, **dict(state)})
                ]
            states = list({following: None for edges in layers[-1].values() for _, following in edges})
        ways = dict.fromkeys(states, 1)
        for layer in reversed(layers):
            for edges in layer.values():
                edges[:] = [edge for edge in edges if ways[edge[1]]]
            ways = {state: sum(ways[following] for _, following in edges) for state, edges in layer.items()}
        return layers, sum(ways.values())

    def _walks(self, most: int, rng: random.Random) -> Iterator[tuple[Items, int]]:
        """Each with the product of its numbers of choices, which is 0 for a dead end."""
        for _ in range(min(most, max(MOST_STEPS // sum(self._steps), 1))):
            scope, weight = dict(self._constants), 1
            items: Items = ()
            for depth, knob in enumerate(self._knobs):
                choices = self._choices(depth, scope)
                if not (weight := weight * len(choices)):
                    break
                scope[knob.name], added = rng.choice(choices)
                items += added
            yield items, weight
