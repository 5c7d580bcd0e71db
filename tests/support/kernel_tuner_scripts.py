"""A kernel and its arguments, as a script for Kernel Tuner would have them."""

import numpy as np

import tuner

# `speed` 2 is the fastest. `flaw` 1 is a little wrong, 2 crashes, 3 hangs, and 4 writes past the end.
SOURCE = """
#ifndef flaw
#define flaw 0
#endif
#ifndef speed
#define speed 1
#endif
__global__ void add(float* c, const float* a, float* b, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
#ifndef __CUDACC__
  if (i == 0) emulator::spend(speed == 2 ? 100000 : 300000 * speed);
  while (flaw == 3) asm volatile("");
#endif
  if (flaw == 2) *(volatile float*)8 = 0;
  if (i < n + (flaw == 4)) c[i] += a[i] + b[i] + (flaw == 1 && i == 7);
}
"""
N = 1000
A, B, C = np.random.default_rng(0).random((3, N), np.float32)
ARGUMENTS, ANSWER = [C, A, B, np.int32(N)], [C + (A + B), None, None, None]
SPEEDS = {"block_size_x": [64, 128], "speed": [1, 2, 3]}


def tune(tune_params=SPEEDS, name="add", source=SOURCE, problem_size=N, arguments=ARGUMENTS, **options):
    return tuner.tune_kernel(name, source, problem_size, arguments, tune_params, **{"answer": ANSWER} | options)


def failures(results):
    return [repr(result.get("__error__", "")).strip("'") for result in results]
