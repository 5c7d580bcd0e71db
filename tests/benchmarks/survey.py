"""What a survey costs: a PyTorch training loop's wall time with and without, and memory at a million launches.

python tests/benchmarks/survey.py [WORKSPACE]

The plain run trains for ten seconds, and the surveyed one for the same number of steps.
Exits with 1 if it misses a bar.
"""

import contextlib
import json
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support.surveyed import build_streams

TRAINING = [sys.executable, str(Path(__file__).with_name("training.py").resolve())]
TRAINING_SECONDS = 10
MOST_SLOWDOWN = 1.15
MOST_GROWTH_MIB = 32  # A million launches' records alone are 76 MiB.


def survey(program, *options):
    return [sys.executable, "-m", "tuner", "survey", "--run", shlex.join(map(str, program)), *options]


def timed(command, folder):
    start = time.monotonic()
    done = subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True)
    seconds = time.monotonic() - start
    print(done.stdout, end="", flush=True)
    return seconds, done.stdout


def peak_memory(program, launches, folder):
    """The most resident MiB that polling saw, of the tuner and of the program."""
    peaks = Counter()
    command = survey([program, launches], "--json")
    with tempfile.TemporaryFile() as output:
        tuner = psutil.Popen(command, cwd=folder, stdout=output, stderr=subprocess.DEVNULL)
        while tuner.poll() is None:
            with contextlib.suppress(psutil.Error):
                watched = [("program", one) for one in tuner.children(recursive=True) if one.name() == program.name]
                for name, process in [("tuner", tuner), *watched]:
                    peaks[name] = max(peaks[name], process.memory_info().rss / 2**20)
            time.sleep(0.005)
        output.seek(0)
        result = json.load(output)
    assert [kernel["launches"] for kernel in result.get("kernels", [])] == [launches], result
    print(f"{launches:,} launches: the program {peaks['program']:.0f} MiB, the tuner {peaks['tuner']:.0f} MiB")
    return peaks


def main(folder):
    # A first run reads PyTorch from the disk. Memory is measured meanwhile, since no time is taken of either.
    with subprocess.Popen([*TRAINING, "2"], stdout=subprocess.DEVNULL):
        program = build_streams(folder)
        few, many = (peak_memory(program, launches, folder) for launches in (100_000, 1_000_000))
    growth = max(many[name] - few[name] for name in ("program", "tuner"))
    plain, output = timed([*TRAINING, "inf", str(TRAINING_SECONDS)], folder)
    surveyed, _ = timed(survey([*TRAINING, output.split()[0]]), folder)
    print(f"plain {plain:.2f} s, surveyed {surveyed:.2f} s: {surveyed / plain:.3f}x (bar {MOST_SLOWDOWN}x)")
    print(f"memory grew by at most {growth:.0f} MiB (bar {MOST_GROWTH_MIB} MiB)")
    return surveyed / plain > MOST_SLOWDOWN or growth > MOST_GROWTH_MIB


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        workspace = Path(sys.argv[1] if sys.argv[1:] else scratch).resolve()
        workspace.mkdir(parents=True, exist_ok=True)
        sys.exit(main(workspace))
