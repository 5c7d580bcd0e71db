"""Holding a kernel's launches against the signatures that the compiler gives its functions. It needs no GPU."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from tuner.compile.pool import CompilePool
from tuner.compile.program import CompileError, program_for
from tuner.compile.signature import ParameterType, Signatures, read_signatures
from tuner.errors import BadInput
from tuner.locate import shipped
from tuner.model.composites import Composite, Pointer, Struct, reached
from tuner.model.kernel import Kernel
from tuner.model.plan import CallPlan, PlannedLaunch
from tuner.model.problem import Problem
from tuner.model.space import Rule, Space, Variant
from tuner.model.tensor_map import TensorMap
from tuner.process import WorkerDied, WorkerTimedOut

if TYPE_CHECKING:
    from tuner.measure.testbed import Testbed


def signatures_of(kernel: Kernel, variant: Variant, arch: str, pool: CompilePool) -> Signatures | None:
    """None if it does not compile. Compiling it in full then says why."""
    try:
        return read_signatures(lambda probe: pool.submit(probe).result(), program_for(kernel, variant, arch))
    except (CompileError, WorkerDied, WorkerTimedOut):
        return None


def with_every_launch(kernel: Kernel, space: Space, variants: Sequence[Variant]) -> list[Variant]:
    """Those, and one more of the space for each launch that none of them makes."""
    found = list(variants)
    for launch in kernel.launches:
        if launch.when and not any(launch.when(space.scope(variant)) for variant in found):
            found += islice(space.narrow({}, [Rule(launch.when, "")]), 1)
    return found


def require_fitting_parameters(kernel: Kernel, variants: Sequence[Variant], arch: str, pool: CompilePool) -> None:
    for variant in variants:
        signatures = signatures_of(kernel, variant, arch, pool)
        if signatures and (fault := next(parameter_faults(CallPlan.of(kernel, variant), signatures, {}), None)):
            raise BadInput(fault)


def require_fitting_early(testbed: "Testbed", space: Space, first: Variant) -> None:
    """Before a search from `first`. A door has seen to a stored kernel, and the tests to a built-in one."""
    kernel = testbed.kernel
    if not (kernel.is_stored or kernel.folder.resolve().is_relative_to(shipped("templates"))):
        variants = with_every_launch(kernel, space, [first])
        require_fitting_parameters(kernel, variants, testbed.gpu.arch.name, testbed.pool)


def variable_faults(kernel: Kernel, variant: Variant, problem: Problem, signatures: Signatures) -> Iterator[str]:
    """The arguments that are larger than their variables."""
    scope = kernel.scope(variant, problem)
    for argument, capacity in zip(kernel.in_variables, signatures.variable_sizes, strict=True):
        if overflow := argument.overflow(scope, capacity):
            yield f"{overflow}."


def parameter_faults(plan: CallPlan, signatures: Signatures, derived: Mapping[str, bytes]) -> Iterator[str]:
    """What keeps that variant's call from working at any problem. `derived` has those parameters, where known."""
    by_entry = dict(zip(plan.entries, signatures.entries, strict=True))
    writable = {array.name for array in plan.variables}
    for launch in plan.launches:
        types = by_entry[launch.entry]
        if len(types) != len(launch.parameters):
            yield _miscount(launch, types)
            return
        for place, (name, taken) in enumerate(zip(launch.parameters, types, strict=True), 1):
            if given := _mismatch(plan, name, taken, derived):
                yield _misfit(launch, place, taken, "parameters", given)
            writable |= written_through(plan.composites, name, taken)
    passed = reached((name for launch in plan.launches for name in launch.parameters), plan.composites)
    for output in (one.name for one in plan.buffers if one.kind.is_written and one.name not in writable):
        if output in passed:
            yield f"The kernel cannot write the output {output}: each parameter that gets it points to const."
        else:
            yield f"The kernel never gets the output {output}. Put it in `parameters`, or give it a `variable`."


def require_fitting_composites(kernel: Kernel, types: Sequence[ParameterType], listed_in: str) -> None:
    """For a kernel from Python, whose door has its own words for plain parameters. `listed_in` is that door's list."""
    plan = CallPlan.of(kernel, kernel.default)
    (launch,) = plan.launches
    for place, (name, taken) in enumerate(zip(launch.parameters, types, strict=True), 1):
        if (name in plan.composites or taken.is_tensor_map) and (given := _mismatch(plan, name, taken, {})):
            raise BadInput(_misfit(launch, place, taken, listed_in, given))


def _misfit(launch: PlannedLaunch, place: int, taken: ParameterType, listed_in: str, given: str) -> str:
    name = launch.parameters[place - 1]
    return f"Parameter {place} of {launch.entry} is {taken}, and `{listed_in}` gives it {name}, {given}."


def _miscount(launch: PlannedLaunch, types: Sequence[ParameterType]) -> str:
    taken = f"{len(types)} parameter{'' if len(types) == 1 else 's'}"
    listed = f" ({'; '.join(map(str, types))})" if types else ""
    given = f"{len(launch.parameters)} ({', '.join(launch.parameters)})" if launch.parameters else "none"
    return f"{launch.entry} takes {taken}{listed}, and `parameters` has {given}."


def written_through(composites: Mapping[str, Composite], name: str, taken: ParameterType) -> set[str]:
    """The names that a kernel may write to, with that parameter. A const tensor map serves for stores too."""
    is_barred = taken.to_const and not isinstance(composites.get(name), TensorMap)
    return set() if is_barred else reached([name], composites)


def _mismatch(plan: CallPlan, name: str, taken: ParameterType, derived: Mapping[str, bytes]) -> str:
    """What `name` is, if a parameter of that type cannot take it. Otherwise it is empty."""
    if name not in plan.layouts:
        size = len(derived[name]) if name in derived else taken.size
        return "" if size == taken.size else f"which has {size} bytes"
    size = plan.layouts[name].size
    what, suits = _what_it_is(plan, name)
    if not suits(taken):
        return what
    return "" if size == taken.size else f"which has {size} bytes"


def _what_it_is(plan: CallPlan, name: str) -> tuple[str, Callable[[ParameterType], bool]]:
    """In words, and as a test of a parameter's type. A struct or an integer may be a user's own form of anything."""
    composite = plan.composites.get(name)
    if isinstance(composite, TensorMap) and composite.in_memory:
        return "a tensor map in memory", lambda taken: taken.is_pointer and not taken.is_of_floats
    if isinstance(composite, TensorMap):
        return "a tensor map by value", lambda taken: not (taken.is_pointer or taken.element)
    if isinstance(composite, Struct):
        return "a struct", lambda taken: not (taken.is_pointer or taken.element or taken.is_tensor_map)
    if isinstance(composite, Pointer) or name in plan.arrays:
        is_bytes = name in plan.arrays and plan.arrays[name].type.size == 1  # It may hold maps of the caller's own.

        def takes_an_address(taken: ParameterType) -> bool:
            if taken.is_tensor_map:
                return taken.is_pointer and is_bytes
            return taken.is_pointer or not taken.is_of_floats

        return "an array" if composite is None else "a pointer into an array", takes_an_address
    element = plan.types[name]
    is_null = any(one.name == name and one.value.text == "0" for one in plan.computed)

    def takes_the_value(taken: ParameterType) -> bool:
        if taken.is_pointer or taken.is_tensor_map:
            return is_null and taken.is_pointer
        # Integers often carry the bits of a half, and never those of a float.
        is_plain = element.code and taken.element and min(element.size, taken.size) > 2
        return not is_plain or element.is_float == taken.is_of_floats

    return f"a value of the type {element}", takes_the_value
