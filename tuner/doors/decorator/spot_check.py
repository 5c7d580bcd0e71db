"""Holding a loaded variant against the body in the caller's own process, which takes milliseconds.

No hash covers all that a body uses, so stored results only say which variant to try.
"""

from tuner.doors.decorator.answers import Answer, answer, plain_answer
from tuner.doors.decorator.body import Body, Effects
from tuner.doors.decorator.invocation import Invocation
from tuner.doors.decorator.made_up import Variations
from tuner.doors.decorator.shape_kernel import ShapeKernel
from tuner.model.fixed_size import shape_of


def matches_the_body(loaded: ShapeKernel, body: Body, call: Invocation) -> bool:
    """On copies of the call's arrays, and on made-up floats."""
    kernel, effects = loaded.kernel, body.effects(call)
    call.refuse_a_hidden_gradient(effects.arrays)
    layout = {name: (tuple(array.shape), call.library.dtype(array)) for name, array in effects.arrays.items()}
    if layout != {one.name: (shape_of(one), one.type.number.dtype) for one in kernel.buffers}:
        return False
    if effects.returned != kernel.returned or (callers := _passed(loaded, body, call, effects, None)) is None:
        return False
    made_up = Variations(body, call, effects, kernel).of_floats_as(kernel.checked_with)
    return made_up is None or _passed(loaded, body, made_up.call, made_up.effects, callers) is not None


def _passed(loaded: ShapeKernel, body: Body, call: Invocation, effects: Effects, like: Answer | None) -> Answer | None:
    """The answer that it meets, if it does. Most are so near the body that the precise runs can be saved."""
    library, kernel = call.library, loaded.kernel
    if not set(effects.changed(call)) <= {one.name for one in kernel.outputs}:
        return None
    got, _ = loaded(call.copied(), {})
    right = plain_answer(call, effects, kernel, like)
    if right.accepts(library, got):
        return right
    right = answer(body, call, effects, kernel, like)
    return right if right.accepts(library, got) else None
