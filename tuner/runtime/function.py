"""A tuned kernel as a Python function."""

import operator
from contextlib import ExitStack
from typing import Any

import numpy as np

from tuner.device.arrays import DeviceArray, device_array, stream_handle
from tuner.errors import BadInput, TunerError
from tuner.model.arguments import Kind
from tuner.model.arrays import LEGACY_STREAM, PYTORCH, library_of
from tuner.model.case import Bytes, Inputs
from tuner.model.kernel import Returned
from tuner.model.problem import requested_problems
from tuner.runtime.arguments import BYTES_LIKE, check_type, host_bytes, new_output, small_input
from tuner.runtime.binding import Binder
from tuner.runtime.callable import KernelCallable, TracedLaunch, wanting_a_gradient
from tuner.runtime.dispatch import Dispatcher
from tuner.runtime.launcher import ALLOW_REPLAY, Launcher, Pairs, Shapes, SizedCall
from tuner.runtime.memory import allocate, upload
from tuner.runtime.success_flags import SuccessFlags, raise_if_zero
from tuner.runtime.tensor_calls import TensorCall
from tuner.runtime.traced_outputs import traced_output

Planned = tuple[Launcher, SizedCall]


class TunedKernel(KernelCallable):
    """Takes the exported function's arguments, in order or by name (`in_` for `in`), and returns its outputs.

    Outputs may be left out, and so may dimensions that the arrays tell. Device arrays are used where they
    lie, asynchronously, on `stream` or else their library's current one. Their own streams wait for the kernel.
    Host arrays are copied, and the call waits. `variants` are those that it chooses among by the problem.

    An output with `error_if_zero` is never returned. If it is left out, the call waits, and raises where it is zero.
    A call with a nonce is refused while a CUDA graph is captured, unless it has `allow_replay=True`.
    """

    def __init__(self, dispatcher: Dispatcher, index: int, prepared: Inputs | None = None) -> None:
        super().__init__()
        self._prepared = prepared or {}
        self._dispatcher, self.variants = dispatcher, tuple(map(str, dispatcher.launchers))
        launcher, kernel = dispatcher.first, dispatcher.first.kernel
        self.kernel, self.variant, self.gpu = kernel.name, str(launcher.variant), launcher.device.gpu.name
        self.launcher, self._device, self._index = launcher, launcher.device, index
        self._names = [argument.name for argument in kernel.arguments if argument.name not in self._prepared]
        self._bind = Binder(kernel, self._prepared)
        self.secrets = tuple(one.name for one in kernel.given_on_host if one.secret and one.name in self._names)
        self._fixed_scalars = kernel.fixed_scalars
        self._shaped = [argument.name for argument in kernel.buffers if argument.shape]
        self._dimensions = [(a.name, a.dimension) for a in kernel.of_kind(Kind.DIMENSION)]
        self._outputs = kernel.outputs
        self._success_flags = SuccessFlags(kernel, launcher.device)
        returned = tuple(output.name for output in kernel.outputs if not output.error_if_zero)
        self._returned = Returned(returned, "tuple" if len(returned) > 1 else "")

    @property
    def dtypes(self) -> dict[str, Any]:
        """NumPy's for each argument, such as for making an array of structs."""
        return {argument.name: argument.type.numpy() for argument in self.launcher.kernel.arguments}

    def __repr__(self) -> str:
        return f"<{self.kernel}({', '.join(self._names)}) on {self.gpu}: {' or '.join(self.variants)}>"

    def variant_for(self, **dimensions: int | str) -> str:
        """The one that runs at that problem."""
        kernel, texts = self.launcher.kernel, [f"{name}={value}" for name, value in dimensions.items()]
        return str(self._dispatcher.at(kernel.problem(requested_problems(kernel.dimensions, None, texts)[0])).variant)

    def prepare(self, *secrets: Any, **named: Any) -> "TunedKernel":
        """A function that keeps these secrets, such as a key, while it lives, and takes the other arguments."""
        if not self.secrets:
            raise BadInput(
                f"This function of {self.kernel} takes no secret in host memory, so there is none to prepare."
            )
        given = dict(zip(self.secrets, secrets, strict=False)) | named
        if given.keys() != set(self.secrets) or len(secrets) + len(named) != len(given):
            raise BadInput(f"prepare takes {' and '.join(self.secrets)}, and nothing else.")
        return TunedKernel(self._dispatcher, self._index, self.launcher.prepared(given))

    def call(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        named = {word: value for word, value in keywords.items() if word != "stream"}
        values = self._bind(arguments, named)
        self._refuse_a_gradient(values)
        given = dict(values)
        tensors = {name: value for name, value in given.items() if library_of(value) is PYTORCH}
        for name, tensor in tensors.items():
            if not PYTORCH.is_plain(tensor):
                raise BadInput(f"{name} has no plain memory of its own, which {self.kernel} needs.")
        flags = self._success_flags.left_out(values)
        planned = self._run(values, keywords.get("stream"))
        for name in tensors.keys() & {output.name for output in self._outputs}:
            PYTORCH.write_marker()(tensors[name])
        raise_if_zero(flags, values)
        if planned and not flags and "stream" not in keywords and self._may_be_remembered(given):
            places = self._bind.places(arguments, named, given)
            fixed = [*(name for name, _ in self._dimensions), *self._fixed_scalars]
            self._tensor_calls.remember(arguments, named, TensorCall(*planned, values, places, fixed, self._returned))
        return self._returned.of(values)

    def outline(self, arguments: tuple[Any, ...], keywords: dict[str, Any], launch: TracedLaunch) -> Any:
        values = self._bind(arguments, keywords)
        self._refuse_a_gradient(values)
        if flags := self._success_flags.left_out(values):
            raise self._success_flags.cannot_wait(flags[0], "in a graph of torch.compile")
        values |= {
            one.name: traced_output(self._dispatcher, one, values) for one in self._outputs if one.name not in values
        }
        launch(values, [output.name for output in self._outputs])
        return self._returned.of(values)

    def _refuse_a_gradient(self, values: Inputs) -> None:
        """It has none, so training would go on without it."""
        dual = (name for name, value in values.items() if library_of(value) is PYTORCH and PYTORCH.has_tangent(value))
        if name := wanting_a_gradient(values) or next(dual, None):
            raise TunerError(
                f"{self.kernel} has no gradient, and {name} requires one. Call it under torch.no_grad(), "
                "detach the tensor, or wrap it in a torch.autograd.Function."
            )

    def fill(self, values: Inputs) -> None:
        self._run(values, None)

    def _may_be_remembered(self, given: Inputs) -> bool:
        for argument in self.launcher.arrays:
            array = given.get(argument.name, b"")
            needs_no_upload = type(array) is bytes and not array
            if not needs_no_upload and library_of(array) is not PYTORCH:
                return False
        return all(type(given.get(name, 0)) is int for name, _ in self._dimensions)

    def _run(self, values: Inputs, stream: Any) -> Planned | None:
        """Adds the outputs that are missing. It returns the plan if the arrays were on the device."""
        values |= self._prepared
        for name, tuned in self._fixed_scalars.items():
            if values[name] != tuned:
                raise BadInput(f"{name} decides the sizes of {self.kernel}'s arrays, so it must be as it was tuned.")
        try:
            dimensions = tuple(
                [(dimension, operator.index(values[n])) for n, dimension in self._dimensions if n in values]
            )
        except TypeError as error:
            raise BadInput(f"{' and '.join(name for name, _ in self._dimensions)} must be whole numbers.") from error
        handle, arrays, on_host = None if stream is None else stream_handle(stream), {}, []
        for argument in self.launcher.arrays:
            if argument.name not in values:
                continue
            if (array := device_array(argument.name, values[argument.name], handle)) is None:
                on_host.append(argument)
                continue
            check_type(argument, array.dtype)
            if argument.kind.is_written and not array.writable:
                raise BadInput(f"{argument.name} is read-only.")
            arrays[argument.name] = array
            handle = handle or array.stream
        with self._device.current():
            if arrays:
                small = {one.name: small_input(one, values[one.name], next(iter(arrays))) for one in on_host}
                planned = self._on_device(values, dimensions, arrays, small, handle or LEGACY_STREAM)
                if stream is None and any(array.by_dlpack for array in arrays.values()):
                    self._device.wait(handle or LEGACY_STREAM)  # Or their library might read or free them too soon.
                return planned
            shapes = ((name, getattr(values.get(name), "shape", ())) for name in self._shaped)
            self._on_host(self._dispatcher, values, dimensions, tuple((name, tuple(shape)) for name, shape in shapes))
        return None

    def _on_device(
        self, values: Inputs, dimensions: Pairs, arrays: dict[str, DeviceArray], small: dict[str, Bytes], stream: int
    ) -> Planned:
        flags = self._success_flags.left_out(values)
        if flags and self._device.is_capturing(stream):
            raise self._success_flags.cannot_wait(flags[0], "while a CUDA graph is captured")
        shapes = tuple([(name, arrays[name].shape) for name in self._shaped if name in arrays])
        sizes = tuple([(name, array.size) for name, array in (arrays | small).items()])
        launcher, plan = self._dispatcher.plan(dimensions, sizes, shapes)
        if small:
            launcher.refuse_bad_arrays(plan, small)
        for output in self._outputs:
            if output.name not in arrays and not output.error_if_zero:
                on_gpu = {name: values[name] for name in arrays}
                values[output.name] = new_output(output, on_gpu, plan.shapes[output.name])
                made = device_array(output.name, values[output.name], stream)
                assert made is not None
                arrays[output.name] = made
        for name, array in arrays.items():
            owner = self._device.device_of(array.address) if array.device is None else array.device
            if array.size and owner != self._index:
                where = (
                    "in no GPU's memory" if owner is None else f"on GPU {owner}: use tuner.load(..., device={owner})"
                )
                raise BadInput(f"This kernel was loaded on GPU {self._index}, and {name} is {where}.")
        others = {array.stream or LEGACY_STREAM for array in arrays.values() if array.stream not in (None, stream)}
        for other in others:
            self._device.follow(stream, other)
        addresses = {name: array.address for name, array in arrays.items()}
        if small or flags:
            with ExitStack() as stack:
                addresses |= upload(self._device, small, stream, stack)
                for secret in (one.name for one in launcher.arrays if one.secret and one.name in small):
                    stack.callback(self._device.fill, addresses[secret], 0, small[secret].size, stream)
                if flags:
                    addresses |= stack.enter_context(self._success_flags.awaited(flags, values, stream))
                launcher.enqueue(plan, tuple(addresses.items()), values, stream)
        else:  # Most calls, which an ExitStack would slow down.
            launcher.enqueue(plan, tuple(addresses.items()), values, stream)
        for other in others:
            self._device.follow(other, stream)
        return launcher, plan

    def _on_host(self, dispatcher: Dispatcher, values: Inputs, dimensions: Pairs, shapes: Shapes = ()) -> None:
        device = self._device
        flat = {a.name: host_bytes(a, values[a.name]) for a in self.launcher.arrays if a.name in values}
        launcher, plan = dispatcher.plan(dimensions, tuple((name, data.size) for name, data in flat.items()), shapes)
        launcher.refuse_bad_arrays(plan, flat)
        results = {a.name: flat.get(a.name, np.zeros(plan.sizes[a.name], np.uint8)) for a in self._outputs}
        uploads = {name: flat[name] for name in self._bind.needed if name in flat}
        uploads |= {output.name: results[output.name] for output in self._outputs if output.partial}
        with ExitStack() as stack:
            addresses = allocate(device, plan.sizes, stack)
            for name, data in uploads.items():
                device.copy(addresses[name], data.ctypes.data, data.size, LEGACY_STREAM)
            stack.callback(device.wait, LEGACY_STREAM)
            for secret in (one.name for one in launcher.arrays if one.secret):
                stack.callback(device.fill, addresses[secret], 0, plan.sizes[secret], LEGACY_STREAM)
            for flag in self._success_flags.left_out(values):  # New memory may hold an earlier call's.
                device.fill(addresses[flag.name], 0, flag.type.size, LEGACY_STREAM)
            launcher.enqueue(plan, tuple(addresses.items()), values, LEGACY_STREAM)
            for name, data in results.items():
                device.copy(data.ctypes.data, addresses[name], data.size, LEGACY_STREAM)
        data_names = flat.keys() - {output.name for output in self._outputs if output.error_if_zero}
        given_arrays = any(not isinstance(values[name], BYTES_LIKE) for name in data_names)
        for output in (output for output in self._outputs if output.name not in flat):
            data, model = results[output.name], values.get(output.in_place or "")
            if isinstance(model, np.ndarray) and not output.shape:
                values[output.name] = data.view(model.dtype).reshape(model.shape)
            else:
                values[output.name] = (
                    data.view(output.type.numpy()).reshape(plan.shapes[output.name])
                    if given_arrays or not output.type.opaque
                    else data.tobytes()
                )

    def check_known_answer(self) -> None:
        for launcher in self._dispatcher.launchers.values():
            self._check(launcher)

    def _check(self, launcher: Launcher) -> None:
        known = launcher.host_side.known
        values = {name: known.inputs[name] for name in self._bind.needed} | {ALLOW_REPLAY: True}
        values |= {a.name: known.given(a).copy().view(a.type.numpy()) for a in known.kernel.of_kind(Kind.INOUT)}
        with self._device.current():
            self._on_host(Dispatcher([launcher]), values, known.problem.items)
        if wrong := known.first_wrong(values):
            raise TunerError(
                f"{self.kernel} gives a wrong {wrong!r} for its known answer on {self.gpu}, as {launcher.variant}. "
                "Run `tuner tune` on this GPU, which keeps only variants that are right."
            )
