"""From `arguments`, `cmem_args` and `answer` to a kernel's arguments, its inputs, and how its outputs are judged."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner.api.caller import warn
from tuner.callback import ParentFunction
from tuner.doors.script.library import MixedPrecision, util
from tuner.doors.script.nesting import Nesting, in_numpy
from tuner.doors.script.passing import Passing, type_name
from tuner.doors.script.signature import Declared
from tuner.doors.script.support import USUAL_ATOL, unsupported
from tuner.errors import BadInput, shorten
from tuner.model.arguments import Argument, Kind
from tuner.model.arrays import on_host
from tuner.model.case import Bytes, Inputs, Verify
from tuner.model.composing import rules_of
from tuner.model.composites import Struct
from tuner.model.elements import element_type
from tuner.model.fixed_size import fixed_array
from tuner.model.space import Rule
from tuner.model.tensor_map import TensorMap
from tuner.model.tolerance import are_right
from tuner.verify.alignment import ALLOCATED

_RTOL = 1e-5  # That of numpy.allclose, which Kernel Tuner compares with.
_VERIFY = "verify"  # It marks the outputs that go to a function on the host.


@dataclass(frozen=True)
class ScriptArgument:
    """One of the caller's arguments, in host memory."""

    argument: Argument
    value: Any  # A NumPy array or scalar.

    @property
    def order(self) -> Any:
        """Kernel Tuner copies an array's memory as it lies."""
        return "F" if self.value.flags.f_contiguous and not self.value.flags.c_contiguous else "C"

    def flat(self, array: NDArray[Any]) -> NDArray[Any]:
        """An array of its shape and dtype, as the kernel sees it."""
        return array.ravel(self.order).view(np.uint8).view(self.argument.type.numpy())

    def shaped(self, data: Bytes | bytes) -> NDArray[Any]:
        return np.frombuffer(data, self.value.dtype).reshape(self.value.shape, order=self.order).copy(self.order)

    @property
    def input(self) -> Any:
        if self.argument.kind.is_array:
            return self.flat(self.value)
        return self.argument.type.unpack(self.value.tobytes())


def read_arguments(passing: Passing, problem: Mapping[str, int]) -> list[ScriptArgument]:
    """One for each leaf."""
    found = list[ScriptArgument]()
    open_sizes = dict(problem)
    for leaf, (value, _, _) in enumerate(passing.nesting.leaves):
        name = passing.names[leaf]
        variable = passing.variables.get(leaf, "")
        if isinstance(value, np.ndarray):
            kind = Kind.INOUT if leaf in passing.written else Kind.INPUT
            array = replace(_array(name, kind, value), align=ALLOCATED, compared=kind is Kind.INPUT, variable=variable)
            found.append(ScriptArgument(array, value))
            continue
        value = _as_declared(value, passing.declared[leaf]) if leaf in passing.declared else value
        element = element_type(type_name(value.dtype) or f"bytes{value.nbytes}")
        scalar = Argument(name, Kind.SCALAR, element, variable=variable)
        if size := next((d for d, extent in open_sizes.items() if value.dtype.kind in "iu" and value == extent), None):
            scalar = replace(scalar, kind=Kind.DIMENSION, dimension=size)  # So that a header refuses any other.
            del open_sizes[size]
        found.append(ScriptArgument(scalar, value))
    return found


def composite_rules(nesting: Nesting, knobs: Mapping[str, Iterable[object]]) -> list[Rule]:
    """Which configurations its pointers and tensor maps allow. That is needed before a signature can be read."""
    passing = Passing(nesting, None, ())
    passing.require_only(knobs)
    arrays = {one.argument.name: one.argument for one in read_arguments(passing, {})} if passing.composites else {}
    rules = list[Rule]()
    for composite in passing.composites:
        if not isinstance(composite, Struct):
            array = arrays[composite.array]
            rules += rules_of(composite.over(array) if isinstance(composite, TensorMap) else composite, array, knobs)
    return rules


def read_constants(cmem_args: Mapping[str, Any] | None) -> list[ScriptArgument]:
    values = {name: np.asarray(in_numpy(value, f"cmem_args[{name!r}]")) for name, value in (cmem_args or {}).items()}
    return [ScriptArgument(_array(name, Kind.CONSTANT, value), value) for name, value in values.items()]


def _array(name: str, kind: Kind, value: NDArray[Any]) -> Argument:
    if (element := type_name(value.dtype)) is None:
        return fixed_array(name, kind, element_type("void"), (value.nbytes,))
    return fixed_array(name, kind, element_type(element), value.shape if value.flags.c_contiguous else (value.size,))


def _as_declared(value: Any, known: Declared) -> Any:
    """Kernel Tuner warns, and passes the bytes as they are, which is right only for small whole numbers."""
    if known.type.is_pointer:
        raise BadInput(f"The kernel's {known.name} is a pointer, and its argument is a scalar. Give an array.")
    element = known.type.element
    # An integer may hold the bits of a half or a bfloat16, so those are passed as they are, like structs.
    if element is None or element.number.header or value.dtype.kind not in "iufb":
        if value.nbytes != known.type.size:
            raise BadInput(f"The kernel's {known.name} has {known.type.size} bytes, and its argument {value.nbytes}.")
        return value
    wanted = element.number.dtype
    if value.dtype.name == wanted:
        return value
    with np.errstate(all="ignore"):
        converted = value.astype(wanted)
    if converted.dtype.kind != "f" and converted != value:
        if value.dtype.kind in "iu" and value.itemsize == converted.itemsize:
            return value
        raise BadInput(f"The kernel's {known.name} is {element}, which cannot hold its {value.dtype} argument.")
    warn(f"The kernel's {known.name} is {element}, so its {value.dtype} argument is converted.")
    return converted


@dataclass(frozen=True)
class Comparisons:
    """The arguments, with what their outputs are compared with."""

    given: list[ScriptArgument]
    answers: Inputs  # Those that the GPU compares.
    verify: Verify | None


def with_answers(
    nesting: Nesting,
    given: Sequence[ScriptArgument],
    answer: Sequence[Any] | None,
    atol: float,
    verify: Callable[..., Any] | None,
) -> Comparisons:
    if isinstance(answer, MixedPrecision):
        raise unsupported("An answer from kernel_tuner.accuracy")
    answer = None if answer is None else nesting.flat_answer(answer)
    whole_atol = 0 if atol is USUAL_ATOL else float(atol)  # Integers are exact, unless the caller says otherwise.
    atol = float(atol)
    expected = [None if one is None else np.asarray(on_host(one)) for one in answer or [None] * len(given)]
    changed, answers, on_the_host = list(given), Inputs(), dict[str, NDArray[Any]]()
    for index, (one, right) in enumerate(zip(given, expected, strict=True)):
        argument = replace(one.argument, rtol=_RTOL, atol=atol)
        place = nesting.leaves[index].place
        if not argument.kind.on_device:
            if right is not None and verify is None:
                raise BadInput(f"answer{place} must be None: {argument.name} is a scalar, which cannot change.")
            continue
        if verify is not None and (right is not None or not answer):
            argument = replace(argument, kind=Kind.INOUT, compared=False, verify=_VERIFY)
        elif right is not None:
            if right.size != one.value.size:
                raise BadInput(f"answer{place} has {right.size:,} elements, and its argument {one.value.size:,}.")
            right = right.reshape(one.value.shape)
            if (same := _for_the_gpu(one, right, whole_atol)) is not None:
                answers[argument.name] = one.flat(same)
            else:
                on_the_host[argument.name] = right
            argument = replace(
                argument, kind=Kind.INOUT, compared=same is not None, verify=_VERIFY if same is None else None
            )
        changed[index] = replace(one, argument=argument)
    judge: Verify | None
    if verify is not None:
        judge = _users_judge(nesting, changed, nesting.nested(expected) if answer else None, atol, verify)
    else:
        judge = _host_judge(changed, on_the_host, atol, whole_atol) if on_the_host else None
    return Comparisons(changed, answers, ParentFunction(judge) if judge else None)


def _for_the_gpu(one: ScriptArgument, right: NDArray[Any], whole_atol: float) -> NDArray[Any] | None:
    """The answer in the argument's type, unless that would change what passes."""
    dtype = one.value.dtype
    if one.argument.type.opaque or (dtype.kind in "iub" and whole_atol >= 1):
        return None
    if right.dtype == dtype:
        return right
    if right.dtype.kind not in "iufb":
        return None
    with np.errstate(all="ignore"):
        converted = right.astype(dtype)
    return converted if dtype in (np.float32, np.float64) or np.array_equal(converted, right) else None


def _host_judge(
    given: Sequence[ScriptArgument], answers: Mapping[str, NDArray[Any]], atol: float, whole_atol: float
) -> Verify:
    judged = {one.argument.name: one for one in given if one.argument.name in answers}
    for name, one in judged.items():
        if one.value.dtype.names != answers[name].dtype.names:
            raise BadInput(f"The answer for {name} has other fields than its argument.")

    def judge(outputs: Mapping[str, Bytes]) -> tuple[str, str] | None:
        for name, one in judged.items():
            if not are_right(one.shaped(outputs[name]), answers[name], _RTOL, atol, whole_atol):
                return name, "It differs from the answer by more than atol allows."
        return None

    return judge


def _users_judge(
    nesting: Nesting, given: Sequence[ScriptArgument], answer: list[Any] | None, atol: float, verify: Callable[..., Any]
) -> Verify:
    function = util.normalize_verify_function(verify)
    wanted = [one.argument for one in given if one.argument.verify]

    def judge(outputs: Mapping[str, Bytes]) -> tuple[str, str] | None:
        results = [one.shaped(outputs[one.argument.name]) if one.argument.verify else None for one in given]
        name = wanted[0].name if len(wanted) == 1 else "the result"
        try:
            return None if function(answer, nesting.nested(results), atol=atol) else (name, "verify returns False.")
        except Exception as error:  # noqa: BLE001  (a wrong output may make it fail in any way)
            return name, f"verify raises {type(error).__name__}: {shorten(' '.join(str(error).split()), 300)}"

    return judge
