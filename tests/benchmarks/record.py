"""Remakes the recorded/ folders on this GPU: full searches for the headline kernels, short ones for their relatives.

python tests/benchmarks/record.py [WORKSPACE [--part]] [--only PREFIX...] [--beside LABEL] [--from-last]

Given the same WORKSPACE again, it carries on where it stopped. With --part it stops by itself within ten minutes.
--only keeps to the kernels whose names start so, such as those of an edited template.
--beside is for another model of GPU. It tunes the headline kernels, and keeps them in KERNEL.LABEL.jsonl.
--from-last is for a small edit. Searches start from the last recordings' leaders, and named budgets are halved.

A kernel with secrets is tuned as a user's is, so its recorded winner is timing-safe.
"""

import argparse
import json
import math
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tuner.doors.template.catalog import builtin_kernels, load_kernel

ROOT = Path(__file__).resolve().parents[2]
HEADLINE = ["aes128-ctr", "aes128-ecb", "aes128-search", "sha3-256", "transpose", "histogram", "reduce", "rmsnorm"]
LAST_START_S = 6 * 60  # No step of a part starts later. The longest takes about three minutes.
LEADERS = 40  # Trials kept of a search at another problem than the default. The recordings ship in the wheel.
BARE = "--no-profile --no-energy --no-baselines"
GCM = [name for name in builtin_kernels() if "gcm" in name]
GCM_FIRST = ["aes128-gcm", "aes128-gcm-batch", "aes128-gcm-decrypt"]  # The others start from their leaders.
# Their few variants are tried whole. ParallelHash's problem gives the leaves and the root like shares of the time.
SMALL_SPACES = {
    "parallelhash128": " --problem size=16MiB,block_length=32KiB",
    "aes128-chain": "",
    "parallelhash256": " --problem size=16MiB,block_length=32KiB",
}
RELATIVES = [name for name in builtin_kernels() if name not in [*HEADLINE, *GCM, *SMALL_SPACES]]
# The hybrid is slow to compile, and its best split differs from kernel to kernel.
WITH_HYBRID = ("ctr", "keystream", "ecb", "decrypt", "xts")
AT_EVERY_SIZE = ["aes128-ctr", "reduce", "rmsnorm"]
TABLE_7 = "profile aes128-search tezcan2021-1 tezcan2021-2 tezcan2021-3 best --problem keys=1Gi"
STEPS = [
    *(f"tune {name} --no-history{' --typical' if name in AT_EVERY_SIZE else ''}" for name in HEADLINE),
    "tune aes128-ctr --constant-time --budget 4s",
    "tune aes128-ecb --constant-time --budget 4s",
    f"tune sha3-256 --problem length=8KiB --budget 6s {BARE}",
    "tune aes128-ctr --transfer --no-baselines",
    TABLE_7,
    "tune aes128-gcm --no-history",
    f"tune aes128-gcm --require portable --budget 6s {BARE}",
    f"tune aes128-gcm --constant-time --budget 6s {BARE}",
    "tune aes128-gcm-batch --budget 12s",
    "tune aes128-gcm-batch --problem length=1408 --budget 12s --no-profile --no-baselines",
    f"tune aes128-gcm-decrypt --budget 12s {BARE}",
    *(f"tune {name} --budget 8s {BARE}" for name in GCM if name not in GCM_FIRST),
    f"tune aes128-ecb-decrypt --constant-time --budget 4s {BARE}",  # Its relatives start from this winner too.
    *(f"tune {name} --budget {7 if name.endswith(WITH_HYBRID) else 3}s {BARE}" for name in RELATIVES),
    *(f"tune {name}{problem} {BARE}" for name, problem in SMALL_SPACES.items()),
]
BESIDE = [  # The side-by-side section needs only their times. They start from the main GPU's leaders, as a user's do.
    "tune aes128-ctr",
    *(f"tune {name} --budget 5s {BARE}" for name in ("aes128-gcm", *HEADLINE[1:])),
]


def kernel_of(step):
    return step.split()[1]


def shortened(step):
    halved = re.sub(r"(?<=--budget )\d+", lambda seconds: str(math.ceil(int(seconds[0]) / 2)), step)
    return halved.replace(" --no-history", "")


def thin(path, default_problem):
    """Away from the default problem, a search keeps only its leaders and whatever was timed again."""
    # A library outside site-packages passes for the workload's own module, and its paths are of this machine.
    text = re.sub(r'(?m)^{"workload_file".*\n', "", path.read_text())
    first, *setups = re.split(r'(?m)^(?={"setup")', text)
    for place, text in enumerate(setups):
        lines = {line: json.loads(line) for line in text.splitlines(keepends=True)}
        trials = {line: record["trial"] for line, record in lines.items() if "trial" in record}
        good = {line: trial for line, trial in trials.items() if trial["status"] == "ok"}
        leaders = sorted(good.values(), key=lambda trial: statistics.median(trial["samples_ns"]))[:LEADERS]
        kept = {trial["variant"] for trial in good.values() if "stage" in trial or trial in leaders}
        if next(iter(lines.values()))["setup"]["problem"] != default_problem:
            setups[place] = "".join(line for line in lines if line not in good or good[line]["variant"] in kept)
    path.write_text("".join([first, *setups]))


def main(workspace, part, only, beside, from_last):
    def tuner(*arguments, **options):
        return subprocess.run([sys.executable, "-m", "tuner", *arguments], cwd=workspace, check=True, **options)

    def recorded(folder):
        (ROOT / folder / "recorded").mkdir(parents=True, exist_ok=True)
        return ROOT / folder / "recorded"

    (done := Path(workspace, "done")).mkdir(parents=True, exist_ok=True)
    steps = [step for step in (BESIDE if beside else STEPS) if kernel_of(step).startswith(only)]
    steps = list(map(shortened, steps)) if from_last else steps
    files = {
        name: recorded("results") / ".".join(filter(None, [name, beside, "jsonl"])) for name in map(kernel_of, steps)
    }
    start, left = time.monotonic(), [step for step in steps if not (done / step).exists()]
    for step in [] if from_last else left:  # Its last recording would be a kernel's history.
        files[kernel_of(step)].unlink(missing_ok=True)
    for index, step in enumerate(left):
        if part and time.monotonic() - start > LAST_START_S:
            print(f"{len(left) - index} steps are left. Run this again for the next part.")
            return
        never_replayed = ["--no-replay"] if step.startswith("tune") else []
        output = tuner(*step.split(), *never_replayed, stdout=subprocess.PIPE, text=True).stdout
        print(output, flush=True)
        if "was throttled" in output:
            sys.exit(f"The GPU was throttled in `tuner {step}`, so nothing is recorded.")
        (done / step).write_text(output)
    for name, file in files.items():
        file.unlink(missing_ok=True)
        tuner("export", name, "--format", "results", "-o", file)
        thin(file, str(load_kernel(name).problem()))
    if beside:
        return
    if "aes128-search".startswith(only):
        shutil.copy(done / TABLE_7, recorded("profiles") / "aes128-search.txt")
    if "aes128-ctr".startswith(only):
        for old in (*recorded("kernels").iterdir(), *recorded("reports").iterdir()):
            old.unlink()
        tuner("export", "aes128-ctr", "-o", recorded("kernels"))
        tuner("report", "aes128-ctr", "-o", recorded("reports"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", nargs="?")
    parser.add_argument("--part", action="store_true")
    parser.add_argument("--only", nargs="+", default=[""], metavar="PREFIX")
    parser.add_argument("--beside", metavar="LABEL")
    parser.add_argument("--from-last", action="store_true")
    options = parser.parse_args()
    if options.part and not options.workspace:
        parser.error("--part needs a WORKSPACE to carry on in")
    with tempfile.TemporaryDirectory() as scratch:
        main(options.workspace or scratch, options.part, tuple(options.only), options.beside, options.from_last)
