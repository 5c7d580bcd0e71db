"""The main job: sweep, check, store, profile, and write the report and the header."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

from tuner.api import choose
from tuner.api.fleet import Devices, fleet, parse_devices
from tuner.api.outcome import Task, Tuned, TuneResult, conclude
from tuner.api.replay import replay_one
from tuner.device.group import GpuAddress
from tuner.device.interface import current_backend
from tuner.errors import BadInput
from tuner.spec.catalog import DEFAULT_KERNEL
from tuner.spec.kernel import Kernel
from tuner.spec.problem import Problem
from tuner.spec.script_workload import ScriptWorkload
from tuner.spec.space import Space
from tuner.spec.tunable import Tunable
from tuner.store.database import Database
from tuner.store.findings import Findings
from tuner.store.objective import ENERGY, TIME, objective_named
from tuner.sweep.budget import choose_budget
from tuner.sweep.listener import Listener
from tuner.sweep.request import Request, narrowed_space
from tuner.sweep.run import TuningRun
from tuner.sweep.testbed import open_testbed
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
    objective: str = "time",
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
) -> TuneResult:
    """Tunes each kernel at each problem. The keywords are the options of `tuner tune`; `settings` is --set.

    `replay` is a recorded GPU's name, True for any, False for never, or None for "only with no driver".
    """
    place, listener = Workspace.at(workspace), listener or Listener()
    allowance = choose_budget(effort, None if budget is None else str(budget))
    goal = objective_named(objective)
    if goal is ENERGY and not energy:
        raise BadInput("--objective energy cannot go with --no-energy.")
    if strategy is not None:
        from tuner.sweep.bridge import check_strategy

        check_strategy(strategy)
    options: dict[str, object] = {"set": choose.as_list(settings), "max-shared": max_shared, "budget": budget}
    options |= {"effort": effort != "normal" and effort, "strategy": strategy, "seed": seed or None}
    options |= {
        "objective": goal is not TIME and objective,
        "no-history": not history,
        "warm-cache": warm_cache,
        "sanitize": sanitize,
        "replay": replay if isinstance(replay, str) else None,
    }
    tasks = list[Task]()
    find = choose.with_results if replay else choose.tunable
    for kernel in (find(name, place, require, constant_time) for name in kernels or [DEFAULT_KERNEL]):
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
            objective=goal,
            energy=energy,
            profile=profile,
            sanitize=sanitize,
            baselines=baselines and scheduler is None,  # With a scheduler, this machine's CPU is not the GPU's host.
        )
        narrowed = partial(narrowed_space, kernel, choose.as_list(settings), max_shared)
        tasks += _tasks(request, choose.problems(kernel, size, problem), options, narrowed)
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
        return TuneResult(True, tuple(replay_one(task, gpu, place, listener) for task in tasks))
    with fleet(indices, scheduler, listener) as groups:
        work = [
            (replace(task, suffix=task.suffix + model), gpus) for (model, gpus), task in product(groups.items(), tasks)
        ]
        return TuneResult(False, _tune_all(work, place, jobs, listener))


def _tune_all(
    work: list[tuple[Task, list[GpuAddress]]], workspace: Workspace, jobs: int | None, listener: Listener
) -> tuple[Tuned, ...]:
    """A winner that proves wrong at a later problem loses its header, and its own problem gets new finals."""
    waiting, tuned, measured = list(range(len(work))), dict[int, Tuned](), Counter[int]()
    while waiting:
        task, gpus = work[index := waiting.pop(0)]
        try:
            done = _tune_one(task, gpus, workspace, jobs, listener)
        finally:
            kernel = task.request.kernel
            for earlier in _barred(
                kernel, {i: one for i, one in tuned.items() if work[i][0].request.kernel is kernel}, workspace
            ):
                again, its_gpus = work[earlier]
                again.header(workspace).unlink(missing_ok=True)
                work[earlier] = replace(again, request=replace(again.request, fresh=False)), its_gpus
                waiting.append(earlier)
                del tuned[earlier]
        measured[index] += done.measured
        tuned[index] = replace(done, measured=measured[index])
    return tuple(tuned[index] for index in sorted(tuned))


def _barred(kernel: Tunable, tuned: Mapping[int, Tuned], workspace: Workspace) -> list[int]:
    if not tuned:
        return []
    with Database(workspace.database) as database:
        findings = Findings(kernel, database)
        return [
            index for index, one in tuned.items() if any(findings.faults(kernel.space.parse(v)) for v in one.shipped)
        ]


def _tasks(
    request: Request,
    problems: Sequence[dict[str, int]],
    options: dict[str, object],
    narrowed: Callable[[Problem], Space],
) -> list[Task]:
    kernel, tasks = request.kernel, []
    workload = ScriptWorkload(kernel) if isinstance(kernel, Kernel) else None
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


def _tune_one(
    task: Task, gpus: Sequence[GpuAddress], workspace: Workspace, jobs: int | None, listener: Listener
) -> Tuned:
    request = task.request
    assert isinstance(request.kernel, Kernel)
    workload = ScriptWorkload(request.kernel)
    with open_testbed(workload, task.given, workspace, gpus, jobs, request.seed, listener, request.warm_cache) as bed:
        command = task.command(bed.problem)
        winner = TuningRun.start(bed, request, command).finish()
        listener.step("Writing the report and the header")
        return conclude(task, winner, workspace, command)
