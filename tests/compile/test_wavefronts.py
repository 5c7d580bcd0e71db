"""The rules for wavefronts and sectors, run by one warp on the emulator."""

from pathlib import Path

import pytest

import tuner

LOAD, STORE, ATOMIC, MATRIX = range(4)
# Bytes a lane, the rule, each lane's byte address, which lanes are active, and the cost with its ideal.
SHARED = [
    (4, LOAD, "4 * lane", "1", (1, 1)),
    (4, LOAD, "8 * lane", "1", (2, 1)),
    (4, LOAD, "128 * lane", "1", (32, 1)),
    (4, LOAD, "132 * lane", "1", (1, 1)),
    (4, LOAD, "128 * lane", "lane < 5", (5, 1)),
    (4, LOAD, "0", "1", (1, 1)),
    (4, LOAD, "128 * (lane % 3)", "1", (3, 1)),
    (1, LOAD, "lane", "1", (1, 1)),
    (1, LOAD, "lane % 2 ? 128 : lane", "1", (2, 1)),
    (2, STORE, "64 * lane", "1", (16, 1)),
    (8, LOAD, "8 * lane", "1", (2, 2)),
    (8, LOAD, "16 * lane", "1", (4, 2)),
    (8, LOAD, "8 * (lane / 2)", "1", (1, 1)),
    (8, LOAD, "8 * (lane / 4 * 2 + lane % 2)", "1", (1, 1)),
    (8, LOAD, "8 * (lane % 16)", "1", (2, 2)),
    (16, LOAD, "16 * lane", "1", (4, 4)),
    (16, LOAD, "0", "1", (2, 2)),
    (16, LOAD, "128 * lane", "1", (32, 4)),
    (16, STORE, "16 * lane", "lane < 11", (2, 2)),
    (4, ATOMIC, "4 * lane", "1", (1, 1)),
    (4, ATOMIC, "4 * (lane / 4)", "1", (4, 1)),
    (16, MATRIX, "144 * lane", "1", (4, 4)),
    (16, MATRIX, "128 * lane", "lane < 8", (8, 1)),
]
GLOBAL = [
    (4, LOAD, "4 * lane", "1", (4, 4)),
    (4, LOAD, "4 * lane + 4", "1", (5, 4)),
    (4, LOAD, "32 * lane", "1", (32, 4)),
    (4, LOAD, "0", "1", (1, 1)),
    (4, STORE, "4 * lane", "lane % 8 == 0", (4, 1)),
    (1, LOAD, "8 * lane", "1", (8, 1)),
    (16, STORE, "16 * lane", "1", (16, 16)),
    (16, LOAD, "(1ull << 32) * lane", "1", (32, 16)),
]
TEMPLATE = """format = 1
source = "warp.cu"
arguments = [{ name = "done", kind = "output", type = "uint32_t" }]
kernels.warp = { entry = "warp" }
problem.n = { default = 1, min = 1, max = 1 }
knobs.only.values = [1]
launch = { parameters = ["done"], block = [32], grid = [1] }
"""
WORKLOAD = """import numpy as np
def inputs(job, rng): return {}
def reference(job, given): return {"done": np.ones(1, np.uint32)}
"""


@pytest.mark.parametrize(("space", "cases"), [("shared", SHARED), ("global", GLOBAL)])
def test_what_a_warps_access_costs(emulated, space, cases):
    row = f"3 * __LINE__ + {int(space == 'global')}"
    calls = [
        f"tuner_count_{space}({row}, {on}, {width}, {rule}, false, {address});  // {space.upper()}(load,"
        for width, rule, address, on, _ in cases
    ]
    body = ["const unsigned lane = threadIdx.x;", "#ifdef INSTRUMENTED", *calls, "#endif", "*done = 1;"]
    Path("warp.cu").write_text("\n".join(["__global__ void warp(unsigned* done) {", *body, "}\n"]))
    Path("template.toml").write_text(TEMPLATE)
    Path("workload.py").write_text(WORKLOAD)
    (profile,) = tuner.profile(Path.cwd(), "only=1", counters=False).profiles
    lines = [line for line in profile.lines if line.touches_memory]
    costs = [(line.memory_work, line.ideal_wavefronts + line.ideal_sectors) for line in lines]
    assert costs == [cost for *_, cost in cases]
