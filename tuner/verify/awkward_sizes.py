"""The awkward sizes at which finalists are checked, from small ones to just past the tuned one."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from tuner.device.device_case import footprint
from tuner.device.interface import Gpu
from tuner.model.kernel import Kernel
from tuner.model.problem import Dimension, Problem
from tuner.model.space import Variant
from tuner.model.workload import Workload, halvings, smallest_taken

_STEP_SHARE = 37  # A size moves by a 37th of itself: not far, and to no multiple of a likely tile.
_SMALLEST = 512  # Elements. The edge cases cover what is smaller.
_QUICK_TO_MAKE_BYTES = 2**26  # Above this, every other size is left out, since each costs a reference.
_L2_MULTIPLE = 64  # On an H100 that keeps 1 GiB of input, with its output and its reference.
_LEAST_SCALED = 2**12  # Bytes or elements: several blocks, whatever the cache.


def awkward_problems(workload: Workload, tuned: Problem, variant: Variant) -> list[Problem]:
    """Smallest first: one just past the tuned problem and each of its halvings, and one just short of it."""
    if not workload.resizes:
        return []
    kernel, mover, found = workload.kernel, _Mover(workload.kernel, tuned, variant), list[Problem]()
    if footprint(kernel, tuned) <= _QUICK_TO_MAKE_BYTES:
        found.append(mover.off_round(tuned, -1))
    for step, problem in enumerate(halvings(workload, tuned, lambda one: elements(kernel, one) <= _SMALLEST)):
        if step % 2 == 0 or footprint(kernel, problem) <= _QUICK_TO_MAKE_BYTES:
            found.append(mover.off_round(problem, 1))
    return sorted((one for one in dict.fromkeys(found) if one != tuned), key=lambda one: elements(kernel, one))


def scaled_to_the_gpu(workload: Workload, problem: Problem, variant: Variant, gpu: Gpu) -> Problem:
    """For a built-in kernel, whose default problem is sized for the largest GPUs."""
    kernel = workload.kernel
    most = max(_L2_MULTIPLE * gpu.l2_bytes, _LEAST_SCALED)
    return smallest_taken(
        workload, variant, problem, lambda one: max(footprint(kernel, one), elements(kernel, one)) <= most
    )


def elements(kernel: Kernel, problem: Problem) -> int:
    return math.prod(max(problem.values[d.name] // d.multiple_of, 1) for d in kernel.dimensions if d.scales)


@dataclass(frozen=True)
class _Mover:
    """Finds an odd size near a round one, of those that the kernel and the variant take."""

    kernel: Kernel
    tuned: Problem
    variant: Variant

    def off_round(self, problem: Problem, direction: int) -> Problem:
        """Each dimension in turn, or all together where a rule ties them. At a limit, it goes the other way."""
        scaling, moved = [dimension for dimension in self.kernel.dimensions if dimension.scales], problem
        for dimension in scaling:
            moved = next(self._moves(moved, [dimension], direction), moved)
        return next(self._moves(problem, scaling, direction), problem) if scaling and moved == problem else moved

    def _moves(self, problem: Problem, dimensions: Sequence[Dimension], direction: int) -> Iterator[Problem]:
        """The most awkward first. A rule may ask for a multiple, so ever rounder ones follow."""
        kernel, values = self.kernel, problem.values
        for sign in (direction, -direction):
            for unit in _divisors(self.tuned.values[dimensions[0].name] // dimensions[0].multiple_of):
                sizes = {d: _odd_multiple(values[d.name], d.multiple_of * unit, sign) for d in dimensions}
                if all(max(d.minimum, 1) <= size <= d.maximum for d, size in sizes.items()):
                    moved = Problem.of(kernel.dimensions, values | {d.name: size for d, size in sizes.items()})
                    if not (kernel.broken_rule(moved) or kernel.refusal(self.variant, moved)):
                        yield moved


@lru_cache(64)
def _divisors(number: int) -> list[int]:
    """Whatever multiple a rule asks for is among those of the tuned size."""
    small = [one for one in range(1, math.isqrt(max(number, 1)) + 1) if number % one == 0]
    return sorted({*small, *(max(number, 1) // one for one in small)})


def _odd_multiple(value: int, unit: int, sign: int) -> int:
    count = value // unit
    count += sign * (count // _STEP_SHARE + 1)
    return unit * (count + sign if count % 2 == 0 and count > 2 else count)
