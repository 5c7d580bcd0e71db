"""The main job: sweep, check, store, profile, and write the report and the header."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

from tuner.api import choose
from tuner.api.fleet import Devices, fleet, parse_devices
from tuner.api.outcome import Task, TuneResult
from tuner.api.replay import replay as replay_series
from tuner.api.series import Series
from tuner.device.interface import current_backend
from tuner.doors.template.catalog import DEFAULT_KERNEL
from tuner.errors import BadInput
from tuner.measure.listener import Listener
from tuner.model.command_line import command_line
from tuner.model.kernel import Kernel
from tuner.model.problem import Problem
from tuner.model.problem_lists import ProblemList
from tuner.model.space import Space
from tuner.search.budget import choose_budget
from tuner.search.request import Request, names_only_leaking_variants, narrowed_space
from tuner.select.leaders import check_objective
from tuner.select.objective import ENERGY
from tuner.select.query import check_cap
from tuner.workspace import PathLike, Workspace


def tune(
    *kernels: PathLike,
    workspace: PathLike = ".",
    device: Devices = None,
    scheduler: str | None = None,
    size: choose.Size = None,
    problem: choose.Problems = (),
    effort: str = "normal",
    budget: str | int | None = None,
    strategy: str | None = None,
    objective: str | None = None,
    settings: choose.Texts = (),
    max_shared: choose.Size = None,
    require: choose.Texts = (),
    constant_time: bool = False,
    history: bool = True,
    fresh: bool = False,
    warm_cache: bool = False,
    profile: bool = True,
    energy: bool = True,
    baselines: bool = True,
    sanitize: bool = False,
    replay: str | bool | None = None,
    jobs: int | None = None,
    seed: int = 0,
    listener: Listener | None = None,
    problems: ProblemList | None = None,
    typical: bool = False,
    max_variants: int | None = None,
    allow_timing_leaks: bool = False,
) -> TuneResult:
    """Tunes each kernel at each problem. The keywords are the options of `tuner tune`; `settings` is --set.

    `replay` is a recorded GPU's name, True for any, False for never, or None for "only with no driver". `problems` is
    a file, or a list with a dict for each problem.
    """
    place, listener = Workspace.at(workspace), listener or Listener()
    allowance = choose_budget(effort, None if budget is None else str(budget))
    if not replay:  # Results that are replayed may have objectives of their own.
        check_objective(objective)
    if objective == ENERGY.name and not energy:
        raise BadInput("--objective energy cannot go with --no-energy.")
    if strategy is not None:
        from tuner.search.kernel_tuner import check_strategy

        check_strategy(strategy)
    options: dict[str, object] = {"set": choose.as_list(settings), "max-shared": max_shared, "budget": budget}
    options |= {"effort": effort != "normal" and effort, "strategy": strategy, "seed": seed or None}
    options |= {
        "objective": objective,
        "no-history": not history,
        "warm-cache": warm_cache,
        "sanitize": sanitize,
        "replay": replay if isinstance(replay, str) else None,
    }
    series = list[Series]()
    check_cap(max_variants)
    find = choose.with_results if replay else choose.tunable
    for name in kernels or [DEFAULT_KERNEL]:
        kernel = find(name, place, require, constant_time)
        if isinstance(kernel, Kernel) and kernel.is_stored:
            raise BadInput(
                f"{kernel.name} is tuned by the program that calls it. Run that again, or use `tuner bench`."
            )
        may_leak = allow_timing_leaks or names_only_leaking_variants(kernel, choose.as_list(settings))
        kernel = kernel.allowing_timing_leaks(may_leak)
        request = Request(
            kernel,
            kernel.admitted,
            budget=allowance,
            strategy=strategy,
            own_search=budget is not None or strategy is not None,
            seed=seed,
            history=history,
            fresh=fresh,
            warm_cache=warm_cache,
            objective=objective,
            energy=energy,
            profile=profile,
            sanitize=sanitize,
            baselines=baselines and scheduler is None,  # With a scheduler, this machine's CPU is not the GPU's host.
        )
        narrowed = partial(narrowed_space, kernel, choose.as_list(settings), max_shared)
        tasks = _tasks(request, choose.all_problems(kernel, size, problem, problems, typical), options, narrowed)
        asked = _problem_options(size, problem, problems, typical) | {"max-variants": max_variants}
        command = command_line("tune", kernel, options=asked | options)
        series.append(Series(tasks, command, max_variants, place, listener))
        if (
            not isinstance(kernel, Kernel)
            and not replay
            and (scheduler is not None or current_backend().driver_present())
        ):
            raise BadInput(f"{kernel.name} is imported results, with no source to measure. Add --replay GPU.")

    indices = parse_devices(("all" if scheduler is not None else 0) if device is None else device)
    if _must_replay(replay, device, scheduler, listener):
        if sanitize:
            raise BadInput("--sanitize runs the winner on a GPU, and a replay uses none.")
        gpu = replay if isinstance(replay, str) else None
        for one in series:
            replay_series(one, gpu)
        return _result(True, series)
    with fleet(indices, scheduler, listener) as groups:
        series = [replace(one, suffix=model) for model, one in product(groups, series)]
        while current := next((one for one in series if not one.is_done), None):
            try:
                current.advance(groups[current.suffix], jobs)
            finally:  # What it found wrong is wrong at every problem and on every GPU.
                for one in (one for one in series if one.kernel is current.kernel and one.tuned):
                    one.drop_barred()
    return _result(False, series)


def _result(replayed: bool, series: Sequence[Series]) -> TuneResult:
    tuned = tuple(tuned for one in series for tuned in one.tuned)
    return TuneResult(replayed, tuned, tuple(selection for one in series for selection in one.conclude()))


def _problem_options(
    size: choose.Size, problem: choose.Problems, problems: ProblemList | None, typical: bool
) -> dict[str, object]:
    """As the command line spells them. A list that came from Python has no file to name."""
    file = os.fspath(problems) if isinstance(problems, str | os.PathLike) else None if problems is None else "FILE"
    return {"size": size, "problem": choose.problem_texts(problem), "problems": file, "typical": typical}


def _tasks(
    request: Request,
    problems: Sequence[dict[str, int]],
    options: dict[str, object],
    narrowed: Callable[[Problem], Space],
) -> list[Task]:
    kernel, tasks = request.kernel, []
    workload = kernel.workload() if isinstance(kernel, Kernel) else None
    for given in problems:
        if workload:  # A mistake in it is found before any GPU is opened.
            workload.work(kernel.problem(given))
        label = kernel.problem(given).label(kernel.dimensions).replace("=", "").replace(",", "-")
        own = replace(request, space=narrowed(kernel.problem(given)))
        tasks.append(Task(own, given, options, f"-{label}" if len(problems) > 1 else ""))
    return tasks


def _must_replay(replay: str | bool | None, device: Devices, scheduler: str | None, listener: Listener) -> bool:
    if replay is True or isinstance(replay, str):
        if device is not None or scheduler is not None:
            raise BadInput("--replay uses no GPU, so it cannot go with --device or --scheduler.")
        return True
    if scheduler is not None or current_backend().driver_present():
        return False
    if replay is False:
        choose.require_driver("--no-replay forbids using recorded results")
    if device is not None:
        choose.require_driver(f"--device {device} asks for a real GPU")
    if os.environ.get("SLURM_JOB_ID"):
        choose.require_driver("a batch job (SLURM_JOB_ID is set) never replays; ask for a GPU, as with --gres=gpu:1")
    listener.note("No NVIDIA driver found: replaying recorded results. Nothing is measured on this machine.")
    return True
