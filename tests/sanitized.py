"""Runs every built-in kernel's best variant over its edge cases, for compute-sanitizer to watch."""

import tuner
from tuner.device import checks
from tuner.device.interface import CUDA
from tuner.device.rig import Rig
from tuner.device.session import checks_program
from tuner.jit.pool import CompilePool
from tuner.jit.program import program_for
from tuner.spec.catalog import builtin_kernels, load_kernel

SMALL = {"size": 2**16, "keys": 2**12, "count": 300, "rows": 100, "columns": 200}

checks.GUARD_BYTES = 0  # They would hide small overruns from memcheck.
rig = Rig(CUDA.device, 0)
arch = rig.gpu().arch.name
with CompilePool(CUDA.compiler) as pool:
    winners = {
        kernel: kernel.space.parse(tuner.best(kernel.name).variant) for kernel in map(load_kernel, builtin_kernels())
    }
    binaries = {kernel: pool.submit(program_for(kernel, variant, arch)) for kernel, variant in winners.items()}
    check_binary = pool.submit(checks_program(arch)).result()
    for seed, (kernel, variant) in enumerate(winners.items()):
        rig.prepare(kernel, kernel.problem(SMALL), seed, check_binary, warm_cache=True)
        rig.recheck(variant, binaries[kernel].result(), seed)
        print("ran", kernel.name, flush=True)
