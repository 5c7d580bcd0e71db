"""A header in the program that its kernel came from."""

from pathlib import Path

import pytest
from support.exported import nvcc

import tuner
from tuner.compile.nvcc import find_nvcc

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not find_nvcc(), reason="no nvcc")]

COMMON = """#ifndef _COMMON_H_
#define _COMMON_H_
#include <cmath>
#include <limits>
#include <vector>
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))
#define WIDTH 4
#ifndef M_PI
#define M_PI 3.14
#endif
constexpr int lanes(int width) { return 32 / width; }
__device__ inline float total(float4 v) { return v.x + v.y + v.z + v.w; }
template <class T> __device__ T load(const T* from) { return *from; }
inline std::vector<float>& kept() { static std::vector<float> all; return all; }
#endif
"""
SOURCE = """#include "common.h"
#define BLOCK 64
const int STEPS = 2;
template <int TILE>
__global__ void sums(const float4* x, float* out, size_t N) {
#define AT(step) ((blockIdx.x * STEPS + (step)) * BLOCK + threadIdx.x)
  for (int step = 0; step < STEPS; ++step) {
    if (AT(step) < N) out[AT(step)] = fmaxf(total(load(x + AT(step))), std::numeric_limits<float>::lowest());
  }
  static_assert(lanes(WIDTH) * TILE > 0 && M_PI > 3);
#undef AT
}
void launch(const float4* x, float* out, size_t n) { sums<1><<<CEIL_DIV(n, BLOCK * STEPS), BLOCK>>>(x, out, n); }
"""
TEMPLATE = """format = 1
source = "../sums.cu"
arguments = [
  { name = "x", kind = "input", type = "float4", count = "N" },
  { name = "out", kind = "output", type = "float", count = "N", rtol = 1e-5 },
  { name = "N", kind = "dimension", type = "size_t" },
]
kernels.sums.entry = "sums<TILE>"
problem.N.default = 1000
knobs = { BLOCK.values = [128, 64], STEPS.values = [4, 2], TILE.values = [2, 1] }
launch = { parameters = ["x", "out", "N"], block = ["BLOCK"], grid = ["ceil_div(N, BLOCK * STEPS)"] }
"""
WORKLOAD = """def inputs(job, rng):
    return {"x": rng.random((job.N, 4), "float32")}

def reference(job, inputs):
    return {"out": inputs["x"].sum(1)}
"""
THEIRS = '#include "sums.cu"\n#define AT 7\n#define TILE 8\n#define N 9\n'
OURS = '#include "sums.cuh"\n'
MAIN = """static_assert(CEIL_DIV(5, WIDTH) == 2 && BLOCK == 64 && STEPS == 2 && AT == 7 && TILE == 8 && N == 9);
static_assert(M_PI > 3.1415);
int main() { launch(nullptr, nullptr, kept().size()); return tuned::sums(nullptr, nullptr, 0); }
"""


@pytest.fixture(autouse=True)
def _exported(_isolated):
    Path("tune").mkdir()
    texts = {"common.h": COMMON, "sums.cu": SOURCE, "tune/template.toml": TEMPLATE, "tune/workload.py": WORKLOAD}
    for name, text in texts.items():
        Path(name).write_text(text)
    tuner.export("./tune", "default", arch="sm_90", output="sums.cuh")


@pytest.mark.parametrize("order", [THEIRS + OURS, OURS + THEIRS], ids=["after", "before"])
def test_it_changes_nothing_of_the_programs(order):
    Path("main.cu").write_text(order + MAIN)
    nvcc("-arch=sm_90", "--expt-relaxed-constexpr", "-c", "main.cu")


def test_it_needs_no_flag_holds_no_host_code_and_leaves_no_macro():
    leaked = "".join(f"#ifdef {name}\n#error {name}\n#endif\n" for name in ("_COMMON_H_", "WIDTH", "BLOCK", "AT"))
    Path("main.cu").write_text(f"{OURS}{leaked}int main() {{ return tuned::sums(nullptr, nullptr, 0); }}\n")
    nvcc("-arch=sm_90", "-c", "main.cu")
    assert not any(word in Path("sums.cuh").read_text() for word in ("<<<", "kept()"))
