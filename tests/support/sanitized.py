"""Runs variants over their edge cases, for compute-sanitizer to watch: "KERNEL VARIANT" for each argument."""

import sys

from tuner.compile.pool import CompilePool
from tuner.compile.program import program_for
from tuner.device import checks
from tuner.device.device_case import DeviceCase
from tuner.device.interface import CUDA
from tuner.device.session import checks_program
from tuner.device.worker import GpuWorker
from tuner.doors.template.catalog import load_kernel
from tuner.select.known import KnownResults
from tuner.select.named import named_variants
from tuner.workspace import Workspace

SMALL = {"size": 2**16, "keys": 2**12, "count": 300, "rows": 100, "columns": 200}

checks.GUARD_BYTES = 0  # They would hide small overruns from memcheck.
check = DeviceCase.check
DeviceCase.check = lambda case, loaded, every_poison: check(case, loaded)  # Further poisons repeat the same launch.
worker, jobs = GpuWorker(CUDA.device, 0), []
arch = worker.gpu().arch.name
with CompilePool(CUDA.compiler) as pool:
    for name, text in map(str.split, sys.argv[1:]):
        with KnownResults(kernel := load_kernel(name), Workspace.at(".")) as known:
            (variant,) = named_variants(known, text, None, kernel.problem()).values()
        jobs.append((kernel, variant, pool.submit(program_for(kernel, variant, arch))))
    check_binary = pool.submit(checks_program(arch)).result()
    for seed, (kernel, variant, binary) in enumerate(jobs):
        worker.begin(kernel.workload(), check_binary)
        worker.check_edge_cases(variant, binary.result(), kernel.problem(SMALL), seed)
        print("ran", kernel.name, flush=True)
