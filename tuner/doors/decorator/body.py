"""The decorated function as the reference: run on copies, timed, and told from other functions."""

import inspect
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from tuner.digest import digest
from tuner.doors.decorator.invocation import Invocation, Shapes
from tuner.doors.decorator.watch import innermost, instructions
from tuner.errors import BadInput
from tuner.model.arrays import NUMPY, PYTORCH, library_of, on_host
from tuner.model.case import Inputs
from tuner.model.kernel import Returned
from tuner.model.numbers import DOUBLE

_TIMED_S = 0.1  # Enough calls to hide the wait at their end, and little of the budget.
_MOST_TIMED = 50
_LEAST_SHARE = 0.1  # Of a call with its restoring, since the difference of two times may be anything.

# True while a body runs as the reference. The decorated functions that it calls then run their bodies too.
IN_A_REFERENCE = ContextVar("in_a_reference", default=False)


@dataclass(frozen=True)
class Effects:
    """What the body did with copies of a call's arrays."""

    copies: Inputs
    outputs: Inputs  # The new arrays, by their names.
    returned: Returned
    written: set[str]  # Arguments that it returned, that `outputs` names, or that their library knows it wrote to.

    @property
    def arrays(self) -> Inputs:
        return self.copies | self.outputs

    @property
    def shapes(self) -> Shapes:
        return {name: tuple(array.shape) for name, array in self.arrays.items()}

    def changed(self, call: Invocation) -> list[str]:
        """The arguments that now hold other values."""
        return [name for name, array in call.arrays.items() if not call.library.same_bytes(array, self.copies[name])]


class Body:
    """None of these methods changes the caller's arrays, except `__call__` and `effects_on`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self._signature = function, inspect.signature(function)
        self.names = list(self._signature.parameters)

    def bind(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Inputs:
        bound = self._signature.bind(*arguments, **keywords)
        bound.apply_defaults()
        return bound.arguments

    def spread(self, values: Inputs) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The reverse of `bind`."""
        bound = inspect.BoundArguments(self._signature, values)
        return bound.args, bound.kwargs

    def __call__(self, values: Inputs) -> Any:
        arguments, keywords = self.spread(values)
        return self.function(*arguments, **keywords)

    def effects(self, call: Invocation) -> Effects:
        with _as_the_reference():
            return self.effects_on(call.copied())

    def effects_on(self, call: Invocation) -> Effects:
        library, names, copies = call.library, call.declared.outputs, call.arrays
        before = {name: library.writes(copy) for name, copy in copies.items()}
        result = self(call.values)
        container = "tuple" if isinstance(result, tuple) else "list" if isinstance(result, list) else ""
        items = list(result) if container else [] if result is None else [result]
        own = {id(copy): name for name, copy in copies.items()}
        if len(items) == len(names):  # Such as x.contiguous(), which is x itself only now and then.
            own.clear()
        new = [item for item in items if id(item) not in own]
        if len(new) != len(names):
            raise BadInput(
                f"{call.declared.name} returns {len(new)} new arrays, and its kernel has {len(names)}"
                f"{''.join(f', {name}' for name in names)}. Name each in `outputs` and in `parameters`."
            )
        outputs = {name: _as_array(name, item, call) for name, item in zip(names, new, strict=True)}
        unused = iter(names)
        returned = Returned(tuple(own.get(id(item)) or next(unused) for item in items), container)
        written = {name for name, copy in copies.items() if library.writes(copy) != before[name]}
        return Effects(copies, outputs, returned, written.union(copies.keys() & returned.names, call.declared.in_place))

    def if_valid(self, call: Invocation, has_other_integers: bool = False) -> Effects | None:
        """For values that the caller did not give. None if the body refuses them."""
        try:
            with np.errstate(all="ignore"), _harmlessly(call, has_other_integers):
                return self.effects(call)
        except Exception:  # noqa: BLE001  (it is the user's function, which may raise anything)
            return None

    def precisely(self, wide: Invocation) -> Effects | None:
        """As `if_valid`, for arrays of a wider type, which autocast must not narrow again."""
        with ExitStack() as modes:
            if wide.autocast:
                modes.enter_context(PYTORCH.autocasting(wide.model.device.type, ""))
            if wide.library is PYTORCH and DOUBLE.dtype in wide.dtypes.values():
                from tuner.doors.decorator.torch_modes import InDoubles

                modes.enter_context(InDoubles())
            return self.if_valid(replace(wide, autocast=""))

    def writes_to(self, call: Invocation, name: str) -> bool:
        """Whether it stores into that array of NumPy's, even if that leaves its values as they were."""
        if call.library is not NUMPY:
            return False
        guarded = call.copied()
        guarded.arrays[name].flags.writeable = False
        try:
            with _as_the_reference():
                self(guarded.values)
        except ValueError as error:
            return "read-only" in str(error)
        return False

    def differentiable(self, call: Invocation) -> frozenset[str]:
        """The arrays to which it gives a history in autograd. It may detach some, or write them under `no_grad`."""
        tracked = {
            name: PYTORCH.copy(array).requires_grad_().clone() if array.requires_grad else PYTORCH.copy(array)
            for name, array in call.arrays.items()
        }
        before = {name: array.grad_fn for name, array in tracked.items()}
        saving_nothing = PYTORCH.module.autograd.graph.saved_tensors_hooks(lambda one: None, lambda one: one)
        with _as_the_reference(), saving_nothing:  # A checkpoint around the call must not count what this saves.
            after = self.effects_on(call.with_values(tracked)).arrays
        return frozenset(
            name for name, one in after.items() if one.requires_grad and one.grad_fn is not before.get(name)
        )

    def deciding_shapes(self, call: Invocation, effects: Effects, integers: Collection[str]) -> dict[str, int]:
        """Those of these scalars with which the outputs' shapes change, as the k of a top-k does."""
        found = {}
        for name in integers if effects.outputs else ():
            value = int(call.values[name])
            other = type(call.values[name])(1 if value == 0 else max(value // 2, 0))
            changed = self.if_valid(call.with_values({name: other}), has_other_integers=True)
            if changed is None or changed.shapes != effects.shapes:
                found[name] = value
        return found

    def seconds(self, call: Invocation, written: Collection[str]) -> float:
        """Of a call, when they are made back to back. What it has `written` is restored, or an index could run away."""
        copies = call.copied()

        def restore() -> None:
            for name in written:
                copies.arrays[name][...] = originals[name]

        def restore_and_run() -> None:
            restore()
            self(copies.values)

        originals = {name: call.library.copy(call.arrays[name]) for name in written}
        whole = _seconds(call, restore_and_run)
        return max(whole - _seconds(call, restore), _LEAST_SHARE * whole) if written else whole

    def digest(self) -> str:
        """Of its code, and the plain values and neighbouring functions that it reads now."""
        function = self.function
        bound = [_plain(function.args)] if isinstance(function, partial) else []
        return digest([*_facts(innermost(function), set()), *bound])


def _seconds(call: Invocation, work: Callable[[], None]) -> float:
    call.library.wait(call.model)
    start, count = time.perf_counter(), 0
    while count < _MOST_TIMED and (not count or time.perf_counter() - start < _TIMED_S):
        work()
        count += 1
        if count == 1:  # So that a slow GPU function is not queued fifty times.
            call.library.wait(call.model)
    call.library.wait(call.model)
    return (time.perf_counter() - start) / count


@contextmanager
def _as_the_reference() -> Iterator[None]:
    token = IN_A_REFERENCE.set(True)
    try:
        yield
    finally:
        IN_A_REFERENCE.reset(token)


def _harmlessly(call: Invocation, has_other_integers: bool) -> AbstractContextManager[object]:
    if call.library is not PYTORCH or call.device is None:
        return nullcontext()
    from tuner.doors.decorator.torch_modes import Rehearsal

    return Rehearsal(has_other_integers)


def _as_array(name: str, item: Any, call: Invocation) -> Any:
    if isinstance(item, np.generic) and call.library.name == "numpy":
        return np.asarray(item)
    if library_of(item) is not call.library:
        raise BadInput(
            f"{call.declared.name} must return {call.library.name} arrays, and {name} is {type(item).__name__}."
        )
    return item


def snapshot(call: Invocation, array: Any) -> Any:
    """In host memory, as it is now."""
    return np.asarray(on_host(call.library.copy(array) if call.library.device(array) is None else array), order="C")


def _facts(function: Any, seen: set[int]) -> Iterator[str]:
    if not isinstance(function, FunctionType) or id(function) in seen:
        return
    seen.add(id(function))
    steps = list(instructions(function.__code__))
    yield from (f"{one.opname} {_plain(one.argval)}" for one in steps)
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    assigned = {one.argval for one in steps if one.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    for name in sorted({one.argval for one in steps if one.opname in ("LOAD_GLOBAL", "LOAD_DEREF")} - assigned):
        try:
            value = cells[name].cell_contents if name in cells else function.__globals__.get(name)
        except ValueError:  # It has no value yet.
            continue
        yield _plain(value)
        if getattr(value, "__module__", None) == function.__module__:
            yield from _facts(value, seen)


def _plain(value: object) -> str:
    if isinstance(value, tuple):
        return str(list(map(_plain, value)))
    return repr(value) if isinstance(value, int | float | str | np.number) else ""
