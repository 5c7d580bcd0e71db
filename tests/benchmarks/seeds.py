"""Whether cold searches agree: one for each seed, and then their winners timed in turns with the best known.

python tests/benchmarks/seeds.py [KERNEL] [--seeds 0 1 2 3 4]
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import tuner


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernel", nargs="?", default="aes128-ctr")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    options, winners = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as folder:
        for seed in options.seeds:
            place, start = Path(folder, str(seed)), time.monotonic()
            os.environ |= {"TUNER_CACHE_DIR": str(place / "cache"), "CUDA_CACHE_DISABLE": "1"}
            bare = {"profile": False, "energy": False, "baselines": False, "replay": False}
            (tuned,) = tuner.tune(options.kernel, workspace=place, history=False, seed=seed, **bare).tuned
            winners[f"seed {seed}"] = tuned.best.variant
            print(f"seed {seed}: {tuned.measured} variants in {time.monotonic() - start:.0f} s", flush=True)
        winners["best known"] = tuner.best(options.kernel, workspace=folder).variant
        rows = tuner.bench(options.kernel, *winners.values(), workspace=folder, baselines=False)
    speeds = {row.variant: row.throughput for row in rows}
    for name, variant in winners.items():
        print(f"| {name} | {speeds[variant]:,.1f} {rows[0].unit} | {speeds[variant] / max(speeds.values()):.1%} |")


if __name__ == "__main__":
    main()
