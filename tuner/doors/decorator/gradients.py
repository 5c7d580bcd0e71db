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


@dataclass(frozen=True)
class Step:
    """A call as a function of its tensors that changes none of them."""

    call: Invocation  # Without its tensors, which autograd alone may keep alive.
    written: tuple[str, ...]  # The arguments that it changes in place.
    differentiable: frozenset[str]  # Of those and the outputs.
    launch: Callable[[Invocation], Inputs]  # It gives the new arrays by their names.
    body: Body
    backward: Callable[..., Any] | None
    confirm: Callable[[Invocation], object] | None  # It raises if the body has stopped matching the kernel.

    @property
    def results(self) -> tuple[str, ...]:
        return *self.call.declared.outputs, *self.written

    def apply(self, call: Invocation) -> Inputs:
        """All of the call's arrays, by name."""
        before = [array.clone() if name in self.written else array for name, array in call.arrays.items()]
        results = dict(zip(self.results, _Function.apply(self, *before), strict=True))
        for name in self.written:
            with torch.set_grad_enabled(name in self.differentiable):
                results[name] = call.arrays[name].copy_(results[name])
        return call.arrays | results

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
        with torch.enable_grad(), PYTORCH.autocasting(tensors[0].device.type, self.call.autocast):
            inputs = [one.view_as(one) for one in tensors]  # One tensor that is given twice gets two gradients.
            call = self._on(inputs)
            if self.confirm:
                self.confirm(call)
            arrays = self.body.effects_on(call).arrays
        pairs = [(arrays[name], grad) for name, grad in zip(self.results, grads, strict=True) if grad is not None]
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
        result = self.backward(*grads, *(self.call.values | arrays).values())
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
    def forward(context: Any, step: Step, *tensors: Any) -> tuple[Any, ...]:
        results = step.forward(tensors)
        context.step = step
        context.layouts = [(one.shape, one.dtype) for one in results]
        context.save_for_backward(*tensors)
        named = zip(step.results, results, strict=True)
        context.mark_non_differentiable(*(one for name, one in named if name not in step.differentiable))
        context.set_materialize_grads(False)  # Zeros for an unused output would turn its infinite slopes into NaNs.
        return results

    @staticmethod
    def backward(context: Any, *grads: Any) -> tuple[Any, ...]:
        step: Step = context.step
        tensors, wanted = context.saved_tensors, context.needs_input_grad[1:]
        if step.backward is None:
            return None, *step.by_the_body(tensors, grads, wanted)
        of_floats = [
            tensors[0].new_zeros(shape, dtype=dtype) if grad is None else grad
            for grad, (shape, dtype) in zip(grads, context.layouts, strict=True)
            if dtype.is_floating_point
        ]
        return None, *step.by_the_user(tensors, of_floats, wanted)
