"""Which variant a call gets: one that is loaded, one that is stored, a neighbour's, or the winner of a new search."""

import math
import os
import pkgutil
import threading
import weakref
from collections.abc import Callable, Iterator
from functools import cached_property

from tuner.api.caller import warn
from tuner.api.choose import name_from_python
from tuner.api.load import start_opening
from tuner.compile.program import Compiler
from tuner.device.interface import StreamDevice, current_backend
from tuner.doors.decorator.body import Body
from tuner.doors.decorator.checked_calls import CheckedCalls
from tuner.doors.decorator.declaration import Declaration
from tuner.doors.decorator.history import Choice, History
from tuner.doors.decorator.invocation import Invocation
from tuner.doors.decorator.kernels import fingerprint
from tuner.doors.decorator.shape_cases import ShapeCases, define_kernel, why_not_on
from tuner.doors.decorator.shape_kernel import ShapeKernel
from tuner.doors.decorator.shape_tuning import Settings, ShapeTuning, taking_turns
from tuner.doors.decorator.spot_check import matches_the_body
from tuner.errors import TunerError
from tuner.store.database import Database
from tuner.store.kept_case import KeptCase

NO_TUNING = "TUNER_NO_TUNING"
_CAPTURING = "during the capture of a CUDA graph"


class KernelFinder:
    """The loaded variants of one decorated function, and the way to a new one."""

    def __init__(self, body: Body, declared: Declaration, settings: Settings, on_change: Callable[[], None]) -> None:
        """`on_change` is called when a call may get another variant than it got before."""
        self._body, self._declared, self._settings, self._on_change = body, declared, settings, on_change
        self.checked = CheckedCalls(body, settings.check_each_shape, on_change)
        self.latest: ShapeKernel | None = None
        self._loaded = dict[tuple[object, ...], list[ShapeKernel]]()
        self._unknown = set[tuple[object, ...]]()
        self._devices = dict[int, StreamDevice]()
        self._warned = False
        self.lock = threading.RLock()
        _FINDERS.add(self)

    @cached_property
    def name(self) -> str:
        """That of its kernel in the workspace."""
        return name_from_python(self._declared.name)

    def kernel_for(self, call: Invocation) -> ShapeKernel | None:
        """None where the body is to run."""
        if loaded := self._covered(call):
            return loaded
        if not all(map(math.prod, call.shapes.values())):  # There is nothing to check a variant on.
            return None
        _ = call.problem  # A wrong shape is refused, whatever then runs.
        with self.lock:
            reason = self._why_not_now(call)
            if reason != _CAPTURING and not (reason and call.key in self._unknown):
                with self.checked.checking(call):
                    if loaded := self._covered(call) or self._find(call, may_tune=not reason):
                        self.checked.add(call, loaded)
                        return loaded
                if reason:
                    self._unknown.add(call.key)
        self._warn_of_the_body(call, reason or why_not_on(call))
        return None

    def known(self, call: Invocation) -> ShapeKernel | None:
        """The one that such a call would try first."""
        _ = call.problem
        with self.lock:
            return self._covered(call) or next(self._candidates(call, self._stored(call)), None)

    def tune(self, call: Invocation) -> ShapeKernel:
        if reason := self._why_not_now(call) or why_not_on(call):
            raise TunerError(f"{self._declared.name} cannot be tuned {reason}.")
        with self.lock, self.checked.checking(call):
            self._loaded.pop(call.key, None)
            self._on_change()
            loaded = self._tune(call, afresh=True)
            self.checked.add(call, loaded)
            return loaded

    def _covered(self, call: Invocation) -> ShapeKernel | None:
        return next((loaded for loaded in self._loaded_for(call) if self.checked.covers(call, loaded)), None)

    def _loaded_for(self, call: Invocation) -> list[ShapeKernel]:
        return [loaded for loaded in self._loaded.get(call.key, ()) if loaded.suits(call)]

    def _find(self, call: Invocation, may_tune: bool) -> ShapeKernel | None:
        is_loaded = bool(self._loaded_for(call))
        stored = None if is_loaded else self._stored(call)
        if stored and may_tune and self._needs_more(stored) and not why_not_on(call):
            return self._tune(call, afresh=True, earlier=stored)
        any_failed = False
        for loaded in self._candidates(call, stored):
            if self.checked.covers(call, loaded) or matches_the_body(loaded, self._body, call):
                return loaded
            any_failed = True
        if any_failed and is_loaded and (other := self._stored_and_matching(call)):
            return other
        return self._tune(call, afresh=any_failed) if may_tune and not why_not_on(call) else None

    def _candidates(self, call: Invocation, stored: Choice | None) -> Iterator[ShapeKernel]:
        if loaded := self._loaded_for(call):
            yield from loaded
        elif choice := stored or self._unchecked(call):
            yield self._load(call, choice)

    def _stored_and_matching(self, call: Invocation) -> ShapeKernel | None:
        """Another process may have tuned meanwhile, or the body may now be one that was tuned before."""
        if (choice := self._stored(call)) is None:
            return None
        loaded = self._load(call, choice)
        return loaded if matches_the_body(loaded, self._body, call) else None

    def _needs_more(self, stored: Choice) -> bool:
        """Whether its search was cut short, or its data is to be kept and is not. Times belong to their data."""
        settings = self._settings
        if settings.keep_data and not KeptCase.of(stored.kernel, settings.workspace).is_for(stored.kernel):
            return True
        return stored.tried is not None and os.access(settings.workspace.database.parent, os.W_OK)

    def _tune(self, call: Invocation, afresh: bool, earlier: Choice | None = None) -> ShapeKernel:
        """The body runs before the lock is taken, since it may call another function of this name."""
        settings, device = self._settings, self._device(call)
        cases = ShapeCases.of(self._body, call, self.name, self._version(call), self._compiler, device.gpu.arch.name)
        tuning = ShapeTuning(cases, call, settings, self._index(call))
        with taking_turns(settings.workspace, self.name):
            if not afresh and (loaded := self._stored_and_matching(call)):
                return loaded
            with Database(settings.workspace.database) as database:
                near = [] if afresh else self._history(database, call).borrowed(call, cases.kernel)
            return self._load(call, tuning.run(near, earlier))

    def _load(self, call: Invocation, choice: Choice) -> ShapeKernel:
        self.latest = loaded = ShapeKernel(choice, self._compiler, self._device(call), self._index(call))
        self._loaded[call.key] = [loaded, *self._loaded.get(call.key, ())]
        return loaded

    def _stored(self, call: Invocation) -> Choice | None:
        if not current_backend().driver_present():
            return None
        with Database(self._settings.workspace.database) as database:
            return self._history(database, call).checked(call)

    def _unchecked(self, call: Invocation) -> Choice | None:
        """For a user who has opted out of checks: the nearest shape's variant. The body still gives the shapes."""
        if self._settings.check_each_shape or not current_backend().driver_present() or self._is_capturing(call):
            return None
        with Database(self._settings.workspace.database) as database:
            history = self._history(database, call)
            if not history:
                return None
            arch, effects = self._device(call).gpu.arch.name, self._body.effects(call)
            kernel, _ = define_kernel(self._body, call, effects, self.name, self._version(call), self._compiler, arch)
            return next(iter(history.borrowed(call, kernel, math.inf)), None)

    def _history(self, database: Database, call: Invocation) -> History:
        gpu, is_timed = self._device(call).gpu.name, self._settings.budget.seconds is not None
        return History(database, self.name, self._version(call), gpu, self._compiler.identity(), is_timed)

    def _version(self, call: Invocation) -> str:
        return fingerprint(call, self._body.digest())

    def _why_not_now(self, call: Invocation) -> str:
        is_forbidden = os.environ.get(NO_TUNING, "0").lower() not in ("", "0", "false", "no")
        if (not is_forbidden or current_backend().driver_present()) and self._is_capturing(call):
            return _CAPTURING
        return f"while {NO_TUNING} is set" if is_forbidden else ""

    def _is_capturing(self, call: Invocation) -> bool:
        with (device := self._device(call)).current():
            return device.is_capturing(call.library.stream(call.device))

    def _warn_of_the_body(self, call: Invocation, reason: str) -> None:
        if not self._warned:
            self._warned = True
            shapes = ", ".join(f"{name} {shape}" for name, shape in call.shapes.items())
            warn(f"{self._declared.name} has not been checked for {shapes}, and cannot be {reason}. So its body runs.")

    def _index(self, call: Invocation) -> int:
        return self._settings.device if call.device is None else call.device

    def _device(self, call: Invocation) -> StreamDevice:
        if (index := self._index(call)) not in self._devices:
            if not current_backend().driver_present():
                raise TunerError(
                    f"No NVIDIA driver is installed, and {self._declared.name} needs a GPU. "
                    f"With {NO_TUNING}=1, its body runs instead."
                )
            self._devices[index] = start_opening(index).result()
        return self._devices[index]

    @cached_property
    def _compiler(self) -> Compiler:
        compiler: Compiler = pkgutil.resolve_name(current_backend().compiler)()
        return compiler


_FINDERS = weakref.WeakSet[KernelFinder]()


def _renew_locks() -> None:
    """A thread that held one does not exist in the child of a fork."""
    for finder in _FINDERS:
        finder.lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_locks)
