"""What `tuner.load`'s functions and decorated ones share: the short way for tensors, and torch.compile."""

import itertools
import sys
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from tuner.model.case import Inputs
from tuner.runtime.tensor_calls import MISSED, TensorCalls

BY_NUMBER = weakref.WeakValueDictionary[int, "KernelCallable"]()  # A compiled graph can hold only plain values.
_NUMBERS = itertools.count()


# Puts a launch into the graph. It gets the call's values with new tensors for the outputs, and which are written.
TracedLaunch = Callable[[Inputs, list[str]], None]


def wanting_a_gradient(values: Inputs) -> str | None:
    """The name of a tensor for which autograd would record the call."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.is_grad_enabled():
        return None
    return next((name for name, value in values.items() if getattr(value, "requires_grad", False)), None)


class KernelCallable(ABC):
    """Under torch.compile, a call becomes one operator that the compiler does not look into."""

    secrets: tuple[str, ...] = ()  # The arguments that the compiler must never see.

    def __init__(self) -> None:
        self.number, self._tensor_calls = next(_NUMBERS), TensorCalls()
        BY_NUMBER[self.number] = self

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        torch = sys.modules.get("torch")
        if torch is not None:
            if torch.compiler.is_compiling():
                from tuner.runtime.traced import while_tracing

                return while_tracing(self, arguments, keywords)
            if (result := self._tensor_calls.attempt(arguments, keywords)) is not MISSED:
                return result
        return self.call(arguments, keywords)

    @abstractmethod
    def call(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """The long way, for any arrays."""

    @abstractmethod
    def outline(self, arguments: tuple[Any, ...], keywords: dict[str, Any], launch: TracedLaunch) -> Any:
        """The call while torch.compile traces, on tensors that have shapes and no data."""

    @abstractmethod
    def fill(self, values: Inputs) -> None:
        """What `outline` gave to `launch`, now on real tensors."""
