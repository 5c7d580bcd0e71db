"""Where a search starts, besides the presets: the leaders of earlier results."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from tuner.model.problem import Problem
from tuner.model.space import Variant
from tuner.search.request import Neighbours, Request
from tuner.select.known import KnownResults
from tuner.select.leaders import leaders
from tuner.store.results import Results, Target
from tuner.workspace import Workspace

_MOST_SOURCES = 3  # Results to start from. More would spend a small budget on other GPUs' winners.
_LEADERS_EACH = 3  # The runners-up are often the winner on another GPU.
_MOST_RANKED = 5000  # Each is parsed, and an imported search may have 100,000.
_LATER_SHARE = 1 / 4  # Of the first problem's seconds. With their finals, three more then cost no more than the first.


class Start(NamedTuple):
    seeds: list[Variant]  # In the order in which they are tried.
    foreign: frozenset[Variant]  # The seeds that have only their lead on another GPU to speak for them.


def start_for(request: Request, workspace: Workspace, target: Target, problem: Problem, own_gpu: bool = True) -> Start:
    earlier = _earlier_leaders(request, workspace, target, problem, own_gpu)
    near = request.neighbours.leaders if request.neighbours else ()
    leading = [variant for _, own in earlier for variant in own]
    trusted = [*near, *request.seeds(()), *(variant for gpu, own in earlier if gpu == target.gpu for variant in own)]
    return Start(request.seeds([*near, *leading]), frozenset(leading).difference(trusted))


def _earlier_leaders(
    request: Request, workspace: Workspace, target: Target, problem: Problem, own_gpu: bool
) -> list[tuple[str, list[Variant]]]:
    """With their GPU, from the most relevant results, of this kernel or else its relatives, that fit the target."""
    kernel, found = request.kernel, list[tuple[str, list[Variant]]]()
    for name in (kernel.name, *kernel.relatives) if request.search.history else ():
        with KnownResults(replace(kernel, name=name), workspace, request.measuring.warm_cache) as known:
            relevant = [r for _, r in known.by_relevance(target, problem) if own_gpu or r.setup.gpu != target.gpu]
            for results in relevant[: _MOST_SOURCES - len(found)]:
                if own := _leaders(request, _ranked(request, results, target)):
                    found.append((results.setup.gpu, own))
        if len(found) == _MOST_SOURCES:
            break
    return found


def after_neighbours(request: Request, neighbours: Sequence[Results]) -> Request:
    """For a problem whose `neighbours`, the nearest first, were tuned by the same job. A named budget stays whole."""
    if not neighbours:
        return request
    rankings = [_ranked(request, results, results.target) for results in neighbours[:_MOST_SOURCES]]
    best = tuple(variant for ranking in rankings for variant in _leaders(request, ranking))
    if request.search.is_given:
        return replace(request, neighbours=Neighbours(best))
    budget = request.search.budget
    shorter = replace(budget, seconds=budget.seconds and budget.seconds * _LATER_SHARE)
    compiled = tuple(dict.fromkeys(variant for ranking in rankings for variant in ranking))
    return replace(request, search=replace(request.search, budget=shorter), neighbours=Neighbours(best, compiled))


def _ranked(request: Request, results: Results, target: Target) -> list[Variant]:
    ranked = islice(leaders(results, arch=target.arch), _MOST_RANKED)
    return [variant for variant, _ in ranked if variant in request.space]


def _leaders(request: Request, ranked: Sequence[Variant]) -> list[Variant]:
    return [*ranked[:_LEADERS_EACH], *request.kernel.first_of_each_kind(ranked)]
