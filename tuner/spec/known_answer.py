"""One small call with its right answer, the same every time."""

from dataclasses import dataclass

import numpy as np

from tuner.spec.problem import Problem
from tuner.spec.workload import Inputs, Workload


@dataclass(frozen=True)
class KnownAnswer:
    problem: Problem
    inputs: Inputs
    outputs: dict[str, bytes]

    @classmethod
    def of(cls, workload: Workload) -> "KnownAnswer":
        rng = np.random.default_rng(0)
        problem, fixed = workload.edge_cases(workload.kernel.problem(), rng)[0]
        inputs = workload.inputs(problem, rng, fixed)
        outputs = {argument.name: b"" for argument in workload.kernel.arguments if argument.kind == "output"}
        for argument, _, piece in workload.expected(problem, inputs):
            outputs[argument.name] += piece.tobytes()
        return cls(problem, inputs, outputs)
