"""How near the optimum a search comes, replayed on spaces whose every time is known. It needs no GPU.

python tests/benchmarks/search.py [--seeds 30] [--budget 200] [--made-up] [--strategies 'NAME...'] [CACHE...]

Each CACHE is a Kernel Tuner cache or a T4 file. Caches of one kernel are each other's history.
"""

import argparse
import json
import random
import statistics
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import kernel_tuner
import numpy as np
from constraint import FunctionConstraint
from landscapes import MODELS, landscape

import tuner
from tuner.api import choose
from tuner.model.status import Status
from tuner.search.budget import Budget
from tuner.search.candidates import Candidates
from tuner.search.plan import replay_search
from tuner.search.request import Request
from tuner.search.warm_start import start_for
from tuner.select.known import KnownResults
from tuner.store.records import Trial
from tuner.workspace import Workspace


def caches(files):
    """Each as a name, a space, its trials, and the variants that its history suggests."""
    with tempfile.TemporaryDirectory() as folder:
        place = Workspace.at(folder)
        for name in {one.kernel: None for one in tuner.import_files(*files, workspace=folder).results}:
            kernel = choose.tunable(name, place)
            request = Request(kernel, kernel.space)
            with KnownResults(kernel, place) as known:
                for results in known.results:
                    start = start_for(request, place, results.target, results.problem, own_gpu=False)
                    history = [variant for variant in start.seeds if variant in start.foreign]
                    yield f"{name}, {results.setup.gpu}", kernel.space, results.standings(), history


def made_up():
    for name in MODELS:
        (space, one), (_, other) = landscape(name, 0), landscape(name, 1)
        for number, (times, elsewhere) in enumerate([(one, other), (other, one)]):
            trials = {
                v: Trial("", Status.OK, samples_ns=(t,)) if t else Trial("", Status.CRASH) for v, t in times.items()
            }
            yield (
                f"made up: {name} {number}",
                space,
                trials,
                sorted(filter(elsewhere.get, elsewhere), key=elsewhere.get)[:3],
            )


def ours(space, trials, budget, seeds, history=(), strategy=None):
    """Each seed's best time."""
    starts = [*history, space.complete({})]
    search = partial(replay_search, Candidates(space, list(trials)), trials, Budget(budget), starts, strategy)
    return [min(trial.time_ns for trial in search(seed, history).values()) for seed in range(seeds)]


def stock(space, trials, budget, seeds, strategy):
    """One of Kernel Tuner's strategies, in its own simulation mode."""
    knobs, entries, found = {knob.name: list(knob.values) for knob in space.knobs}, {}, []
    for variant, trial in trials.items():
        values = {name: space.scope(variant)[name] for name in knobs}
        outcome = {"time": float(trial.time_ns) if trial.ok else "RuntimeFailedConfig"}
        entries[",".join(map(str, values.values()))] = values | outcome | {"compile_time": 0, "times": []}
    about = {"device_name": "", "kernel_name": "k", "problem_size": 1, "objective": "time", "tune_params": knobs}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        cache = Path(folder, "cache.json")
        cache.write_text(json.dumps(about | {"tune_params_keys": list(knobs), "cache": entries}))
        for seed in range(seeds):
            random.seed(seed)
            np.random.seed(seed)
            results, _ = kernel_tuner.tune_kernel(
                "k", "__global__ void k() {}", 1, [], knobs, cache=cache, simulation_mode=True, quiet=True,
                restrictions=FunctionConstraint(lambda *values: ",".join(map(str, values)) in entries),
                strategy=strategy, strategy_options={"max_fevals": budget},
            )  # fmt: skip
            found.append(min(one["time"] for one in results if isinstance(one.get("time"), float)))
    return found


def chance(space, trials, budget, seeds):
    times = [trial.time_ns for trial in trials.values()]
    return [min(random.Random(seed).sample(times, min(budget, len(times)))) for seed in range(seeds)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", metavar="CACHE")
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--budget", type=int, default=200)
    parser.add_argument("--made-up", action="store_true", help="add the spaces of landscapes.py")
    parser.add_argument("--strategies", type=str.split, default="hybrid_vndx")
    options = parser.parse_args()
    spaces = [*(caches(options.files) if options.files else ()), *(made_up() if options.made_up else ())]
    print("Mean share of the optimum's speed, and the worst seed's\n")
    names = [f"{who} {name}" for name in options.strategies for who in ("stock", "--strategy")]
    print("| space | variants | default | with history |", " | ".join(names), "| random |")
    with ProcessPoolExecutor() as pool:
        for name, space, trials, history in spaces:
            # First, since a trial stores its time when asked, and must not change while the pool pickles it.
            optimum = min(trial.time_ns for trial in trials.values())
            theirs = [partial(way, strategy=name) for name in options.strategies for way in (stock, ours)]
            ways = [ours, *([partial(ours, history=history)] if history else []), *theirs, chance]
            runs = [pool.submit(way, space, trials, options.budget, options.seeds) for way in ways]
            shares = [[optimum / time for time in run.result()] for run in runs]
            cells = [f"{statistics.fmean(own):.3f} ({min(own):.2f})" for own in shares]
            cells[1:1] = [] if history else [""]
            print(f"| {name} | {len(trials):,} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
