"""Cubins and fatbins as programs have them, from nvcc."""

import subprocess
from pathlib import Path

import pytest

from tuner.compile.nvcc import find_nvcc

needs_nvcc = pytest.mark.skipif(not find_nvcc(), reason="no nvcc")

MODULE = """#include <cstdio>
__constant__ float weights[2] = {1, 2};
static __constant__ int shifts[2];
__device__ int counter;
static __device__ int primes[3] = {2, 3, 5};
__device__ int* where = &counter;
extern "C" __global__ void tiles(float4* p) {
  __shared__ float tile[64];
  tile[threadIdx.x] = p[threadIdx.x].x * weights[1];
  __syncthreads();
  p[threadIdx.x].y = tile[2 * threadIdx.x] + shifts[1] + primes[*where];
}
extern "C" __global__ void __launch_bounds__(1024, 2) spills(float* p) {
  float a[48];
  _Pragma("unroll") for (int i = 0; i < 48; i++) a[i] = p[i * threadIdx.x];
  __syncthreads();
  _Pragma("unroll") for (int i = 0; i < 48; i++) p[i] = a[i] * a[47 - i] * a[(i + 7) % 48];
}
extern "C" __global__ void fetches(cudaTextureObject_t t, float* p) { *p = tex1Dfetch<float>(t, 0); }
extern "C" __global__ void paints(cudaSurfaceObject_t s) { surf1Dwrite(1.f, s, 0); }
extern "C" __global__ void times(long long* p) { *p = clock64(); }
extern "C" __global__ void allocates(void** p) { *p = malloc(8); printf("done"); }
"""


def nvcc(folder, output, *options, source=MODULE):
    """The file that it makes of `source`, as module.cu, and what it prints."""
    path = Path(folder, "module.cu")
    if not path.exists() or path.read_text() != source:
        path.write_text(source)
    command = [find_nvcc(), *options, "module.cu", "-o", output]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return Path(folder, output).absolute(), done.stderr


def assembled(ptx, arch="sm_90"):
    """Its cubin, with line information."""
    cubin = ptx.with_suffix(".cubin")
    subprocess.run([find_nvcc(), f"-arch={arch}", "-cubin", "-lineinfo", ptx, "-o", cubin], check=True)
    return cubin
