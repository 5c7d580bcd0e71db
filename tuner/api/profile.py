"""Profiles of chosen variants, side by side."""

import os
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from tuner.api import choose
from tuner.doors.program.settings import USUAL_TIMEOUT_S
from tuner.errors import BadInput, TunerError
from tuner.measure.listener import Listener
from tuner.measure.testbed import Testbed, open_testbed
from tuner.model.command_line import command_line, problem_option
from tuner.model.space import Variant
from tuner.profile.collecting import compile_ahead, count_possible_cures, try_counters
from tuner.profile.cures import diagnosed
from tuner.profile.metrics import Counters
from tuner.profile.nsight import ncu
from tuner.profile.without_counters import count_variants
from tuner.select.known import KnownResults
from tuner.select.leaders import leaders
from tuner.select.named import check_variant_names, variants_on
from tuner.select.ranking import tuned_for
from tuner.select.target import for_installed_nvrtc
from tuner.workspace import PathLike, Workspace

MOST_VARIANTS = 64  # One run of ncu must end within its time limit.


@dataclass(frozen=True)
class Profiled:
    """The profiles of several variants, from one run of ncu or from counting."""

    profiles: tuple[Counters, ...]
    variants: dict[str, str]  # By name.
    baseline: str  # Names, like `fastest`, which goes by times taken outside the profiler.
    fastest: str
    report: Path | None  # ncu's own. Counting leaves none.
    capture: Path | None = None  # The folder that `run` has made.


def profile(
    kernel: PathLike,
    *variants: str,
    top: int | None = None,
    baseline: str | None = None,
    metrics: choose.Texts = (),
    workspace: PathLike = ".",
    device: int | None = None,
    size: choose.Size = None,
    problem: choose.Problems = (),
    jobs: int | None = None,
    seed: int = 0,
    listener: Listener | None = None,
    counters: bool = True,
    run: str | None = None,
    build: str | None = None,
    launch: int | None = None,
    grid: str | None = None,
    stop: bool = False,
    timeout: float = USUAL_TIMEOUT_S,
) -> Profiled:
    """Checks each variant, then profiles them. With none and no `top`, the best and the presets.

    Without `counters`, or where ncu gives none, an instrumented copy of each counts its accesses. With `run`,
    `kernel` is a part of the name of a kernel in that program, which is captured first.
    """
    place = Workspace.at(workspace)
    extra = ncu.metric_names(choose.as_list(metrics))
    if extra and not counters:
        raise BadInput("--metrics asks ncu for counters, so it cannot go with --no-counters.")
    captured = None
    if run is None and (build or launch or grid or stop):
        raise BadInput("--build, --launch, --grid and --stop go with --run.")
    if run is not None:
        from tuner.api.capture import capture

        if variants or top or baseline or size or problem or (launch and grid):
            raise BadInput("With --run, one launch of the kernel is profiled as it is. --launch or --grid picks it.")
        (one,) = capture(
            os.fspath(kernel), run=run, build=build, launch=() if launch is None else launch, grid=grid or (),
            stop=stop, timeout=timeout, workspace=workspace, device=device, listener=listener,
        )  # fmt: skip
        kernel = captured = one.path
    loaded = for_installed_nvrtc(choose.kernel_with_source(kernel, place))
    given = choose.one_problem(loaded, size, problem)
    loaded = choose.runnable(loaded, given)
    workload = loaded.workload()
    check_variant_names(loaded, [*variants, *filter(None, [baseline])])
    if top is not None and not 1 <= top <= MOST_VARIANTS:
        raise BadInput(f"--top goes from 1 to {MOST_VARIANTS}, not {top}.")
    choose.require_driver("profiling needs a GPU")
    with open_testbed(workload, given, place, device, jobs, seed, listener) as testbed:
        chosen = _leaders(testbed, top) if top else {}
        chosen |= variants_on(testbed, variants) if variants or not top else {}
        chosen |= variants_on(testbed, baseline) if baseline and baseline not in chosen else {}
        distinct = list(dict.fromkeys(chosen.values()))
        options = problem_option(loaded, testbed.problem) | {"top": top, "baseline": baseline, "metrics": extra}
        command = command_line("profile", loaded, variants, options | {"no-counters": not counters})
        scheduler = testbed.start_run(distinct, "profile", command)
        with scheduler.log as log:
            compile_ahead(testbed, distinct, counters)
            for variant, trial in scheduler.measure_all(distinct).items():
                if not trial.ok:
                    raise TunerError(f"{variant} cannot be profiled ({trial.status}): {trial.reason}")
            own = {variant: scheduler.known[variant] for variant in distinct}
            by_ncu = try_counters(testbed, log, distinct, extra) if counters else {}
            found = by_ncu or count_variants(testbed, log, own)
            if idle := [variant for variant in distinct if variant not in found]:
                raise TunerError(f"{idle[0]} cannot be profiled: it launches nothing at this size.")
            trials = log.results.latest_trials | {str(variant): trial for variant, trial in own.items()}
            count_possible_cures(testbed, log, distinct, trials)
            known = log.results.profiles() | {str(variant): one for variant, one in found.items()}
    profiles = tuple(diagnosed(name, str(variant), known, trials) for name, variant in chosen.items())
    for name in extra:
        if not any(f"{metric}.".startswith(f"{name}.") for one in found.values() for metric in one.metrics):
            testbed.listener.note(f"ncu has no value for {name} on this GPU. `ncu --query-metrics` lists those it has.")
    fastest = min(chosen, key=lambda name: scheduler.known[chosen[name]].time_ns)
    names = {name: str(variant) for name, variant in chosen.items()}
    report = place.root / by_ncu[distinct[0]].report if by_ncu else None
    return Profiled(profiles, names, baseline or next(iter(chosen)), fastest, report, captured)


def _leaders(testbed: Testbed, count: int) -> dict[str, Variant]:
    with KnownResults(testbed.kernel, testbed.workspace) as known_results:
        for _, results in known_results.by_relevance(testbed.target, testbed.problem):
            if ranked := [
                variant for variant, _ in islice(leaders(results, tuned_for(results.scores), testbed.gpu.arch), count)
            ]:
                return {f"top {place}" if place > 1 else "best": variant for place, variant in enumerate(ranked, 1)}
    raise BadInput(
        f"--top needs results of {testbed.kernel.name}. Run `tuner tune {testbed.kernel.reference}`, or name variants."
    )
