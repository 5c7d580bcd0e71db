"""Databases of invented results, for the reports to show."""

import itertools
import random
from dataclasses import replace
from pathlib import Path

from tuner.model.status import Status
from tuner.store.database import Database
from tuner.store.records import Setup, Stage, Trial


def add_run(
    kernel, times, gpu="Card", arch="sm_90", size=4096, driver="1", records=(), failures=(), finalists=4, tied=0
):
    """A finished search in the current workspace. `times` are microseconds by variant; a launch is one unit of work."""
    setup = Setup(kernel.name, f"size={size}", kernel.fingerprint, "cc", driver, gpu, arch, 2, "", 1.0, "Ops/s")
    with Database(Path("results/results.db"), write=True) as database:
        key = database.add_setup(setup)
        run = database.start_run(key, "tune", f"tuner tune {kernel.reference}", whole_space=True)
        trials = [
            Trial(text, Status.OK, samples_ns=tuple(round(1000 * time) + n for n in (-1, 0, 1)), registers=32, run=run)
            for text, time in sorted(times.items(), key=lambda item: item[1])
        ]
        trials[:finalists] = [replace(t, stage=Stage.FINAL, place=n) for n, t in enumerate(trials[:finalists], 1)]
        trials[:tied] = [replace(trial, tied=True) for trial in trials[:tied]]
        trials += [Trial(text, Status.WRONG, reason=reason, run=run) for text, reason in failures]
        database.add_trials(key, trials)
        database.add(key, [replace(record, run=run) for record in records])
        database.end_run(run, "done", 1)
    return run


def add_many(kernel, count):
    """One in twenty fails, each for a reason of its own."""
    rng = random.Random(0)
    variants = list(map(str, itertools.islice(kernel.space, count)))
    failures = [
        (text, f"wrong in {rng.getrandbits(30):,} bytes, first at {rng.getrandbits(30):,}") for text in variants[::20]
    ]
    return add_run(
        kernel, {text: rng.uniform(100, 900) for n, text in enumerate(variants) if n % 20}, failures=failures
    )
