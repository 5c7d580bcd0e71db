"""Where a search starts, besides the presets: the leaders of earlier results."""

from dataclasses import replace
from itertools import islice

from tuner.spec.problem import Problem
from tuner.spec.space import Variant
from tuner.store.knowledge import Knowledge
from tuner.store.objective import TIME
from tuner.store.results import Target
from tuner.sweep.request import Request
from tuner.workspace import Workspace

_ADVISERS = 3  # Results to start from. More would spend a small budget on other GPUs' winners.
_LEADERS_EACH = 3  # The runners-up are often the winner on another GPU.
_MOST_RANKED = 5000  # Each is parsed, and an imported search may have 100,000.


def advice(
    request: Request, workspace: Workspace, target: Target, problem: Problem, own_gpu: bool = True
) -> list[Variant]:
    """From the most relevant results, of this kernel or else its relatives, that fit the target."""
    kernel, found = request.kernel, list[list[Variant]]()
    for name in (kernel.name, *kernel.relatives) if request.history else ():
        with Knowledge(replace(kernel, name=name), workspace, request.warm_cache) as knowledge:
            relevant = [r for _, r in knowledge.by_relevance(target, problem) if own_gpu or r.setup.gpu != target.gpu]
            for results in relevant[: _ADVISERS - len(found)]:
                ranked = islice(TIME.leaders(results, target.arch), _MOST_RANKED)
                leaders = [variant for variant, _ in ranked if variant in request.space]
                found += filter(None, [leaders[:_LEADERS_EACH] + kernel.first_of_each_kind(leaders)])
        if len(found) == _ADVISERS:
            break
    return [variant for leaders in found for variant in leaders]
