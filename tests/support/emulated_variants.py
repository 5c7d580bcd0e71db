"""Running many variants of a built-in kernel on the emulator, in this process."""

from dataclasses import replace

import numpy as np
import pytest
from emulator.compiler import compile_together

from tuner.compile.program import program_for
from tuner.device.device_case import DeviceCase, check_untouched
from tuner.device.loaded import LoadedVariant
from tuner.device.replies import Failure
from tuner.export.flatten import shared_includes
from tuner.model.case import Piece


def load(checker, kernel, variants):
    programs = [program_for(kernel, variant, "sm_90") for variant in variants]
    headers = shared_includes(kernel.sources, kernel.source, kernel.macros(variants[0]))
    for variant, binary in zip(variants, compile_together(programs, headers), strict=True):
        loaded = LoadedVariant(checker.device, kernel, variant, binary)
        loaded.resident_blocks = [1] * len(loaded.plan.launches)  # Few blocks, so that each goes round its loop.
        yield loaded


def check(case, loaded):
    try:
        for one in loaded:
            case.check(one)
            check_untouched(case.checker, [case])
    except Failure as failure:
        pytest.fail(f"{one.variant}: {failure}")
    case.release()


def check_published(checker, kernel, loaded, published, in_turn=False):
    """Every vector runs on the first variant, and the first and last on all. `in_turn` shares out the rest as well."""
    workload, rng = kernel.workload(), np.random.default_rng(0)
    for index, (given, inputs, outputs) in enumerate(published):
        pieces = [Piece(output, 0, np.frombuffer(outputs[output.name], np.uint8)) for output in kernel.outputs]
        case = replace(workload.case(kernel.problem(given), rng, inputs), expected=pieces.__iter__)
        others = [loaded[1 + index % (len(loaded) - 1)]] if in_turn and loaded[1:] else []
        runners = loaded if index in (0, len(published) - 1) else [loaded[0], *others]
        check(DeviceCase(checker, case), runners)


def check_edge_cases(checker, kernel, loaded, given, share=4):
    """The first edge case runs on all variants, and each of the others on one in `share` of them."""
    workload, rng = kernel.workload(), np.random.default_rng(1)
    may_overwrite = any(argument.in_place for argument in kernel.arguments)
    share = min(share, len(loaded))
    for index, case in enumerate(workload.edge_cases(kernel.problem(given), rng)):
        runners = loaded[index % share :: share] if index else loaded
        check(DeviceCase(checker, case, in_place=may_overwrite and index % 2 == 1), runners)
