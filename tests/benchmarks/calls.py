"""What a warm call from Python costs on PyTorch's tensors: the decorator and `load`, beside autotuned Triton.

python tests/benchmarks/calls.py WORKSPACE

The kernels are so short that the host sets the pace. It also times first calls.
"""

import statistics
import sys
import time

import torch
import triton
import triton.language as tl

import tuner

ROUNDS, CALLS = 31, 500
SOURCE = """
#include <cuda_bf16.h>
struct alignas(2 * VEC) Some { __nv_bfloat16 at[VEC]; };

__global__ void rms(Some* out, const Some* x, const Some* w, int columns) {
  __shared__ float of_warp[BLOCK / 32];
  const int count = columns / VEC;
  x += size_t(blockIdx.x) * count, out += size_t(blockIdx.x) * count;
  float sum = 0;
  for (int i = threadIdx.x; i < count; i += BLOCK) {
    const Some some = x[i];
    for (const float value : some.at) sum += value * value;
  }
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(0xffffffff, sum, distance);
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = sum;
  __syncthreads();
  sum = 0;
  for (const float part : of_warp) sum += part;
  const float scale = rsqrtf(sum / columns + 1e-6f);
  for (int i = threadIdx.x; i < count; i += BLOCK) {
    Some some = x[i];
    const Some weights = w[i];
    for (int k = 0; k < VEC; ++k) some.at[k] = float(some.at[k]) * scale * float(weights.at[k]);
    out[i] = some;
  }
}
"""


@triton.autotune([triton.Config({}, num_warps=warps) for warps in (2, 4, 8)], key=["columns"])
@triton.jit
def triton_rms(x, w, out, columns: tl.constexpr):
    """With as few arguments as can be, since each adds to the cost of a call."""
    at = tl.arange(0, columns)
    values = tl.load(x + tl.program_id(0) * columns + at).to(tl.float32)
    scaled = values * tl.rsqrt(tl.sum(values * values) / columns + 1e-6) * tl.load(w + at).to(tl.float32)
    tl.store(out + tl.program_id(0) * columns + at, scaled.to(tl.bfloat16))


def decorated(workspace):
    @tuner.autotune(
        SOURCE, knobs={"BLOCK": [128, 256, 512], "VEC": [1, 4, 8]}, shapes={"x": "rows, columns"}, block="BLOCK",
        parameters=["out", "x", "w", "columns"], grid="rows", rtol=2e-2, atol=1e-2, workspace=workspace,
    )  # fmt: skip
    def rms(x, w):
        return torch.nn.functional.rms_norm(x, w.shape, w, 1e-6)

    return rms


def tensors(*shape):
    return [torch.randn(size, device="cuda", dtype=torch.bfloat16) for size in (shape, shape[1:])]


def first_call(title, function, *shape):
    x, w = tensors(*shape)
    start = time.monotonic()
    torch.testing.assert_close(function(x, w), function.body(x, w), rtol=2e-2, atol=1e-2)
    print(f"{title}, {shape[0]} x {shape[1]}: {time.monotonic() - start:.2f} s", flush=True)


def main(workspace):
    rms = decorated(workspace)
    first_call("tuning", rms, 4096, 8192)
    first_call("checking a close shape", rms, 5000, 8192)
    first_call("finding a stored result", decorated(workspace), 4096, 8192)
    first_call("tuning", rms, 16, 1024)
    (x, w), loaded = tensors(16, 1024), tuner.load("rmsnorm", problem={"rows": 16, "columns": 1024})
    encrypt, key, data = tuner.load("aes128-ctr", "classic"), bytes(range(16)), x.view(torch.uint8)
    out = torch.empty_like(x)
    keyed = encrypt.prepare(key)
    calls = {
        "Triton": lambda: triton_rms[(16,)](x, w, torch.empty_like(x), 1024),
        "Triton, into a given output": lambda: triton_rms[(16,)](x, w, out, 1024),
        "PyTorch": lambda: rms.body(x, w),
        "the decorator": lambda: rms(x, w),
        "load, rmsnorm": lambda: loaded(x, w),
        "load, rmsnorm, into a given output": lambda: loaded(x, w, out),
        "load, aes128-ctr": lambda: encrypt(key, key, data),
        "load, aes128-ctr, with a prepared key": lambda: keyed(key, data),
    }
    times = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            start = time.perf_counter()
            for _ in range(CALLS):
                call()
            torch.cuda.synchronize()
            times[name].append((time.perf_counter() - start) / CALLS * 1e6)
    for name, own in times.items():
        print(f"{name}: {statistics.median(own):.1f} us a call")
    print(f"On {torch.cuda.get_device_name()}, with PyTorch {torch.__version__}")


if __name__ == "__main__":
    main(sys.argv[1])
