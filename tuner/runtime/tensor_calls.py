"""The short way for a call on PyTorch's tensors that is like an earlier one: all that was checked then still holds."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from tuner.device.interface import ALREADY_CURRENT
from tuner.model.arguments import Argument
from tuner.model.arrays import LEGACY_STREAM, PYTORCH
from tuner.model.case import Inputs
from tuner.model.kernel import Returned
from tuner.runtime.launcher import Launcher, SizedCall, UnusableArray

MISSED = object()
_MOST_SIGNATURES = 1024  # More shapes than a model has. They are all forgotten when there are more.
_MOST_ALIKE = 8  # Calls that differ only in the values of their dimensions or settings.


Guard = Callable[[Sequence[Any]], bool]  # Of a call's arguments: whether it may take the short way.


class TensorCall:
    """A launch whose arrays' shapes, types and device are settled.

    It keeps a call's values in a list, and picks from that by position, since a dict would take a tenth of its time.
    """

    def __init__(
        self,
        launcher: Launcher,
        plan: SizedCall,
        values: Inputs,
        places: Mapping[str, int],
        fixed: Sequence[str],
        returned: Returned,
        guard: Guard | None = None,
    ) -> None:
        """From a call that worked. `places` are where the caller gave its `values`, and `fixed` ones may not change."""
        torch, arrays = sys.modules["torch"], [array.name for array in launcher.arrays]
        empty = [name for name in arrays if type(values[name]) is bytes]  # Only b"" is remembered.
        arrays, fixed = [name for name in arrays if name not in empty], [*fixed, *empty]
        model = next(name for name in arrays if name in places)
        made = [array for array in launcher.arrays if array.name in arrays and array.name not in places]
        self._makers = [_maker(torch, values, array, places, model) for array in made]
        slots = {**places, **{array.name: at - len(made) for at, array in enumerate(made)}}  # New ones come last.
        self._arrays = [slots[name] for name in arrays]
        self._fixed = [(places[name], values[name]) for name in fixed if name in places]
        self._guard = guard
        wants_gradient = any(values[name].requires_grad for name in arrays)
        self._gradient_is_on = torch.is_grad_enabled if wants_gradient else None
        self._current = launcher.device.current
        self._stream = partial(PYTORCH.stream_finder(), values[model].get_device())
        self._written = [places[array.name] for array in launcher.kernel.outputs if array.name in places]
        self._mark_written = PYTORCH.write_marker()
        self._result = returned.finder(slots)
        defaults = {name: value for name, value in values.items() if name not in places and name not in arrays}
        self._enqueue = launcher.by_position(plan, arrays, empty, defaults, places)

    def attempt(self, given: Sequence[Any]) -> Any:
        """The result, or MISSED."""
        for place, value in self._fixed:
            if given[place] != value:
                return MISSED
        if self._gradient_is_on is not None and self._gradient_is_on():
            return MISSED
        if self._guard is not None and not self._guard(given):
            return MISSED
        values = [*given]
        for make, place in self._makers:
            values.append(make(given[place]))
        addresses: tuple[int, ...] = ()
        try:
            for slot in self._arrays:
                addresses += (values[slot].data_ptr(),)
        except RuntimeError:  # It has no memory, as under torch.vmap.
            return MISSED
        context = self._current()
        try:
            if context is ALREADY_CURRENT:
                self._enqueue(addresses, given, self._stream() or LEGACY_STREAM)
            else:
                with context:
                    self._enqueue(addresses, given, self._stream() or LEGACY_STREAM)
        except UnusableArray:  # Nothing has run. The long way may copy it.
            return MISSED
        for place in self._written:
            self._mark_written(given[place])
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
            if (result := call.attempt(given)) is not MISSED:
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
            if isinstance(one, self._tensor):
                facts += (type(one), one.shape, one.dtype, one.get_device(), one.is_contiguous(), one.requires_grad)
            else:
                facts += (type(one),)
        if self._any_autocast():
            facts += tuple(PYTORCH.autocast(one) for one in given if isinstance(one, self._tensor))
        return facts
