"""The short way for a call on PyTorch's tensors that is like an earlier one: all that was checked then still holds."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from tuner.device.interface import ALREADY_CURRENT
from tuner.model.arguments import Argument
from tuner.model.arrays import LEGACY_STREAM, PYTORCH
from tuner.model.case import Inputs
from tuner.runtime.launcher import Launcher, SizedCall, UnusableArray

MISSED = object()
_MOST_SIGNATURES = 1024  # More shapes than a model has. They are all forgotten when there are more.
_MOST_ALIKE = 8  # Calls that differ only in the values of their dimensions or settings.


Guard = Callable[[Sequence[Any]], bool]  # Of a call's arguments: whether it may take the short way.


class TensorCall:
    """A launch whose arrays' shapes, types and device are settled."""

    def __init__(
        self,
        launcher: Launcher,
        plan: SizedCall,
        values: Inputs,
        places: Mapping[str, int],
        fixed: Sequence[str],
        result: Callable[[Inputs], Any],
        guard: Guard | None = None,
    ) -> None:
        """From a call that worked. `places` are where the caller gave its `values`, and `fixed` ones may not change."""
        torch, arrays = sys.modules["torch"], [array.name for array in launcher.arrays]
        empty = [name for name in arrays if type(values[name]) is bytes]  # Only b"" is remembered.
        arrays, fixed = [name for name in arrays if name not in empty], [*fixed, *empty]
        self._nulls = [(name, 0) for name in empty]
        model = next(name for name in arrays if name in places)
        self._enqueue, self._current = partial(launcher.enqueue, plan), launcher.device.current
        self._arrays, self._result, self._guard = arrays, result, guard
        self._places = list(places.items())
        self._defaults = {name: value for name, value in values.items() if name not in places and name not in arrays}
        self._fixed = [(places[name], values[name]) for name in fixed if name in places]
        self._stream = partial(PYTORCH.stream_finder(), values[model].get_device())
        made = [array for array in launcher.arrays if array.name in arrays and array.name not in places]
        self._made = [(array.name, *_maker(torch, values, array, places, model)) for array in made]
        self._written = [places[array.name] for array in launcher.kernel.outputs if array.name in places]
        wants_gradient = any(values[name].requires_grad for name in arrays)
        self._gradient_is_on = torch.is_grad_enabled if wants_gradient else None

    def __call__(self, given: Sequence[Any]) -> Any:
        for place, value in self._fixed:
            if given[place] != value:
                return MISSED
        if self._gradient_is_on is not None and self._gradient_is_on():
            return MISSED
        if self._guard is not None and not self._guard(given):
            return MISSED
        values = self._defaults.copy()
        for name, place in self._places:
            values[name] = given[place]
        for name, make, place in self._made:
            values[name] = make(given[place])
        addresses = self._nulls.copy()
        try:
            for name in self._arrays:
                addresses.append((name, values[name].data_ptr()))
        except RuntimeError:  # It has no memory, as under torch.vmap.
            return MISSED
        stream = self._stream() or LEGACY_STREAM
        context = self._current()
        try:
            if context is ALREADY_CURRENT:
                self._enqueue(tuple(addresses), values, stream)
            else:
                with context:
                    self._enqueue(tuple(addresses), values, stream)
        except UnusableArray:  # Nothing has run. The long way may copy it.
            return MISSED
        if self._written:
            PYTORCH.mark_written([given[place] for place in self._written])
        return self._result(values)


def _maker(torch: Any, values: Inputs, output: Argument, places: Mapping[str, int], model: str) -> tuple[Any, int]:
    """The quickest function that makes such an output from an argument, and that argument's place."""
    layout = shape, dtype = values[output.name].shape, values[output.name].dtype
    for other, place in places.items():
        one = values.get(other)
        if isinstance(one, torch.Tensor) and PYTORCH.device(one) is not None and (one.shape, one.dtype) == layout:
            return torch.zeros_like if output.partial else torch.empty_like, place
    make = torch.Tensor.new_zeros if output.partial else torch.Tensor.new_empty
    return partial(make, size=shape, dtype=dtype), places[model]


class TensorCalls:
    """The calls of one function, by what they have in common."""

    def __init__(self) -> None:
        self._calls = dict[tuple[object, ...], list[TensorCall]]()

    def attempt(self, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> Any:
        """The result, or MISSED."""
        if not self._calls or self._is_traced():
            return MISSED
        given = (*arguments, *keywords.values()) if keywords else arguments
        try:
            alike = self._calls.get(self._signature(given, keywords), ())
        except RuntimeError:  # A sparse or nested tensor has no such facts.
            return MISSED
        for call in alike:
            if (result := call(given)) is not MISSED:
                return result
        return MISSED

    def remember(self, arguments: tuple[Any, ...], keywords: Mapping[str, Any], call: TensorCall) -> None:
        torch = sys.modules["torch"]
        self._tensor = torch.Tensor
        self._is_traced = PYTORCH.tracing_finder()
        self._any_autocast = torch._C._is_any_autocast_enabled
        if len(self._calls) >= _MOST_SIGNATURES:
            self.clear()
        signature = self._signature((*arguments, *keywords.values()), keywords)
        self._calls[signature] = [call, *self._calls.get(signature, ())][:_MOST_ALIKE]

    def clear(self) -> None:
        self._calls.clear()

    def _signature(self, given: Sequence[Any], keywords: Mapping[str, Any]) -> tuple[object, ...]:
        """It is flat, since that is the quickest to make and to hash."""
        facts: tuple[object, ...] = tuple(keywords) if keywords else ()
        for one in given:
            kind = type(one)
            if isinstance(one, self._tensor):
                facts += (kind, one.shape, one.dtype, one.get_device(), one.is_contiguous(), one.requires_grad)
            else:
                facts += (kind,)
        if self._any_autocast():
            facts += tuple(PYTORCH.autocast(one) for one in given if isinstance(one, self._tensor))
        return facts
