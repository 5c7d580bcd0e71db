"""Which loaded variants have matched the body in this process, and for which calls that still holds."""

import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from operator import itemgetter
from typing import Any

from tuner.doors.decorator.body import Body
from tuner.doors.decorator.invocation import Invocation
from tuner.doors.decorator.shape_kernel import ShapeKernel
from tuner.doors.decorator.watch import Watch
from tuner.errors import BadInput

# A scalar with one of these values may be a flag, a mode or a special case such as `beta == 0`, so each is checked.
# All other values of one type and sign share a check, or a seed or an offset would never be served.
_SMALL = frozenset(range(-256, 257))
_MOST_HELD = 1024  # Sets of objects, such as the `self` of each layer. The oldest are forgotten.


class _Checks:
    """Those that were made with one set of objects among the arguments."""

    def __init__(self, held: Sequence[object]) -> None:
        self.watch = Watch()
        self.passed = set[tuple[object, ...]]()
        self.differentiable = dict[tuple[object, ...], frozenset[str]]()
        self.held = held  # Objects whose end cannot be noticed, so that no other gets their id.


class CheckedCalls:
    """A check holds for one variant, one value of each small scalar, and all that the body reads as it was then."""

    def __init__(self, body: Body, each_shape: bool, on_change: Callable[[], None]) -> None:
        """Without `each_shape`, a check at one shape stands for all. `on_change` is called when checks lapse."""
        self._body, self._each_shape, self._on_change = body, each_shape, on_change
        self._by_objects = dict[tuple[int, ...], _Checks]()

    def covers(self, call: Invocation, loaded: ShapeKernel) -> bool:
        checks = self._by_objects.get(_ids(call))
        return checks is not None and self._entry(call, loaded) in checks.passed and checks.watch.holds()

    def add(self, call: Invocation, loaded: ShapeKernel) -> None:
        """Inside `checking`."""
        self._checks(call).passed.add(self._entry(call, loaded))

    @contextmanager
    def checking(self, call: Invocation) -> Iterator[None]:
        """Around runs of the body, since what that changes by itself must not void the checks."""
        checks = self._checks(call)
        watch = checks.watch
        if not watch.holds():
            checks.passed.clear()
            checks.differentiable.clear()
            self._on_change()
        renew = partial(watch.renew, self._body.function, call.objects.values())

        def changes_an_array() -> bool:
            self._body.effects(call)
            has_changed = watch.sees_a_changed_array()
            renew()
            return has_changed

        renew()
        if watch.has_arrays and changes_an_array() and changes_an_array():  # A cache changes only once.
            raise BadInput(
                f"The body of {call.declared.name} changes an array that is no argument, which its kernel cannot do. "
                "Make it an argument."
            )
        yield
        if not watch.holds():  # What changes again is a log or a counter.
            renew()
            self._body.effects(call)
            watch.ignore_changes()
            renew()

    def differentiable(self, call: Invocation, loaded: ShapeKernel) -> frozenset[str]:
        """`Body.differentiable`, which holds as long as the check does."""
        known = self._checks(call).differentiable
        key = (*self._entry(call, loaded), *(array.requires_grad for array in call.arrays.values()))
        if key not in known:
            known[key] = self._body.differentiable(call)
        return known[key]

    def guard(
        self, call: Invocation, loaded: ShapeKernel, places: Mapping[str, int]
    ) -> Callable[[Sequence[Any]], bool]:
        """As `covers`, for the arguments of a warm call that is like this one. `places` are their positions."""
        checks = self._checks(call)
        scalars = [(places.get(name), value) for name, value in call.scalars.items()]
        objects = [(places.get(name), id(value)) for name, value in call.objects.items() if name not in call.plain]
        if not objects and all(place is None for place, _ in scalars):
            return checks.watch.holds  # It ignores the arguments.
        by_objects, token = self._by_objects, self._token(loaded)
        of_plain = [id(value) for name, value in call.objects.items() if name in call.plain]

        def covers(given: Sequence[Any]) -> bool:
            ids = [usual if place is None else id(given[place]) for place, usual in objects]
            own = by_objects.get((*ids, *of_plain))
            values = [usual if place is None else given[place] for place, usual in scalars]
            return own is not None and (token, *map(_kind, values)) in own.passed and own.watch.holds()

        if objects:
            return covers
        given_scalars = itemgetter(*(place for place, _ in scalars if place is not None))
        usual_scalars = given_scalars(dict(scalars))
        holds = checks.watch.holds
        return lambda given: holds() if given_scalars(given) == usual_scalars else covers(given)

    def _token(self, loaded: ShapeKernel) -> object:
        return loaded if self._each_shape else loaded.kernel.fingerprint

    def _entry(self, call: Invocation, loaded: ShapeKernel) -> tuple[object, ...]:
        return self._token(loaded), *map(_kind, call.scalars.values())

    def _checks(self, call: Invocation) -> _Checks:
        ids = _ids(call)
        if ids not in self._by_objects:
            if len(self._by_objects) >= _MOST_HELD:
                del self._by_objects[next(iter(self._by_objects))]
                self._on_change()
            self._by_objects[ids] = _Checks([one for one in call.objects.values() if not self._forget_with(one, ids)])
        return self._by_objects[ids]

    def _forget_with(self, value: object, ids: tuple[int, ...]) -> bool:
        """Whether that can be arranged. Keeping a `self` alive would keep its tensors too."""
        with suppress(TypeError):
            weakref.finalize(value, self._by_objects.pop, ids, None)
            return True
        return False


def _kind(scalar: Any) -> tuple[object, ...]:
    """Equal for values that share a check. A scalar's type may decide that of the result."""
    return (type(scalar), scalar) if scalar in _SMALL else (type(scalar), None, scalar < 0)


def _ids(call: Invocation) -> tuple[int, ...]:
    return tuple(map(id, call.objects.values()))
