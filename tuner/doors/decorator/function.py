"""A decorated function."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tuner.doors.decorator.body import IN_A_REFERENCE, Body
from tuner.doors.decorator.declaration import Declaration
from tuner.doors.decorator.finder import KernelFinder
from tuner.doors.decorator.history import latest_version
from tuner.doors.decorator.invocation import Invocation
from tuner.doors.decorator.shape_kernel import ShapeKernel
from tuner.doors.decorator.shape_tuning import Settings
from tuner.errors import BadInput
from tuner.model.arguments import Kind
from tuner.model.arrays import PYTORCH
from tuner.model.case import Inputs
from tuner.runtime.callable import KernelCallable, TracedLaunch, wanting_a_gradient
from tuner.store.database import Database


class Autotuned(KernelCallable):
    """Call it as the function that was decorated. `body` is that function."""

    def __init__(
        self, body: Callable[..., Any], declared: Declaration, settings: Settings, backward: Callable[..., Any] | None
    ) -> None:
        super().__init__()
        self.__name__ = self.__qualname__ = declared.name  # A partial has neither.
        functools.update_wrapper(self, body, updated=())
        self.body = body
        self._body, self._declared, self._settings, self._backward = Body(body), declared, settings, backward
        self._finder = KernelFinder(self._body, declared, settings, self._tensor_calls.clear)

    def __repr__(self) -> str:
        return f"<autotuned {self._declared.name}>"

    def __reduce__(self) -> str:
        return self.__qualname__  # By name, as a function is.

    def __get__(self, instance: object, _: type | None = None) -> Any:
        return self if instance is None else AutotunedMethod(self, instance)

    @property
    def name(self) -> str:
        """For `tuner best`, `report` and `export`."""
        return self._finder.name

    def variant(self, /, *arguments: Any, **keywords: Any) -> str | None:
        """The one that such a call runs, or None if none has been checked for it."""
        loaded = self._finder.known(self._invocation(arguments, keywords))
        return str(loaded.variant) if loaded else None

    def tune(self, /, *arguments: Any, **keywords: Any) -> str:
        """Searches afresh for such a call, as after adding knob values, and returns the winner."""
        return str(self._finder.tune(self._invocation(arguments, keywords)).variant)

    def report(self, **options: Any) -> Path:
        """Of every shape with the types of the latest new one. The keywords are those of `tuner.report`."""
        from tuner.api.report import report

        return report(self._reference(), workspace=self._settings.workspace.root, **options)

    def export(self, variant: str = "best", **options: Any) -> Path:
        """A header, by default with the best variants of all tuned shapes. The keywords are `tuner.export`'s."""
        from tuner.api.export import export

        return export(self._reference(), variant, workspace=self._settings.workspace.root, **options)

    def call(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if IN_A_REFERENCE.get():
            return self.body(*arguments, **keywords)
        call = self._invocation(arguments, keywords)
        loaded = self._kernel_for(call) if call.suits_a_kernel else None
        if loaded is None:
            return self._body(call.values)
        if wanting_a_gradient(call.arrays):
            written = [one.name for one in loaded.kernel.of_kind(Kind.INOUT)]
            launch = functools.partial(self._without_a_gradient, loaded)
            differentiable = self._finder.checked.differentiable(call, loaded)
            return loaded.result(
                call, self._with_gradient(call, written, differentiable, launch, self._finder.kernel_for)
            )
        arrays, as_they_lie = loaded(call, {})
        if as_they_lie and call.library is PYTORCH and call.device is not None:
            places = {name: at for at, name in enumerate([*list(call.values)[: len(arguments)], *keywords])}
            if call.arrays.keys() <= places.keys():
                guard = self._finder.checked.guard(call, loaded, places)
                self._tensor_calls.remember(arguments, keywords, loaded.tensor_call(call, arrays, places, guard))
        return loaded.result(call, arrays)

    def _kernel_for(self, call: Invocation) -> ShapeKernel | None:
        loaded = self._finder.kernel_for(call)
        return None if loaded is None or loaded.writes_an_overlap(call) else loaded

    def _without_a_gradient(self, loaded: ShapeKernel, call: Invocation) -> Inputs:
        """Inside autograd's step, where a call can take the short way."""
        arguments, keywords = self._body.spread(call.values)
        result, returned = self(*arguments, **keywords), loaded.returned
        return dict(zip(returned.names, result if returned.container else [result], strict=False))

    def _with_gradient(
        self,
        call: Invocation,
        written: Sequence[str],
        differentiable: frozenset[str],
        launch: Callable[[Invocation], Inputs],
        confirm: Callable[[Invocation], object] | None,
    ) -> Inputs:
        from tuner.doors.decorator.gradients import Step

        step = Step(call.without_arrays(), tuple(written), differentiable, launch, self._body, self._backward, confirm)
        return step.apply(call)

    def outline(self, arguments: tuple[Any, ...], keywords: dict[str, Any], launch: TracedLaunch) -> Any:
        """The body gives the shapes. Nothing uses its results, so the compiler drops its work."""
        call = self._invocation(arguments, keywords)
        effects = self._body.effects(call)
        call.refuse_a_hidden_gradient(effects.arrays)
        written = sorted(effects.written)
        layouts = {name: (one.shape, one.dtype) for name, one in effects.outputs.items()}

        def launch_on(given: Invocation) -> Inputs:
            outputs = {name: given.model.new_empty(shape, dtype=dtype) for name, (shape, dtype) in layouts.items()}
            launch(given.values | outputs, [*written, *outputs])
            return outputs

        if wanting_a_gradient(call.arrays):
            arrays = self._with_gradient(call, written, self._body.differentiable(call), launch_on, None)
        else:
            arrays = launch_on(call)
        return effects.returned.of(call.values | arrays)

    def fill(self, values: Inputs) -> None:
        outputs = {name: values[name] for name in self._declared.outputs}
        call = Invocation.of(self._declared, {name: values[name] for name in self._body.names})
        if loaded := self._kernel_for(call):
            loaded(call, outputs)
            return
        for name, output in self._body.effects_on(call).outputs.items():
            outputs[name].copy_(output)

    def _invocation(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Invocation:
        return Invocation.of(self._declared, self._body.bind(arguments, keywords))

    def _reference(self) -> str:
        """Other functions may have this name, so it says which version."""
        if latest := self._finder.latest:
            return f"{self.name}@{latest.kernel.fingerprint}"
        with Database(self._settings.workspace.database) as database:
            version = latest_version(database, self.name, self._declared)
        if version is None:
            raise BadInput(f"{self._declared.name} has no results yet. Call it first.")
        return f"{self.name}@{version}"


class AutotunedMethod:
    """A decorated method with its `self`, which `body`, `variant` and `tune` get too."""

    def __init__(self, function: Autotuned, instance: object) -> None:
        self._function, self._instance = function, instance

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._function(self._instance, *arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        member = getattr(self._function, name)
        return functools.partial(member, self._instance) if name in ("body", "variant", "tune") else member
