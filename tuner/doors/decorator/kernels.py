"""From a declaration, a call and what the body did with it, to a Kernel."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np

from tuner.compile.cache import compile_here
from tuner.compile.cpp.tokens import tokenize
from tuner.compile.program import CompileError, Compiler, program_for
from tuner.compile.signature import MOST_PROBED, ParameterType, read_signature
from tuner.digest import digest
from tuner.doors.decorator.body import Body, Effects
from tuner.doors.decorator.declaration import Declaration
from tuner.doors.decorator.invocation import Invocation, check_shape
from tuner.doors.decorator.passing import Passing
from tuner.errors import BadInput
from tuner.model.arguments import Argument, Computed, Kind
from tuner.model.composing import with_composites
from tuner.model.composites import facts_of
from tuner.model.elements import ELEMENT_TYPES, ElementType, element_type, type_of_dtype
from tuner.model.expr import constant
from tuner.model.fixed_size import by_formula, fixed_array, fixed_kernel
from tuner.model.flags import Flag, needs_specific_arch
from tuner.model.kernel import FROM_PYTHON, Kernel, LaunchSpec
from tuner.model.tolerance import usual_tolerance
from tuner.verify.parameters import require_fitting_composites, written_through

ALIGNMENT = 16  # The widest load. An array that has less is copied first.
TYPE_MACRO = "TYPE_"
_BUILT_IN_TYPES = ("float", "double")  # They need no header.


def fingerprint(call: Invocation, body: str) -> str:
    """Of all that decides whether a variant that matched the body still does, but for the shapes."""
    declared = call.declared
    code = _tokens(declared.sources)
    launch = [[one.text for one in own] for own in (declared.block, declared.grid, [declared.shared_bytes])]
    shapes = {name: [one.folds, *(extent.text for extent in one.extents)] for name, one in declared.shapes.items()}
    passing = declared.passing
    call_facts: list[object] = [declared.entry, passing.parameters, declared.outputs, declared.in_place, declared.fill]
    call_facts.append(shapes)
    if passing.composites or passing.variables:
        types = {name: one.name for name, one in passing.types.items()}
        call_facts.append([list(map(facts_of, passing.composites.values())), passing.variables, types])
    checks: list[object] = [body, declared.rtol, declared.atol, call.dtypes, call.options]
    checks += filter(None, [declared.as_given, call.autocast, _promoting(call)])
    return FROM_PYTHON + digest([code, list(declared.knobs), declared.flags, launch, call_facts, checks])


def _promoting(call: Invocation) -> dict[str, str]:
    """The types of those scalars that may widen a result: NumPy's own, and floats beside an array of integers."""
    kinds: Any = (np.generic, float) if any("float" not in dtype for dtype in call.dtypes.values()) else np.generic
    return {name: type(value).__name__ for name, value in call.scalars.items() if isinstance(value, kinds)}


def _tokens(sources: Mapping[str, str]) -> list[list[str]]:
    return [[token.text for token in tokenize(text)] for text in sources.values()]


def is_declared_by(known: Kernel, declared: Declaration) -> bool:
    """Whether a stored kernel has its code and launch, whatever the types, shapes and knob values were."""
    if known.returned is None:  # It is a script's.
        return False
    nulls = [one.name for one in known.computed]
    own = _kernel(declared, known.problem().values, known.name, known.fingerprint, known.arguments, nulls)
    try:
        return _code_and_launch(known) == _code_and_launch(_composed(own, declared))
    except BadInput:  # It has other arguments.
        return False


def _code_and_launch(kernel: Kernel) -> list[object]:
    launch = repr((kernel.launches, kernel.flags, kernel.composites, kernel.variables))
    return [_tokens(kernel.sources), launch, [knob.name for knob in kernel.space.knobs]]


def kernel_for(call: Invocation, known: Kernel) -> Kernel:
    """With today's knob values and rules, and what `known` has learnt of the arguments."""
    kernel = _kernel(call.declared, call.problem, known.name, known.fingerprint, known.arguments, call.nulls)
    kernel = _composed(kernel, call.declared)
    return replace(kernel, returned=known.returned, fixed_scalars=known.fixed_scalars, checked_with=known.checked_with)


def _kernel(
    declared: Declaration,
    problem: Mapping[str, int],
    name: str,
    version: str,
    arguments: Sequence[Argument],
    nulls: Sequence[str],
) -> Kernel:
    """`nulls` are the pointers for which the caller gave None. Their macros have the type of the first array."""
    words = declared.words
    types = {one.name: one.type for one in arguments if one.kind.on_device}
    types |= dict.fromkeys(nulls, next(iter(types.values())))
    typed = {TYPE_MACRO + key: one for key, one in types.items() if words is None or TYPE_MACRO + key in words}
    (main, text), *others = declared.sources.items()
    headers = sorted({one.number.header or "stdint.h" for one in typed.values() if one.c_name not in _BUILT_IN_TYPES})
    included = "".join(f"#include <{header}>\n" for header in headers) + ("#line 1\n" if headers else "")
    macros = {macro: one.c_name for macro, one in typed.items()}
    passing = declared.passing
    launch = LaunchSpec(declared.entry, passing.parameters, declared.block, declared.grid, declared.shared_bytes)
    return fixed_kernel(
        name,
        problem,
        {main: included + text, **dict(others)},
        [replace(one, variable=passing.variables.get(one.name, "")) for one in arguments],
        fingerprint=version,
        launches=(launch,),
        placed=declared.placed,
        computed=tuple(Computed(key, element_type("size_t"), constant(0)) for key in nulls),
        flags=tuple(map(Flag, declared.flags)),
        arch_suffix="a" if needs_specific_arch(declared.sources) else "",
        **by_formula(declared.knobs, declared.launch_only, declared.rules, macros, problem),
    )


def _composed(kernel: Kernel, declared: Declaration) -> Kernel:
    return with_composites(kernel, declared.passing.composites.values())


def define(
    body: Body, call: Invocation, name: str, version: str, effects: Effects, compiler: Compiler, arch: str
) -> tuple[Kernel, str]:
    """With a hint for when no variant works."""
    declared = call.declared
    written = effects.written.union(effects.changed(call))
    arrays = {key: _array(call, key, Kind.INPUT, array) for key, array in call.arrays.items()}
    outputs = [_array(call, key, Kind.OUTPUT, array) for key, array in effects.outputs.items()]
    untyped = _kernel(declared, call.problem, name, version, [*arrays.values(), *outputs], call.nulls)
    types = _types(untyped, call, compiler, arch)
    passing = declared.passing
    may_write = set(passing.variables).union(*(written_through(passing.composites, *one) for one in types.items()))
    writable = may_write.intersection(arrays)
    if not (written or outputs):  # It works in place, and these values happened to stay as they were.
        written = writable
    written.update([key for key in writable - written if body.writes_to(call, key)])
    written.difference_update(call.nulls)
    for key in (*written, *effects.outputs):
        if key not in arrays.keys() | effects.outputs.keys():
            raise BadInput(f"{key} is named in `outputs`, so it must be an array.")
        if key not in may_write:
            cause = "takes it as const" if key in passing.passed else "is not given it"
            raise BadInput(f"{declared.name} writes to {key}, and its kernel {cause}.")
    if not (written or outputs):
        raise BadInput(f"{declared.name} returns nothing and changes nothing, so there is nothing to check.")
    given = [
        replace(arrays[key], kind=Kind.INOUT if key in written else Kind.INPUT)
        if key in arrays
        else Argument(key, Kind.SCALAR, _number_type(passing, types, key))
        for key in call.values
        if key in arrays or key in call.scalars
    ]
    sizes = [
        Argument(key, Kind.DIMENSION, _number_type(passing, types, key), dimension=key) for key in declared.dimensions
    ]
    for one in (one for one in (*given, *sizes) if not one.kind.is_array):
        _check_value(one, (call.values | call.problem)[one.name])
    kernel = _kernel(declared, call.problem, name, version, [*given, *outputs, *sizes], call.nulls)
    kernel = _composed(kernel, declared)
    require_fitting_composites(kernel, [types[key] for key in passing.parameters], "parameters")
    return replace(kernel, returned=effects.returned), _mismatched_types(kernel, types)


def _number_type(passing: Passing, types: Mapping[str, ParameterType], name: str) -> ElementType:
    """Of a scalar or a dimension."""
    stated = passing.types.get(name)
    is_inside = name in passing.variables or any(name in one.operands for one in passing.composites.values())
    if is_inside and stated is None:
        raise BadInput(
            f'{name} is a number in a struct or a variable, so write its type before it, as in "int {name}".'
        )
    taken = types[name].element if name in types else None
    if stated and taken and stated.number != taken.number:
        raise BadInput(
            f"{name} is {stated} in one place of `parameters`, and the kernel takes it as {taken} in another."
        )
    return taken or stated or element_type("size_t")


def changing(kernel: Kernel, names: Iterable[str]) -> Kernel:
    """With those arguments written in place too."""
    written = set(names)
    return replace(
        kernel, arguments=tuple(replace(a, kind=Kind.INOUT) if a.name in written else a for a in kernel.arguments)
    )


def _mismatched_types(kernel: Kernel, types: Mapping[str, ParameterType]) -> str:
    """A likely cause where no variant works. By itself it is no mistake, since a kernel may reinterpret memory."""
    for array in kernel.buffers:
        element = types[array.name].element if array.name in types else None
        if element and element.number != array.type.number:
            return (
                f"\n{array.name} holds {array.type.number.dtype}, and the kernel takes a pointer to {element}. "
                f"The macro {TYPE_MACRO}{array.name} gives the source the array's type."
            )
    return ""


def _array(call: Invocation, name: str, kind: Kind, array: Any) -> Argument:
    declared, shape, dtype = call.declared, tuple(array.shape), call.library.dtype(array)
    if (element := type_of_dtype(dtype)) is None:
        raise BadInput(f"{name} holds {dtype}, which is not supported. Give integers, bool or real floats.")
    if kind is Kind.OUTPUT and name in declared.shapes:
        check_shape(name, declared.shapes[name], shape, call.problem)
    number = ELEMENT_TYPES[element].number
    rtol, atol = usual_tolerance(number)
    return fixed_array(
        name,
        kind,
        ELEMENT_TYPES[element],
        shape,
        extents=tuple(declared.shapes[name].extents) if name in declared.shapes else (),
        align=ALIGNMENT,
        fill=declared.fill.get(name),
        rtol=rtol if declared.rtol is None or not number.is_float else declared.rtol,
        atol=atol if declared.atol is None or not number.is_float else declared.atol,
    )


def _types(kernel: Kernel, call: Invocation, compiler: Compiler, arch: str) -> dict[str, ParameterType]:
    declared = call.declared
    if not (variants := list(islice(kernel.space, MOST_PROBED))):
        raise BadInput(f"The rules of {declared.name} leave no variant.")
    programs = (program_for(kernel, variant, arch) for variant in variants)
    try:
        found = read_signature(partial(compile_here, compiler), programs)
    except CompileError as error:
        raise BadInput(f"The kernel {declared.entry} does not compile:\n{error}") from error
    passing = declared.passing
    if len(found) != len(passing.parameters):
        listed = ", ".join(passing.parameters) or "none"
        raise BadInput(f"{declared.entry} has {len(found)} parameters, and `parameters` has {listed}.")
    _check_operands(call)
    for name, one in zip(passing.parameters, found, strict=True):
        if name in passing.composites:
            continue
        is_array = name in call.arrays or name in declared.outputs
        if one.is_pointer != (is_array or name in call.nulls):
            taken = "a pointer" if one.is_pointer else "no pointer"
            given = "an array" if is_array else "None" if name in call.nulls else "no array"
            raise BadInput(f"{declared.entry} takes {taken} where `parameters` has {name}, which is {given}.")
        if not (one.is_pointer or one.element):
            raise BadInput(f"{declared.entry} takes {name} as a struct or a vector. Give a tuner.Struct for it.")
    return dict(zip(passing.parameters, found, strict=True))


def _check_operands(call: Invocation) -> None:
    passing = call.declared.passing
    arrays = {*call.arrays, *call.declared.outputs}
    if typed := arrays.union(call.nulls).intersection(passing.types):
        raise BadInput(f"{min(typed)} is an array, so it needs no type in `parameters`.")
    for name in passing.variables:
        if name in call.nulls:
            raise BadInput(f"{name} is None, which the variable {passing.variables[name]} cannot hold.")
        if name in arrays and name in passing.parameters:
            raise BadInput(f"{name} is the variable {passing.variables[name]}, so it cannot be a parameter too.")


def _check_value(scalar: Argument, value: object) -> None:
    number = scalar.type.number
    whole = hasattr(value, "__index__") and value.__index__() in number.whole_numbers
    if not (isinstance(value, Real) if number.is_float else whole or isinstance(value, np.bool_)):
        raise BadInput(f"{scalar.name} is no value that {scalar.type} can hold, which the kernel takes it as.")
