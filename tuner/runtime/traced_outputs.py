"""The outputs of a template's kernel while torch.compile traces, when sizes may be symbols."""

from typing import Any

from tuner.model.arguments import Argument, Kind
from tuner.model.case import Inputs
from tuner.runtime.arguments import new_output
from tuner.runtime.dispatch import Dispatcher


def traced_output(dispatcher: Dispatcher, output: Argument, values: Inputs) -> Any:
    """An extent that is one dimension stays a symbol. Any other makes the graph hold for these sizes only."""
    kernel, arrays = dispatcher.first.kernel, [array for array in dispatcher.first.arrays if array.name in values]
    given = {one.dimension: values[one.name] for one in kernel.of_kind(Kind.DIMENSION) if one.name in values}
    known: dict[str, Any] = {}
    tensors = {array.name: values[array.name] for array in arrays if not isinstance(values[array.name], bytes)}
    for array in arrays:
        if array.name in tensors and len(array.shape) == (tensor := tensors[array.name]).dim():
            known |= {extent.text: size for extent, size in zip(array.shape, tensor.shape, strict=True)}
        known[array.count.text] = _size(values[array.name]) // array.type.size
    known |= given
    extents, constants = output.shape or (output.count,), kernel.space.constants
    if all(extent.text in known or extent.names <= constants.keys() for extent in extents):
        shape = output.type.array_shape([known[e.text] if e.text in known else e.number(constants) for e in extents])
    else:
        sizes = tuple((a.name, int(_size(values[a.name]))) for a in arrays)
        shapes = tuple((a.name, tuple(map(int, values[a.name].shape))) for a in arrays if a.shape and a.name in tensors)
        _, plan = dispatcher.plan(tuple((name, int(size)) for name, size in given.items()), sizes, shapes)
        shape = plan.shapes[output.name]
    return new_output(output, tensors, shape)


def _size(array: Any) -> Any:
    """In bytes, of a tensor or of a small input that is given as bytes."""
    return len(array) if isinstance(array, bytes) else array.numel() * array.element_size()
