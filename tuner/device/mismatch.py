"""How far an output is from its right answer, and what to tell the user of that."""

import math
from dataclasses import dataclass

import numpy as np

from tuner.model.arguments import Argument
from tuner.model.elements import Run


@dataclass(frozen=True)
class Mismatch:
    """What is out of tolerance in one run of numbers, over all of an output's elements."""

    run: Run
    wrong: int
    worst: int  # Its index among the run's numbers.
    actual: bytes  # The worst number,
    expected: bytes  # and its right answer.
    atol: float  # The least that would pass with the same rtol,
    rtol: float  # and the other way round.


def explain(output: Argument, shape: tuple[int, ...], mismatches: list[Mismatch]) -> str:
    """`shape` is the output's, in elements."""
    worst = max(mismatches, key=lambda one: one.atol)
    element, lane = divmod(worst.worst, worst.run.length)
    place = f"{output.label}[{', '.join(map(str, np.unravel_index(element, shape)))}]{worst.run.path}"
    if worst.run.length > 1:
        place += f"[{lane}]"
    actual, expected = (np.frombuffer(data, worst.run.number.numpy())[0] for data in (worst.actual, worst.expected))
    least = {"atol": max(one.atol for one in mismatches), "rtol": max(one.rtol for one in mismatches)}
    passing = " or ".join(f"{name} = {_rounded_up(value)}" for name, value in least.items() if value < math.inf)
    values = f"{place} = {actual!s}, where the reference has {expected!s}"
    return f"The worst is {values}. {passing or 'No tolerance'} would pass"


def _rounded_up(value: float) -> str:
    """To two digits."""
    nearest = f"{value:.2g}"
    if float(nearest) > value:
        return nearest
    exponent = int(f"{value:e}".partition("e")[2])
    return f"{float(nearest) + 10.0 ** (exponent - 1):.2g}"
