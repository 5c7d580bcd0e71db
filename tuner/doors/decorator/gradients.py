"""A call as one step of PyTorch's autograd: the kernel forward, and the body or the user's function backward."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from tuner.doors.decorator.body import Body
from tuner.doors.decorator.invocation import Invocation
from tuner.errors import BadInput
from tuner.model.arrays import PYTORCH
from tuner.model.case import Inputs

Launch = Callable[[Invocation], Inputs]  # It gives the new arrays by their names.


def with_gradient(
    call: Invocation, written: Sequence[str], launch: Launch, body: Body, backward: Callable[..., Any] | None
) -> Inputs:
    """All of the call's arrays, by name. `written` are the arguments that it changes in place."""
    without_tensors = call.with_values(dict.fromkeys(call.arrays))  # Autograd alone may keep those alive.
    step = _Step(without_tensors, tuple(written), launch, body, backward, call.model.device.type)
    before = [array.clone() if name in written else array for name, array in call.arrays.items()]
    results = dict(zip(step.results, _Function.apply(step, *before), strict=True))
    for name in written:
        results[name] = call.arrays[name].copy_(results[name])
    return call.arrays | results


@dataclass(frozen=True)
class _Step:
    """The call as a function of its tensors that changes none of them."""

    call: Invocation
    written: tuple[str, ...]
    launch: Launch
    body: Body
    backward: Callable[..., Any] | None
    device_type: str

    @property
    def results(self) -> tuple[str, ...]:
        return *self.call.declared.outputs, *self.written

    def forward(self, tensors: Sequence[Any]) -> tuple[Any, ...]:
        call = self._on(tensors)
        arrays = call.arrays | self.launch(call)
        return tuple(arrays[name] for name in self.results)

    def _on(self, tensors: Sequence[Any]) -> Invocation:
        given = zip(self.call.arrays, tensors, strict=True)
        return self.call.with_values({name: one.clone() if name in self.written else one for name, one in given})

    def by_the_body(self, tensors: Sequence[Any], grads: Sequence[Any], wanted: Sequence[bool]) -> list[Any]:
        """It runs the body again, as a checkpoint does."""
        is_differentiated = torch.is_grad_enabled()
        with torch.enable_grad(), PYTORCH.autocasting(self.device_type, self.call.autocast):
            inputs = [one.view_as(one) for one in tensors]  # One tensor that is given twice gets two gradients.
            arrays = self.body.effects_on(self._on(inputs)).arrays
        pairs = [
            (arrays[name], grad) for name, grad in zip(self.results, grads, strict=True) if arrays[name].requires_grad
        ]
        if not pairs:
            return [None] * len(tensors)
        outputs, grads = zip(*pairs, strict=True)
        sources = [one for one, is_wanted in zip(inputs, wanted, strict=True) if is_wanted]
        found = iter(torch.autograd.grad(outputs, sources, grads, create_graph=is_differentiated, allow_unused=True))
        return [next(found) if is_wanted else None for is_wanted in wanted]

    def by_the_user(self, tensors: Sequence[Any], grads: Sequence[Any], wanted: Sequence[bool]) -> list[Any]:
        assert self.backward is not None
        arrays = dict(zip(self.call.arrays, tensors, strict=True))
        floats = [name for name, one in arrays.items() if one.is_floating_point()]
        result = self.backward(*(one for one in grads if one is not None), *(self.call.values | arrays).values())
        items = list(result) if isinstance(result, tuple | list) else [result]
        if len(items) != len(floats):
            raise BadInput(
                f"The backward of {self.call.declared.name} returns {len(items)} gradients. "
                f"It must return one for each of {', '.join(floats)}."
            )
        found = dict(zip(floats, items, strict=True))
        for name, is_wanted in zip(arrays, wanted, strict=True):
            if is_wanted and getattr(found[name], "shape", None) != arrays[name].shape:
                raise BadInput(f"The backward of {self.call.declared.name} gives no gradient of {name}'s shape.")
        return [found[name] if is_wanted else None for name, is_wanted in zip(arrays, wanted, strict=True)]


class _Function(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, step: _Step, *tensors: Any) -> tuple[Any, ...]:
        results = step.forward(tensors)
        context.step = step
        context.are_floats = [one.is_floating_point() for one in results]
        context.save_for_backward(*tensors)
        context.mark_non_differentiable(*(one for one in results if not one.is_floating_point()))
        return results

    @staticmethod
    def backward(context: Any, *grads: Any) -> tuple[Any, ...]:
        step: _Step = context.step
        of_floats = [grad if is_float else None for grad, is_float in zip(grads, context.are_floats, strict=True)]
        find = step.by_the_body if step.backward is None else step.by_the_user
        return None, *find(context.saved_tensors, of_floats, context.needs_input_grad[1:])
