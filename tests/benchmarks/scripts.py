"""Two scripts for Kernel Tuner, each run with only its import changed, from cold caches, and timed whole.

python tests/benchmarks/scripts.py [heavy] [trivial] [--ours-only]

Both sides check every variant against an answer. The two winners are then timed against each other, by Kernel Tuner.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

# A polynomial of each element, by Horner's rule. Its chain is unrolled, which is what takes the compiler its time.
HEAVY = """
__global__ void horner(float* out, const float* x, int n) {
  const int first = blockIdx.x * block_size_x * tile + threadIdx.x;
  float value[tile], sum[tile];
  for (int k = 0; k < tile; ++k) value[k] = first + k * block_size_x < n ? x[first + k * block_size_x] : 0, sum[k] = 0;
#pragma unroll 1
  for (int pass = 0; pass < tile * 20000 / chain; ++pass) {
#pragma unroll
    for (int i = 0; i < chain / tile; ++i) {
#pragma unroll
      for (int k = 0; k < tile; ++k) sum[k] = sum[k] * value[k] + (1 + i % 2);
    }
  }
  for (int k = 0; k < tile; ++k) if (first + k * block_size_x < n) out[first + k * block_size_x] = sum[k];
}
"""
TRIVIAL = """
__global__ void difference(float* out, const float* x, int n) {
  const int i = blockIdx.x * block_size_x + threadIdx.x;
  if (i < n) out[i] = 1 - x[i];
}
"""


def heavy():
    x = np.random.default_rng(0).random(2**21, np.float32) / 2
    knobs = {"block_size_x": [32 * n for n in range(2, 15)], "tile": [4, 8, 12, 16], "chain": [4992, 5376, 5760]}
    limit = (2 + x) / (1 - x * x)  # Of the series, which has long since settled.
    return ("horner", HEAVY, x.size), x, limit, knobs, {"grid_div_x": ["block_size_x", "tile"]}


def trivial():
    x = np.random.default_rng(0).random(10_000_000, np.float32)
    return ("difference", TRIVIAL, x.size), x, 1 - x, {"block_size_x": [32 * n for n in range(3, 33)]}, {}


def script(library, job, *winners):
    """With `winners`, it times only those, for longer."""
    tune_kernel = __import__(library).tune_kernel
    kernel, x, right, knobs, options = globals()[job]()
    if winners:
        allowed = [" and ".join(f"{k} == {v}" for k, v in json.loads(one).items()) for one in winners]
        options |= {"restrictions": [" or ".join(allowed)], "iterations": 200}
    arguments, answer = [np.zeros_like(x), x, np.int32(x.size)], [right, None, None]
    results, environment = tune_kernel(*kernel, arguments, knobs, answer=answer, quiet=True, **options)
    timed = [({name: one[name] for name in knobs}, float(np.median(one["times"]))) for one in results if "time" in one]
    best = {name: environment["best_config"][name] for name in knobs}
    compiling = environment["total_compile_time"] / 1e3 / len(results)
    print(json.dumps({"timed": timed, "best": best, "compiling": compiling, "gpu": environment["device_name"]}))


def run(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"TUNER_CACHE_DIR": folder, "CUDA_CACHE_DISABLE": "1"}
        command, start = [sys.executable, Path(__file__).resolve(), "--script", *arguments], time.monotonic()
        done = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True, check=True)
        return time.monotonic() - start, json.loads(done.stdout.splitlines()[-1])


def compare(job, ours_only):
    our_s, ours = run("tuner", job)
    print(f"{job}, ours: {len(ours['timed'])} variants in {our_s:.1f} s on {ours['gpu']}, {ours['best']}", flush=True)
    if ours_only:
        return
    their_s, theirs = run("kernel_tuner", job)
    print(
        f"{job}, stock: {len(theirs['timed'])} variants in {their_s:.1f} s, {theirs['compiling']:.2f} s a compile, "
        f"{theirs['best']}: {their_s / our_s:.2f} times as long",
        flush=True,
    )
    if ours["best"] != theirs["best"]:
        timed = run("kernel_tuner", job, json.dumps(ours["best"]), json.dumps(theirs["best"]))[1]["timed"]
        our_ms, their_ms = (next(ms for knobs, ms in timed if knobs == one["best"]) for one in (ours, theirs))
        print(f"{job}, the winners: ours {our_ms:.4f} ms, stock {their_ms:.4f} ms: {our_ms / their_ms - 1:+.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=["heavy", "trivial"])
    parser.add_argument("--ours-only", action="store_true")
    parser.add_argument("--script", nargs="+", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.script:
        script(*given.script)
    else:
        for name in given.jobs:
            compare(name, given.ours_only)
