"""A decorated function, for the tests and for the processes that they start."""

import numpy as np

import tuner

# SPEED 2 is the fastest. With FLAW 1 it is faster still, but drops what does not fill a block. FLAW 2 crashes.
SOURCE = """
__global__ void scale(float* out, const float* x, const float* w, float factor, int columns) {
#ifndef __CUDACC__
  if (blockIdx.x + threadIdx.x == 0) emulator::spend((SPEED == 2 ? 2000000 : 3000000 * SPEED) / (1 + FLAW));
#endif
  if (FLAW == 2) *(volatile float*)8 = 0;
  const int end = FLAW == 1 ? columns / 32 * 32 : columns;
  const int row = blockIdx.x * columns;
  for (int i = threadIdx.x; i < end; i += BLOCK) out[row + i] = factor * x[row + i] * w[i];
}
"""
OPTIONS = {
    "knobs": {"BLOCK": [32], "SPEED": [1, 2], "FLAW": [0]},
    "shapes": {"x": "rows, columns"},
    "parameters": ["out", "x", "w", "factor", "columns"],
    "block": "BLOCK",
    "grid": "rows",
    "budget": 20,
}
FLAWED = {"BLOCK": [32], "SPEED": [2], "FLAW": [0, 1, 2]}
BODY_CALLS = []
ELEMENTWISE = {"shapes": {"x": "*n"}, "block": 32, "grid": "ceil_div(n, 32)", "quiet": True}
EACH = "const int i = blockIdx.x * 32 + threadIdx.x; if (i < n)"
# On the emulator, SHORTCUT=1 is the faster variant of a kernel that starts with COST.
SHORTCUT = {"knobs": {"SHORTCUT": [0, 1]}, "budget": 10}
COST = """
#ifndef __CUDACC__
  if (blockIdx.x + threadIdx.x == 0) emulator::spend(SHORTCUT ? 1000000 : 5000000);
#endif
"""
DOUBLE = f"__global__ void twice(float* out, const float* x, int n) {{ {EACH} out[i] = 2 * x[i]; }}"


def doubling(source=DOUBLE, **options):
    """A decorator, for a body of any name."""
    return tuner.autotune(source, entry="twice", parameters="out, x, n", **ELEMENTWISE | options)


def scaler(source=SOURCE, **options):
    @tuner.autotune(source, **OPTIONS | options)
    def scale(x, w, factor=2.0):
        BODY_CALLS.append(x.shape)
        return factor * x * w

    return scale


def pure_scaler(**options):
    @tuner.autotune(SOURCE, **OPTIONS | options)
    def scale(x, w, factor=2.0):
        return factor * x * w

    return scale


def arrays(rows=4, columns=64):
    rng = np.random.default_rng(rows + columns)
    return rng.random((rows, columns), np.float32), rng.random(columns, np.float32)


def tensors(device, *shape):
    import torch

    return [torch.tensor(one, device=device) for one in arrays(*shape)]


def quick_backend(device):
    """For torch.compile. Inductor is slow to build for the CPU."""
    return "inductor" if device == "cuda" else "aot_eager"
