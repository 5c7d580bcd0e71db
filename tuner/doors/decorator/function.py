"""A decorated function."""

import functools
import math
import os
import pkgutil
import threading
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from tuner.api.caller import warn
from tuner.api.choose import name_from_python
from tuner.api.load import start_opening
from tuner.compile.program import Compiler
from tuner.device.interface import StreamDevice, current_backend
from tuner.doors.decorator.body import Body
from tuner.doors.decorator.declaration import Declaration
from tuner.doors.decorator.history import Choice, History
from tuner.doors.decorator.invocation import Invocation
from tuner.doors.decorator.kernels import fingerprint, result_of
from tuner.doors.decorator.shape_kernel import ShapeKernel
from tuner.doors.decorator.shape_tuning import Settings, ShapeTuning, taking_turns, why_not_on
from tuner.errors import BadInput, TunerError
from tuner.model.case import Inputs
from tuner.runtime.callable import KernelCallable, TracedCall, refuse_a_gradient
from tuner.store.database import Database
from tuner.store.kept_case import KeptCase

NO_TUNING = "TUNER_NO_TUNING"


class Autotuned(KernelCallable):
    """Call it as the function that was decorated. `body` is that function."""

    def __init__(self, body: Callable[..., Any], declared: Declaration, settings: Settings) -> None:
        super().__init__()
        functools.update_wrapper(self, body, updated=())
        self.body, self._body, self._declared, self._settings = body, Body(body), declared, settings
        self._loaded = dict[tuple[object, ...], list[ShapeKernel]]()
        self._unknown = set[tuple[object, ...]]()
        self._devices, self._lock = dict[int, StreamDevice](), threading.RLock()
        self._latest: ShapeKernel | None = None
        self._warned = False

    def __repr__(self) -> str:
        return f"<autotuned {self._declared.name}>"

    def __reduce__(self) -> str:
        return str(self.body.__qualname__)  # By name, as a function is.

    @cached_property
    def name(self) -> str:
        """For `tuner best`, `report` and `export`."""
        return name_from_python(self._declared.name)

    def variant(self, *arguments: Any, **keywords: Any) -> str | None:
        """The one that such a call runs, or None if none has been checked for it."""
        call = self._invocation(arguments, keywords)
        with self._lock:
            loaded = self._remembered(call) or self._keep(call, self._stored(call))
        return str(loaded.variant) if loaded else None

    def tune(self, *arguments: Any, **keywords: Any) -> str:
        """Searches afresh for such a call, as after adding knob values, and returns the winner."""
        call = self._invocation(arguments, keywords)
        if reason := self._why_not_now(call) or why_not_on(call):
            raise TunerError(f"{self._declared.name} cannot be tuned {reason}.")
        with self._lock:
            self._tensor_calls.clear()
            return str(self._tune_shape(call, afresh=True).variant)

    def report(self, **options: Any) -> Path:
        """Of every shape with the types of the latest new one. The keywords are those of `tuner.report`."""
        from tuner.api.report import report

        return report(self._reference(), workspace=self._settings.workspace.root, **options)

    def export(self, variant: str = "best", **options: Any) -> Path:
        """A header, by default with the best variants of all tuned shapes. The keywords are `tuner.export`'s."""
        from tuner.api.export import export

        return export(self._reference(), variant, workspace=self._settings.workspace.root, **options)

    def call(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        call = self._invocation(arguments, keywords)
        refuse_a_gradient(self._declared.name, call.arrays)
        if (loaded := self._kernel_for(call)) is None:
            return self._body(call.values)
        arrays, as_they_lie = loaded(call, {})
        if as_they_lie and call.library.name == "torch" and call.model.is_cuda:
            places = {name: at for at, name in enumerate([*list(call.values)[: len(arguments)], *keywords])}
            if call.arrays.keys() <= places.keys():
                self._tensor_calls.remember(arguments, keywords, loaded.tensor_call(call, arrays, places))
        return loaded.result(call, arrays)

    def outline(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> TracedCall:
        """The body gives the shapes. Nothing uses its results, so the compiler drops its work."""
        call = self._invocation(arguments, keywords)
        refuse_a_gradient(self._declared.name, call.arrays)
        effects = self._body.effects(call)
        outputs = {name: call.model.new_empty(one.shape, dtype=one.dtype) for name, one in effects.outputs.items()}
        written = [*sorted(effects.written), *outputs]
        return TracedCall(call.values | outputs, written, result_of(effects.returned, call.values | outputs))

    def fill(self, values: Inputs) -> None:
        outputs = {name: values[name] for name in self._declared.outputs}
        call = Invocation.of(self._declared, {name: values[name] for name in self._body.names})
        if loaded := self._kernel_for(call):
            loaded(call, outputs)
            return
        effects = self._body.effects(call)
        for name in (*effects.written, *outputs):
            values[name].copy_((effects.copies | effects.outputs)[name])

    def _invocation(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Invocation:
        return Invocation.of(self._declared, self._body.bind(arguments, keywords))

    def _kernel_for(self, call: Invocation) -> ShapeKernel | None:
        """None where the body is to run."""
        if loaded := self._remembered(call):
            return loaded
        if not all(map(math.prod, call.shapes.values())):  # There is nothing to check a variant on.
            return None
        with self._lock:
            reason = self._why_not_now(call)
            if not (reason and call.key in self._unknown):
                stored = self._stored(call)
                if stored and not reason and self._lacks_its_data(stored) and not why_not_on(call):
                    return self._tune_shape(call, afresh=True)  # Times belong to the data that they were taken on.
                if loaded := self._remembered(call) or self._keep(call, stored or self._unchecked(call)):
                    return loaded
                reason = reason or why_not_on(call)
                if not reason:
                    return self._tune_shape(call)
        self._unknown.add(call.key)
        if not self._warned:
            self._warned = True
            shapes = ", ".join(f"{name} {shape}" for name, shape in call.shapes.items())
            warn(f"{self._declared.name} has not been checked for {shapes}, and cannot be {reason}. So its body runs.")
        return None

    def _lacks_its_data(self, choice: Choice) -> bool:
        settings = self._settings
        return settings.keep_data and not KeptCase.of(choice.kernel, settings.workspace).is_for(choice.kernel)

    def _why_not_now(self, call: Invocation) -> str:
        if os.environ.get(NO_TUNING, "0").lower() not in ("", "0", "false", "no"):
            return f"while {NO_TUNING} is set"
        return "during the capture of a CUDA graph" if self._is_capturing(call) else ""

    def _is_capturing(self, call: Invocation) -> bool:
        with (device := self._device(call)).current():
            return device.is_capturing(call.library.stream(call.device))

    def _remembered(self, call: Invocation) -> ShapeKernel | None:
        return next((loaded for loaded in self._loaded.get(call.key, ()) if loaded.suits(call)), None)

    def _keep(self, call: Invocation, choice: Choice | None) -> ShapeKernel | None:
        if choice is None:
            return None
        self._latest = loaded = ShapeKernel(choice, self._compiler, self._device(call), self._index(call))
        self._loaded[call.key] = [loaded, *self._loaded.get(call.key, ())]
        return loaded

    def _stored(self, call: Invocation) -> Choice | None:
        _ = call.problem  # A wrong shape is refused, whatever then runs.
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
            kernel = self._shape_tuning(call).kernel if history else None
            return next(iter(history.borrowed(call, kernel, math.inf)), None) if kernel else None

    def _tune_shape(self, call: Invocation, afresh: bool = False) -> ShapeKernel:
        workspace = self._settings.workspace
        with taking_turns(workspace, self.name):
            if afresh or (choice := self._stored(call)) is None:
                tuning = self._shape_tuning(call)
                with Database(workspace.database) as database:
                    near = [] if afresh else self._history(database, call).borrowed(call, tuning.kernel)
                choice = tuning.run(near, self._settings, self._index(call))
        loaded = self._keep(call, choice)
        assert loaded is not None
        return loaded

    def _shape_tuning(self, call: Invocation) -> ShapeTuning:
        return ShapeTuning(self._body, call, self.name, self._version(call), self._compiler, self._device(call).gpu)

    def _history(self, database: Database, call: Invocation) -> History:
        return History(database, self.name, self._version(call), self._device(call).gpu.name, self._compiler.identity())

    def _version(self, call: Invocation) -> str:
        return fingerprint(call, self._body.digest)

    def _reference(self) -> str:
        if self._latest:
            return f"{self.name}@{self._latest.kernel.fingerprint}"
        with Database(self._settings.workspace.database) as database:
            if not database.runs_with_a_kernel(self.name):
                raise BadInput(f"{self._declared.name} has no results yet. Call it first.")
        return self.name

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
