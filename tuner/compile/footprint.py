"""What a compiled variant's blocks take of an SM. Each launch has its own, and only their own figures go together."""

import math
from typing import NamedTuple

from tuner.compile.program import Binary
from tuner.model.kernel import Kernel
from tuner.model.problem import Problem
from tuner.model.space import Variant


class Footprint(NamedTuple):
    """Of one block of one launch."""

    threads: int
    registers: int  # Of each thread.
    shared_bytes: int  # Static and dynamic.


def footprints(kernel: Kernel, variant: Variant, problem: Problem, binary: Binary) -> list[Footprint]:
    if own := binary.call:
        by_symbol = {function.symbol: function for function in binary.functions}
        launched = ((launch, by_symbol[launch.symbol]) for launch in own.launches)
        return [Footprint(math.prod(one.block), f.registers, f.static_shared + one.shared_bytes) for one, f in launched]
    scope = kernel.scope(variant, problem)
    functions = dict(zip(kernel.entries_of(variant), binary.functions, strict=True))
    return [
        Footprint(
            launch.threads(scope),
            functions[launch.entry].registers,
            functions[launch.entry].static_shared + launch.shared_bytes.number(scope),
        )
        for launch in kernel.launches_of(scope)
    ]


def most_shared(kernel: Kernel, variant: Variant, problem: Problem, binary: Binary) -> int:
    return max(one.shared_bytes for one in footprints(kernel, variant, problem, binary))
