"""Counting by an instrumented copy, beside Nsight Compute's counters: how near its figures are, and how long it takes.

python tests/benchmarks/counting.py WORKSPACE [KERNEL...]

Each side starts with an empty cache. `patterns` compares every kind of access, pattern by pattern.
"""

import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import tuner
from tuner.doors.template.catalog import load_kernel
from tuner.measure.listener import Listener
from tuner.profile.metrics import LINE_METRICS

TESTS = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(TESTS))
from support import patterns  # noqa: E402

BUILT_IN = ["aes128-ctr", "transpose", "histogram", "reduce", "rmsnorm"]
FIGURES = ["wavefronts", "bank_conflicts", "sectors", "ideal_sectors"]
AES_VARIANTS = 16


class Notes(Listener):
    def note(self, text):
        print(f"  {text}", flush=True)


def both(kernel, variants, workspace, top=None):
    found = []
    for counters in (False, True):
        with tempfile.TemporaryDirectory() as cache:
            os.environ["TUNER_CACHE_DIR"], start = cache, time.monotonic()
            options = {"top": top, "workspace": workspace, "counters": counters, "listener": Notes()}
            metrics = LINE_METRICS if counters else ()  # Or long calls would have no sectors to compare.
            profiles = tuner.profile(kernel, *variants, metrics=metrics, **options).profiles
            print(f"  {len(profiles)} variants by {profiles[0].origin}: {time.monotonic() - start:.1f} s", flush=True)
            assert profiles[0].origin == ("counters" if counters else "counting")
            found.append(profiles)
    return zip(*found, strict=True)


def summed(profile, figure):
    return sum(getattr(line, figure) for line in profile.lines)


def gap(counted, ncu, figure):
    whole = summed(ncu, "sectors" if "sectors" in figure else "wavefronts")
    return (summed(counted, figure) - summed(ncu, figure)) / max(whole, 1)


def worst(profile):
    line = max(profile.lines, key=lambda line: (line.waste, line.memory_work), default=None)
    return line and line.place


def compare(kernel, variants, workspace, top=None):
    for counted, ncu in both(kernel, variants, workspace, top):
        gaps = [f"{name} {summed(counted, name):,} ({gap(counted, ncu, name):+.3%})" for name in FIGURES]
        same = "the same" if worst(counted) == worst(ncu) else f"NOT ncu's {worst(ncu)}"
        inexact = [line.place for line in counted.lines if not line.exact]
        print(f"  {counted.name}: {', '.join(gaps)}; worst {worst(counted)}, {same}; approximate: {inexact or 'none'}")


def compare_patterns(workspace):
    folder = patterns.write_template(workspace / "patterns")
    for counted, ncu in both(folder, [f"family={name}" for name in patterns.FAMILIES], workspace):
        theirs, tally = {line.line: line for line in ncu.lines}, Counter()
        for line in (line for line in counted.lines if line.touches_memory and line.line >= patterns.FIRST_LINE):
            equal = all(getattr(line, name) == getattr(theirs.get(line.line), name, 0) for name in FIGURES)
            tally[f"{'exact' if line.exact else 'approximate'} and {'equal' if equal else 'different'}"] += 1
        print(f"  {counted.name}: {dict(tally)}")


def main(workspace, names):
    for name in names or [*BUILT_IN, "matmul", "patterns"]:
        print(name, flush=True)
        if name == "patterns":
            compare_patterns(workspace)
        elif name == "matmul":
            compare(
                TESTS / "kernels" / name, [f"padding={p},transposed={t}" for p in (0, 1) for t in (0, 1)], workspace
            )
        else:
            presets = list(load_kernel(name).presets)
            compare(name, presets, workspace, top=AES_VARIANTS - len(presets) if name == "aes128-ctr" else 1)


if __name__ == "__main__":
    (place := Path(sys.argv[1]).absolute()).mkdir(exist_ok=True)
    main(place, sys.argv[2:])
