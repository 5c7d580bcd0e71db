"""A kernel as one operator in torch.compile's graph. This is imported only while that traces."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import torch
from torch._subclasses.fake_tensor import is_fake

from tuner.errors import BadInput
from tuner.model.arrays import PYTORCH
from tuner.model.case import Inputs
from tuner.runtime.callable import BY_NUMBER, KernelCallable


class _Site(NamedTuple):
    """One call in a graph: the names of what the operator is given, and the values of all else."""

    number: int  # The function's. A site lives for ever, and must not keep a prepared key alive.
    names: list[str]
    constants: dict[str, Any]
    autocast: str  # As it was while tracing. A compiled graph runs without it.


_SITES = list[_Site]()
_HELD = (torch.Tensor, int, float, str, bytes, torch.dtype)


def _launch(
    site: int, read: Sequence[Any], written: Sequence[Any], integers: Sequence[int], floats: Sequence[Any]
) -> None:
    number, names, constants, autocast = _SITES[site]
    given = (*read, *written, *integers, *(one.item() for one in floats))
    values = constants | dict(zip(names, given, strict=True))
    with PYTORCH.autocasting(written[0].device.type, autocast) if autocast else nullcontext():
        BY_NUMBER[number].fill(values)


# A float that changes from call to call goes as a tensor on the CPU, since a graph is compiled anew for each plain one.
_SCHEMA = "(int site, Tensor[] read, Tensor(a!)[] written, SymInt[] integers, Tensor[] floats) -> ()"
_operator = torch.library.custom_op("kernel_variant_tuner::launch", _launch, mutates_args=["written"], schema=_SCHEMA)


def while_tracing(function: KernelCallable, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """What a graph cannot hold, such as a stream or an array of NumPy's, makes the call outside it."""
    if function.secrets:  # It guards on the value of each constant that is looked at, or that is live at a graph break.
        _refuse(function.secrets)
    given = [*arguments, *keywords.values()]
    if "stream" in keywords or not all(isinstance(one, _HELD) or one is None for one in given):
        return _outside_the_graph(function, arguments, keywords)
    as_text = tuple([place for place, one in enumerate(given) if isinstance(one, bytes)])
    held = [one.decode("latin-1") if isinstance(one, bytes) else one for one in given]
    return _in_the_graph(function.number, tuple(keywords), as_text, *held)


def _refuse(secrets: tuple[str, ...]) -> None:
    raise BadInput(
        f"torch.compile would put {' and '.join(secrets)} in its guards and logs. Outside the compiled code, make "
        f"`keyed = function.prepare({', '.join(secrets)})`, and call that."
    )


torch.compiler.assume_constant_result(_refuse)  # So the compiler runs it, and stops at the error.
_outside_the_graph = torch.compiler.disable(lambda function, arguments, keywords: function.call(arguments, keywords))


def _in_the_graph(number: int, keys: tuple[str, ...], as_text: tuple[int, ...], *held: Any) -> Any:
    function, positional = BY_NUMBER[int(number)], len(held) - len(keys)
    given = tuple(one.encode("latin-1") if place in as_text else one for place, one in enumerate(held))
    arguments, keywords = given[:positional], dict(zip(keys, given[positional:], strict=True))
    if not any(map(is_fake, given)):  # A back end that runs the graph as it is.
        return _outside_the_graph(function, arguments, keywords)
    return function.outline(arguments, keywords, partial(_trace_a_launch, function.number))


def _trace_a_launch(number: int, values: Inputs, written: list[str]) -> None:
    read = [name for name, value in values.items() if isinstance(value, torch.Tensor) and name not in written]
    integers = [name for name, value in values.items() if isinstance(value, torch.SymInt)]
    floats = [name for name, value in values.items() if isinstance(value, torch.SymFloat)]
    names = [*read, *written, *integers, *floats]
    constants = {name: value for name, value in values.items() if name not in names}
    _SITES.append(_Site(number, names, constants, PYTORCH.autocast(values[written[0]])))
    with torch.no_grad():
        _operator(
            len(_SITES) - 1,
            [values[name].detach() for name in read],
            [values[name] for name in written],
            [values[name] for name in integers],
            [torch.ones((), dtype=torch.float64, device="cpu") * values[name] for name in floats],
        )


torch.compiler.allow_in_graph(_in_the_graph)
