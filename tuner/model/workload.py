"""Where a kernel's cases come from: those to check, and the one to time."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

import numpy as np

from tuner.errors import BadInput
from tuner.model.arguments import Argument, Kind
from tuner.model.baselines import BaselineFunction
from tuner.model.case import Case, Inputs, Piece, Verify, as_bytes, plain_values
from tuner.model.kernel import Kernel
from tuner.model.problem import Problem
from tuner.model.space import Variant
from tuner.model.tolerance import Tolerance

BANDWIDTH_UNIT = "GB/s"
_KNOWN_ANSWER_BYTES = 2**16  # A manifest holds it in hex, and `load` computes it each time.


class HostFunctions(Protocol):
    """The Python functions that a kernel's `derived`, `warn`, `refuse` and `advance` name."""

    def derive(self, function: str, names: Sequence[str], operands: Sequence[object]) -> bytes:
        """`names` are those of the operands."""

    def warning(self, argument: Argument, value: object) -> str:
        """What the argument's `warn` function says of a caller's value."""

    def refuse_if_bad(self, argument: Argument, *operands: object) -> None:
        """Raises what the argument's `refuse` function says of a caller's value, and of those in `refuse_with`."""

    def advanced(self, problem: Problem, inputs: Inputs, data: memoryview) -> Inputs:
        """The arguments of the chunk that follows `data`."""


class Workload(Protocol):
    """A source of cases. It is pickled on its way to each process that needs them."""

    @property
    def kernel(self) -> Kernel: ...

    @property
    def resizes(self) -> bool:
        """Whether it makes cases at other problems than the one that is tuned."""

    @property
    def host_functions(self) -> HostFunctions | None: ...

    def work(self, problem: Problem) -> float:
        """Divided by the seconds of a call, it gives the throughput in `unit`."""

    def unit(self, problem: Problem) -> str: ...

    def shrunk(self, problem: Problem, keep: Iterable[str] = ()) -> Problem:
        """About half the problem, with the dimensions in `keep` as they are. Unchanged when it cannot shrink."""

    def case(self, problem: Problem, rng: np.random.Generator) -> Case: ...

    def edge_cases(self, problem: Problem, rng: np.random.Generator) -> Iterator[Case]:
        """Awkward cases, if it can make any. Every finalist must pass them all."""

    def screening_cases(self, problem: Problem, rng: np.random.Generator) -> Iterator[Case]:
        """Those of the edge cases that every variant must pass: the first, and any that are marked so."""

    def baselines(self, problem: Problem) -> dict[str, BaselineFunction]:
        """By their names. It raises LibraryMissing if they cannot be loaded."""

    def file_digests(self, read: set[Path]) -> dict[str, str]:
        """Of the files that its cases depend on and the fingerprint does not cover, given those seen to be `read`."""


@dataclass(frozen=True, eq=False)
class FixedWorkload:
    """A caller's own arrays and right answer, at the kernel's default problem."""

    kernel: Kernel
    inputs: Inputs
    outputs: Inputs
    verify: Verify | None = None
    measure: tuple[float, str] | None = None  # The work and the unit, if not bytes moved.
    # By output, in place of the kernel's. They follow from the data, so they are not stored with the kernel.
    tolerances: Mapping[str, Tolerance] = field(default_factory=dict)
    others: tuple["FixedWorkload", ...] = ()  # Further cases, which every finalist must pass.
    label: str = ""
    resizes = False
    host_functions = None

    def __post_init__(self) -> None:
        kernel, problem = self.kernel, self.kernel.problem()
        given = [(argument, self.inputs) for argument in kernel.arguments if argument.kind.is_given]
        for argument, values in (*given, *((output, self.outputs) for output in self._compared)):
            if argument.name not in values:
                raise BadInput(f"{kernel.name} needs a value for {argument.name!r}.")
            if argument.kind.is_array:
                size, declared = as_bytes(argument, values[argument.name]).size, kernel.bytes_of(argument, problem)
                if size != declared:
                    raise BadInput(f"{argument.name!r} has {size:,} bytes, but {kernel.name} takes {declared:,}.")

    @property
    def _compared(self) -> list[Argument]:
        return [output for output in self.kernel.outputs if output.compared]

    def work(self, problem: Problem) -> float:
        return self.measure[0] if self.measure else gigabytes_moved(self.kernel, problem)

    def unit(self, problem: Problem) -> str:
        return self.measure[1] if self.measure else BANDWIDTH_UNIT

    def shrunk(self, problem: Problem, keep: Iterable[str] = ()) -> Problem:
        return problem

    def case(self, problem: Problem, rng: np.random.Generator) -> Case:
        kernel = self._with_tolerances()
        if problem != kernel.problem():
            raise BadInput(f"The arrays for {kernel.name} are of {kernel.problem().label(kernel.dimensions)} only.")
        packed = {a.name: a.type.pack(value) for a, value in plain_values(kernel, problem, self.inputs).items()}
        pieces = [Piece(one, 0, as_bytes(one, self.outputs[one.name])) for one in kernel.outputs if one.compared]
        return Case(kernel, problem, self.inputs, packed, pieces.__iter__, self.verify, self.label)

    def _with_tolerances(self) -> Kernel:
        if not self.tolerances:
            return self.kernel
        own = {name: tolerance._asdict() for name, tolerance in self.tolerances.items()}
        return replace(self.kernel, arguments=tuple(replace(a, **own.get(a.name, {})) for a in self.kernel.arguments))

    def edge_cases(self, problem: Problem, rng: np.random.Generator) -> Iterator[Case]:
        return (other.case(problem, rng) for other in self.others)

    def screening_cases(self, problem: Problem, rng: np.random.Generator) -> Iterator[Case]:
        """None, since the others are as large as the timed one."""
        return iter(())

    def baselines(self, problem: Problem) -> dict[str, BaselineFunction]:
        return {}

    def file_digests(self, read: set[Path]) -> dict[str, str]:
        return {}


def gigabytes_moved(kernel: Kernel, problem: Problem) -> float:
    """The usual work: each buffer is read or written once, or both."""
    return sum((2 if a.kind is Kind.INOUT else 1) * kernel.bytes_of(a, problem) for a in kernel.buffers) / 1e9


def halvings(workload: Workload, problem: Problem, enough: Callable[[Problem], bool]) -> Iterator[Problem]:
    """It, and its halvings down to the first that is small `enough`, or else as far as they go."""
    yield problem
    while not enough(problem) and (smaller := workload.shrunk(problem)) != problem:
        yield (problem := smaller)


def smallest_suiting(
    workload: Workload, problem: Problem, suits: Callable[[Problem], bool], enough: Callable[[Problem], bool]
) -> Problem:
    """Of `problem` and its halvings that suit, the first that is small `enough`, or else the last."""

    def counts(one: Problem) -> bool:
        return one == problem or suits(one)

    *_, smallest = filter(counts, halvings(workload, problem, lambda one: counts(one) and enough(one)))
    return smallest


def smallest_taken(
    workload: Workload, variant: Variant, problem: Problem, enough: Callable[[Problem], bool]
) -> Problem:
    """As `smallest_suiting`, of those that the variant takes."""
    return smallest_suiting(workload, problem, lambda one: not workload.kernel.refusal(variant, one), enough)


def known_answer(workload: Workload, variants: Sequence[Variant] = (), problem: Problem | None = None) -> Case:
    """One small case that `variants` take, the same every time. `problem` is one that they are known to."""
    kernel, rng = workload.kernel, np.random.default_rng(0)

    def suits(other: Problem) -> bool:
        """Less shared memory than at `problem` fits wherever that does."""
        more_shared = (kernel.shared_bytes(v, other) > kernel.shared_bytes(v, problem) for v in variants)
        return not any(kernel.refusal(variant, other) for variant in variants) and not any(more_shared)

    small_cases = workload.edge_cases(kernel.problem(), rng) if workload.resizes else ()
    if case := next((one for one in small_cases if suits(one.problem)), None):
        return case

    def is_small(other: Problem) -> bool:
        return gigabytes_moved(kernel, other) * 1e9 <= _KNOWN_ANSWER_BYTES

    return workload.case(smallest_suiting(workload, problem or kernel.problem(), suits, is_small), rng)
