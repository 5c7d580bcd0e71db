"""A CMake project around an exported function. Its program checks a known answer and prints its speed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tuner.export.contents import Contents
from tuner.export.header import c_type, environment, nvcc_flags
from tuner.export.names import function_name
from tuner.model.arguments import Argument, Kind
from tuner.model.case import Case
from tuner.model.kernel import Kernel
from tuner.model.problem import Problem
from tuner.model.space import Variant
from tuner.model.tolerance import rule_in_cpp
from tuner.model.workload import Workload, known_answer, smallest_taken

_MOST_STORED_BYTES = 256 * 2**20  # Of inputs that the project keeps in files. A larger problem is shrunk.
_OLDEST = 75  # Its PTX lets the program run on every later GPU.


def _is_made_up(argument: Argument) -> bool:
    """The program fills these with random data. Integers may be indices, so they come from the workload."""
    number = argument.type.number
    return argument.kind.on_device and (argument.type.opaque or (number.is_float and number.size > 1))


def _stand_in(scalar: Argument) -> bytes:
    """A plain number may be a step or a divisor, so it is not zero."""
    return scalar.type.pack(1) if scalar.type.code else bytes(scalar.type.size)


def _literal(scalar: Argument, type_name: str, data: bytes) -> str:
    """C++ for exactly that value."""
    if not scalar.type.code or scalar.type.number.header:
        return f"from_bytes<{type_name}>({{{', '.join(map(hex, data))}}})"
    value = scalar.type.unpack(data)
    return f"{type_name}({value.hex()})" if scalar.type.is_float else f"{type_name}({value % 2**64}ull)"


@dataclass(frozen=True)
class ExampleCases:
    """The call that the program checks and the one that it times, with their arrays."""

    known: Case
    timed: Case
    files: dict[str, bytes]  # By their names in the project.

    @classmethod
    def of(cls, workload: Workload, variants: Sequence[Variant], problem: Problem) -> Self:
        kernel = workload.kernel
        stored = _stored(kernel)
        problem = smallest_taken(
            workload,
            variants[0],
            problem,
            lambda one: sum(kernel.bytes_of(a, one) for a in stored) <= _MOST_STORED_BYTES,
        )
        known = known_answer(workload, variants, problem)
        timed = workload.case(problem, np.random.default_rng(0))
        files = {f"data/right.{name}": data for name, data in known.whole_outputs().items()}
        files |= {f"data/known.{array.name}": known.given(array).tobytes() for array in kernel.given_arrays}
        files |= {f"data/timed.{array.name}": timed.given(array).tobytes() for array in stored}
        return cls(known, timed, files)


def _stored(kernel: Kernel) -> list[Argument]:
    return [array for array in kernel.given_arrays if not _is_made_up(array)]


def render_example(
    workload: Workload,
    cases: ExampleCases,
    namespace: str,
    exported: Sequence[str],
    capabilities: Sequence[int],
    contents: Contents,
    with_data: bool,
) -> dict[str, str]:
    """The program and its CMake file, around the `exported` files. Without data, they hold no value of `cases`."""
    kernel = workload.kernel
    problem = cases.timed.problem
    flags = nvcc_flags(kernel, contents.choices)

    def call(case: Case) -> str:
        values = {a.name: str(case.problem.values[a.dimension]) for a in kernel.of_kind(Kind.DIMENSION)}
        types = {a.name: c_type(kernel, a.type, namespace) for a in kernel.arguments}
        for scalar in kernel.of_kind(Kind.SCALAR):
            data = case.parameters[scalar.name] if with_data else _stand_in(scalar)
            values[scalar.name] = _literal(scalar, types[scalar.name], data)
        operands = (values.get(a.name) or f"{a.name}_data.as<{types[a.name]}>()" for a in kernel.arguments)
        return f"{namespace}::{function_name(kernel)}({', '.join(operands)})"

    oldest = _OLDEST
    if kernel.tensor_maps:  # Such a source seldom compiles for more than it runs on.
        oldest = max(oldest, min(kernel.needs(choice.variant).capability or 0 for choice in contents.choices))
    specific = re.findall(r",code=sm_(\w+)", " ".join(flags))
    facts = {
        "kernel": kernel,
        "tolerance_rule": rule_in_cpp(),
        "with_data": with_data,
        "selected": len(contents.choices) if with_data and contents.has_a_choice else 0,  # Each gets the known answer.
        "problem": problem,
        "stored": _stored(kernel),
        "known_call": call(cases.known),
        "known_outputs": cases.known.kernel.outputs,  # A case may have tolerances of its own.
        "timed_call": call(cases.timed),
        "work": workload.work(problem),
        "unit": workload.unit(problem),
        "include": exported[0],
        "sources": [name for name in exported if name.endswith(".cu")],
        "architectures": [f"{name}-real" for name in specific] or list(map(str, sorted({oldest, *capabilities}))),
        "standard": next(iter(re.findall(r"-std=c\+\+(\d+)", " ".join(flags))), "17"),
        "flags": [flag for flag in flags if not re.match(r"-gencode|--?std=", flag)],
    }
    names = ("main.cu", "support.cuh", "CMakeLists.txt")
    return {name: environment().get_template(f"project/{name}.j2").render(facts) + "\n" for name in names}
