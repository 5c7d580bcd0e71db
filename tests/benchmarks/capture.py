"""What a capture costs, and whether its replay takes as long as the launch did in the program.

python tests/benchmarks/capture.py FOLDER
"""

import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import tuner
from tuner.compile.nvcc import find_nvcc

PROGRAM = """
#include <cstdlib>
__global__ void fill(float* x, size_t n) {
  for (size_t i = blockIdx.x * 256 + threadIdx.x; i < n; i += gridDim.x * 256) x[i] = (i * 2654435761u % 1000) * 1e-3f;
}
__global__ void stream(const float4* x, float4* out) {
  const size_t i = size_t(blockIdx.x) * 256 + threadIdx.x;
  out[i] = {2 * x[i].x, 2 * x[i].y, 2 * x[i].z, 2 * x[i].w};
}
__global__ void update(const float4* x, float4* out) {
  const size_t i = size_t(blockIdx.x) * 256 + threadIdx.x;
  out[i] = {out[i].x + x[i].x, out[i].y + x[i].y, out[i].z + x[i].z, out[i].w + x[i].w};
}
__global__ void iterate(const float4* x, float4* out) {
  const size_t i = size_t(blockIdx.x) * 256 + threadIdx.x;
  float4 v = x[i];
  for (int step = 0; step < 1000; ++step) v = {v.x * v.y + v.z, v.y * 0.5f + 0.1f, v.z * v.w, v.w * 0.9f + 0.01f};
  out[i] = v;
}
int main(int, char** arguments) {
  const size_t bytes = size_t(atoi(arguments[2])) << 20;
  float *x, *out;
  cudaMalloc(&x, bytes);
  cudaMalloc(&out, bytes);
  fill<<<1024, 256>>>(x, bytes / 4);
  fill<<<1024, 256>>>(out, bytes / 4);
  const auto kernel = *arguments[1] == 's' ? stream : *arguments[1] == 'u' ? update : iterate;
  for (int turn = 0; turn < atoi(arguments[3]); ++turn) kernel<<<bytes / 4096, 256>>>((float4*)x, (float4*)out);
  return cudaDeviceSynchronize();
}
"""
TIMED = [("stream", 224), ("update", 160), ("iterate", 16)]  # Each with the MiB of its two arrays.
ROUNDS = 3


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main(folder):
    Path(folder).mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    Path("program.cu").write_text(PROGRAM)
    libraries = Path(find_nvcc()).resolve().parents[1] / "lib"
    subprocess.run([find_nvcc(), "-arch=native", f"-L{libraries}", "program.cu", "-o", "program"], check=True)
    for name, size in TIMED:
        (captured,) = tuner.capture(name, run=f"./program {name} {size} 50", output=name)
        (row,) = tuner.bench(name)
        usual = captured.program_time_ns
        print(
            f"{name}: {usual / 1e3:.1f} us in the program, {row.time_ns / 1e3:.1f} in bench, {row.time_ns / usual:.3f}x"
        )
        shutil.rmtree(name)
    run = "./program stream 512 1"
    plain = statistics.median(seconds(lambda: subprocess.run(run, shell=True, check=True)) for _ in range(ROUNDS))
    for options in (["--launch", "1"], []):
        command = [sys.executable, "-m", "tuner", "capture", "stream", "--run", run, "-o", "large", *options]
        times = []
        for _ in range(ROUNDS if options else 1):
            times.append(seconds(lambda: subprocess.run(command, check=True, capture_output=True)))  # noqa: B023
            shutil.rmtree("large")
        how = " ".join(options) or "with its survey"
        print(f"1 GiB, {how}: {statistics.median(times):.2f} s, and the program alone {plain:.2f} s")


if __name__ == "__main__":
    main(sys.argv[1])
