"""`reduce` beside CUB, and `rmsnorm` beside PyTorch and autotuned Triton. It needs nvcc and both of those.

python tests/benchmarks/libraries.py WORKSPACE [reduce] [rmsnorm]

Each problem is first tuned in WORKSPACE, unless it has been. All sides are checked, and timed as turns.py says.
"""

import ctypes
import sys
from functools import partial
from pathlib import Path

import torch
from turns import compare

import tuner

sys.path.insert(0, str(Path(__file__).parent.parent))
from support.exported import nvcc

SIZES = [2**28, 2**22, 2**16]
SHAPES = [(4096, 8192), (16, 8192), (4096, 1024), (16384, 4096), (8192, 16384)]

CUB = """
#include <cub/device/device_reduce.cuh>
extern "C" int cub_sum(const float* x, float* total, size_t size, void* scratch, size_t bytes, cudaStream_t stream) {
  return cub::DeviceReduce::Sum(scratch, bytes, x, total, int(size), stream);
}
"""
OURS = """
#include "{header}"
extern "C" int {name}(const float* x, float* total, size_t size, void* scratch, size_t bytes, cudaStream_t stream) {{
  return {name}_code::reduce_with_scratch(x, total, size, scratch, bytes, stream);
}}
"""


def tuned(name, problem, workspace):
    best = tuner.best(name, problem=problem, workspace=workspace)
    if best.source == "recorded" or best.problem != ",".join(f"{key}={value}" for key, value in problem.items()):
        options = {"history": False, "profile": False, "energy": False, "baselines": False}
        (best,) = tuner.tune(name, problem=problem, workspace=workspace, **options).best
    return best.variant


def reduce(workspace):
    variants, source = {size: tuned("reduce", {"size": size}, workspace) for size in SIZES}, CUB
    for size, variant in variants.items():
        path = workspace / f"reduce_{size}.cuh"
        tuner.export("reduce", variant, workspace=workspace, namespace=f"sum_{size}_code", output=path)
        source += OURS.format(header=path.name, name=f"sum_{size}")
    (workspace / "sums.cu").write_text(source)
    nvcc("-arch=native", "-O3", "-shared", workspace / "sums.cu", "-o", workspace / "sums.so")
    library, scratch = ctypes.CDLL(str(workspace / "sums.so")), torch.empty(2**20, dtype=torch.uint8, device="cuda")

    def call(function, x, total):
        values = x.data_ptr(), total.data_ptr(), len(x), scratch.data_ptr(), len(scratch)
        assert function(*map(ctypes.c_size_t, (*values, torch.cuda.current_stream().cuda_stream))) == 0

    for size, variant in variants.items():
        x, total = torch.rand(size, device="cuda"), torch.zeros((), device="cuda")
        calls = {
            "ours": partial(call, library[f"sum_{size}"], x, total),
            "CUB": partial(call, library.cub_sum, x, total),
        }
        for one in calls.values():
            total.zero_()
            one()
            torch.testing.assert_close(total.double(), x.sum(dtype=torch.float64), rtol=1e-5, atol=0)
        compare(f"reduce, {size:,} floats: {variant}", 4e-9 * size, calls)


def rmsnorm(workspace):
    variants = {
        shape: tuned("rmsnorm", dict(zip(("rows", "columns"), shape, strict=True)), workspace) for shape in SHAPES
    }
    from triton_rmsnorm import triton_rmsnorm

    for shape, variant in variants.items():
        x, w = (torch.randn(size, device="cuda", dtype=torch.bfloat16) for size in (shape, shape[1:]))
        out = torch.empty_like(x)
        calls = {
            "ours": partial(tuner.load("rmsnorm", variant, workspace=workspace), x, w, out),
            "PyTorch": partial(torch.nn.functional.rms_norm, x, w.shape, w, 1e-6),
            "Triton": partial(triton_rmsnorm, x, w, out),
        }
        right = torch.nn.functional.rms_norm(x.float(), w.shape, w.float(), 1e-6).bfloat16()
        for one in calls.values():
            out.zero_()
            torch.testing.assert_close(one(), right)
        compare(f"rmsnorm, {shape[0]} x {shape[1]}: {variant}", 1e-9 * (2 * x.nbytes + w.nbytes), calls)


if __name__ == "__main__":
    (folder := Path(sys.argv[1]).absolute()).mkdir(exist_ok=True)
    for job in (reduce, rmsnorm):
        if job.__name__ in (sys.argv[2:] or [job.__name__]):
            job(folder)
    print(f"On {torch.cuda.get_device_name()}, with PyTorch {torch.__version__}")
