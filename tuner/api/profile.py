"""Nsight Compute over chosen variants, side by side."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from tuner.api import choose
from tuner.api.lab import Lab, open_lab, require_driver
from tuner.errors import BadInput, TunerError
from tuner.jit.program import Binary, labelled_program
from tuner.nsight import ncu
from tuner.nsight.failure import NsightError
from tuner.nsight.metrics import Counters
from tuner.nsight.target import Job
from tuner.spec.space import Variant
from tuner.store.knowledge import Knowledge, Results
from tuner.store.records import Profile
from tuner.sweep.listener import Listener
from tuner.workspace import PathLike, Workspace, write_file

MOST_VARIANTS = 64


@dataclass(frozen=True)
class Profiled:
    profiles: tuple[Counters, ...]
    variants: dict[str, str]  # By name.
    baseline: str  # Names, like `fastest`, which goes by times taken outside the profiler.
    fastest: str
    report: Path


def profile(
    kernel: PathLike,
    *variants: str,
    top: int | None = None,
    baseline: str | None = None,
    metrics: choose.Texts = (),
    workspace: PathLike = ".",
    device: int | None = None,
    size: choose.Size = None,
    problem: choose.Texts = (),
    jobs: int | None = None,
    seed: int = 0,
    listener: Listener | None = None,
) -> Profiled:
    """Checks each variant, then profiles them in one ncu run. With none and no `top`, the best and the presets."""
    place = Workspace.at(workspace)
    loaded = choose.kernel_with_source(kernel, place)
    given = choose.one_problem(loaded, size, problem)
    choose.validate(loaded, [*variants, *filter(None, [baseline])])
    extra = ncu.metric_names(choose.as_list(metrics))
    if top is not None and not 1 <= top <= MOST_VARIANTS:
        raise BadInput(f"--top goes from 1 to {MOST_VARIANTS}, not {top}.")
    require_driver("profiling needs a GPU")
    ncu.require_ncu()
    with open_lab(loaded, given, place, device, jobs, seed, listener or Listener()) as lab:
        chosen = _leaders(lab, top) if top else {}
        chosen |= lab.choose(variants) if variants or not top else {}
        chosen |= lab.choose(baseline) if baseline and baseline not in chosen else {}
        distinct = list(dict.fromkeys(chosen.values()))
        results = lab.prepare(distinct)
        compiling = compile_labelled(lab, distinct)
        options = choose.problem_option(loaded, lab.problem) | {"top": top, "baseline": baseline, "metrics": extra}
        command = choose.command_line("profile", loaded, variants, options)
        with lab.run(results, "profile", command) as meter:
            for variant, trial in meter.measure_all(distinct).items():
                if not trial.ok:
                    raise TunerError(f"{variant} cannot be profiled ({trial.status}): {trial.reason}")
            found = collect_counters(lab, results, meter.run, compiling, extra)
    counters = tuple(Counters.of(name, found[variant].metrics) for name, variant in chosen.items())
    for name in extra:
        if not any(f"{metric}.".startswith(f"{name}.") for one in found.values() for metric in one.metrics):
            lab.listener.note(f"ncu has no value for {name} on this GPU. `ncu --query-metrics` lists those it has.")
    fastest = min(chosen, key=lambda name: meter.known[chosen[name]].time_ns)
    names = {name: str(variant) for name, variant in chosen.items()}
    return Profiled(counters, names, baseline or next(iter(chosen)), fastest, place.profile(loaded.name, meter.run))


def _leaders(lab: Lab, count: int) -> dict[str, Variant]:
    with Knowledge(lab.kernel, lab.workspace) as knowledge:
        for _, results in knowledge.by_relevance(lab.target, lab.problem):
            if ranked := [variant for variant, _ in islice(results.leaders(lab.gpu.arch), count)]:
                return {f"top {place}" if place > 1 else "best": variant for place, variant in enumerate(ranked, 1)}
    raise BadInput(
        f"--top needs results of {lab.kernel.name}. Run `tuner tune {lab.kernel.reference}`, or name variants."
    )


def compile_labelled(lab: Lab, variants: Iterable[Variant]) -> dict[Variant, Future[Binary]]:
    return {v: lab.pool.submit(labelled_program(lab.kernel, v, lab.gpu.arch.name, ncu.label_of(v))) for v in variants}


def collect_counters(
    lab: Lab, results: Results, run: int, variants: Mapping[Variant, Future[Binary]], extra: Sequence[str] = ()
) -> dict[Variant, Profile]:
    """Runs ncu and stores what it found. Whatever goes wrong with that is an NsightError."""
    lab.listener.step(f"Profiling {len(variants)} variants with Nsight Compute")
    (session := lab.session).close()  # The profiled process needs the memory.
    report = lab.workspace.profile(lab.kernel.name, run)
    try:
        entrants = tuple((variant, future.result()) for variant, future in variants.items())
        job = Job(lab.backend.device, session.index, lab.kernel, lab.problem, lab.seed, lab.checks(), entrants)
        metrics, content = session.host.run(ncu.profile, job, extra)
        write_file(report, content)
    except NsightError:
        raise
    except (TunerError, OSError) as error:
        raise NsightError(f"No Nsight Compute counters: {error}") from error
    place = report.relative_to(lab.workspace.root).as_posix()
    profiles = {variant: Profile(str(variant), metrics[variant], place, run) for variant in variants}
    lab.database.add(results.id, profiles.values())
    return profiles
