"""Kernels that a release tunes from Python, and that today's code must find again. Public interface only."""

import numpy as np

import tuner

FILL = "__global__ void fill(float* out) { out[threadIdx.x] = 1; }"
DOUBLE = """
__global__ void doubled(float* out, const float* x, int n) {
  const int i = blockIdx.x * BLOCK + threadIdx.x;
  if (i < n) out[i] = 2 * x[i];
}
"""
X = np.arange(100, dtype=np.float32)


def tune_fill():
    ones = np.ones(64, np.float32)
    return tuner.tune_kernel("fill", FILL, 64, [0 * ones], {"block_size_x": [64]}, answer=[ones], quiet=True)


def decorated():
    options = {"shapes": {"x": "n"}, "parameters": ["out", "x", "n"], "block": "BLOCK", "grid": "ceil_div(n, BLOCK)"}

    @tuner.autotune(DOUBLE, knobs={"BLOCK": [32, 64]}, **options)
    def doubled(x):
        return 2 * x

    return doubled
