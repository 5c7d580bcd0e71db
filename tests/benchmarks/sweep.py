"""One fixed list of AES variants, swept by stock Kernel Tuner and by us. Each side is a new process, timed whole.

python tests/benchmarks/sweep.py [--variants 250] [--size 256MiB] [--ours-only]

Kernel Tuner loads PTX, so the driver must be as new as NVRTC. It is given no answer to check; we check every variant.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# Kernel Tuner passes no structs, so these two are in constant memory, where a kernel's parameters are too.
ENTRY = """
__constant__ aes::SlicedSchedule schedule;
__constant__ aes::Number start;
extern "C" __global__ void __launch_bounds__(Policy::block_size, Policy::min_blocks)
stock_entry(const unsigned char* in, unsigned char* out, unsigned long bytes) {
  using Slice = aes::SliceOf<Policy>;
  aes::ctr<Policy, true>(schedule, start, reinterpret_cast<const Slice*>(in), reinterpret_cast<Slice*>(out), bytes);
}
"""


UNROLL = "#define PRAGMA(...) _Pragma(#__VA_ARGS__)\n#define TUNER_UNROLL(...) PRAGMA(unroll (__VA_ARGS__))\n"


def describe(count, size):
    """All that either side needs, so that neither is timed choosing it."""
    import numpy as np

    from tuner.doors.template.catalog import load_kernel
    from tuner.export.flatten import Flattener
    from tuner.model.plan import CallPlan
    from tuner.model.problem import parse_size
    from tuner.search.request import narrowed_space

    kernel = load_kernel("aes128-ctr")
    problem, small = kernel.problem({"size": parse_size(size)}), kernel.problem({"size": 16})
    tables = ["method=ttable", "memory=shared", "slice_bytes=16", "min_blocks=1", "block_size=256,512,768,1024"]
    space = narrowed_space(kernel, [*tables, "grid=capped"], "48KiB")  # No two of these share a cubin.
    workload = kernel.workload()
    parameters = workload.case(small, np.random.default_rng(0)).parameters

    def blocks(variant):
        plan = CallPlan.of(kernel, variant).at(problem)
        return plan.grid(plan.launches[0], 1, 1).x

    return {
        "size": problem.values["size"],
        "source": UNROLL + Flattener(kernel.sources, ()).inline(kernel.source) + ENTRY,
        "constants": {name: parameters[name].hex() for name in ("schedule", "start")},
        "variants": [
            {
                "name": str(variant),
                "macros": kernel.macros(variant),
                "threads": kernel.threads(variant),
                "blocks": blocks(variant),
                "shared": kernel.shared_bytes(variant),
            }
            for variant in random.Random(0).sample(list(space), count)
        ],
    }


def stock(job):
    import kernel_tuner
    import numpy as np

    variants = job["variants"]

    def field(name):
        return lambda knobs: variants[knobs["index"]][name]

    data = np.frombuffer(np.random.default_rng(0).bytes(job["size"]), np.uint8)
    results, _ = kernel_tuner.tune_kernel(
        "stock_entry",
        job["source"],
        field("blocks"),
        [data, np.zeros_like(data), np.uint64(job["size"])],
        {"index": list(range(len(variants))), "block_size_x": sorted({one["threads"] for one in variants})},
        restrictions=[f"block_size_x == {[one['threads'] for one in variants]}[index]"],
        grid_div_x=[],
        lang="NVCUDA",
        defines={name: lambda knobs, name=name: field("macros")(knobs)[name] for name in variants[0]["macros"]},
        smem_args={"size": field("shared")},
        cmem_args={name: np.frombuffer(bytes.fromhex(text), np.uint8) for name, text in job["constants"].items()},
        compiler_options=["-std=c++17", "-default-device"],
        quiet=True,
    )
    return {variants[one["index"]]["name"]: one["time"] for one in results if isinstance(one.get("time"), float)}


def ours(job):
    from tuner.doors.template.catalog import load_kernel
    from tuner.measure.testbed import open_testbed
    from tuner.workspace import Workspace

    kernel = load_kernel("aes128-ctr")
    variants = [kernel.space.parse(one["name"]) for one in job["variants"]]
    with (
        tempfile.TemporaryDirectory(dir=".") as empty,
        open_testbed(kernel.workload(), {"size": job["size"]}, Workspace.at(empty)) as testbed,
    ):
        scheduler = testbed.start_run(variants, "tune", "a fixed list")
        with scheduler.log:
            trials = scheduler.measure_all(variants)
    return {str(variant): trial.time_ns / 1e6 for variant, trial in trials.items() if trial.ok}


def race(side, folder):
    """Its seconds, and each working variant's milliseconds."""
    environment = os.environ | {"TUNER_CACHE_DIR": str(folder / "cache"), "CUDA_CACHE_DISABLE": "1"}
    start = time.monotonic()
    subprocess.run([sys.executable, Path(__file__).resolve(), "--side", side], cwd=folder, env=environment, check=True)
    return time.monotonic() - start, json.loads((folder / "times.json").read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variants", type=int, default=250)
    parser.add_argument("--size", default="256MiB")
    parser.add_argument("--ours-only", action="store_true")
    parser.add_argument("--side", choices=["stock", "ours"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        times = {"stock": stock, "ours": ours}[options.side](json.loads(Path("job.json").read_text()))
        Path("times.json").write_text(json.dumps(times))
        return
    sides = {"stock Kernel Tuner": "stock", "ours, cold caches": "ours", "ours, cubins cached": "ours"}
    print("| side | variants timed | seconds | faster | best, ms |")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.json").write_text(json.dumps(describe(options.variants, options.size)))
        first = None
        for title, side in list(sides.items())[options.ours_only :]:
            seconds, times = race(side, Path(folder))
            first = first or seconds
            cells = [title, len(times), f"{seconds:.1f}", f"{first / seconds:.1f}x", f"{min(times.values()):.4f}"]
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
