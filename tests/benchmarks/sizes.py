"""One export for every size, beside each size's own best. It needs nvcc and PyTorch.

python tests/benchmarks/sizes.py WORKSPACE [aes] [rmsnorm]

The typical problems are first tuned in WORKSPACE, unless they have been. The sizes between them are tuned in a copy of
it, which the export never sees. Both sides are checked, and timed as turns.py says.
"""

import ctypes
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from turns import compare

import tuner
from tuner.model.problem import parse_size

sys.path.insert(0, str(Path(__file__).parent.parent))
from support.exported import nvcc

BETWEEN = ["16KiB", "128KiB", "512KiB", "2MiB", "8MiB", "48MiB", "384MiB"]
BARE = {"profile": False, "energy": False, "baselines": False, "replay": False}
CALLER = """
#include "aes128_ctr.cuh"
extern "C" int call(const uint8_t* key, const uint8_t* counter, void* in, void* out, size_t bytes, cudaStream_t on) {
  const tuned::aes128_ctr_allow_replay replay;
  return tuned::aes128_ctr(key, counter, in, out, bytes, on);
}
"""


def selection(name, workspace):
    if (best := tuner.best(name, workspace=workspace)).source == "recorded" or not best.selection:
        tuner.tune(name, typical=True, history=False, workspace=workspace, **BARE)
    return tuner.best(name, workspace=workspace).selection


def built(folder, variant, workspace):
    folder.mkdir(exist_ok=True)
    tuner.export("aes128-ctr", variant, workspace=workspace, output=folder)
    (folder / "caller.cu").write_text(CALLER)
    return folder


def compiled(folder):
    nvcc("-arch=native", "-O3", "-shared", folder / "caller.cu", "-o", folder / "caller.so")
    return ctypes.CDLL(str(folder / "caller.so")).call


def aes(workspace):
    tuned, between = (
        [row.problem.removeprefix("size=") for row in selection("aes128-ctr", workspace)],
        workspace / "between",
    )
    if not between.exists():
        shutil.copytree(workspace / "results", between / "results")
        tuner.tune("aes128-ctr", size=",".join(BETWEEN), budget="10s", workspace=between, **BARE)
    homes = dict.fromkeys(tuned, workspace) | dict.fromkeys(BETWEEN, between)
    best = {size: tuner.best("aes128-ctr", size=size, workspace=home) for size, home in homes.items()}
    folders = [built(workspace / "header", "best", workspace)]
    folders += [built(workspace / f"header-{size}", best[size].variant, home) for size, home in homes.items()]
    with ThreadPoolExecutor() as pool:
        header, *winners = pool.map(compiled, folders)
    key, counter = os.urandom(16), os.urandom(16)

    def call(function, data, out):
        values = data.data_ptr(), out.data_ptr(), len(data), torch.cuda.current_stream().cuda_stream
        assert function(key, counter, *map(ctypes.c_size_t, values)) == 0

    for size, winner in sorted(zip(homes, winners, strict=True), key=lambda pair: parse_size(pair[0])):
        data = torch.randint(256, (parse_size(size),), dtype=torch.uint8, device="cuda")
        out, cipher = torch.empty_like(data), Cipher(algorithms.AES(key), modes.CTR(counter))
        calls = {"one header": partial(call, header, data, out), "own best": partial(call, winner, data, out)}
        right = cipher.encryptor().update(data.cpu().numpy().data)
        for one in calls.values():
            out.zero_()
            one()
            assert out.cpu().numpy().tobytes() == right
        title = f"aes128-ctr, {size}, {'between' if size in BETWEEN else 'tuned'}, ranked by {best[size].timing}"
        compare(f"{title}: {best[size].variant}", 1e-9 * len(data), calls)


def rmsnorm(workspace):
    rows, function = selection("rmsnorm", workspace), tuner.load("rmsnorm", workspace=workspace)
    for row in rows:
        best = tuner.best("rmsnorm", problem=row.problem, workspace=workspace)
        shape = [int(one.partition("=")[2]) for one in row.problem.split(",")]
        x, w = (torch.randn(size, device="cuda", dtype=torch.bfloat16) for size in (shape, shape[1:]))
        own, out = tuner.load("rmsnorm", best.variant, workspace=workspace), torch.empty_like(x)
        calls = {"one function": partial(function, x, w, out), "own best": partial(own, x, w, out)}
        right = torch.nn.functional.rms_norm(x.float(), w.shape, w.float(), 1e-6).bfloat16()
        for one in calls.values():
            out.zero_()
            torch.testing.assert_close(one(), right)
        title = f"rmsnorm, {row.problem}, ranked by {best.timing}: {best.variant}"
        compare(title, 1e-9 * (2 * x.nbytes + w.nbytes), calls)


if __name__ == "__main__":
    (place := Path(sys.argv[1]).absolute()).mkdir(exist_ok=True)
    for job in (aes, rmsnorm):
        if job.__name__ in (sys.argv[2:] or [job.__name__]):
            job(place)
    print(f"On {torch.cuda.get_device_name()}")
