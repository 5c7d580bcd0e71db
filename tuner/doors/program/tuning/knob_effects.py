"""The variants that show what each knob does, and what their trials then say of the knobs."""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping

from tuner.model.expr import Value
from tuner.model.space import Knob, Space, Variant
from tuner.select.total_time import changed_knobs
from tuner.store.records import Trial

_SAMPLED = 200  # Among so many, one is likely to differ from the original in few knobs.


def probes_of(space: Space, original: Variant) -> list[Variant]:
    """For each knob, the nearest variant with a lower value of it and the nearest with a higher."""
    neighbours = space.neighbours(original)
    others = sorted(space.sample(_SAMPLED, random.Random(0)), key=lambda variant: changed_knobs(variant, original))
    probes = list[Variant]()
    for knob in space.knobs:
        own = [variant for variant in neighbours if variant.values[knob.name] != knob.default]
        if not own and not any(variant.values[knob.name] != knob.default for variant in probes):
            probes += [variant for variant in others if variant.values[knob.name] != knob.default][:1]
        steps = {variant: _steps(knob, variant.values[knob.name]) for variant in own}
        for side in ([v for v in own if steps[v] < 0], [v for v in own if steps[v] >= 0]):
            probes += sorted(side, key=lambda variant: abs(steps[variant]))[:1]
    return probes


def _steps(knob: Knob, value: Value) -> float:
    if isinstance(value, str) or isinstance(knob.default, str):
        return knob.positions[value] - knob.positions.get(knob.default, 0)
    return value - knob.default


def idle_knobs(space: Space, trials: Mapping[Variant, Trial]) -> Iterator[tuple[str, list[Value]]]:
    """The knobs for which several values gave the same code and launches, each with those values.

    They are empty for a knob that made no difference anywhere.
    """
    for knob in space.knobs:
        lines = defaultdict[object, dict[str, list[Value]]](lambda: defaultdict(list))
        for variant, trial in trials.items():
            if trial.ok:
                others = tuple(item for item in variant.items if item[0] != knob.name)
                lines[others][trial.digest].append(variant.values[knob.name])
        alike = max((values for line in lines.values() for values in line.values()), key=len, default=[])
        if len(alike) > 1:
            matters = any(len(line) > 1 for line in lines.values())
            yield knob.name, [value for value in knob.values if value in alike] if matters else []
