"""The best known variant, and where that knowledge comes from."""

from tuner.api import choose
from tuner.spec.catalog import DEFAULT_KERNEL
from tuner.store.knowledge import Best, Knowledge
from tuner.workspace import PathLike, Workspace


def best(
    kernel: PathLike = DEFAULT_KERNEL,
    *,
    workspace: PathLike = ".",
    arch: str | None = None,
    gpu: str | None = None,
    size: choose.Size = None,
    problem: choose.Texts = (),
    require: choose.Texts = (),
    constant_time: bool = False,
    warm_cache: bool = False,
    objective: str = "time",
) -> Best:
    """For an architecture, a GPU by name, or else the GPU at hand. Of the problems tuned, the nearest answers."""
    place = Workspace.at(workspace)
    loaded = choose.kernel(kernel, require, constant_time, place)
    wanted = loaded.problem(choose.one_problem(loaded, size, problem))
    with Knowledge(loaded, place, warm_cache) as knowledge:
        rank = knowledge.thriftiest if choose.by_energy(objective) else knowledge.best
        return rank(choose.target(knowledge, arch, gpu, or_newer=True), wanted)


def best_everywhere(
    kernel: PathLike = DEFAULT_KERNEL,
    *,
    workspace: PathLike = ".",
    require: choose.Texts = (),
    constant_time: bool = False,
) -> list[Best]:
    """One for each GPU and problem that has been tuned."""
    place = Workspace.at(workspace)
    with Knowledge(choose.kernel(kernel, require, constant_time, place), place) as knowledge:
        tuned = {(results.target, results.problem): None for results in knowledge.results if any(results.leaders())}
        return [knowledge.best(target, problem) for target, problem in tuned]
