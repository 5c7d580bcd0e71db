"""The program that compute-sanitizer watches: one variant, called at a few small problems.

Its buffers have no guards and no poison, which would hide overruns from memcheck and unset bytes from initcheck.
"""

import pickle
import pkgutil
import sys
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from tuner.compile.program import Binary
from tuner.device.interface import Device
from tuner.device.loaded import LoadedVariant
from tuner.errors import TunerError
from tuner.model.arguments import Kind
from tuner.model.case import Case
from tuner.model.problem import Problem
from tuner.model.space import Variant
from tuner.model.workload import Workload


@dataclass(frozen=True)
class Job:
    """All that this program needs, pickled by its parent."""

    device_class: str
    device: int
    workload: Workload
    problem: Problem
    variant: Variant
    binary: Binary


def main(job: Job) -> None:
    device: Device = pkgutil.resolve_name(job.device_class)(job.device)
    loaded, rng = LoadedVariant(device, job.workload.kernel, job.variant, job.binary), np.random.default_rng(0)
    cases = [*islice(job.workload.edge_cases(job.problem, rng), 1), job.workload.case(job.problem, rng)]
    for case in cases:
        if not loaded.refusal(case.problem):
            _call(device, loaded, case)


def _call(device: Device, loaded: LoadedVariant, case: Case) -> None:
    plan = loaded.plan.at(case.problem)
    sizes = {buffer: plan.size(buffer) for buffer in plan.buffers} | loaded.scratch_sizes(case.problem)
    addresses = {buffer.name: device.allocate(size) for buffer, size in sizes.items()}
    case = case.placed(addresses)
    places = addresses | loaded.variables
    for argument in case.kernel.arguments:
        if argument.name in places and argument.kind is not Kind.OUTPUT:
            device.upload(places[argument.name], case.given(argument))
    for buffer, size in sizes.items():
        if buffer.fill is not None:
            device.upload(places[buffer.name], np.full(size, buffer.fill, np.uint8))
    device.time([loaded.call(case.problem, addresses, case.parameters)], [])  # This waits for the call.
    for address in addresses.values():
        device.release(address)


if __name__ == "__main__":
    try:
        main(pickle.loads(Path(sys.argv[1]).read_bytes()))  # Our parent wrote it, in a private folder.
    except TunerError as error:
        sys.exit(str(error))
