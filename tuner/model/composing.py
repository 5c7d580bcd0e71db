"""Giving a kernel a composite parameter, with the rules, the alignment and the architecture that it needs."""

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from tuner.errors import BadInput, unknown
from tuner.model import tensor_map
from tuner.model.arguments import Argument, Kind
from tuner.model.composites import Composite, Pointer, Struct, reached
from tuner.model.expr import Expr, constant, product
from tuner.model.kernel import DEVICE_NAMES, Kernel
from tuner.model.plan import HOPPER
from tuner.model.requirements import Needs, Requirement
from tuner.model.space import Rule
from tuner.model.tensor_map import TensorMap

_LARGEST_STRUCT = 4096  # All that a kernel's parameters may have on any GPU.
_MOST_TRIED = 4096  # Combinations of knob values, to find that a rule is needless.


Blaming = Callable[[Composite], AbstractContextManager[object]]


def with_composites(
    kernel: Kernel, composites: Iterable[Composite], blaming: Blaming = lambda _: nullcontext()
) -> Kernel:
    """Each comes after those that it is made of, and the kernel's launches already name it.

    A variant then takes only the problems at which its pointers and tensor maps are possible. `blaming` surrounds the
    work on each, to say where it was declared.
    """
    for composite in composites:
        with blaming(composite):
            kernel = _with_one(kernel, composite)
    for composite in kernel.composites.values():
        if not isinstance(composite, Struct):
            with blaming(composite):
                kernel = _with_rules(kernel, composite)
    return kernel


def _with_one(kernel: Kernel, composite: Composite) -> Kernel:
    if isinstance(composite, Struct):
        _check_fields(kernel, composite)
        return replace(kernel, structs=(*kernel.structs, composite))
    array = _array_of(kernel, composite)
    if isinstance(composite, Pointer):
        return replace(kernel, pointers=(*kernel.pointers, composite))
    whole = composite.over(array)
    if any(not one.names.isdisjoint(DEVICE_NAMES) for one in whole.shape):
        raise BadInput(f"the size of {array.name} depends on the GPU, so its tensor map needs a `shape`.")
    aligned = kernel.demanding({array.name: tensor_map.ALIGNMENT})
    return replace(aligned, tensor_maps=(*kernel.tensor_maps, whole))


def _array_of(kernel: Kernel, composite: Pointer | TensorMap) -> Argument:
    arrays = {one.name: one for one in (*kernel.buffers, *kernel.scratch)}
    if composite.array not in arrays:
        raise unknown("array in device memory", composite.array, arrays)
    return _passable(arrays[composite.array])


def _passable(argument: Argument) -> Argument:
    if argument.variable and argument.kind.on_device:
        raise BadInput(f"{argument.name} is the variable {argument.variable}, which the kernel reaches by that name.")
    return argument


def _check_fields(kernel: Kernel, struct: Struct) -> None:
    """`kernel` has only the structs that come before it."""
    if not struct.fields:
        raise BadInput(f"the struct {struct.name} has no fields.")
    arguments = {one.name: one for one in kernel.arguments}
    for name in struct.fields:
        if name not in kernel.layouts:
            raise unknown("array, number, pointer or earlier struct", name, kernel.layouts)
        if name in arguments:
            _passable(arguments[name])
        if any(one.name == name and not one.in_memory for one in kernel.tensor_maps):
            raise BadInput(
                f"{name} cannot stand in a struct by value, since CUDA 12 and 13 align a tensor map differently. "
                "Pass it as a parameter of its own, or with in_memory."
            )
    if sum(kernel.layouts[name].size for name in struct.fields) > _LARGEST_STRUCT:
        raise BadInput(f"the struct {struct.name} has over {_LARGEST_STRUCT:,} bytes. Put its data in an array.")


def _with_rules(kernel: Kernel, composite: Pointer | TensorMap) -> Kernel:
    when = _condition(kernel, composite.name)
    rules = list(kernel.size_rules)
    told = {*kernel.space.scope(kernel.default), *(one.dimension for one in kernel.of_kind(Kind.DIMENSION))}
    for rule in rules_of(composite, _array_of(kernel, composite), told):
        if rule.require.names <= kernel.space.constants.keys() and not rule.require(kernel.space.constants):
            raise BadInput(f"{rule.because}.")
        require = Expr(f"not ({when.text}) or ({rule.require.text})") if when.names else rule.require
        if not _always_holds(kernel, require) and all(require.text != other.require.text for other in rules):
            rules.append(Rule(require, rule.because))
    requirements = list(kernel.requirements)
    is_required = any((one.when.text, one.needs) == (when.text, Needs(HOPPER)) for one in requirements)
    if isinstance(composite, TensorMap) and not is_required:
        requirements.append(Requirement(when, Needs(HOPPER), "it takes a tensor map"))
    return replace(kernel, size_rules=tuple(rules), requirements=tuple(requirements))


def _condition(kernel: Kernel, name: str) -> Expr:
    """Over knobs: which variants take that composite."""
    takers = [one.when for one in kernel.launches if name in reached(one.parameters, kernel.composites)]
    if None in takers:
        return Expr("1")
    return Expr(" or ".join(f"({when.text})" for when in takers if when) or "0")


def rules_of(composite: Pointer | TensorMap, array: Argument, told: Collection[str]) -> Iterator[Rule]:
    """A rule may use only the names that are `told` to a header. A tensor map has its defaults already."""
    count = product(array.extents) if array.extents else array.count
    is_known = count.names.issubset(told)
    if isinstance(composite, TensorMap):
        may_stray = is_known and not composite.is_all_of(array)
        yield from composite.rules(product([count, constant(array.type.size)]) if may_stray else None)
    else:
        offset = composite.offset.operand
        because = f"the pointer {composite.name} needs an offset within {array.name}"
        yield Rule(Expr(f"{offset} >= 0"), because)
        if is_known:
            yield Rule(Expr(f"{offset} <= {count.operand}"), because)


def _always_holds(kernel: Kernel, require: Expr) -> bool:
    """Such a rule would only clutter headers and manifests."""
    space = kernel.space
    knobs = {knob.name: knob.values for knob in space.knobs if knob.name in require.names}
    if require.names - knobs.keys() - space.constants.keys() or math.prod(map(len, knobs.values())) > _MOST_TRIED:
        return False
    scopes = ({**space.constants, **dict(zip(knobs, own, strict=True))} for own in itertools.product(*knobs.values()))
    try:
        return all(map(require, scopes))
    except BadInput:  # Other rules may exclude those values.
        return False
