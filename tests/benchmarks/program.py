"""Tuning a kernel inside its program, from empty caches: the gain, and how many variants a minute.

python tests/benchmarks/program.py FOLDER [BUDGET]
"""

import os
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import tuner
from tuner.measure.listener import Listener

PROGRAM = Path(__file__).resolve().parents[1] / "kernels" / "programs" / "matmul"
KNOBS = {"BM": [32, 64, 128, 256], "BN": [32, 64, 128, 256], "BK": [8, 16, 32], "TM": [2, 4, 8], "TN": [2, 4, 8]}


class Clock(Listener):
    """When each step began, and each variant of the search ended."""

    def __init__(self):
        self.start = time.monotonic()
        self.variants = []

    def step(self, text):
        print(f"{time.monotonic() - self.start:5.1f} s  {text}", flush=True)

    note = step

    def progress(self, progress):
        self.variants.append(time.monotonic())


def cpu_seconds_of_a_build():
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(["make", "-s"], check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(folder, budget="60s"):
    os.environ["TUNER_CACHE_DIR"] = str(Path(folder, "cache").resolve())
    os.chdir(shutil.copytree(PROGRAM, Path(folder, "matmul")))
    build_s = cpu_seconds_of_a_build()
    clock = Clock()
    result = tuner.tune("multiply", build="make", run="./matmul", knobs=KNOBS, budget=budget, listener=clock)
    clock.step(f"{result.speedup:.2f}x with {result.program.changes}; whole runs {result.program.program_s}")
    minutes = (time.monotonic() - clock.start) / 60
    print(f"{len(clock.variants)} variants: {len(clock.variants) / minutes:.0f} a minute over the whole job")
    print(f"One build takes {build_s:.1f} CPU seconds, and there are {len(os.sched_getaffinity(0))} cores")
    subprocess.run(["git", "apply", result.patch], check=True)
    subprocess.run("make -s && ./matmul", shell=True, check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
