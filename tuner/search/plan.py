"""The order of a search: seeds, a climb from the best of them, and a model's choices."""

import random
from collections.abc import Collection, Generator, Mapping, Sequence

from tuner.model.space import Variant
from tuner.search import small_budget
from tuner.search.budget import Budget
from tuner.search.candidates import Candidates
from tuner.search.ledger import Search
from tuner.store.records import Trial

_COMPILED_END = 0.3  # Of the budget, so that some is left for a climb from the best of them.
_TRIED_UNGUIDED = 48  # So few are tried whole in less time than a model takes to load and learn.


def run_search(
    search: Search,
    candidates: Candidates,
    seeds: Sequence[Variant],
    strategy: str | None,
    seed: int,
    compiled: Sequence[Variant] = (),
    until_converged: bool = False,
    foreign: Collection[Variant] = (),
) -> None:
    """`foreign` are the seeds that have led only on other GPUs.

    Kernel Tuner and SciPy take a while to load, so each is imported only for a search that needs it.
    """
    rng, seeds = random.Random(seed), [variant for variant in dict.fromkeys(seeds) if variant in candidates]
    is_small = small_budget.is_small(search, candidates)
    search.evaluate(small_budget.with_one_foreign(seeds, foreign) if is_small else seeds)
    if compiled:  # In no order, since the slow ones of another problem may be the fast ones here.
        search.evaluate((one for one in rng.sample(compiled, len(compiled)) if one in candidates), _COMPILED_END)
    if strategy is not None:
        from tuner.search.strategy import follow_strategy

        follow_strategy(strategy, search, candidates, rng)
        return
    if candidates.size > min(_TRIED_UNGUIDED, search.variants_left() + len(search.trials)) and search.has_left():
        from tuner.search.bayesian import BayesianSearch

        BayesianSearch(search, candidates, rng, foreign).run(until_converged)
    if (
        candidates.size - len(search.trials) <= search.variants_left()
        and candidates.space.counted
        and search.has_left()
    ):
        search.evaluate(candidates.everything())


def replay_search(
    candidates: Candidates,
    trials: Mapping[Variant, Trial],
    budget: Budget,
    seeds: Sequence[Variant],
    strategy: str | None,
    seed: int,
    foreign: Collection[Variant] = (),
) -> dict[Variant, Trial]:
    """The `trials` that a search asks for."""

    def look_up(variants: Sequence[Variant]) -> Generator[tuple[Variant, Trial]]:
        yield from ((variant, trials[variant]) for variant in variants)

    search = Search(look_up, budget, candidates.size)
    run_search(search, candidates, seeds, strategy, seed, foreign=foreign)
    return search.trials
