"""The kernels and shapes beside the headline ones: each is tuned, and then timed in turns with its recorded best.

python tests/benchmarks/corners.py EMPTY_FOLDER [--budget 10s] [--only PREFIX...]
"""

import argparse
from pathlib import Path

import tuner

CONSTANT_TIME = ["aes128-ecb-decrypt", "aes128-cbc-decrypt", "aes128-xts", "aes128-xts-decrypt"]
# A kernel, its problem, and whether it must be constant-time.
CORNERS = [
    *((name, "", True) for name in CONSTANT_TIME),
    *((name, "", False) for name in CONSTANT_TIME),
    ("aes128-xts", "sector_size=512", True),
    ("aes128-gcm-batch", "length=1409", False),
    ("aes128-gcm-batch", "count=131072", False),
    ("sha3-256-mixed", "", False),
]


def compare(workspace, name, problem, constant_time, budget):
    """Each corner has its own workspace, so that the recorded results answer before it is tuned."""
    workspace.mkdir(parents=True)
    where = {"workspace": workspace, "problem": problem or ()}
    before = tuner.best(name, constant_time=constant_time, **where).variant
    bare = {"profile": False, "energy": False, "baselines": False, "replay": False}
    (after,) = tuner.tune(name, budget=budget, constant_time=constant_time, **bare, **where).best
    print(name, problem, "constant-time" * constant_time, f"on {after.gpu}")
    for row in tuner.bench(name, before, after.variant, baselines=False, **where):
        print(f"  {row.throughput:,.2f} {row.unit}: {row.variant}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--budget", default="10s")
    parser.add_argument("--only", nargs="+", default=[""], metavar="PREFIX")
    options = parser.parse_args()
    for number, corner in enumerate(CORNERS):
        if corner[0].startswith(tuple(options.only)):
            compare(options.folder / str(number), *corner, options.budget)
