"""The best known variant, and where its figures come from."""

from dataclasses import replace

from tuner.api import choose
from tuner.doors.template.catalog import DEFAULT_KERNEL
from tuner.measure.listener import Listener
from tuner.model.kernel import Kernel
from tuner.model.tunable import Tunable
from tuner.select.best import Best
from tuner.select.checked import CheckedResults, Checking
from tuner.select.query import VariantQuery
from tuner.select.target import for_installed_nvrtc, target_for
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
    objective: str | None = None,
    max_variants: int | None = None,
    allow_timing_leaks: bool = False,
    unchecked: bool = False,
    listener: Listener | None = None,
) -> Best:
    """For an architecture, a GPU by name, or else the GPU at hand. Of the problems tuned, the nearest answers.

    With no problem, it is what a header runs at the default one, and its `selection` has all that a header holds.
    """
    place = Workspace.at(workspace)
    named = choose.admitting(choose.with_results(kernel, place), require, constant_time, allow_timing_leaks)
    loaded, wanted = choose.nearest(named, size, problem)
    query = VariantQuery("best", wanted, objective, not choose.one_problem(loaded, size, problem), max_variants)
    with _checked(loaded, place, unchecked, listener, warm_cache) as known:
        target = target_for(known, arch, gpu, or_newer=True)
        found = query.best(known, target)
    return replace(found, passed_over=query.passed_over(known.kernel, place, target, warm_cache))


def best_everywhere(
    kernel: PathLike = DEFAULT_KERNEL,
    *,
    workspace: PathLike = ".",
    require: choose.Texts = (),
    constant_time: bool = False,
    objective: str | None = None,
    allow_timing_leaks: bool = False,
    unchecked: bool = False,
    listener: Listener | None = None,
) -> list[Best]:
    """One for each GPU and problem that has been tuned."""
    place, found = Workspace.at(workspace), list[Best]()
    for loaded in choose.with_results(kernel, place).at_each_problem():
        with _checked(
            choose.admitting(loaded, require, constant_time, allow_timing_leaks), place, unchecked, listener
        ) as known:
            found += [known.best(target, problem, objective) for target, problem in known.tuned(objective)]
    return found


def _checked(
    kernel: Tunable, workspace: Workspace, unchecked: bool, listener: Listener | None, warm_cache: bool = False
) -> CheckedResults:
    """A script that gave tune_kernel no answer asked for an unchecked winner, and has been told which it is."""
    waived = unchecked or (isinstance(kernel, Kernel) and kernel.unchecked)
    checking = Checking(waived=waived, listener=listener)
    return CheckedResults(for_installed_nvrtc(kernel), workspace, warm_cache, checking)
