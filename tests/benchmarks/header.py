"""The speed of exported code beside the tuned speed, after checking its output against the reference.

python tests/benchmarks/header.py KERNEL... [--variant best] [--constant-time] [--size 1GiB] [--workspace DIR]

Calls go back to back, with host work included and the L2 cache not emptied. "two streams" has two sets of inputs,
keys among them, running at once.
"""

import argparse
import secrets
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent))

from support.exported import Exported, arguments_of
from support.manifest import launch_of

import tuner
from tuner.compile.nvrtc import Nvrtc
from tuner.device.checks import Checker
from tuner.device.device_case import DeviceCase
from tuner.device.session import checks_program
from tuner.device.streams import CudaStreams
from tuner.doors.template.catalog import load_kernel
from tuner.model.problem import requested_problems

CALLS = 10  # Few enough to end before the power limit lowers the clock.
REST_S = 1.5  # Each figure is a burst, so none may start at the power limit.


def cubin_seconds(device, launches):
    streams = [device.new_stream() for _ in launches]
    for _ in ("warm", "timed"):
        start = time.perf_counter()
        for _ in range(CALLS):
            for launch, stream in zip(launches, streams, strict=True):
                device.enqueue(launch, stream)
        for stream in streams:
            device.wait(stream)
    return (time.perf_counter() - start) / CALLS / len(launches)


def measure(checker, kernel, problem, header, cubin):
    workload, device = kernel.workload(), checker.device
    made = [workload.case(problem, np.random.default_rng(secrets.randbits(32))) for _ in range(2)]
    cases = [DeviceCase(checker, one) for one in made]
    calls = [arguments_of(kernel, case, one.inputs) for case, one in zip(cases, made, strict=True)]
    launches = [launch_of(device, cubin, problem.values, case.parameters, case.addresses) for case in cases]
    for count, streams in ((1, "one stream"), (2, "two streams")):
        for form in ("header", "cubin"):
            for case in cases[:count]:
                case.poison()
            time.sleep(REST_S)
            seconds = (
                header.seconds_a_call(calls[:count], CALLS)
                if form == "header"
                else cubin_seconds(device, launches[:count])
            )
            for case in cases[:count]:
                case.compare()
            yield f"{form}, {streams}", workload.work(problem) / seconds
    for case in cases:
        case.release()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="+")
    parser.add_argument("--variant", default="best")
    parser.add_argument("--constant-time", action="store_true")
    parser.add_argument("--size")
    parser.add_argument("--workspace", default=".")
    options = parser.parse_args()
    device, choice = CudaStreams(0), {"workspace": options.workspace, "constant_time": options.constant_time}
    with device.current(), tempfile.TemporaryDirectory() as folder:
        checker = Checker(device, Nvrtc().compile(checks_program(device.gpu.arch.name)))
        for kernel in map(load_kernel, options.kernels):
            header, cubin = (
                tuner.export(kernel.reference, options.variant, format=f, output=folder, **choice)
                for f in ("header", "cubin")
            )
            function, best = (
                Exported.on_gpu(kernel, header, device.gpu.arch.name),
                tuner.best(kernel.reference, **choice),
            )
            for problem in map(kernel.problem, requested_problems(kernel.dimensions, options.size, [])):
                print(f"{kernel.name}, {problem.label(kernel.dimensions)}, on {device.gpu.name}")
                print(f"  the best at {best.problem} on {best.gpu}: {best.throughput:,.5g} {best.unit}")
                for name, speed in measure(checker, kernel, problem, function, cubin):
                    print(f"  {name}: {speed:,.5g} ({speed / best.throughput:.1%})", flush=True)


if __name__ == "__main__":
    main()
