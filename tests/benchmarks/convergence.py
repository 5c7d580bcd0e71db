"""What ending a converged search saves and loses, replayed with the variants of `--effort normal`. It needs no GPU.

python tests/benchmarks/convergence.py [CACHE...]

It takes the spaces of search.py: each CACHE, and the made-up ones.
"""

import statistics
import sys
from concurrent.futures import ProcessPoolExecutor

from search import caches, made_up

from tuner.search.budget import EFFORTS, Budget
from tuner.search.candidates import Candidates
from tuner.search.ledger import Search
from tuner.search.plan import run_search

SEEDS = 10


def cell(space, trials, until_converged):
    """The mean share of the optimum's speed, and the mean number of variants tried."""
    optimum, shares, tried = min(trial.time_ns for trial in trials.values()), [], []
    for seed in range(SEEDS):
        candidates, budget = Candidates(space, list(trials)), Budget(EFFORTS["normal"].variants)
        search = Search(lambda variants: ((one, trials[one]) for one in variants), budget, candidates.size)
        run_search(search, candidates, [space.complete({})], None, seed, until_converged=until_converged)
        shares.append(optimum / min(trial.time_ns for trial in search.trials.values()))
        tried.append(search.charged)
    return f"{statistics.fmean(shares):.3f} in {statistics.fmean(tried):.0f}"


if __name__ == "__main__":
    print("| space | the whole budget | until converged |")
    with ProcessPoolExecutor(2) as pool:
        for name, space, trials, _ in [*(caches(sys.argv[1:]) if sys.argv[1:] else ()), *made_up()]:
            runs = [pool.submit(cell, space, trials, until_converged) for until_converged in (False, True)]
            print(f"| {name} |", " | ".join(run.result() for run in runs), "|", flush=True)
