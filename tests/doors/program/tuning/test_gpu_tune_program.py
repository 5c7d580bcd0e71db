"""Kernels that are tuned inside real programs, by the real watcher."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tuner

pytestmark = pytest.mark.gpu

MATMUL = Path(__file__).parents[3] / "kernels" / "programs" / "matmul"
QUICKLY = {"profile": False, "energy": False}
CMAKE = """cmake_minimum_required(VERSION 3.24)
project(matmul CUDA)
add_executable(matmul matmul.cu)
set_target_properties(matmul PROPERTIES CUDA_ARCHITECTURES native)
"""


def assert_ends_well(result, command):
    subprocess.run(["git", "apply", result.patch], check=True)
    assert subprocess.run(command, shell=True, check=True, capture_output=True, text=True).stdout.endswith("right\n")


def test_make_gives_a_patch_and_profiles_by_line():
    shutil.copytree(MATMUL, ".", dirs_exist_ok=True)
    knobs = {"BM": [32, 256], "TM": [2, 4, 8]}
    result = tuner.tune("multiply", build="make", run="./matmul", knobs=knobs, energy=False)
    assert result.program.changes == {"TM": (2, 8)}  # A tile of 256 rows leaves no block at the size 128.
    assert [shape.calls for shape in result.program.shapes] == [100, 100, 100]
    best, original = (row.counters for row in result.tuned[0].rows)
    assert best.registers != original.registers
    assert {line.file for line in best.lines} >= {"matmul.cuh"}
    assert_ends_well(result, "make -s && ./matmul")


def test_a_build_folder_of_cmake_stays_as_it_is():
    shutil.copytree(MATMUL, ".", dirs_exist_ok=True)
    Path("CMakeLists.txt").write_text(CMAKE)
    subprocess.run(["cmake", "-B", "build", "-DCMAKE_BUILD_TYPE=Release"], check=True, capture_output=True)
    before = {path: path.stat().st_mtime_ns for path in Path("build").rglob("*")}
    result = tuner.tune("multiply", build="cmake --build build", run="build/matmul", knobs={"TM": [2, 4]}, **QUICKLY)
    assert {path: path.stat().st_mtime_ns for path in Path("build").rglob("*")} == before
    assert_ends_well(result, "cmake --build build && build/matmul")


REDUCTION = """#include <cstdio>
#include <vector>
#define BLOCKS 4
static __constant__ float weight;
namespace {
__global__ void partial_sums(const float* x, float* parts, int n) {
  float sum = 0;
  for (int i = blockIdx.x * 256 + threadIdx.x; i < n; i += gridDim.x * 256) sum += weight * x[i];
  parts[blockIdx.x * 256 + threadIdx.x] = sum;
}
}
int main() {
  const int n = 1 << 22;
  const float two = 2;
  std::vector<float> values(n);
  for (int i = 0; i < n; ++i) values[i] = i % 7 * 0.1f;
  float *x, *parts, *last, sums[256];
  cudaMalloc(&x, n * 4), cudaMalloc(&parts, BLOCKS * 256 * 4), cudaMalloc(&last, sizeof sums);
  cudaMemcpy(x, values.data(), n * 4, cudaMemcpyHostToDevice);
  cudaMemcpyToSymbol(weight, &two, 4);
  partial_sums<<<BLOCKS, 256>>>(x + 256, parts, n - 256);
  partial_sums<<<1, 256>>>(parts, last, BLOCKS * 256);
  cudaMemcpy(sums, last, sizeof sums, cudaMemcpyDeviceToHost);
  puts(fabs(sums[0] / n / (4 * 0.3 / 256) - 1) < 1e-2 ? "right" : "wrong");
}
"""


def test_a_bare_nvcc_line_with_partial_sums_and_static_names():
    Path("sum.cu").write_text(REDUCTION)
    build = "nvcc -arch=native sum.cu -o sum"
    result = tuner.tune("partial_sums", build=build, run="./sum", knobs={"BLOCKS": [64]}, tolerance=1e-4, **QUICKLY)
    assert_ends_well(result, f"{build} && ./sum")


EXTENSION = """#include <ATen/core/Tensor.h>
#include <torch/library.h>
__global__ void triple(float* x, long n) {
  for (long i = blockIdx.x * 256 + threadIdx.x; i < n; i += gridDim.x * 256) x[i] *= 3;
}
void triple_(at::Tensor x) {
  const int blocks = 4;
  triple<<<blocks, 256>>>(x.data_ptr<float>(), x.numel());
}
TORCH_LIBRARY(mine, library) { library.def("triple_", triple_); }
"""
LOAD = """import torch, torch.utils.cpp_extension
torch.utils.cpp_extension.load("mine", ["mine.cu"], is_python_module=False)
"""
USE = """import load, torch
x = torch.randn(2**22, device="cuda")
right = 3 * x
torch.ops.mine.triple_(x)
print("right" if torch.equal(x, right) else "wrong")
"""


def test_a_pytorch_extension():
    pytest.importorskip("torch")
    for name, text in {"mine.cu": EXTENSION, "load.py": LOAD, "use.py": USE}.items():
        Path(name).write_text(text)
    commands = {"build": f"{sys.executable} load.py", "run": f"{sys.executable} use.py"}
    result = tuner.tune("triple", **commands, knobs={"blocks": [1024]}, **QUICKLY)
    assert result.program.changes == {"blocks": (4, 1024)}
