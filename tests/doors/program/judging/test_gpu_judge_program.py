"""Edits to real programs."""

import shutil
from pathlib import Path

import pytest
from conftest import TESTS, edit
from support.repositories import commit_all

import tuner

pytestmark = pytest.mark.gpu

HALVES = """#include <vector>
__global__ void twice(const float* x, float* out, int first) {
  const int i = first + blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = 2 * x[i];
}
int main() {
  const int n = 1 << 22;
  std::vector<float> host(n, 1.5f);
  float *x, *out;
  cudaMalloc(&x, 4 * n), cudaMalloc(&out, 4 * n);
  cudaMemcpy(x, host.data(), 4 * n, cudaMemcpyHostToDevice);
  cudaStream_t side;
  cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
  twice<<<n / 256, 256>>>(x, out, 0);
  cudaDeviceSynchronize();
  return cudaMemcpy(host.data(), out, 4 * n, cudaMemcpyDeviceToHost);
}
"""


def test_larger_tiles_are_faster_and_have_more_registers():
    shutil.copytree(TESTS / "kernels" / "programs" / "matmul", ".", dirs_exist_ok=True)
    commit_all()
    edit(Path("matmul.cu"), "TM = 2", "TM = 8")
    judged = tuner.judge("multiply", build="make", run="./matmul")
    assert (judged.verdict, [shape.calls for shape in judged.shapes]) == ("faster", [100, 100, 100])
    changes = {change.name: change for change in judged.changes}
    assert changes["registers"].before != changes["registers"].after
    assert changes["sectors"].after
    assert judged.worst_line.file == "matmul.cuh"


def test_work_on_another_stream_is_timed_too():
    Path("app.cu").write_text(HALVES)
    commit_all()
    split = "twice<<<1, 256>>>(x, out, 0);\n  twice<<<n / 256 - 1, 256, 0, side>>>(x, out, 256);"
    edit(Path("app.cu"), "twice<<<n / 256, 256>>>(x, out, 0);", split)
    judged = tuner.judge("twice", build="nvcc -arch=native app.cu -o app", run="./app", profile=False)
    assert judged.verdict in ("same", "slower")
