"""From the sizes of a caller's arrays to the problem that they make."""

from collections.abc import Mapping

from tuner.errors import BadInput
from tuner.model.arguments import Argument, Kind
from tuner.model.kernel import Kernel
from tuner.model.problem import Problem


def bytes_a_step(kernel: Kernel, argument: Argument, known: Mapping[str, int], dimension: str) -> tuple[int, int]:
    """An array's bytes when `dimension` is 0, and what each 1 of it adds."""
    scope = {**kernel.space.constants, **known}
    empty, one = (argument.size(scope | {dimension: n}) for n in (0, 1))
    return empty, one - empty


def problem_of(
    kernel: Kernel,
    given: Mapping[str, int],
    sizes: Mapping[str, int],
    usual: Problem,
    shapes: Mapping[str, tuple[int, ...]],
) -> Problem:
    """`sizes` is bytes by argument. A setting, such as a sector's size, is as in `usual` unless it is given."""
    arrays = [argument for argument in kernel.arguments if argument.name in sizes]
    # A flat array may stand for any shape.
    shaped = {a: tuple(shapes[a.name]) for a in arrays if len(shapes.get(a.name, ())) > 1}
    told = {
        e.text: n for a, shape in shaped.items() for e, n in zip(a.shape, shape, strict=False) if e.text in usual.values
    }
    known = {d.name: usual.values[d.name] for d in kernel.dimensions if not (d.scales or d.from_data)}
    known |= told | dict(given)
    for argument in arrays * len(kernel.dimensions):
        open_names = argument.count.names - known.keys() - kernel.space.constants.keys()
        if len(open_names) == 1:
            (name,) = open_names
            empty, step = bytes_a_step(kernel, argument, known, name)
            if step:
                known[name] = max(sizes[argument.name] - empty, 0) // step
    if missing := [a.name for a in kernel.of_kind(Kind.DIMENSION) if a.dimension not in known]:
        raise BadInput(f"{kernel.name} cannot tell {' or '.join(missing)} from its arrays. Give {missing[0]}.")
    problem = kernel.problem(known)
    for argument, shape in shaped.items():
        wanted = argument.array_shape({**kernel.space.constants, **problem.values})
        if shape != wanted and not (argument.type.members and shape == (*wanted, argument.type.size)):
            extents = ", ".join(extent.text for extent in argument.shape)
            raise BadInput(f"{argument.name} has the shape {shape}, and must have {wanted}, from ({extents}).")
    for argument in arrays:
        if (needed := kernel.bytes_of(argument, problem)) != sizes[argument.name]:
            raise BadInput(
                f"{argument.name} has {sizes[argument.name]:,} bytes, but {problem.label(kernel.dimensions)} "
                f"takes {needed:,}."
            )
    return problem
