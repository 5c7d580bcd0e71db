"""The awkward sizes at which finalists are checked, from small ones to just past the tuned one."""

import math
from collections.abc import Iterator, Sequence

from tuner.device.case import footprint
from tuner.spec.kernel import Kernel
from tuner.spec.problem import Dimension, Problem
from tuner.spec.workload import Workload

_STEP_SHARE = 37  # A size moves by a 37th of itself: not far, and to no multiple of a likely tile.
_SMALLEST = 512  # Elements. The edge cases cover what is smaller.
_QUICK_TO_MAKE_BYTES = 2**26  # Above this, every other size is left out, since each costs a reference.


def awkward_problems(workload: Workload, tuned: Problem) -> list[Problem]:
    """Smallest first: one just past the tuned problem and each of its halvings, and one just short of it."""
    if not workload.resizes:
        return []
    kernel, found = workload.kernel, list[Problem]()
    if footprint(kernel, tuned) <= _QUICK_TO_MAKE_BYTES:
        found.append(_off_round(kernel, tuned, -1))
    for halvings, problem in enumerate(halved(workload, tuned, _SMALLEST)):
        if halvings % 2 == 0 or footprint(kernel, problem) <= _QUICK_TO_MAKE_BYTES:
            found.append(_off_round(kernel, problem, 1))
    return sorted((one for one in dict.fromkeys(found) if one != tuned), key=lambda one: _elements(kernel, one))


def halved(workload: Workload, problem: Problem, smallest: int) -> Iterator[Problem]:
    """It, and its halvings down to the first that has at most so many elements."""
    yield problem
    while _elements(workload.kernel, problem) > smallest and workload.shrunk(problem) != problem:
        yield (problem := workload.shrunk(problem))


def _elements(kernel: Kernel, problem: Problem) -> int:
    return math.prod(max(problem.values[d.name] // d.multiple_of, 1) for d in kernel.dimensions if d.scales)


def _off_round(kernel: Kernel, problem: Problem, direction: int) -> Problem:
    """Each dimension in turn, or all together where a rule ties them. At a limit, it goes the other way."""
    scaling, moved = [dimension for dimension in kernel.dimensions if dimension.scales], problem
    for dimension in scaling:
        moved = next(_allowed_moves(kernel, moved, [dimension], direction), moved)
    return next(_allowed_moves(kernel, problem, scaling, direction), problem) if moved == problem else moved


def _allowed_moves(
    kernel: Kernel, problem: Problem, dimensions: Sequence[Dimension], direction: int
) -> Iterator[Problem]:
    """The most awkward first. A rule may ask for a multiple, so ever rounder ones follow."""
    values = problem.values
    for sign in (direction, -direction):
        for shift in range(max((values[d.name] for d in dimensions), default=0).bit_length()):
            sizes = {d: _odd_multiple(values[d.name], d.multiple_of << shift, sign) for d in dimensions}
            if all(max(d.minimum, 1) <= size <= d.maximum for d, size in sizes.items()):
                moved = Problem.of(kernel.dimensions, values | {d.name: size for d, size in sizes.items()})
                if not kernel.broken_rule(moved):
                    yield moved


def _odd_multiple(value: int, unit: int, sign: int) -> int:
    count = value // unit
    count += sign * (count // _STEP_SHARE + 1)
    return unit * (count + sign if count % 2 == 0 and count > 2 else count)
