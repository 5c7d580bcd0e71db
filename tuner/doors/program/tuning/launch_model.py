"""Foretelling a variant's launch and template arguments from those of the variants whose programs have run."""

import math
import re
from collections.abc import Sequence
from itertools import combinations, product

import numpy as np

from tuner.doors.program import names
from tuner.model.own_call import OwnCall, OwnLaunch
from tuner.model.space import Variant

_MOST_FACTORS = 4  # As in BM * BN / (TM * TN).
_MOST_FORMULAS = 50_000  # With many knobs, there are fewer factors instead.
_NUMBER = re.compile(r"(?<![\w.])\d+")


class LaunchModel:
    """Each number is taken to be the original's, times some knobs and over others, rounded up.

    It keeps every such formula that fits all that it has seen, and foretells only what they all agree on.
    """

    def __init__(self, original: Variant, call: OwnCall, knobs: Sequence[str]) -> None:
        """`knobs` are those that may differ in a variant that is foretold. Their values are whole and above 0."""
        self._original, self._call, self._knobs = original, call, knobs
        self._formulas = [_powers(len(knobs))] * len(_numbers(call.launches[0]))  # For each number, a row each.
        self._fits = len(call.launches) == 1

    def learn(self, variant: Variant, call: OwnCall) -> None:
        if (ratios := self._ratios(variant)) is None:
            return
        if _form(call) != _form(self._call):
            self._fits = False
            return
        each = zip(self._formulas, _numbers(self._call.launches[0]), _numbers(call.launches[0]), strict=True)
        self._formulas = [_fitting(rows, ratios, usual, seen) for rows, usual, seen in each]

    def foretold(self, variant: Variant, like: OwnCall | None = None) -> tuple[str, OwnCall] | None:
        """Its kernel's C++ name, and its call with no symbols yet. `like` is the original's call at another shape."""
        like = like or self._call
        ratios = self._ratios(variant)
        if ratios is None or not self._fits or _form(like)[:2] != _form(self._call)[:2]:
            return None
        (launch,) = like.launches
        each = zip(self._formulas, _numbers(launch), strict=True)
        results = [set(_results(rows, ratios, usual).tolist()) for rows, usual in each]
        if any(len(one) != 1 for one in results):
            return None
        numbers = [int(one.pop()) for one in results]
        arguments = iter(numbers[7:])
        entry = _NUMBER.sub(lambda _: str(next(arguments)), names.full_name(launch.symbol))
        own = launch._replace(grid=tuple(numbers[:3]), block=tuple(numbers[3:6]), shared_bytes=numbers[6])
        return entry, like._replace(launches=(own,))

    def _ratios(self, variant: Variant) -> np.ndarray | None:
        values, today = variant.values, self._original.values
        if any(value != today[name] for name, value in variant.items if name not in self._knobs):
            return None
        return np.array([int(values[name]) / int(today[name]) for name in self._knobs])


def _numbers(launch: OwnLaunch) -> list[int]:
    arguments = map(int, _NUMBER.findall(names.full_name(launch.symbol)))
    return [*launch.grid, *launch.block, launch.shared_bytes, *arguments]


def _form(call: OwnCall) -> tuple[object, ...]:
    """All that no formula gives."""
    first = call.launches[0]
    name = _NUMBER.sub("", names.full_name(first.symbol))
    return len(call.launches), name, call.scratch, first.cooperative, first.cluster, first.parameters


def _fitting(formulas: np.ndarray, ratios: np.ndarray, usual: int, seen: int) -> np.ndarray:
    """Those that need no rounding, if any do not. Otherwise every 1 of a grid might be a share of a block."""
    is_exact = np.isclose(usual * np.prod(ratios**formulas, axis=1), seen, rtol=1e-12)
    return np.asarray(formulas[is_exact if is_exact.any() else _results(formulas, ratios, usual) == seen])


def _results(formulas: np.ndarray, ratios: np.ndarray, usual: int) -> np.ndarray:
    return np.asarray(np.ceil(usual * np.prod(ratios**formulas, axis=1) * (1 - 1e-12)))


def _powers(knobs: int) -> np.ndarray:
    """A row for each formula, with each knob's power in it."""
    rows = list[list[int]]()
    for count in range(min(knobs, _MOST_FACTORS) + 1):
        if len(rows) + math.comb(knobs, count) * 2**count > _MOST_FORMULAS:
            break
        for chosen, signs in product(combinations(range(knobs), count), product((1, -1), repeat=count)):
            rows.append([dict(zip(chosen, signs, strict=True)).get(knob, 0) for knob in range(knobs)])
    return np.array(rows, np.int8).reshape(len(rows), knobs)
