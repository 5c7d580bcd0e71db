"""Running a body on tensors that the caller did not give: without harm to the caller, and more precisely."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

# These assert something of floats, such as that they are probabilities.
_ASSERTING = ("binary_cross_entropy", "bernoulli", "multinomial", "poisson", "_assert_async")
_COPYING = ("_to_copy", "copy_", "clone", "_local_scalar_dense")


class _Mode(TorchDispatchMode):  # type: ignore[misc]
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Or PyTorch imports its compiler, which takes seconds.


class InDoubles(_Mode):
    """While it is entered, all that would be float is double, even where a body says `.float()`."""

    def __torch_dispatch__(self, operator: Any, _: object, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        arguments, keywords = tree_map(_doubled, (args, kwargs or {}))
        return tree_map(_doubled, operator(*arguments, **keywords))


def _doubled(value: Any) -> Any:
    if isinstance(value, torch.Tensor) and value.dtype is torch.float32:
        return value.double()
    return torch.float64 if value is torch.float32 else value


class Rehearsal(_Mode):
    """While it is entered, each operator that may assert runs first on copies on the CPU.

    A bad index trips an assertion on the GPU, which ends the whole CUDA context. On the CPU it is only an exception.
    """

    def __init__(self, has_other_integers: bool) -> None:
        """The caller's own integers are good indices, so those need no rehearsal until floats have given more."""
        super().__init__()
        self._doubts_integers = has_other_integers

    def __torch_dispatch__(self, operator: Any, _: object, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        given = (args, kwargs or {})
        if self._may_assert(operator, given):
            arguments, keywords = tree_map_only(torch.Tensor, lambda one: one.to("cpu", copy=True), given)
            operator(*arguments, **{name: value for name, value in keywords.items() if name != "device"})
        result = operator(*given[0], **given[1])
        if any(_are_indices(result)) and not all(_are_indices(given)):
            self._doubts_integers = True
        return result

    def _may_assert(self, operator: Any, given: object) -> bool:
        name = operator.overloadpacket.__name__
        if name.rstrip("_") in _ASSERTING:
            return True
        if name in _COPYING or operator.is_view or torch.Tag.pointwise in operator.tags:
            return False
        return self._doubts_integers and any(_are_indices(given))


def _are_indices(values: object) -> list[bool]:
    """For each tensor among them, whether it has a type that can index."""
    return [one.dtype in (torch.int32, torch.int64) for one in tree_leaves(values) if isinstance(one, torch.Tensor)]
