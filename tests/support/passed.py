"""The tiles, globals and spans kernels of tests/kernels, as a script and a decorated function declare them."""

from pathlib import Path

import numpy as np

import tuner

KERNELS = Path(__file__).parents[1] / "kernels"
TILES, GLOBALS, SPANS = (str(KERNELS / name / f"{name}.cu") for name in ("tiles", "globals", "spans"))
TILING = {"box": "HEIGHT, WIDTH", "swizzle": "4 * WIDTH if SWIZZLED else 0"}
ORDER = np.dtype([("price", np.float32), ("units", np.int32)])
SHOP = """
__constant__ float weights[64];
__constant__ float bias;
static __device__ float weighted[64];

__global__ void weigh(const float* x, int n) {
  for (int i = threadIdx.x; i < n; i += BLOCK) weighted[i] = x[i] * weights[i] + bias;
}
"""


def ramp(x):
    return 2 * x + np.arange(x.shape[1], dtype=np.float32)


def matrix(rows, columns):
    return np.random.default_rng(rows).integers(-99, 99, (rows, columns)).astype(np.float32)


def tune_tiles(x, arguments=None, knobs=None, **options):
    maps = [tuner.TensorMap(x, **TILING), tuner.TensorMap(np.zeros_like(x), **TILING, in_memory=True)]
    knobs = {"HEIGHT": [8, 320], "WIDTH": [32], "SWIZZLED": [0, 1], "block_size_x": [32]} | (knobs or {})
    options = {"grid_div_x": ["WIDTH"], "grid_div_y": ["HEIGHT"], "answer": [None, ramp(x)], "quiet": True} | options
    return tuner.tune_kernel("ramp<false>", TILES, x.shape[::-1], arguments or maps, knobs, **options)[0]


def shop_arguments(n=40):
    orders = np.array([(price, price % 9) for price in range(n)], ORDER)
    values = {
        "orders": orders,
        "costs": np.zeros(n, np.float32),
        "shop::stock": np.full(n, 50, np.int32),
        "large_orders": np.zeros(1, np.int32),
        "shop::markup": np.float32(1.5),
        "order_count": np.int32(n),
    }
    units = orders["units"]
    answer = [None, 1.5 * orders["price"] * units, 50 - units, np.array([np.count_nonzero(units > 4)]), None, None]
    return [tuner.Variable(name, value) for name, value in values.items()], answer


def span_arguments(x):
    n = x.size // 2
    first = tuner.Struct(data=x, length=np.int32(n))
    job = tuner.Struct(factor=np.float32(3), first=first, staged=tuner.Pointer(np.zeros(n + 4, np.float32), "pad"))
    return [job, tuner.Pointer(x, n), np.zeros(n, np.float32)]


def decorated_tiles(**options):
    declared = {
        "entry": "ramp<false>",
        "knobs": {"HEIGHT": [8, 320], "WIDTH": [32], "SWIZZLED": [0, 1]},
        "shapes": {"x": "rows, columns", "out": "rows, columns"},
        "parameters": [tuner.TensorMap("x", **TILING), tuner.TensorMap("out", **TILING, in_memory=True)],
        "block": 32,
        "grid": "ceil_div(columns, WIDTH), ceil_div(rows, HEIGHT)",
    }

    @tuner.autotune(TILES, quiet=True, **declared | options)
    def ramped(x):
        return ramp(x)

    return ramped


def decorated_spans(**options):
    job = tuner.Struct(factor="float factor", first=tuner.Struct(data="x", length="int n"), staged="scaled")
    declared = {"parameters": [job, tuner.Pointer("x", "n"), "out"], "outputs": "out, scaled", "block": 64}

    @tuner.autotune(SPANS, grid="ceil_div(n, 64)", quiet=True, **declared | options)
    def fold(x, n, factor):
        return factor * x[:n] + x[n:], factor * x[:n]

    return fold


def decorated_variables(**options):
    variables = {"weights": "w", "bias": "float bias", "weighted": "out"}
    declared = {
        "parameters": ["x", "n", *(tuner.Variable(name, value) for name, value in variables.items())],
        "shapes": {"x": "n", "w": "n", "out": "n"},
    }

    @tuner.autotune(SHOP, knobs={"BLOCK": [32, 64]}, block="BLOCK", grid=1, quiet=True, **declared | options)
    def weigh(x, w, bias):
        return x * w + bias

    return weigh
