"""What `best`, `export`, `load` and `run` may hand out: only variants that passed the finalists' checks as they are."""

import math
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from tuner.device.interface import current_backend
from tuner.errors import BadInput, TunerError
from tuner.measure.listener import Listener
from tuner.model.command_line import command_line, problem_option
from tuner.model.kernel import Kernel
from tuner.model.problem import Problem
from tuner.model.requirements import Platform
from tuner.model.space import Variant
from tuner.model.status import Status
from tuner.model.tunable import Tunable
from tuner.select.best import Best
from tuner.select.known import KnownResults
from tuner.select.named import misfit
from tuner.store.records import Trial
from tuner.store.results import Target
from tuner.workspace import Workspace

_MOST_CHECKED = 4  # Each takes seconds, and if so many leaders fail, the fault is in code that they share.
_NO_GPU = "there is no GPU here to check it on"
_COMPILERS = 2  # For the variant, and for the code that checks it.


@dataclass(frozen=True)
class Checking:
    """What may be done about a variant that has not passed."""

    device: int | None = 0  # The GPU that checks it, if there is a driver. None forbids using any.
    waived: bool = False  # The user asked for it unchecked.
    takes_named: bool = False  # Where there is no GPU, naming a variant is asking for it unchecked.
    listener: Listener | None = None  # It hears that a check has begun, and why one waits.


STORED_ONLY = Checking(device=None)  # For a tuning job, which holds the GPU or is to use none.


class CheckedResults(KnownResults):
    """Answers with a variant that has passed, checks one on the GPU at hand, or refuses."""

    def __init__(
        self, kernel: Tunable, workspace: Workspace, warm_cache: bool = False, checking: Checking | None = None
    ) -> None:
        super().__init__(kernel, workspace, warm_cache)
        self._checking = checking or Checking()

    def about(self, variant: Variant, target: Target | None, problem: Problem) -> Best:
        obstacle = ""
        if not self.fault(variant) and not self.may_serve(super().about(variant, target, problem)):
            obstacle = self._check(variant, target, problem)
        if fault := self.fault(variant):
            raise BadInput(f"{self.kernel.name} as {variant} is wrong: {fault}. Name another variant.")
        best = super().about(variant, target, problem)
        if not (self.may_serve(best) or (self._checking.takes_named and obstacle == _NO_GPU)):
            raise self._refusal(best, obstacle or "its files changed while it was checked")
        return best

    def best(
        self,
        target: Target | None,
        problem: Problem,
        objective: str | None = None,
        admits: Callable[[Variant], bool] = lambda _: True,
        platform: Platform | None = None,
    ) -> Best:
        """A leader that fails its check is barred, and so the next one takes its place."""
        leader_among = partial(super().best, target, problem, objective, platform=platform)
        best = leader_among(admits)
        obstacle = ""
        for _ in range(_MOST_CHECKED):
            if self.may_serve(best) or obstacle:
                break
            obstacle = self._check(self.kernel.space.parse(best.variant), target, problem)
            best = leader_among(admits)
        if self.may_serve(best):
            return best
        with suppress(TunerError):
            return leader_among(lambda variant: admits(variant) and self.has_passed(variant))
        raise self._refusal(best, obstacle or f"the {_MOST_CHECKED} variants ahead of it have just failed them")

    def may_serve(self, best: Best) -> bool:
        """With no GPU, a built-in variant needs only to have been right in its recorded sweep."""
        if not best.risk or self._checking.waived:
            return True
        return best.source == "recorded" and not best.stale and not current_backend().driver_present()

    def _refusal(self, best: Best, obstacle: str) -> TunerError:
        can_tune = isinstance(self.kernel, Kernel) and self.kernel.files
        remedy = f"Run `tuner tune {self.kernel.reference}` on a GPU" if can_tune else "Tune it again from Python"
        if isinstance(self.kernel, Kernel) and self.kernel.program:
            remedy = "Tune it again in its program"
        return BadInput(
            f"{best.kernel} as {best.variant} is not known to be right: {best.risk}, and {obstacle}. "
            f"{remedy}, or give --unchecked to `best` or `export`."
        )

    def _check(self, variant: Variant, target: Target | None, problem: Problem) -> str:
        """Stores whether it passes. Returns why that could not be found out, if it could not."""
        kernel = self.kernel.as_run_near(problem) if isinstance(self.kernel, Kernel) else None
        if kernel is None or kernel.cases is None:
            return "the arrays to check it on are not kept"
        if self._checking.device is None or not current_backend().driver_present():
            return _NO_GPU
        if not _is_writable(self.workspace.database):  # A program may run from a read-only folder.
            self.workspace = _copy_of(self.workspace, Path(self._open.enter_context(TemporaryDirectory())))
        if self._checking.listener:
            self._checking.listener.note(
                f"Checking {variant}, which has not passed the finalists' checks as it is now."
            )
        is_built_in = any(results.recorded for results in self.results)  # Or a copy of one.
        for one in [kernel.only_at] if kernel.only_at else self._problems_to_check(variant, target, problem):
            trial = _run_checks(kernel, variant, one, self.workspace, self._checking, is_built_in)
            if not trial.ok:
                break
        self.read()
        if trial.ok or trial.status.is_fault:
            return ""
        return f"checking it here ended as {trial.status.replace('_', ' ')}: {trial.reason.rstrip('.')}"

    def _problems_to_check(self, variant: Variant, target: Target | None, asked: Problem) -> list[Problem]:
        """The nearest that was tuned, and the one that was asked for unless that is only the default."""
        kernel = self.kernel
        tried = (
            one
            for _, one in self.by_relevance(target, asked)
            if one.database.had_finals(one.id) or one.trial_of(variant)
        )
        tuned = next(filter(None, (kernel.adopt_problem(one.problem) for one in tried)), None)
        if tuned is None or kernel.refusal(variant, tuned):
            return [asked]
        if asked in (tuned, kernel.problem()):
            return [tuned]
        # The larger comes first. A pass counts at once, and must not stand in for a harder check that is cut short.
        return sorted([asked, tuned], key=lambda one: math.prod(one.values.values()), reverse=True)


def _is_writable(file: Path) -> bool:
    return os.access(next(path for path in (file, *file.absolute().parents) if path.exists()), os.W_OK)


def _copy_of(workspace: Workspace, folder: Path) -> Workspace:
    copy = Workspace(folder)
    if workspace.database.exists():
        copy.database.parent.mkdir()
        shutil.copyfile(workspace.database, copy.database)
    return copy


def _run_checks(
    kernel: Kernel, variant: Variant, problem: Problem, workspace: Workspace, checking: Checking, is_built_in: bool
) -> Trial:
    from tuner.measure.testbed import open_testbed
    from tuner.verify.awkward_sizes import scaled_to_the_gpu
    from tuner.verify.rechecks import time_together

    usual = kernel.problem().values
    given = {name: value for name, value in problem.items if value != usual[name]}  # The others shrink to fit.
    workload = kernel.workload()
    with open_testbed(workload, given, workspace, checking.device, _COMPILERS, listener=checking.listener) as testbed:
        scaled = scaled_to_the_gpu(workload, testbed.problem, variant, testbed.gpu) if is_built_in else testbed.problem
        if scaled != testbed.problem:
            testbed.listener.note(f"For a GPU of this size, the check is at {scaled.label(kernel.dimensions)}.")
            testbed = replace(testbed, problem=scaled)
        if reason := misfit(kernel, variant, testbed.gpu.arch, testbed.problem):
            return Trial(str(variant), Status.UNFIT, reason=reason)
        command = command_line("bench", kernel, [str(variant)], problem_option(kernel, testbed.problem))
        return time_together(testbed, [variant], command)[variant]
