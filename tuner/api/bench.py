"""Timing chosen variants side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from tuner.api import choose
from tuner.measure.baselines import time_cpu, time_libraries
from tuner.measure.listener import Listener
from tuner.measure.testbed import Testbed, open_testbed
from tuner.model.command_line import command_line, problem_option
from tuner.search.energy import USUAL, measure_energy
from tuner.select.named import check_variant_names, variants_on
from tuner.select.objective import TIME
from tuner.select.target import for_installed_nvrtc
from tuner.store.records import Baseline
from tuner.verify.rechecks import bench_variants
from tuner.workspace import PathLike, Workspace


@dataclass(frozen=True)
class Benched:
    """One variant or baseline, timed at one problem."""

    name: str
    variant: str  # Empty for a baseline.
    problem: str
    throughput: float | None  # None for a variant that failed; `reason` says how.
    unit: str
    time_ns: float | None
    tied: bool  # For first place.
    reason: str
    on: Literal["gpu", "cpu"] = "gpu"  # A GPU's time is the kernel's alone, so the two do not rank together.
    sustained: float | None = None
    watts: float | None = None
    per_watt: float | None = None
    timing: str | None = None  # On the GPU, the method behind `time_ns`: "events" or "graph".


def bench(
    kernel: PathLike,
    *variants: str,
    workspace: PathLike = ".",
    device: int | None = None,
    size: choose.Size = None,
    problem: choose.Problems = (),
    warm_cache: bool = False,
    energy: bool = False,
    baselines: bool = True,
    jobs: int | None = None,
    seed: int = 0,
    listener: Listener | None = None,
) -> list[Benched]:
    """Checks each variant, then times them interleaved, at each problem. With none, the best and the presets.

    The template's baselines follow each problem's variants.
    """
    place = Workspace.at(workspace)
    loaded = for_installed_nvrtc(choose.kernel_with_source(kernel, place))
    problems = choose.problems(loaded, size, problem)
    check_variant_names(loaded, variants)
    workloads = [choose.runnable(loaded, given).workload() for given in problems]
    choose.require_driver("timing needs a GPU")
    rows = list[Benched]()
    for workload, given in zip(workloads, problems, strict=True):
        with open_testbed(workload, given, place, device, jobs, seed, listener, warm_cache) as testbed:
            rows += _bench_one(testbed, variants, energy, baselines)
    return rows


def _bench_one(testbed: Testbed, variants: Sequence[str], energy: bool, baselines: bool) -> Iterator[Benched]:
    chosen = variants_on(testbed, variants)
    distinct = list(dict.fromkeys(chosen.values()))
    options = problem_option(testbed.kernel, testbed.problem) | {"warm-cache": testbed.warm_cache, "energy": energy}
    scheduler = testbed.start_run(distinct, "bench", command_line("bench", testbed.kernel, variants, options))
    with scheduler.log:
        testbed.listener.step("Checking and timing")
        timed = bench_variants(scheduler, distinct)
        held = measure_energy(scheduler, dict.fromkeys(timed, USUAL)) if energy else {}
    tied = {variant for variant, trial in TIME.award_places(timed, None).items() if trial.tied}
    setup, label = scheduler.log.results.setup, scheduler.log.results.label
    for name, variant in chosen.items():
        trial = scheduler.known[variant]
        throughput, time_ns = (setup.throughput(trial.time_ns), trial.time_ns) if trial.ok else (None, None)
        row = Benched(name, str(variant), label, throughput, setup.unit, time_ns, variant in tied, trial.reason)
        if one := held.get(variant):
            sustained = setup.throughput(one.time_ns)
            row = replace(row, sustained=sustained, watts=one.watts, per_watt=setup.per_watt(one), reason=one.reason)
        yield replace(row, timing=setup.timing.value)
    for baseline in (*time_libraries(testbed, scheduler.log), *time_cpu(testbed, scheduler.log)) if baselines else ():
        row = _baseline_row(baseline, label, setup.unit)
        yield replace(row, timing=setup.timing.value) if row.on == "gpu" else row


def _baseline_row(one: Baseline, label: str, unit: str) -> Benched:
    if one.library:
        return Benched(one.name, "", label, one.throughput, unit, one.time_ns, False, one.reason or one.library)
    sizes = [f"{one.cores} at once"] if one.cores > 1 else []
    if one.problem != label:
        sizes.append(f"timed at {one.problem}")
    per_watt = one.throughput / one.watts if one.throughput and one.watts else None
    row = Benched(one.name, "", label, one.throughput, unit, one.time_ns, False, one.reason or ", ".join(sizes), "cpu")
    return replace(row, watts=one.watts, per_watt=per_watt)
