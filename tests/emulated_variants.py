"""Running many variants of a built-in kernel on the emulator, in this process."""

import numpy as np
import pytest
from emulator.compiler import compile_together

from tuner.device.case import DeviceCase, Loaded
from tuner.device.outcome import Failure
from tuner.export.flatten import shared_includes
from tuner.jit.program import program_for
from tuner.spec.workload import Workload


class _Published(Workload):
    """Its right answers are given with the inputs."""

    def expected(self, problem, inputs):
        for argument in self.kernel.arguments:
            if argument.kind == "output":
                yield argument, 0, np.frombuffer(inputs[f"expected {argument.name}"], np.uint8)


def load(checker, kernel, variants):
    programs = [program_for(kernel, variant, "sm_90") for variant in variants]
    headers = shared_includes(kernel.sources, kernel.source, kernel.macros(variants[0]))
    for variant, binary in zip(variants, compile_together(programs, headers), strict=True):
        yield Loaded(variant, checker.device.load(binary, kernel.shared_bytes(variant)), resident_blocks=1)


def check(case, loaded):
    try:
        for one in loaded:
            case.check(one)
            case.check_untouched()
    except Failure as failure:
        pytest.fail(f"{one.variant}: {failure}")
    case.release()


def check_published(checker, kernel, loaded, published):
    """Every vector runs on the first variant, and the first and last vectors on all."""
    workload = _Published(kernel)
    for index, (given, inputs, outputs) in enumerate(published):
        inputs |= {f"expected {output}": value for output, value in outputs.items()}
        runners = loaded if index in (0, len(published) - 1) else loaded[:1]
        check(DeviceCase(checker, workload, kernel.problem(given), inputs), runners)


def check_edge_cases(checker, kernel, loaded, given, share=4):
    """The first edge case runs on all variants, and each of the others on one in `share` of them."""
    workload, rng = Workload(kernel), np.random.default_rng(1)
    may_overwrite = any(argument.in_place for argument in kernel.arguments)
    share = min(share, len(loaded))
    for index, (problem, fixed) in enumerate(workload.edge_cases(kernel.problem(given), rng)):
        inputs, runners = workload.inputs(problem, rng, fixed), loaded[index % share :: share] if index else loaded
        check(DeviceCase(checker, workload, problem, inputs, in_place=may_overwrite and index % 2 == 1), runners)
