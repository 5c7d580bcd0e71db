"""What `tuner.load`'s functions and decorated ones share: the short way for tensors, and torch.compile."""

import itertools
import sys
import weakref
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from tuner.errors import TunerError
from tuner.model.case import Inputs
from tuner.runtime.tensor_calls import MISSED, TensorCalls

BY_NUMBER = weakref.WeakValueDictionary[int, "KernelCallable"]()  # A compiled graph can hold only plain values.
_NUMBERS = itertools.count()


class TracedCall(NamedTuple):
    """A call on tensors that have shapes and no data."""

    values: Inputs  # By name, with new tensors for the outputs.
    written: list[str]
    result: Any


def refuse_a_gradient(function: str, values: Inputs) -> None:
    """A kernel has none, so training would go on without it."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.is_grad_enabled():
        return
    for name, value in values.items():
        if getattr(value, "requires_grad", False):
            raise TunerError(
                f"{function} has no gradient, and {name} requires one. Call it under torch.no_grad(), "
                "detach the tensor, or wrap it in a torch.autograd.Function."
            )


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
            if (result := self._tensor_calls.attempt(torch.Tensor, arguments, keywords)) is not MISSED:
                return result
        return self.call(arguments, keywords)

    @abstractmethod
    def call(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """The long way, for any arrays."""

    @abstractmethod
    def outline(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> TracedCall:
        """The call's outputs with no launch, while torch.compile traces."""

    @abstractmethod
    def fill(self, values: Inputs) -> None:
        """The call that a TracedCall stands for, now on real tensors."""
