"""The best known variant, and where that knowledge comes from."""

from tuner.api import choose
from tuner.spec.catalog import DEFAULT_KERNEL
from tuner.store.knowledge import Knowledge
from tuner.store.objective import TIME, objective_named
from tuner.store.results import Best
from tuner.workspace import PathLike, Workspace


def best(
    kernel: PathLike = DEFAULT_KERNEL,
    *,
    workspace: PathLike = ".",
    arch: str | None = None,
    gpu: str | None = None,
    size: choose.Size = None,
    problem: choose.Problems = (),
    require: choose.Texts = (),
    constant_time: bool = False,
    warm_cache: bool = False,
    objective: str = "time",
) -> Best:
    """For an architecture, a GPU by name, or else the GPU at hand. Of the problems tuned, the nearest answers."""
    place = Workspace.at(workspace)
    loaded, wanted = choose.nearest(choose.with_results(kernel, place, require, constant_time), size, problem)
    with Knowledge(loaded, place, warm_cache) as knowledge:
        goal = objective_named(objective)
        return knowledge.best(choose.target(knowledge, arch, gpu, or_newer=True), wanted, goal)


def best_everywhere(
    kernel: PathLike = DEFAULT_KERNEL,
    *,
    workspace: PathLike = ".",
    require: choose.Texts = (),
    constant_time: bool = False,
) -> list[Best]:
    """One for each GPU and problem that has been tuned."""
    place, found = Workspace.at(workspace), list[Best]()
    for loaded in choose.with_results(kernel, place, require, constant_time).at_each_problem():
        with Knowledge(loaded, place) as knowledge:
            tuned = {(one.target, one.problem): None for one in knowledge.results if any(TIME.leaders(one))}
            found += [knowledge.best(target, problem) for target, problem in tuned]
    return found
