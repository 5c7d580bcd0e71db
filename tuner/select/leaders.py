"""Who leads one setup's results, of the variants that today's kernel may run."""

from collections.abc import Iterable, Iterator
from itertools import chain

from tuner.compile.arch import Arch
from tuner.errors import unknown
from tuner.model.space import Variant
from tuner.model.tunable import Tunable
from tuner.select.objective import ENERGY, LUCK, TIME, AnyObjective, MetricObjective
from tuner.select.ranking import by_score, by_time, tuned_for
from tuner.store.database import Database
from tuner.store.findings import Findings
from tuner.store.records import Energy, Stage, Trial
from tuner.store.results import Results

Leader = tuple[Variant, Trial]


def objectives_of(results: Results) -> dict[str, AnyObjective]:
    """By the names that --objective takes. A rate, such as GFLOP/s, ranks as time does."""
    stored = {name: MetricObjective(name, higher) for name, higher in results.scores.higher_is_better.items()}
    return {results.setup.unit: TIME, ENERGY.name: ENERGY, **stored, TIME.name: TIME}


def objective_for(results: Results, name: str | None) -> AnyObjective | None:
    """With no name, the one that they were tuned for. None if they have no objective of that name."""
    if name is None:
        return tuned_for(results.scores)
    return objectives_of(results).get(name)


def check_objective(name: str | None, among: Iterable[Results] = ()) -> None:
    if name is not None and name not in (TIME.name, ENERGY.name):
        known = dict.fromkeys([TIME.name, ENERGY.name, *(one for results in among for one in objectives_of(results))])
        if name not in known:
            raise unknown("objective", name, known)


def leaders(results: Results, objective: AnyObjective = TIME, arch: Arch | None = None) -> Iterator[Leader]:
    """Best first: the variants that are admitted, are not barred, and can run on `arch` with the kernel's NVRTC."""
    if isinstance(objective, MetricObjective):
        return _eligible(results, by_score(results.scores, objective), arch)
    ranked = _eligible(results, by_time(results.database, results.id), arch)
    return _by_energy(results, ranked) if objective is ENERGY else _proven_first(results.kernel, ranked)


def winner(results: Results, objective: AnyObjective = TIME, arch: Arch | None = None) -> Leader | None:
    return first_to_ship(results, objective, leaders(results, objective, arch))


def first_to_ship(results: Results, objective: AnyObjective, ranked: Iterator[Leader]) -> Leader | None:
    """The first that has had its finals, if any has, and of those the first that needs no more alignment."""
    first = next(ranked, None)
    if first is None or not results.rechecked:
        return first
    if first[1].variant in results.rechecked and not results.alignment(first[0]):
        return first
    proven = [(variant, trial) for variant, trial in (first, *ranked) if trial.variant in results.rechecked]
    plain = [(variant, trial) for variant, trial in proven if not results.alignment(variant)]
    candidates = plain or proven or [first]
    return (_leader_first(candidates) if objective is TIME else candidates)[0]


def checked_in_run(kernel: Tunable, database: Database, setup: int, run: int) -> Iterator[Variant]:
    """Best first: those that passed the finalists' checks in that run, are not barred, and take the default problem."""
    findings = Findings(kernel, database)
    passed = (trial for trial in database.trials(setup, run) if trial.ok and trial.stage is not Stage.SWEEP)
    for trial in TIME.by_place(passed):
        variant = kernel.space.adopt(trial.variant)
        if variant is not None and not kernel.refusal(variant, kernel.problem()) and not findings.faults(variant):
            yield variant


def may_run(results: Results, variant: Variant, trial: Trial, arch: Arch | None) -> bool:
    """Whether it is not barred, and `arch` with the kernel's NVRTC has all that it needs."""
    kernel = results.kernel
    if kernel.unmet(variant, kernel.platform(arch.capability if arch else None)):
        return False
    if arch and arch.misfit(kernel.threads(variant), results.shared_bytes(variant, trial)):
        return False
    return not results.findings.faults(variant, results.setup.fingerprint)


def _eligible(results: Results, trials: Iterable[Trial], arch: Arch | None) -> Iterator[Leader]:
    for trial in trials:
        variant = results.kernel.admitted.adopt(trial.variant)
        if variant is not None and may_run(results, variant, trial, arch):
            yield variant, trial


def _proven_first(kernel: Tunable, ranked: Iterator[Leader]) -> Iterator[Leader]:
    """The champion may lack the tags that are asked for. Then the first of `ranked` is only the fastest trial."""
    if not (kernel.required or kernel.safety_rule):
        return ranked
    near = list[Leader]()
    for variant, trial in ranked:
        near.append((variant, trial))
        if near[0][1].place == 1 or trial.time_ns > LUCK * near[0][1].time_ns:
            break
    return chain(_leader_first(near), ranked)


def _leader_first(candidates: list[Leader]) -> list[Leader]:
    leader = TIME.leader(trial for _, trial in candidates)
    return sorted(candidates, key=lambda one: one[1] is not leader)


def _by_energy(results: Results, ranked: Iterator[Leader]) -> Iterator[Leader]:
    """The latest winner by energy, and then by joules the others whose energy is known."""
    joules = {variant: energy.joules for variant, energy in results.energies.items() if energy.joules}
    winners = [energy.variant for energy in results.database.all(Energy, results.id) if energy.place == 1][-1:]
    measured = [(variant, trial) for variant, trial in ranked if trial.variant in joules]
    return iter(sorted(measured, key=lambda one: (one[1].variant not in winners, joules[one[1].variant])))
