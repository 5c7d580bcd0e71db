"""Timing chosen variants side by side."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from tuner.api import choose
from tuner.api.lab import Lab, open_lab, require_driver
from tuner.spec.catalog import load_kernel
from tuner.store.records import Stage
from tuner.sweep.baselines import Baselines
from tuner.sweep.finals import compare
from tuner.sweep.listener import Listener
from tuner.sweep.ranking import award_places
from tuner.workspace import PathLike, Workspace


@dataclass(frozen=True)
class Benched:
    name: str
    variant: str
    problem: str
    throughput: float | None  # None for a variant that failed; `reason` says how.
    unit: str
    time_ns: float | None
    tied: bool  # For first place.
    reason: str
    on: Literal["gpu", "cpu"] = "gpu"


def bench(
    kernel: PathLike,
    *variants: str,
    workspace: PathLike = ".",
    device: int | None = None,
    size: choose.Size = None,
    problem: choose.Texts = (),
    warm_cache: bool = False,
    jobs: int | None = None,
    seed: int = 0,
    listener: Listener | None = None,
) -> list[Benched]:
    """Checks each variant, then times them interleaved, at each problem. With none, the best and the presets.

    The template's CPU baselines follow each problem's variants.
    """
    loaded, place = load_kernel(os.fspath(kernel)), Workspace.at(workspace)
    problems = choose.problems(loaded, size, problem)
    choose.validate(loaded, variants)
    require_driver("timing needs a GPU")
    baselines, rows = Baselines(loaded), list[Benched]()
    for given in problems:
        with open_lab(loaded, given, place, device, jobs, seed, listener or Listener(), warm_cache) as lab:
            rows += _bench_one(lab, variants)
        rows += _bench_cpu(lab, baselines, rows[-1])
    return rows


def _bench_cpu(lab: Lab, baselines: Baselines, like: Benched) -> Iterator[Benched]:
    for cpu in baselines.time(lab.problem, lab.seed):
        note = "" if cpu.problem == lab.problem else f"timed at {cpu.problem.label(lab.kernel.dimensions)}"
        yield Benched(cpu.name, "", like.problem, cpu.throughput, like.unit, cpu.time_ns, False, note, "cpu")


def _bench_one(lab: Lab, variants: Sequence[str]) -> Iterator[Benched]:
    chosen = lab.choose(variants)
    distinct = list(dict.fromkeys(chosen.values()))
    results = lab.prepare(distinct)
    options = choose.problem_option(lab.kernel, lab.problem) | {"warm-cache": lab.warm_cache}
    with lab.run(results, "bench", choose.command_line("bench", lab.kernel, variants, options)) as meter:
        lab.listener.step("Checking and timing")
        timed = compare(meter, lambda: [variant for variant in distinct if variant not in meter.known], Stage.BENCH)
        meter.record(timed)
    tied = {variant for variant, trial in award_places(timed, None).items() if trial.tied}
    for name, variant in chosen.items():
        trial, setup = meter.known[variant], results.setup
        throughput, time_ns = (setup.throughput(trial.time_ns), trial.time_ns) if trial.ok else (None, None)
        yield Benched(name, str(variant), results.label, throughput, setup.unit, time_ns, variant in tied, trial.reason)
