"""Hill climbing in batches, which keeps a pool of compilers busy."""

from tuner.spec.expr import Value
from tuner.spec.space import Variant
from tuner.sweep.candidates import Candidates
from tuner.sweep.search import Search, fastest_first

_WORTHWHILE = 0.997  # A smaller gain is noise.


def climb(search: Search, candidates: Candidates, until: float) -> None:
    """Until no variant one knob away beats the leader, or that share of the budget is spent."""
    trials, expanded = search.trials, set[Variant]()
    while search.has_left(until) and (ranked := fastest_first(trials)) and ranked[0] not in expanded:
        expanded.add(origin := ranked[0])
        search.evaluate(neighbours := candidates.neighbours(origin), until)
        limit = _WORTHWHILE * trials[origin].time_ns
        gains = {v: trials[v] for v in neighbours if v in trials and trials[v].time_ns < limit}
        search.evaluate(_combinations(candidates, origin, fastest_first(gains)), until)


def _combinations(candidates: Candidates, origin: Variant, better: list[Variant]) -> list[Variant]:
    """Gains often add up: the best two changes together, the best three, and so on."""
    changes: dict[str, Value] = {}
    combined = []
    for variant in better:
        merged = dict(set(variant.items) - set(origin.items)) | changes
        candidate = candidates.space.complete(origin.values | merged)
        if candidate in candidates:
            changes = merged
            combined.append(candidate)
    return combined
