"""The speed of exported headers as nvcc builds them, after checking their output against the reference.

python tests/benchmarks/header.py KERNEL [--variant best] [--size 1GiB,4GiB] [--workspace DIR]
"""

import argparse
import secrets
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent))

from exported import Exported, arguments_of

import tuner
from tuner.device.case import Case
from tuner.device.checks import Checker
from tuner.device.cuda import CudaDevice
from tuner.device.session import checks_program
from tuner.jit.nvrtc import Nvrtc
from tuner.spec.catalog import load_kernel
from tuner.spec.problem import requested_problems
from tuner.spec.workload import Workload


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="+")
    parser.add_argument("--variant", default="best")
    parser.add_argument("--size")
    parser.add_argument("--workspace", default=".")
    options = parser.parse_args()
    device = CudaDevice(0)
    arch = device.gpu.arch.name
    checker = Checker(device, Nvrtc().compile(checks_program(arch)))
    for kernel in map(load_kernel, options.kernels):
        workload = Workload(kernel)
        with tempfile.TemporaryDirectory() as folder:
            header = tuner.export(kernel.reference, options.variant, workspace=options.workspace, output=folder)
            function = Exported.on_gpu(kernel, header, arch)
        for problem in map(kernel.problem, requested_problems(kernel.dimensions, options.size, [])):
            inputs = workload.inputs(problem, np.random.default_rng(secrets.randbits(32)))
            case = Case(checker, workload, problem, inputs)
            arguments = arguments_of(kernel, case, inputs)
            case.poison()
            if error := function(*arguments):
                sys.exit(f"{kernel.name} returned CUDA error {error}")
            case.compare()
            speed = workload.work(problem) / function.median_seconds(*arguments)
            print(f"{kernel.name} header, {case}, {device.gpu.name}: {speed:,.1f} {workload.unit(problem)}", flush=True)
            case.release()


if __name__ == "__main__":
    main()
