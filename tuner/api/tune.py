"""The main job: sweep, check, store, profile, and write the report and the header."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tuner.api import choose
from tuner.api.tune_outputs import SeriesOutputs, TuneResult
from tuner.device.group import GpuAddress
from tuner.device.interface import current_backend
from tuner.doors.program.settings import Knobs, program_settings
from tuner.doors.template.catalog import DEFAULT_KERNEL
from tuner.errors import BadInput
from tuner.measure.fleet import Devices, fleet, parse_devices
from tuner.measure.listener import Listener
from tuner.model.command_line import command_line
from tuner.model.kernel import Kernel
from tuner.model.problem_lists import ProblemList
from tuner.model.tunable import Tunable
from tuner.search.budget import choose_budget, for_a_program
from tuner.search.request import Measuring, Request, SearchOptions, names_only_leaking_variants, narrowed_space
from tuner.search.series import Series, tasks_at
from tuner.select.leaders import check_objective
from tuner.select.objective import ENERGY, TIME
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
    run: str | None = None,
    build: str | None = None,
    knobs: Knobs = (),
    rules: choose.Texts = (),
    tolerance: float | None = None,
    compare: choose.Texts = (),
    timeout: float | None = None,
    apply: bool = False,
) -> TuneResult:
    """Tunes each kernel at each problem. The keywords are the options of `tuner tune`; `settings` is --set.

    `replay` is a recorded GPU's name, True for any, False for never, or None for "only with no driver". `problems` is
    a file, or a list with a dict for each problem. With `run`, the kernel is one that this command launches.
    """
    place = Workspace.at(workspace)
    listener = listener or Listener()
    allowance = choose_budget(effort, None if budget is None else str(budget))
    search = SearchOptions(allowance, strategy, budget is not None or strategy is not None, seed, history, fresh)
    # With a scheduler, this machine's CPU is not the GPU's host.
    measuring = Measuring(warm_cache, energy, profile, baselines and scheduler is None, sanitize)
    _check_options(search, measuring, objective, bool(replay))
    check_cap(max_variants)
    settings = choose.as_list(settings)
    options: dict[str, object] = {
        "set": settings,
        "max-shared": max_shared,
        "budget": budget,
        "effort": effort != "normal" and effort,
        "strategy": strategy,
        "seed": seed or None,
        "objective": objective,
        "no-history": not history,
        "warm-cache": warm_cache,
        "sanitize": sanitize,
        "replay": replay if isinstance(replay, str) else None,
    }
    of_a_program = {"build": build, "knob": knobs, "rule": rules, "tolerance": tolerance, "compare": compare}
    program = program_settings(kernels, run, {**of_a_program, "timeout": timeout}, apply)
    if program:
        from tuner.api.tune_program import ProgramOptions, tune_program

        of_a_template = _problem_options(size, problem, problems, typical) | {
            **{"set": settings, "max-shared": max_shared, "max-variants": max_variants, "scheduler": scheduler},
            **{"require": choose.as_list(require), "constant-time": constant_time, "replay": replay},
            "objective": objective not in (None, TIME.name),
        }
        if given := next((option for option, value in of_a_template.items() if value), None):
            raise BadInput(f"--{given} is for a template, and cannot go with a program's --run.")
        search = search if budget else replace(search, budget=for_a_program(allowance))
        return tune_program(program, ProgramOptions(search, measuring, options, device, jobs, apply), place, listener)
    whole_job = _problem_options(size, problem, problems, typical) | {"max-variants": max_variants} | options
    find = choose.with_results if replay else choose.tunable
    planned = list[tuple[Series, str]]()
    for name in kernels or [DEFAULT_KERNEL]:
        kernel = choose.admitting(find(name, place), require, constant_time, allow_timing_leaks)
        _check_kernel(kernel, bool(replay), scheduler)
        kernel = kernel.allowing_timing_leaks(names_only_leaking_variants(kernel, settings))
        request = Request(kernel, kernel.admitted, search, measuring, objective)
        asked = choose.all_problems(kernel, size, problem, problems, typical)
        tasks = tasks_at(asked, request, options, partial(narrowed_space, kernel, settings, max_shared))
        planned.append((Series(tasks, max_variants, place, listener), command_line("tune", kernel, options=whole_job)))

    indices = parse_devices(("all" if scheduler is not None else 0) if device is None else device)
    if _must_replay(replay, device, scheduler, listener):
        if sanitize:
            raise BadInput("--sanitize runs the winner on a GPU, and a replay uses none.")
        return _replay(planned, replay if isinstance(replay, str) else None)
    with fleet(indices, scheduler, listener) as groups:
        outputs = _measure(planned, groups, jobs)
    return _result(False, outputs)


def _check_options(search: SearchOptions, measuring: Measuring, objective: str | None, is_replay: bool) -> None:
    if not is_replay:  # Results that are replayed may have objectives of their own.
        check_objective(objective)
    if objective == ENERGY.name and not measuring.energy:
        raise BadInput("--objective energy cannot go with --no-energy.")
    if search.strategy is not None:
        from tuner.search.kernel_tuner import check_strategy

        check_strategy(search.strategy)


def _check_kernel(kernel: Tunable, is_replay: bool, scheduler: str | None) -> None:
    if isinstance(kernel, Kernel):
        if kernel.program:
            raise BadInput(f"{kernel.name} is tuned inside its program. Give --build, --run and the knobs again.")
        if kernel.is_stored:
            raise BadInput(
                f"{kernel.name} is tuned by the program that calls it. Run that again, or use `tuner bench`."
            )
    elif not is_replay and (scheduler is not None or current_backend().driver_present()):
        raise BadInput(f"{kernel.name} is imported results, with no source to measure. Add --replay GPU.")


def _replay(planned: Sequence[tuple[Series, str]], gpu: str | None) -> TuneResult:
    outputs = [SeriesOutputs(series, command) for series, command in planned]
    for one in outputs:
        one.series.replay(gpu, one)
    return _result(True, outputs)


def _measure(
    planned: Sequence[tuple[Series, str]], groups: dict[str, list[GpuAddress]], jobs: int | None
) -> list[SeriesOutputs]:
    """Each kernel on each model of GPU."""
    outputs = [SeriesOutputs(replace(series), command, model) for model in groups for series, command in planned]
    while current := next((one for one in outputs if not one.series.is_done), None):
        try:
            current.series.advance(groups[current.gpu_suffix], jobs, current)
        finally:  # What it found wrong is wrong at every problem and on every GPU.
            for one in outputs:
                if one.series.kernel is current.series.kernel:
                    one.drop_barred()
    return outputs


def _result(replayed: bool, outputs: Sequence[SeriesOutputs]) -> TuneResult:
    tuned = tuple(tuned for one in outputs for tuned in one.tuned)
    return TuneResult(replayed, tuned, tuple(filter(None, (one.write_selection() for one in outputs))))


def _problem_options(
    size: choose.Size, problem: choose.Problems, problems: ProblemList | None, typical: bool
) -> dict[str, object]:
    """As the command line spells them. A list that came from Python has no file to name."""
    file = os.fspath(problems) if isinstance(problems, str | os.PathLike) else None if problems is None else "FILE"
    return {"size": size, "problem": choose.problem_texts(problem), "problems": file, "typical": typical}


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
