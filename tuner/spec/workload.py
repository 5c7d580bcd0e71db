"""A template's workload.py: its inputs, its reference answer and its unit of work."""

import copy
import math
import struct
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner.errors import BadInput
from tuner.spec.kernel import Argument, Kernel
from tuner.spec.problem import Problem
from tuner.spec.script import Script

Inputs = dict[str, Any]
Bytes = NDArray[np.uint8]

# Sizes that suit no block, warp or vector.
_AWKWARD = (1013, 1, 33, 257)


class Workload:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        functions = ("inputs", "reference", *(item.function for item in kernel.derived))
        functions += tuple(argument.advance for argument in kernel.arguments if argument.advance)
        script = Script(
            kernel.folder / "workload.py", kernel.workload, f"tuner_workload_{kernel.fingerprint}", functions
        )
        self._path, self._module, self._blame = script.path, script.module, script.blame
        self._own_unit = hasattr(self._module, "unit")
        if self._own_unit != hasattr(self._module, "work"):
            missing = "work" if self._own_unit else "unit"
            raise BadInput(f"{self._path} does not define the function {missing}. Define unit and work, or neither.")

    def job(self, problem: Problem) -> SimpleNamespace:
        return SimpleNamespace(**self.kernel.space.constants, **problem.values)

    def unit(self, problem: Problem) -> str:
        with self._blame("unit()"):
            return str(self._module.unit(self.job(problem))) if self._own_unit else "GB/s"

    def work(self, problem: Problem) -> float:
        """Divided by the seconds of a launch, it gives the throughput in `unit`."""
        with self._blame("work()"):
            work = float(self._module.work(self.job(problem))) if self._own_unit else self._bytes_moved(problem) / 1e9
        if not 0 < work < math.inf:
            raise BadInput(f"{problem.label(self.kernel.dimensions)} is no work to time. Give a larger problem.")
        return work

    def _bytes_moved(self, problem: Problem) -> int:
        return sum((1 + a.read_first) * self.kernel.bytes_of(a, problem) for a in self.kernel.arguments if a.on_device)

    def inputs(self, problem: Problem, rng: np.random.Generator, fixed: Mapping[str, Any] | None = None) -> Inputs:
        with self._blame("inputs()"):
            inputs = {**self._module.inputs(self.job(problem), rng), **(fixed or {})}
            for argument in self.kernel.arguments:
                if (argument.is_given or argument.kind == "scalar") and argument.name not in inputs:
                    raise BadInput(f"{self._path}: inputs() gives no {argument.name!r}.")
                if argument.is_given:
                    self._check_size("inputs", argument, problem, self.raw(argument, inputs[argument.name]).size)
        return inputs

    def expected(self, problem: Problem, inputs: Inputs) -> Iterator[tuple[Argument, int, Bytes]]:
        """The right outputs, as pieces with their offsets, so that none need be in memory whole."""
        with self._blame("reference()"):
            copies = {a.name: copy.copy(inputs[a.name]) for a in self.kernel.arguments if a.read_first}
            answers = self._module.reference(self.job(problem), inputs | copies)  # It may update those in place.
            for argument in (a for a in self.kernel.arguments if a.kind == "output"):
                if argument.name not in answers:
                    raise BadInput(f"{self._path}: reference() gives no {argument.name!r}.")
                answer, offset = answers[argument.name], 0
                for piece in answer if isinstance(answer, Iterator) else [answer]:
                    data = self.raw(argument, piece)
                    if argument.code in "fd" and np.isnan(data.view(argument.code)).any():
                        raise BadInput(f"{self._path}: reference() gives NaN in {argument.name!r}; NaN never passes.")
                    if offset + data.size <= self.kernel.bytes_of(argument, problem):
                        yield argument, offset, data
                    offset += data.size
                self._check_size("reference", argument, problem, offset)

    def edge_cases(self, problem: Problem, rng: np.random.Generator) -> list[tuple[Problem, Inputs]]:
        """Awkward problems, each with the inputs it fixes. Every variant must pass the first."""
        sizes = problem.values
        with self._blame("edge_cases()"):
            own = getattr(self._module, "edge_cases", None)
            cases = [dict(case) for case in own(self.job(problem), rng)] if own else []
            scaling = [dimension for dimension in self.kernel.dimensions if dimension.scales]
            for turn in range(len(_AWKWARD)):
                picks = [_AWKWARD[(turn + 2 * index) % len(_AWKWARD)] for index in range(len(scaling))]
                case = {d.name: d.nearest(n * d.multiple_of) for d, n in zip(scaling, picks, strict=True)}
                if not self.kernel.broken_rule(Problem.of(self.kernel.dimensions, sizes | case)):
                    cases.append(case)
            return [
                (
                    self.kernel.problem({name: int(case.get(name, sizes[name])) for name in sizes}),
                    {name: value for name, value in case.items() if name not in sizes},
                )
                for case in cases or [{}]
            ]

    def parameters(self, problem: Problem, inputs: Inputs) -> dict[str, bytes]:
        """The bytes of each kernel parameter that is not a device pointer."""
        values = {**self.kernel.space.constants, **inputs}
        packed = {}
        for argument in self.kernel.arguments:
            if argument.kind == "dimension":
                values[argument.name] = problem.values[argument.dimension]
            if argument.kind in ("dimension", "scalar"):
                with self._blame(f"passing {argument.name} as {argument.type}"):
                    packed[argument.name] = struct.pack(argument.code, values[argument.name])
        for item in self.kernel.derived:
            packed[item.name] = self.derive(item.function, *(values[name] for name in item.of))
        return packed

    def derive(self, function: str, *operands: object) -> bytes:
        try:
            return memoryview(getattr(self._module, function)(*operands)).tobytes()
        except Exception:  # Blame is entered only now, since it takes longer than most such functions.
            with self._blame(f"{function}()"):
                raise

    def advanced(self, problem: Problem, inputs: Inputs, data: memoryview) -> Inputs:
        """The arguments of the chunk that follows `data`."""
        moved = dict(inputs)
        for argument in self.kernel.arguments:
            if argument.advance:
                with self._blame(f"{argument.advance}()"):
                    function = getattr(self._module, argument.advance)
                    moved[argument.name] = function(self.job(problem), inputs[argument.name], data)
        return moved

    def first_wrong(self, problem: Problem, inputs: Inputs, outputs: Inputs) -> str | None:
        """The name of an output, in host memory, that differs from the reference."""
        for argument, offset, right in self.expected(problem, inputs):
            got = self.raw(argument, outputs.get(argument.name, b""))[offset : offset + right.size]
            if argument.code in "fd" and got.size == right.size:
                same = np.allclose(got.view(argument.code), right.view(argument.code), argument.rtol, argument.atol)
            else:
                same = np.array_equal(got, right)
            if not same:
                return argument.name
        return None

    def raw(self, argument: Argument, value: Any) -> Bytes:
        if not isinstance(value, np.ndarray | np.generic):
            return np.frombuffer(value, np.uint8)
        if argument.type != "void" and value.dtype != np.dtype(argument.code):
            raise BadInput(
                f"{self._path}: {argument.name!r} is declared {argument.type} but the array is {value.dtype}. "
                f"Convert it with .astype(np.{np.dtype(argument.code).name})."
            )
        return np.ascontiguousarray(value).reshape(-1).view(np.uint8)

    def _check_size(self, function: str, argument: Argument, problem: Problem, size: int) -> None:
        declared = self.kernel.bytes_of(argument, problem)
        if size != declared:
            raise BadInput(
                f"{self._path}: {function}() gives {size:,} bytes for {argument.name!r} at "
                f"{problem.label(self.kernel.dimensions)}, but template.toml declares {declared:,}."
            )


def try_out(workload: Workload) -> None:
    """Runs each of its functions once, on a small problem, to find mistakes with no GPU."""
    rng, default = np.random.default_rng(0), workload.kernel.problem()
    workload.work(default)
    workload.unit(default)
    problem, fixed = workload.edge_cases(default, rng)[0]
    inputs = workload.inputs(problem, rng, fixed)
    workload.parameters(problem, inputs)
    for _ in workload.expected(problem, inputs):
        pass
