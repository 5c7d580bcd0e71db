"""How often `tuner judge` is right, and how long a repeated verdict takes.

python tests/benchmarks/judge.py rates [VERDICTS]   the same kernel, and one of 100 us with 2% more work or less
python tests/benchmarks/judge.py template           the whole command, on the template of `tuner new`
python tests/benchmarks/judge.py program            the whole command, beside one build and one run
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import tuner
from tuner.api import choose
from tuner.measure.testbed import open_testbed
from tuner.search.judging import Bout, Side, hold_bout, verdict_of
from tuner.workspace import Workspace

KERNELS = Path(__file__).resolve().parents[1] / "kernels"
# Its time follows the number of steps, which leave the output as it is.
CHAIN = """extern "C" __global__ void edited(float* in, float* out, unsigned long long size) {
  const unsigned long long i = blockIdx.x * 1ull * blockDim.x + threadIdx.x;
  if (i >= size) return;
  const float zero = pace * (size >> 60);
  float v = 3 * in[i];
#pragma unroll 20
  for (int step = 0; step < %d; ++step) v = fmaf(v, zero, v);
  out[i] = v;
}
"""
STEPS = 12_000
SIZE = 2**18


def commit():
    identity = "-c user.name=benchmark -c user.email=benchmark@example.invalid"
    subprocess.run(f"git init -q && git add -A && git {identity} commit -qm old", shell=True, check=True)


def chain(steps):
    folder = shutil.copytree(KERNELS / "edited", f"steps{steps}", dirs_exist_ok=True)
    Path(folder, "edited.cu").write_text(CHAIN % steps)
    return choose.kernel(f"./{folder}")


def rates(verdicts="100"):
    """Each verdict loads both sides anew and times them as the command does. They share a worker, to save its start."""
    old = chain(STEPS)
    with open_testbed(old.workload(), {"size": SIZE}, Workspace.at(".")) as testbed:
        before = Side(testbed, old.default)
        hold_bout(before, before, Bout("", 1), "benchmark", profile=False)
        for name, steps in (("itself", STEPS), ("2% more", STEPS * 102 // 100), ("2% less", STEPS * 98 // 100)):
            sides = [
                before.compiled(),
                Side(replace(testbed, workload=chain(steps).workload()), old.default).compiled(),
            ]
            start = time.monotonic()
            bouts = [Bout("", 1, testbed.session.time_in_pairs(sides, 2.0)) for _ in range(int(verdicts))]
            seconds = (time.monotonic() - start) / len(bouts)
            found = [verdict_of([bout], "", "", "", []) for bout in bouts]
            speedups = [one.speedup for one in found]
            print(
                f"{name}: {dict(Counter(one.verdict for one in found))} at {bouts[0].times.before_ns / 1e3:.1f} us on "
                f"{testbed.gpu.name}; speedups {min(speedups):.4f} to {max(speedups):.4f}, median "
                f"{statistics.median(speedups):.4f}; {seconds:.2f} s of timing each"
            )


def seconds_of(*command):
    """It prints the command's lines, each with its moment."""
    start = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        for line in process.stdout:
            print(f"{time.monotonic() - start:4.1f} s  {line}", end="", flush=True)
    return time.monotonic() - start


def verdicts_after_edits(path, old, edits, *arguments):
    """The first is of the unedited tree. Each later one has new code, which no cache has seen."""
    text = Path(path).read_text()
    assert old in text
    commit()
    seconds = []
    for new in (old, *edits):
        Path(path).write_text(text.replace(old, new))
        seconds.append(seconds_of(sys.executable, "-m", "tuner", "judge", *arguments))
    print(f"The first verdict took {seconds[0]:.1f} s, and later ones {', '.join(f'{s:.1f}' for s in seconds[1:])} s")


def template():
    tuner.new("saxpy")
    edits = "fmaf(a, x[i], y[i])", "a * __ldg(x + i) + y[i]"
    verdicts_after_edits("saxpy/kernel.cu", "a * x[i] + y[i]", edits, "./saxpy")


def program():
    shutil.copytree(KERNELS / "programs" / "matmul", ".", dirs_exist_ok=True)
    verdicts_after_edits("matmul.cu", "TM = 2", ["TM = 4"], "multiply", "--build", "make", "--run", "./matmul")
    print(f"One build and one run take {seconds_of('sh', '-c', 'make -s && ./matmul'):.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TUNER_CACHE_DIR"] = f"{scratch}/cache"
        Path(scratch, "tree").mkdir()
        os.chdir(f"{scratch}/tree")
        {"rates": rates, "template": template, "program": program}[sys.argv[1]](*sys.argv[2:])
