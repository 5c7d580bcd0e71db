"""The outputs of a template's kernel while torch.compile traces, when sizes may be symbols."""

from typing import Any

from tuner.runtime.arrays import empty_beside
from tuner.runtime.dispatch import Dispatcher
from tuner.spec.arguments import Argument, Kind
from tuner.spec.case import Inputs


def outlined_output(dispatcher: Dispatcher, output: Argument, values: Inputs) -> Any:
    """An extent that is one dimension stays a symbol. Any other makes the graph hold for these sizes only."""
    kernel, arrays = dispatcher.first.kernel, [array for array in dispatcher.first.arrays if array.name in values]
    given = {one.dimension: values[one.name] for one in kernel.of_kind(Kind.DIMENSION) if one.name in values}
    known: dict[str, Any] = {}
    for array in arrays:
        tensor = values[array.name]
        if len(array.shape) == tensor.dim():
            known |= {extent.text: size for extent, size in zip(array.shape, tensor.shape, strict=True)}
        known[array.count.text] = tensor.numel() * tensor.element_size() // array.type.size
    known |= given
    extents, constants = output.shape or (output.count,), kernel.space.constants
    if all(extent.text in known or extent.names <= constants.keys() for extent in extents):
        shape = output.type.array_shape([known[e.text] if e.text in known else e.number(constants) for e in extents])
    else:
        sizes = tuple((a.name, int(values[a.name].numel()) * values[a.name].element_size()) for a in arrays)
        shapes = tuple((a.name, tuple(map(int, values[a.name].shape))) for a in arrays if a.shape)
        _, plan = dispatcher.plan(tuple((name, int(size)) for name, size in given.items()), sizes, shapes)
        shape = plan.shapes[output.name]
    return empty_beside(values[output.in_place or arrays[0].name], output, shape)
