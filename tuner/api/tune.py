"""The main job: sweep, check, store, profile, and write the report and the header."""

import os
from dataclasses import replace
from itertools import islice

from tuner.api import choose, extras
from tuner.api.lab import Lab, open_lab, require_driver
from tuner.api.outcome import Tuned, TuneResult, conclude
from tuner.api.replay import replay_one
from tuner.api.request import Request, narrowed_space
from tuner.device.interface import current_backend
from tuner.errors import BadInput, TunerError
from tuner.spec.catalog import DEFAULT_KERNEL
from tuner.spec.space import Variant
from tuner.spec.workload import Workload
from tuner.store.knowledge import Knowledge, Results
from tuner.sweep.budget import choose_budget
from tuner.sweep.energy import least_energy
from tuner.sweep.finals import hold_finals
from tuner.sweep.listener import Listener
from tuner.sweep.meter import Meter
from tuner.sweep.search import Search, fastest_first
from tuner.workspace import PathLike, Workspace

_ADVISERS = 3
_LEADERS_EACH = 3
_MOST_RANKED = 5000


def tune(
    *kernels: PathLike,
    workspace: PathLike = ".",
    device: int | None = None,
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
        "baselines": baselines,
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
    for kernel in (choose.kernel(name, require, constant_time) for name in kernels or [DEFAULT_KERNEL]):
        space = narrowed_space(kernel, choose.as_list(settings), max_shared)
        request = Request(
            kernel, space, allowance, strategy, seed, history, fresh, warm_cache, by_energy, beside, options
        )
        problems, workload = choose.problems(kernel, size, problem), Workload(kernel)
        for given in problems:
            workload.work(kernel.problem(given))
            label = kernel.problem(given).label(kernel.dimensions)
            work.append((request, given, "-" + label.replace("=", "").replace(",", "-") if len(problems) > 1 else ""))

    replayed = _must_replay(replay, device, listener)
    tuned = []
    for request, given, suffix in work:
        if replayed:
            gpu = replay if isinstance(replay, str) else None
            tuned.append(replay_one(request, given, gpu, place, suffix, listener))
        else:
            with open_lab(request.kernel, given, place, device, jobs, seed, listener, warm_cache) as lab:
                tuned.append(_tune_one(lab, request, suffix))
    return TuneResult(replayed, tuple(tuned))


def _must_replay(replay: str | bool | None, device: int | None, listener: Listener) -> bool:
    if replay is True or isinstance(replay, str):
        if device is not None:
            raise BadInput("--replay uses no GPU, so it cannot go with --device.")
        return True
    if current_backend().driver_present():
        return False
    if replay is False:
        require_driver("--no-replay forbids using recorded results")
    if device is not None:
        require_driver(f"--device {device} asks for a real GPU")
    if os.environ.get("SLURM_JOB_ID"):
        require_driver("a batch job (SLURM_JOB_ID is set) never replays; ask for a GPU, as with --gres=gpu:1")
    listener.note("No NVIDIA driver found: replaying recorded results. Nothing is measured on this machine.")
    return True


def _advice(lab: Lab, request: Request) -> list[Variant]:
    """The leaders of the most relevant earlier results, of this kernel or else its relatives, that fit this GPU."""
    advice: list[list[Variant]] = []
    for name in (lab.kernel.name, *lab.kernel.relatives) if request.history else ():
        with Knowledge(replace(lab.kernel, name=name), lab.workspace, lab.warm_cache) as knowledge:
            for _, results in knowledge.by_relevance(lab.target, lab.problem)[: _ADVISERS - len(advice)]:
                ranked = islice(results.leaders(lab.gpu.arch), _MOST_RANKED)
                leaders = [variant for variant, _ in ranked if variant in request.space]
                advice += filter(None, [leaders[:_LEADERS_EACH] + lab.kernel.first_with_each_tag(leaders)])
        if len(advice) == _ADVISERS:
            break
    return [variant for leaders in advice for variant in leaders]


def _tune_one(lab: Lab, request: Request, suffix: str) -> Tuned:
    if request.by_energy and (reason := lab.session.why_no_energy()):
        raise TunerError(f"Cannot rank by energy: {reason}. Use --objective time.")
    seeds = request.seeds(_advice(lab, request))
    results = lab.prepare(seeds)
    command = request.command(lab.problem)
    incumbent = next((v for v, trial in results.leaders() if trial.place == 1 and v in request.space), None)
    with lab.run(results, "tune", command, request.search, request.whole_space) as meter:
        try:
            _sweep(lab, request, results, meter, seeds)
            measured = meter.measured
            lab.listener.step("Finals: checking the leaders again and timing them in turns")
            finals = hold_finals(meter, request.space, incumbent)
            extras.measure_finalists(request, results, meter, finals)
            eligible = [variant for variant in finals if variant in request.space and meter.known[variant].ok]
            if not eligible:
                raise TunerError("Every finalist failed when it was launched back to back. Run this again for others.")
            winner = least_energy(meter, request.space, eligible) if request.by_energy else eligible[0]
        except KeyboardInterrupt:
            for variant in [v for v in fastest_first(meter.known) if v in request.space][:1]:
                lab.listener.note(f"Best so far: {results.setup.describe(meter.known[variant].time_ns)}, {variant}")
            lab.listener.note("Finished trials are kept. The same command carries on from them.")
            raise
    extras.explain(lab, request, results, meter, winner)
    lab.listener.step("Writing the report and the header")
    return conclude(results, winner, meter.known[winner], lab.workspace, suffix, command, measured, request.by_energy)


def _sweep(lab: Lab, request: Request, results: Results, meter: Meter, seeds: list[Variant]) -> None:
    earlier = {} if request.fresh else results.standings()
    meter.known |= {variant: trial for variant, trial in earlier.items() if trial.settled}
    runs = lab.database.runs(results.id)
    if not request.fresh and any(run.search == request.search and run.status == "done" for run in runs):
        again = [variant for variant, trial in earlier.items() if not trial.settled and variant in request.space]
        retries = f" and {len(again)} trials that may go better now" if again else ""
        lab.listener.note(f"This search has been done, so only the finals{retries} are repeated. --fresh starts over.")
        meter.measure_all(again)
    else:
        from tuner.sweep.plan import conduct  # Kernel Tuner takes a while to load.

        lab.listener.step(f"Searching {request.space.count:,} variants")
        search = Search(meter.measure, request.budget, request.space.count, results.setup, lab.listener)
        conduct(search, request.space, seeds, request.strategy, request.seed)
        extras.survey(request, meter)
    meter.check_drift()
