"""The main job: sweep, check, store, profile, and write the report and the header."""

import os
from itertools import product

from tuner.api import choose, extras
from tuner.api.advice import advice
from tuner.api.fleet import Devices, fleet, parse_devices
from tuner.api.lab import Testbed, open_testbed, require_driver
from tuner.api.outcome import Tuned, TuneResult, conclude
from tuner.api.replay import replay_one
from tuner.api.request import Request, narrowed_space
from tuner.device.interface import current_backend
from tuner.errors import BadInput, TunerError
from tuner.spec.catalog import DEFAULT_KERNEL
from tuner.spec.space import Variant
from tuner.spec.workload import Workload
from tuner.store.knowledge import Results
from tuner.sweep.budget import choose_budget
from tuner.sweep.candidates import Candidates
from tuner.sweep.energy import least_energy
from tuner.sweep.finals import hold_finals
from tuner.sweep.listener import Listener
from tuner.sweep.plan import run_search
from tuner.sweep.scheduler import TrialScheduler
from tuner.sweep.search import Search, fastest_first
from tuner.workspace import PathLike, Workspace


def tune(
    *kernels: PathLike,
    workspace: PathLike = ".",
    device: Devices = None,
    scheduler: str | None = None,
    size: choose.Size = None,
    problem: choose.Texts = (),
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
    by_energy = choose.by_energy(objective)
    if by_energy and not energy:
        raise BadInput("--objective energy cannot go with --no-energy.")
    wanted = {
        "survey": budget is None and not strategy,
        "energy": energy,
        "profile": profile,
        "baselines": baselines and scheduler is None,  # This machine's CPU is not the GPU's host.
    }
    beside = frozenset(name for name in wanted if wanted[name])
    if strategy is not None:
        from tuner.sweep.bridge import check_strategy

        check_strategy(strategy)
    options: dict[str, object] = {"set": choose.as_list(settings), "max-shared": max_shared, "budget": budget}
    options |= {"effort": effort != "normal" and effort, "strategy": strategy, "seed": seed or None}
    options |= {
        "objective": by_energy and objective,
        "no-history": not history,
        "warm-cache": warm_cache,
        "replay": replay if isinstance(replay, str) else None,
    }
    work = []
    for kernel in (choose.kernel(name, require, constant_time, place) for name in kernels or [DEFAULT_KERNEL]):
        space = narrowed_space(kernel, choose.as_list(settings), max_shared)
        request = Request(
            kernel, space, allowance, strategy, seed, history, fresh, warm_cache, by_energy, beside, options
        )
        problems, workload = choose.problems(kernel, size, problem), None if kernel.imported_as else Workload(kernel)
        if kernel.imported_as and not replay and (scheduler is not None or current_backend().driver_present()):
            raise BadInput(f"{kernel.name} is imported results, with no source to measure. Add --replay GPU.")
        for given in problems:
            if workload:
                workload.work(kernel.problem(given))
            label = kernel.problem(given).label(kernel.dimensions)
            work.append((request, given, "-" + label.replace("=", "").replace(",", "-") if len(problems) > 1 else ""))

    indices = parse_devices(("all" if scheduler is not None else 0) if device is None else device)
    if _must_replay(replay, device, scheduler, listener):
        gpu = replay if isinstance(replay, str) else None
        replays = (replay_one(request, given, gpu, place, suffix, listener) for request, given, suffix in work)
        return TuneResult(True, tuple(replays))
    tuned = []
    with fleet(indices, scheduler, listener) as groups:
        for (model, places), (request, given, suffix) in product(groups.items(), work):
            with open_testbed(request.kernel, given, place, places, jobs, seed, listener, warm_cache) as testbed:
                tuned.append(_tune_one(testbed, request, suffix + model))
    return TuneResult(False, tuple(tuned))


def _must_replay(replay: str | bool | None, device: Devices, scheduler: str | None, listener: Listener) -> bool:
    if replay is True or isinstance(replay, str):
        if device is not None or scheduler is not None:
            raise BadInput("--replay uses no GPU, so it cannot go with --device or --scheduler.")
        return True
    if scheduler is not None or current_backend().driver_present():
        return False
    if replay is False:
        require_driver("--no-replay forbids using recorded results")
    if device is not None:
        require_driver(f"--device {device} asks for a real GPU")
    if os.environ.get("SLURM_JOB_ID"):
        require_driver("a batch job (SLURM_JOB_ID is set) never replays; ask for a GPU, as with --gres=gpu:1")
    listener.note("No NVIDIA driver found: replaying recorded results. Nothing is measured on this machine.")
    return True


def _tune_one(testbed: Testbed, request: Request, suffix: str) -> Tuned:
    if request.by_energy and (reason := testbed.session.why_no_energy()):
        raise TunerError(f"Cannot rank by energy: {reason}. Use --objective time.")
    seeds = request.seeds(advice(request, testbed.workspace, testbed.target, testbed.problem))
    results = testbed.prepare(seeds)
    command = request.command(testbed.problem)
    incumbent = next((v for v, trial in results.leaders() if trial.place == 1 and v in request.space), None)
    with testbed.run(results, "tune", command, request.search, request.whole_space) as scheduler:
        try:
            _sweep(testbed, request, results, scheduler, seeds)
            measured = scheduler.measured
            winner = testbed.gpus.on_any_lead(lambda: _decide(testbed, request, results, scheduler, incumbent))
        except KeyboardInterrupt:
            for variant in [v for v in fastest_first(scheduler.known) if v in request.space][:1]:
                testbed.listener.note(
                    f"Best so far: {results.setup.describe(scheduler.known[variant].time_ns)}, {variant}"
                )
            testbed.listener.note("Finished trials are kept. The same command carries on from them.")
            raise
    extras.explain(testbed, request, results, scheduler, winner)
    testbed.listener.step("Writing the report and the header")
    return conclude(
        results, winner, scheduler.known[winner], testbed.workspace, suffix, command, measured, request.by_energy
    )


def _decide(
    testbed: Testbed, request: Request, results: Results, scheduler: TrialScheduler, incumbent: Variant | None
) -> Variant:
    scheduler.listener.step("Finals: checking the leaders again and timing them in turns")
    finals = hold_finals(scheduler, request.space, incumbent)
    extras.compile_ahead(testbed, request, results, scheduler, next(iter(finals)))
    extras.measure_finalists(request, results, scheduler, finals)
    eligible = [variant for variant in finals if variant in request.space and scheduler.known[variant].ok]
    if not eligible:
        raise TunerError("Every finalist failed when it was launched back to back. Run this again for others.")
    return least_energy(scheduler, request.space, eligible) if request.by_energy else eligible[0]


def _sweep(
    testbed: Testbed, request: Request, results: Results, scheduler: TrialScheduler, seeds: list[Variant]
) -> None:
    earlier = {} if request.fresh else results.standings()
    scheduler.known |= {variant: trial for variant, trial in earlier.items() if trial.settled}
    runs = testbed.database.runs(results.id)
    if not request.fresh and any(run.search == request.search and run.status == "done" for run in runs):
        again = [variant for variant, trial in earlier.items() if not trial.settled and variant in request.space]
        retries = f" and {len(again)} trials that may go better now" if again else ""
        testbed.listener.note(
            f"This search has been done, so only the finals{retries} are repeated. --fresh starts over."
        )
        scheduler.measure_all(again)
    else:
        testbed.listener.step(f"Searching {request.space.size} variants")
        begun = {run.id for run in runs if run.search == request.search}
        resumed = [variant for variant, trial in earlier.items() if trial.run in begun]
        candidates = Candidates(request.space, fits=scheduler.fits)
        search = Search(
            scheduler.measure,
            request.budget,
            candidates.size,
            testbed.pool.jobs,
            testbed.listener.progress,
            results.setup.describe,
        )
        run_search(search, candidates, [*resumed, *seeds], request.strategy, request.seed)
        extras.survey(request, scheduler)
    scheduler.check_drift()
