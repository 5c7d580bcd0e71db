"""Nsight Compute over chosen variants, side by side."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tuner.api import choose
from tuner.api.lab import Lab, open_lab, require_driver
from tuner.errors import TunerError
from tuner.jit.program import labelled_program
from tuner.nsight import ncu
from tuner.nsight.metrics import Counters
from tuner.nsight.output import NsightError
from tuner.nsight.target import Job
from tuner.spec.catalog import load_kernel
from tuner.spec.space import Variant
from tuner.store.knowledge import Results
from tuner.store.records import Profile
from tuner.sweep.listener import Listener
from tuner.workspace import PathLike, Workspace


@dataclass(frozen=True)
class Profiled:
    profiles: tuple[Counters, ...]
    variants: dict[str, str]  # By name.
    report: Path


def profile(
    kernel: PathLike,
    *variants: str,
    workspace: PathLike = ".",
    device: int | None = None,
    size: choose.Size = None,
    problem: choose.Texts = (),
    jobs: int | None = None,
    seed: int = 0,
    listener: Listener | None = None,
) -> Profiled:
    """Checks each variant, then profiles them in one ncu run. With none, the best and the presets."""
    loaded, place = load_kernel(os.fspath(kernel)), Workspace.at(workspace)
    given = choose.one_problem(loaded, size, problem)
    choose.validate(loaded, variants)
    require_driver("profiling needs a GPU")
    ncu.require_ncu()
    with open_lab(loaded, given, place, device, jobs, seed, listener or Listener()) as lab:
        chosen = lab.choose(variants)
        distinct = list(dict.fromkeys(chosen.values()))
        results = lab.prepare(distinct)
        command = choose.command_line("profile", loaded, variants, choose.problem_option(loaded, lab.problem))
        with lab.run(results, "profile", command) as meter:
            for variant, trial in meter.measure_all(distinct).items():
                if not trial.ok:
                    raise TunerError(f"{variant} cannot be profiled ({trial.status}): {trial.reason}")
            found = collect_counters(lab, results, meter.run, distinct)
    counters = tuple(Counters.of(name, found[variant].metrics) for name, variant in chosen.items())
    return Profiled(counters, {name: str(v) for name, v in chosen.items()}, place.profile(loaded.name, meter.run))


def collect_counters(lab: Lab, results: Results, run: int, variants: Sequence[Variant]) -> dict[Variant, Profile]:
    """Runs ncu and stores what it found. Whatever goes wrong with that is an NsightError."""
    program, arch = ncu.require_ncu(), lab.gpu.arch.name
    lab.listener.step(f"Profiling {len(variants)} variants with Nsight Compute")
    compiling = [lab.pool.submit(labelled_program(lab.kernel, v, arch, ncu.label_of(v))) for v in variants]
    lab.session.close()  # The profiled process needs the memory.
    report = lab.workspace.profile(lab.kernel.name, run)
    try:
        entrants = tuple((variant, future.result()) for variant, future in zip(variants, compiling, strict=True))
        job = Job(lab.backend.device, lab.device, lab.kernel, lab.problem, lab.seed, lab.checks(), entrants)
        metrics = ncu.profile(program, job, report)
    except NsightError:
        raise
    except (TunerError, OSError) as error:
        raise NsightError(f"No Nsight Compute counters: {error}") from error
    place = report.relative_to(lab.workspace.root).as_posix()
    profiles = {variant: Profile(str(variant), metrics[variant], place, run) for variant in variants}
    lab.database.add_profiles(results.id, profiles.values())
    return profiles
