"""One loaded variant, launched on device addresses. What a call has in common with earlier ones is remembered."""

import struct
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tuner.compile.program import Binary
from tuner.device.interface import Start, StreamDevice
from tuner.device.loaded import LoadedVariant, SizedLaunch
from tuner.errors import BadInput
from tuner.model.arguments import Argument, Derived, Kind
from tuner.model.case import Bytes, Case, Inputs, as_array
from tuner.model.kernel import Kernel
from tuner.model.parameter import Bound, pack
from tuner.model.plan import SCRATCH_ALIGNMENT
from tuner.model.problem import Problem
from tuner.model.sizing import problem_of
from tuner.model.space import Variant
from tuner.model.workload import HostFunctions, Workload
from tuner.runtime.arguments import host_bytes
from tuner.runtime.derivations import UNGUESSABLE_BYTES, Derive, EncryptedCache

REMEMBERED = 64  # Problems and derived parameters: more than a loop goes round, and little memory.
ALLOW_REPLAY = "allow_replay"  # Among a call's values: a CUDA graph may repeat its nonce.
_PREPARED = "prepared derivations"  # Among them too, under a name that no argument can have.
_PLACEMENTS = 4096  # Sets of addresses. Each layer of a model has its own.

Pairs = tuple[tuple[str, int], ...]
Shapes = tuple[tuple[str, tuple[int, ...]], ...]


@dataclass(frozen=True, eq=False)
class SizedCall:
    """The variant's CallPlan at one problem, evaluated once."""

    problem: Problem
    launches: list[SizedLaunch]
    sizes: dict[str, int]  # Bytes of each device array.
    shapes: dict[str, tuple[int, ...]]  # Of the outputs, as the caller gets them.
    scratch: dict[Argument, range]  # Where each lies in one allocation.
    scratch_bytes: int
    packed: dict[str, bytes]  # The dimension arguments and the computed parameters.
    operands: dict[str, Any]  # The dimensions and the constants, for derived parameters.
    starts: list[Start] = field(default_factory=list)  # One for each launch, from the first call on.


class HostSide(NamedTuple):
    """What a kernel's workload gives its calls: functions that run on the host, and a known answer."""

    workload: Workload
    known: Case
    warn: Callable[[str], None]

    @property
    def functions(self) -> HostFunctions:
        """Only for a kernel that names some."""
        assert self.workload.host_functions is not None
        return self.workload.host_functions


class UnusableArray(BadInput):
    """An array is misaligned, or overlaps one that is written."""


class Launcher:
    """Carries out a variant's CallPlan on a caller's memory. Safe from several threads, inside `device.current()`."""

    def __init__(
        self,
        kernel: Kernel,
        variant: Variant,
        binary: Binary,
        device: StreamDevice,
        usual: Problem,
        alignment: Mapping[str, int],
        host_side: HostSide | None = None,
    ) -> None:
        """`alignment` is what the variant needs beyond the kernel's `align`."""
        self.kernel, self.variant, self.device, self.usual, self._host_side = kernel, variant, device, usual, host_side
        self._loaded = LoadedVariant(device, kernel.demanding(alignment), variant, binary)
        self.arrays, self.refusal = self._loaded.plan.buffers, self._loaded.refusal
        self._hosts = [(a, kernel.bytes_of(a, usual)) for a in kernel.arguments if a.kind.in_host_memory]
        self._alignments = [(array, array.least_alignment) for array in self.arrays]
        self._scalars = kernel.of_kind(Kind.SCALAR)
        self._bound = lru_cache(_PLACEMENTS)(self._bind)
        self.plan = lru_cache(REMEMBERED)(self._plan)
        self._derivations = [(item, self._derivation(item)) for item in kernel.derived]
        self._secrets = [argument for argument in kernel.given_on_host if argument.secret]
        self._nonces = [argument.name for argument in kernel.arguments if argument.nonce]
        self._watched = [argument for argument in kernel.given_on_host if argument.warn or argument.refuse]
        self._warned = set[str]()
        # All calls share the module's variables, so they take turns. This stream ends when the last call does.
        self._last_call = device.new_stream() if self._loaded.plan.takes_turns else None
        self._turn = threading.Lock()
        self._only_arrays = not (self._hosts or self._scalars or kernel.derived or kernel.scratch)
        self._only_arrays &= not (self._loaded.plan.fills or self._loaded.plan.takes_turns)
        self._packed_launches = lru_cache(_PLACEMENTS)(self._pack_launches)

    @property
    def host_side(self) -> HostSide:
        assert self._host_side is not None
        return self._host_side

    def _plan(self, dimensions: Pairs, sizes: Pairs = (), shapes: Shapes = ()) -> SizedCall:
        """`dimensions` are those given, and `sizes` and `shapes` are of the arrays given, the first in bytes."""
        kernel = self.kernel
        problem = problem_of(kernel, dict(dimensions), dict(sizes), self.usual, dict(shapes))
        if reason := self.refusal(problem):
            raise BadInput(f"{kernel.name} as {self.variant} {reason}. Give `load` this problem, for one that can.")
        extents = {argument: problem.values[argument.dimension] for argument in kernel.of_kind(Kind.DIMENSION)}
        packed = {argument.name: _pack(argument, extent) for argument, extent in extents.items()}
        packed |= self._loaded.computed(problem)
        operands = {**kernel.space.constants, **{argument.name: extent for argument, extent in extents.items()}}
        plan = self._loaded.plan.at(problem)
        buffers = {buffer.name: plan.size(buffer) for buffer in plan.buffers}
        outputs = {output.name: output.array_shape(plan.known) for output in kernel.outputs}
        scratch, end = {}, 0
        for argument, size in self._loaded.scratch_sizes(problem).items():
            start = end + -end % SCRATCH_ALIGNMENT
            end = start + size
            scratch[argument] = range(start, end)
        return SizedCall(problem, self._loaded.at(problem), buffers, outputs, scratch, end, packed, operands)

    def by_position(
        self, plan: SizedCall, arrays: Sequence[str], nulls: Sequence[str], defaults: Inputs, places: Mapping[str, int]
    ) -> Callable[[tuple[int, ...], Sequence[Any], int], None]:
        """`enqueue` for warm calls, given the addresses of `arrays`, a list with values at `places`, and a stream."""

        def named(addresses: tuple[int, ...]) -> Pairs:
            return *zip(arrays, addresses, strict=True), *((name, 0) for name in nulls)

        remembered = lru_cache(_PLACEMENTS)(named)
        packed = lru_cache(_PLACEMENTS)(lambda addresses: self._pack_launches(plan, named(addresses)))
        on_host = [(name, place) for name, place in places.items() if name not in arrays]

        def enqueue_any(addresses: tuple[int, ...], given: Sequence[Any], stream: int) -> None:
            values = defaults.copy()
            for name, place in on_host:
                values[name] = given[place]
            self.enqueue(plan, remembered(addresses), values, stream)

        def enqueue_packed(addresses: tuple[int, ...], _: Sequence[Any], stream: int) -> None:
            for start, parameters in packed(addresses):
                start(parameters, stream)

        return enqueue_packed if self._only_arrays else enqueue_any

    def enqueue(self, plan: SizedCall, addresses: Pairs, values: Inputs, stream: int) -> None:
        """`values` has the host and scalar arguments."""
        if self._only_arrays:
            for start, parameters in self._packed_launches(plan, addresses):
                start(parameters, stream)
            return
        if self._nonces and not values.get(ALLOW_REPLAY) and self.device.is_capturing(stream):
            raise BadInput(
                f"{self.kernel.name} is being captured in a CUDA graph, whose every replay would use the same "
                f"{' and '.join(self._nonces)}. Call it outside the graph, or pass {ALLOW_REPLAY}=True if you mean it."
            )
        bound = self._bound(plan, addresses)
        packed, operands = plan.packed.copy(), plan.operands.copy()
        for argument, size in self._hosts:
            operands[argument.name] = self._host_bytes(argument, values[argument.name], size)
        for argument in self._scalars:
            packed[argument.name] = _pack(argument, values[argument.name])
            element, data = argument.type, packed[argument.name]
            operands[argument.name] = element.unpack(data) if element.code else data  # A cache's key must hash.
        for argument in self._watched:
            self._refuse_or_warn(argument, operands[argument.name])
        for item, derive in values.get(_PREPARED, self._derivations):
            packed[item.name] = derive(item.function, item.of, *map(operands.get, item.of))
        if self._last_call is None:
            self._launch(plan, addresses, bound, packed, stream)
            return
        constants = {a.name: (operands if a.kind.is_array else packed)[a.name] for a in self._loaded.plan.constants}
        self._refuse_a_capture(constants, stream)
        variables = self._loaded.variables
        with self._turn:
            self.device.follow(stream, self._last_call)
            for name, data in constants.items():  # Pageable memory is read before a copy returns.
                array = np.frombuffer(data, np.uint8)
                self.device.copy(variables[name], array.ctypes.data, array.size, stream)
            try:
                self._launch(plan, addresses, bound, packed, stream)
            finally:
                for secret in self._secrets:
                    if secret.name in constants:
                        self.device.fill(variables[secret.name], 0, len(constants[secret.name]), stream)
                self.device.follow(self._last_call, stream)

    def _refuse_a_capture(self, constants: Mapping[str, bytes], stream: int) -> None:
        if not self.device.is_capturing(stream):
            return
        if constants:
            cause = f"copies {' and '.join(constants)} from host memory at each call, which a CUDA graph cannot hold"
        else:
            cause = f"uses {' and '.join(self.kernel.variables)}, so its calls take turns, which a CUDA graph would not"
        raise BadInput(f"{self.kernel.name} {cause}. Call it outside the graph.")

    def prepared(self, secrets: Inputs) -> Inputs:
        """Values to add to those of calls: copies of the secrets, and a place to keep what is derived from them."""
        kept = dict(secrets)
        for argument, size in self._hosts:
            if argument.secret:
                kept[argument.name] = self._host_bytes(argument, secrets[argument.name], size)
                self._refuse_or_warn(argument, kept[argument.name])
        return kept | {_PREPARED: [(item, lru_cache(REMEMBERED)(self._derived)) for item in self.kernel.derived]}

    def _derivation(self, item: Derived) -> Derive:
        """For calls that bring their own secrets."""
        secrets = [one for one in self.kernel.given_on_host if one.secret and one.name in item.of]
        if not secrets:
            return lru_cache(REMEMBERED)(self._derived)
        if sum(self.kernel.bytes_of(one, self.usual) for one in secrets) < UNGUESSABLE_BYTES:
            return self._derived
        return EncryptedCache(self._derived, REMEMBERED)

    def refuse_bad_arrays(self, plan: SizedCall, on_host: Mapping[str, Bytes]) -> None:
        """By the template's `refuse` functions, where all that one looks at is in host memory."""
        arrays = {array.name: array for array in self.arrays}
        scope = {**self.kernel.space.constants, **plan.problem.values}
        for array in self.arrays:
            names = (array.name, *array.refuse_with)
            if array.refuse and all(name in on_host for name in names if name in arrays):
                operands = [as_array(arrays[n], on_host[n], scope) if n in arrays else plan.operands[n] for n in names]
                self.host_side.functions.refuse_if_bad(array, *operands)

    def _launch(
        self, plan: SizedCall, addresses: Pairs, bound: list[Bound], packed: dict[str, bytes], stream: int
    ) -> None:
        for buffer, byte in self._loaded.plan.fills:
            self.device.fill(dict(addresses)[buffer.name], byte, plan.sizes[buffer.name], stream)
        for array in self._loaded.plan.variables:
            if array.is_read_first:
                name = array.name
                self.device.copy(self._loaded.variables[name], dict(addresses)[name], plan.sizes[name], stream)
        size = plan.scratch_bytes
        base = self.device.borrow(size, stream) if size else 0
        try:
            for argument, span in plan.scratch.items():
                if argument.fill is not None:
                    self.device.fill(base + span.start, argument.fill, len(span), stream)
            if size:
                bound = self._bound(plan, addresses, base)
            for index, start in enumerate(self._starts(plan, packed)):
                start(pack(bound[index], packed), stream)
        finally:
            if size:
                self.device.give_back(base, stream)
        for array in self._loaded.plan.variables:
            if array.kind.is_written:
                name = array.name
                self.device.copy(dict(addresses)[name], self._loaded.variables[name], plan.sizes[name], stream)

    def _starts(self, plan: SizedCall, packed: Mapping[str, bytes]) -> list[Start]:
        if not plan.starts:
            sizes = (self._loaded.plan.parameter_sizes(launch, packed) for launch in self._loaded.plan.launches)
            # A Start outlives this call's secrets.
            blank = (launch.passing(map(bytes, own)) for launch, own in zip(plan.launches, sizes, strict=True))
            plan.starts[:] = list(map(self.device.prepare, blank))
        return plan.starts

    def _pack_launches(self, plan: SizedCall, addresses: Pairs) -> list[tuple[Start, bytes]]:
        """For a kernel that takes only arrays and sizes, so that the addresses decide every byte."""
        parameters = [pack(bound, plan.packed) for bound in self._bind(plan, addresses)]
        return list(zip(self._starts(plan, plan.packed), parameters, strict=True))

    def _bind(self, plan: SizedCall, pairs: Pairs, scratch: int = 0) -> list[Bound]:
        """Each launch's parameters, once the arrays' addresses have been found usable.

        `scratch` is its address. There are no parameters while that is lacking.
        """
        addresses = dict(pairs)
        for array, align in self._alignments:
            if (past := addresses[array.name] % align) and plan.sizes[array.name]:
                raise UnusableArray(f"{array.name} must be aligned to {align} bytes, and is {past} past that.")
            if array.kind.is_written:
                self._refuse_overlap(array, addresses, plan.sizes)
        if plan.scratch_bytes and not scratch:
            return []
        for argument, span in plan.scratch.items():
            addresses[argument.name] = scratch + span.start
        return [self._loaded.bind(launch.parameters, addresses) for launch in plan.launches]

    def with_its_type(self, name: str, value: Any) -> Any:
        """A host argument's bytes as the type that the workload's functions expect."""
        model = self.host_side.known.inputs.get(name)
        if isinstance(value, bytes) and (scalar := next((a for a in self._scalars if a.name == name), None)):
            return scalar.type.unpack(value)
        if isinstance(model, np.ndarray) and isinstance(value, bytes):
            return np.frombuffer(value, model.dtype).reshape(model.shape)
        return value

    def _derived(self, function: str, names: tuple[str, ...], *operands: Any) -> bytes:
        return self.host_side.functions.derive(function, names, list(map(self.with_its_type, names, operands)))

    def _refuse_or_warn(self, argument: Argument, value: Any) -> None:
        """Raises the template's refusal, and gives each of its warnings once."""
        value = self.with_its_type(argument.name, value)
        if argument.refuse:
            self.host_side.functions.refuse_if_bad(argument, value)
        warning = argument.warn and self.host_side.functions.warning(argument, value)
        if warning and warning not in self._warned:
            self._warned.add(warning)
            self.host_side.warn(f"Warning: {warning}")

    def _host_bytes(self, argument: Argument, value: Any, size: int) -> bytes:
        data = value if type(value) is bytes else host_bytes(argument, value).tobytes()
        if len(data) != size:
            raise BadInput(f"{argument.name} has {len(data):,} bytes, and {self.kernel.name} takes {size:,}.")
        return data

    def _refuse_overlap(self, output: Argument, addresses: Mapping[str, int], sizes: Mapping[str, int]) -> None:
        at, size = addresses[output.name], sizes[output.name]
        for name, other in addresses.items():
            meets = at < other + sizes[name] and other < at + size and size and sizes[name]
            if meets and name != output.name and not (name == output.in_place and other == at):
                same = ", and is not the very same array" if name == output.in_place else ""
                raise UnusableArray(f"{output.name} overlaps {name}{same}. Give it memory of its own.")


def _pack(argument: Argument, value: Any) -> bytes:
    try:
        return argument.type.pack(value)
    except (struct.error, OverflowError, TypeError, ValueError) as error:
        raise BadInput(f"{argument.name} is no value that {argument.type} can hold.") from error
