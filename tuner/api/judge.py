"""Judging an edit: is the kernel still right, and is it really faster?"""

import os
from contextlib import ExitStack
from dataclasses import replace

from tuner.api import choose
from tuner.device.group import GpuAddress
from tuner.device.replies import Failure
from tuner.doors.program.capture_folder import is_capture
from tuner.doors.program.settings import Knobs, program_settings
from tuner.doors.template.old_version import held_to, old_version
from tuner.doors.template.template import Template
from tuner.errors import BadInput, TunerError
from tuner.measure.listener import Listener
from tuner.measure.testbed import Testbed, open_testbed
from tuner.measure.workers import open_workers
from tuner.model.command_line import command_line, problem_option
from tuner.model.kernel import Kernel
from tuner.model.space import Variant
from tuner.search.budget import choose_budget, for_a_program
from tuner.search.judging import Bout, Judged, Side, hold_bout, verdict_of, verdict_on
from tuner.search.request import Measuring, Request, SearchOptions
from tuner.select.named import check_variant_names, named_variant, variants_on
from tuner.select.target import for_installed_nvrtc
from tuner.workspace import PathLike, Workspace

_JOBS = 4  # Each side is compiled as it is, and with counters.


def judge(
    kernel: PathLike,
    *,
    against: PathLike = "HEAD",
    variant: str | None = None,
    tune: bool = False,
    budget: str | int | None = None,
    profile: bool = True,
    workspace: PathLike = ".",
    device: int | None = None,
    size: choose.Size = None,
    problem: choose.Problems = (),
    warm_cache: bool = False,
    run: str | None = None,
    build: str | None = None,
    knobs: Knobs = (),
    rules: choose.Texts = (),
    tolerance: float | None = None,
    compare: choose.Texts = (),
    timeout: float | None = None,
    fresh: bool = False,
    listener: Listener | None = None,
) -> Judged:
    """Holds the working tree's kernel against a git revision, a folder or a capture. `wrong` is no exception.

    With `run`, `kernel` is a part of the name of a kernel that this command launches.
    """
    place = Workspace.at(workspace)
    listener = listener or Listener()
    against = os.fspath(against)
    if not tune and (
        given := next((o for o, v in {"budget": budget, "knob": knobs, "rule": rules}.items() if v), None)
    ):
        raise BadInput(f"--{given} goes with --tune.")
    allowance = choose_budget("normal", None if budget is None else str(budget))
    search = SearchOptions(allowance, None, budget is not None)
    options = {"build": build, "knob": knobs, "rule": rules, "tolerance": tolerance, "compare": compare}
    if settings := program_settings([kernel], run, options | {"timeout": timeout}, apply=False):
        from tuner.api.judge_tuning import SideTuner
        from tuner.doors.program.judging.job import judge_program

        of_a_template = {"variant": variant, "size": size, "problem": problem}
        if given := next((option for option, value in of_a_template.items() if value), None):
            raise BadInput(f"--{given} is for a template. A program is judged at the sizes of its run.")
        if tune and is_capture(against):
            raise BadInput("--tune cannot go with a capture, which has no sources to tune.")
        choose.require_driver("judging needs a GPU")
        search = search if budget else replace(search, budget=for_a_program(allowance))
        tuner = SideTuner(settings, search, device or 0, place, listener) if tune else None
        return judge_program(settings, against, place, device or 0, profile, fresh, listener, tuner)
    if fresh or is_capture(against):
        raise BadInput(f"{'--fresh' if fresh else 'A capture'} goes with --run, which gives the program to judge.")
    if tune and variant:
        raise BadInput("--tune chooses each side's variant, so it cannot go with --variant.")
    edited = _template(kernel, place)
    choose.require_driver("judging needs a GPU")
    with ExitStack() as stack:
        workers = stack.enter_context(open_workers([GpuAddress(device or 0)], None if tune else _JOBS, listener.note))
        workers.start()  # While the old side is read.
        old = stack.enter_context(old_version(edited, against))
        new, warnings = held_to(old, edited)
        before = for_installed_nvrtc(old.kernel)
        for side in (new, before):
            check_variant_names(side, [variant or "default"])
        sizes = choose.one_problem(new, size, problem)
        opening = open_testbed(new.workload(), sizes, place, listener=listener, warm_cache=warm_cache, started=workers)
        with opening as testbed:
            spelt = {"against": against, "variant": variant, "tune": tune, "budget": budget, "warm-cache": warm_cache}
            command = command_line("judge", new, options=problem_option(new, testbed.problem) | spelt)
            testbeds = replace(testbed, workload=before.workload()), testbed
            sides = [Side(one, _tuned(one, search, command) if tune else _named(one, variant)) for one in testbeds]
            try:
                bout = hold_bout(sides[0], sides[1], Bout(testbed.problem.label(new.dimensions), 1), command, profile)
                judged = verdict_of([bout], new.name, old.label, testbed.gpu.name, warnings)
            except Failure as failure:
                judged = verdict_on(failure, new.name, old.label, warnings)
    return replace(judged, before_variant=str(sides[0].variant), after_variant=str(sides[1].variant))


def _template(reference: PathLike, workspace: Workspace) -> Kernel:
    kernel = choose.kernel_with_source(reference, workspace)
    if not isinstance(kernel.cases, Template):
        raise BadInput(
            f"{kernel.name} is no template, so it has no working tree. Name a template's folder, or give a "
            "program with --build and --run."
        )
    return for_installed_nvrtc(kernel)


def _named(testbed: Testbed, name: str | None) -> Variant:
    """Knobs that do not fit the GPU are left to the checks, since the edit may be to blame."""
    return named_variant(testbed.kernel, name or "default", lambda: variants_on(testbed, "best")["best"])


def _tuned(testbed: Testbed, search: SearchOptions, command: str) -> Variant:
    """If none works, the default, whose checks then say what is wrong."""
    from tuner.search.run import TuningRun

    kernel = testbed.kernel
    measuring = Measuring(testbed.warm_cache, energy=False, profile=False, baselines=False)
    try:
        return TuningRun.start(testbed, Request(kernel, kernel.admitted, search, measuring), command).finish().variant
    except BadInput:
        raise
    except TunerError as error:
        testbed.listener.note(f"A side keeps its default knobs, since its search failed: {error}")
        return kernel.default
    finally:
        testbed.session.close()  # Its cases are this side's.
