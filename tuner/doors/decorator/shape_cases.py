"""What the first call at a shape makes of its arrays: the kernel, and the cases that variants must pass."""

from dataclasses import dataclass, replace
from typing import Self

from tuner.compile.program import Compiler
from tuner.doors.decorator.answers import Answer, answer
from tuner.doors.decorator.body import Body, Effects, snapshot
from tuner.doors.decorator.invocation import Invocation
from tuner.doors.decorator.kernels import changing, define
from tuner.doors.decorator.made_up import Variations
from tuner.model.arguments import Kind
from tuner.model.arrays import release_pools
from tuner.model.kernel import Kernel
from tuner.model.workload import FixedWorkload

MADE_UP = "on made-up inputs"


def why_not_on(call: Invocation) -> str:
    """Why no variant is tuned on this call's arrays, if none is."""
    has_data = any(call.library.as_bytes(array).any() for array in call.arrays.values())
    return "" if has_data else "on arrays of zeros, which hide most mistakes"


def define_kernel(
    body: Body, call: Invocation, effects: Effects, name: str, version: str, compiler: Compiler, arch: str
) -> tuple[Kernel, str]:
    """With a hint for when no variant works."""
    call.refuse_a_hidden_gradient(effects.arrays)
    kernel, hint = define(body, call, name, version, effects, compiler, arch)
    integers = [one.name for one in kernel.of_kind(Kind.SCALAR) if not one.type.is_float]
    return replace(kernel, fixed_scalars=body.deciding_shapes(call, effects, integers)), hint


@dataclass(frozen=True)
class ShapeCases:
    """In host memory, for the workers."""

    workload: FixedWorkload  # The caller's own case. Its others have made-up floats.
    # With made-up flags or integers. Those may break a rule of the kernel's that the body does not enforce, such as
    # that offsets ascend, so such a case counts only if some variant passes it.
    doubtful: tuple[FixedWorkload, ...]
    hint: str  # For when no variant works.
    body_seconds: float

    @property
    def kernel(self) -> Kernel:
        return self.workload.kernel

    @classmethod
    def of(cls, body: Body, call: Invocation, name: str, version: str, compiler: Compiler, arch: str) -> Self:
        effects = body.effects(call)
        kernel, hint = define_kernel(body, call, effects, name, version, compiler, arch)
        variations = Variations(body, call, effects, kernel)
        floats = variations.of_floats()
        if floats:  # A step of zero changes nothing, so only these may show what the body writes.
            kernel = replace(changing(kernel, floats.effects.changed(floats.call)), checked_with=floats.draws)
        callers = answer(body, call, effects, kernel)

        def made_up(other: Invocation, its_effects: Effects) -> FixedWorkload:
            return _workload(kernel, other, answer(body, other, its_effects, kernel, callers), MADE_UP)

        base = floats.call if floats else call
        others = (made_up(floats.call, floats.effects),) if floats else ()
        varied = (vary(base) for vary in (variations.of_flags, variations.of_integers))
        doubtful = tuple(made_up(one.call, one.effects) for one in varied if one)
        workload = replace(_workload(kernel, call, callers, ""), others=others)
        cases = cls(workload, doubtful, hint, body.seconds(call, [one.name for one in kernel.of_kind(Kind.INOUT)]))
        release_pools()
        return cases


def _workload(kernel: Kernel, call: Invocation, right: Answer, label: str) -> FixedWorkload:
    inputs = {name: snapshot(call, array) for name, array in call.arrays.items()}
    outputs = {name: snapshot(call, array) for name, array in right.arrays.items()}
    return FixedWorkload(kernel, inputs | call.scalars, outputs, tolerances=right.tolerances, label=label)
