"""How near the optimum a search comes, replayed on spaces whose every time is known. It needs no GPU.

python tests/benchmarks/search.py [--seeds 30] [--budget 200] [--made-up] [CACHE...]

Each CACHE is a Kernel Tuner cache or a T4 file. Caches of one kernel are each other's history.
"""

import argparse
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from landscapes import MODELS, landscape

import tuner
from tuner.api import choose
from tuner.api.advice import advice
from tuner.api.request import Request
from tuner.spec.status import Status
from tuner.store.knowledge import Knowledge
from tuner.store.records import Trial
from tuner.sweep.budget import Budget
from tuner.sweep.plan import replay_search
from tuner.sweep.terrain import Terrain
from tuner.workspace import Workspace

RIVALS = ("genetic_algorithm", "random_sample")


def caches(files):
    """Each as a name, a space, its trials, and the variants that its history suggests."""
    with tempfile.TemporaryDirectory() as folder:
        place = Workspace.at(folder)
        for name in {one.kernel: None for one in tuner.import_files(*files, workspace=folder).results}:
            kernel = choose.kernel(name, imported_into=place)
            request = Request(kernel, kernel.space, Budget(), None, 0, True, False, False, False, frozenset(), {})
            with Knowledge(kernel, place) as knowledge:
                for results in knowledge.results:
                    history = advice(request, place, results.target, results.problem, own_gpu=False)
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


def shares(space, trials, budget, seeds, history, strategy):
    terrain, optimum = Terrain(space, list(trials)), min(trial.time_ns for trial in trials.values())
    search = partial(replay_search, terrain, trials, Budget(budget), [*history, space.complete({})], strategy)
    return [optimum / min(trial.time_ns for trial in search(seed).values()) for seed in range(seeds)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", metavar="CACHE")
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--budget", type=int, default=200)
    parser.add_argument("--made-up", action="store_true", help="add the spaces of landscapes.py")
    options = parser.parse_args()
    spaces = [*(caches(options.files) if options.files else ()), *(made_up() if options.made_up else ())]
    print("Mean share of the optimum's speed, and the worst seed's\n")
    print("| space | variants | default | with history |", " | ".join(RIVALS), "|")
    with ProcessPoolExecutor() as pool:
        for name, space, trials, history in spaces:
            ways = [([], None), (history, None), *(([], rival) for rival in RIVALS)]
            runs = [pool.submit(shares, space, trials, options.budget, options.seeds, *way) for way in ways]
            cells = [f"{statistics.fmean(run.result()):.3f} ({min(run.result()):.2f})" for run in runs]
            print(f"| {name} | {len(trials):,} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
