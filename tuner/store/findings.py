"""What is known against a kernel's variants at any problem and on any GPU.

A header, a cubin and `load` take every size, so a fault that showed at one holds for all.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from tuner.model.kernel import Code, Kernel
from tuner.model.problem import Problem
from tuner.model.space import Variant
from tuner.model.status import Status
from tuner.model.tunable import Tunable
from tuner.store.database import Database
from tuner.store.records import Alignment, Run, Setup, Stage, Trial


class Checks(IntEnum):
    """How far a trial's checks went. Each includes those before it."""

    SWEEP = 0
    FINALS = 1
    SANITIZER = 2


@dataclass(frozen=True)
class StoredTrial:
    """A trial, with where and when it was made."""

    variant: Variant
    trial: Trial
    setup: Setup
    run: Run
    position: int  # Among its setup's trials.

    @property
    def checks(self) -> Checks:
        if self.trial.sanitized or self.trial.status is Status.SANITIZER_ERROR:
            return Checks.SANITIZER
        return Checks.SWEEP if self.trial.stage is Stage.SWEEP or self.run.kind == "profile" else Checks.FINALS

    def is_after(self, other: "StoredTrial") -> bool:
        return (self.run.started, self.run.id, self.position) > (other.run.started, other.run.id, other.position)

    def is_at(self, setup: Setup) -> bool:
        return (self.setup.problem, self.setup.gpu) == (setup.problem, setup.gpu)


class Findings:
    """Faults and needs for alignment, as they stand when first asked for.

    Those of today's template hold for all results. Those of an earlier version hold only for that version's, which
    `fingerprint` names: the edit may have mended them, and the finalists' checks find out. They cannot find out what
    only compute-sanitizer sees, so such a fault holds until the code has passed that.
    """

    def __init__(self, kernel: Tunable, database: Database) -> None:
        self._kernel, self._database = kernel, database

    def __bool__(self) -> bool:
        return bool(self._faults or self._needs)

    def faults(self, variant: Variant, fingerprint: str = "") -> list[StoredTrial]:
        """The failed trials that bar it: its own first, and then those of the same code with other launches."""
        barring = [
            fault
            for fault in self._of_any_version(variant)
            if self._holds(fault.setup, fingerprint)
            or (fault.checks is Checks.SANITIZER and not self._passed_since(variant, fault, Checks.SANITIZER))
        ]
        return sorted(barring, key=lambda fault: fault.variant != variant)

    def problems_failed_before(self, variant: Variant) -> list[Problem]:
        """Where it failed in an earlier version of the template, and has not passed the finalists' checks since."""
        earlier = [fault for fault in self._of_any_version(variant) if not self._holds(fault.setup, "")]
        open_faults = [fault for fault in earlier if not self._passed_since(variant, fault, Checks.FINALS)]
        adopted = (self._kernel.adopt_problem(Problem.parse(fault.setup.problem)) for fault in open_faults)
        return list(dict.fromkeys(filter(None, adopted)))

    def _of_any_version(self, variant: Variant) -> list[StoredTrial]:
        found = self._faults.get(self._code(variant), []) if self._faults else []
        return [fault for fault, blames_code in found if blames_code or fault.variant == variant]

    def _passed_since(self, variant: Variant, fault: StoredTrial, checks: Checks) -> bool:
        """compute-sanitizer runs small sizes of its own, so for that any problem will do."""
        return any(
            one.checks >= checks
            and one.is_after(fault)
            and (checks is Checks.SANITIZER or one.setup.problem == fault.setup.problem)
            for one in self._passes.get(self._code(variant), [])
        )

    def describe(self, variant: Variant, fault: StoredTrial) -> str:
        who = "it" if fault.variant == variant else f"the same code, as {fault.variant},"
        where = f"{Problem.parse(fault.setup.problem).label(self._kernel.dimensions)} on {fault.setup.gpu}"
        reason = fault.trial.reason.partition("\n")[0]
        text = f"{who} failed when tuned for {where} ({fault.trial.status.replace('_', ' ')}: {reason})"
        if fault.checks is Checks.SANITIZER and not self._holds(fault.setup, ""):
            return f"{text}, and has not passed `tuner tune --sanitize` since the template changed"
        return text

    def alignment(self, variant: Variant, fingerprint: str = "") -> dict[str, int]:
        """By argument, where its code needs more than the template says."""
        needed = dict[str, int]()
        for setup, need in self._needs.get(self._code(variant), []) if self._needs else []:
            if self._holds(setup, fingerprint):
                needed[need.argument] = max(need.bytes, needed.get(need.argument, 1))
        return needed

    def barred_winners(self, run: int) -> list[tuple[StoredTrial, StoredTrial]]:
        """Earlier winners of finals, each with a fault of `run` that bars it now."""
        winners = {one.variant: one for one in self._trials if one.trial.place == 1}
        return [
            (winner, fault)
            for winner in winners.values()
            for fault in self.faults(winner.variant)[:1]
            if fault.run.id == run and self._holds(winner.setup, "")
        ]

    def _holds(self, setup: Setup, fingerprint: str) -> bool:
        return setup.fingerprint == fingerprint or self._kernel.is_current(setup.fingerprint)

    def _code(self, variant: Variant) -> Code:
        assert isinstance(self._kernel, Kernel)
        return self._kernel.code_of(variant)

    @cached_property
    def _setups(self) -> dict[int, Setup]:
        """Another tool's failures are of another source, and often of a variant that only does not fit."""
        kernel = self._kernel
        if not isinstance(kernel, Kernel):
            return {}
        ours = self._database.setups(kernel.name, None if kernel.only_at is None else str(kernel.only_at))
        return {key: setup for key, setup in ours.items() if not setup.imported}

    @cached_property
    def _needs(self) -> dict[Code, list[tuple[Setup, Alignment]]]:
        found = defaultdict[Code, list[tuple[Setup, Alignment]]](list)
        declared = {a.name: a.least_alignment for a in self._kernel.buffers} if isinstance(self._kernel, Kernel) else {}
        for key, setup in self._setups.items():
            for need in self._database.all(Alignment, key):
                variant = self._kernel.space.adopt(need.variant)
                if variant and need.bytes > declared.get(need.argument, need.bytes):
                    found[self._code(variant)].append((setup, need))
        return found

    @cached_property
    def _trials(self) -> list[StoredTrial]:
        """None at all unless some are faults, since reading them takes a while."""
        found, adopted = list[StoredTrial](), dict[str, Variant | None]()
        for key, setup in self._setups.items() if any(map(self._database.has_faults, self._setups)) else ():
            runs = {run.id: run for run in self._database.runs(key)}
            for position, trial in enumerate(self._database.trials(key)):
                if trial.variant not in adopted:
                    adopted[trial.variant] = self._kernel.space.adopt(trial.variant)
                if variant := adopted[trial.variant]:
                    found.append(StoredTrial(variant, trial, setup, runs[trial.run], position))
        return found

    @cached_property
    def _passes(self) -> dict[Code, list[StoredTrial]]:
        found = defaultdict[Code, list[StoredTrial]](list)
        for one in self._trials:
            if one.trial.ok and one.checks >= Checks.FINALS:
                found[self._code(one.variant)].append(one)
        return found

    @cached_property
    def _faults(self) -> dict[Code, list[tuple[StoredTrial, bool]]]:
        """Under each code that they may concern, with whether the code is to blame and not only one launch of it."""
        found = defaultdict[Code, list[tuple[StoredTrial, bool]]](list)
        by_version = defaultdict[str, list[StoredTrial]](list)
        for one in self._trials:
            by_version["" if self._holds(one.setup, "") else one.setup.fingerprint].append(one)
        codes = {variant: self._code(variant) for variant in {one.variant for one in self._trials}}
        for trials in by_version.values():
            for code, fault, blames_code in _standing_faults(trials, codes):
                found[code].append((fault, blames_code))
        return found


def _standing_faults(
    trials: Sequence[StoredTrial], codes: Mapping[Variant, Code]
) -> Iterator[tuple[Code, StoredTrial, bool]]:
    """The code is to blame unless it has passed the same checks, at the same problem, with another launch."""
    passes, by_digest = defaultdict[Code, list[StoredTrial]](list), defaultdict[str, set[Code]](set)
    for one in (one for one in trials if one.trial.ok):
        passes[codes[one.variant]].append(one)
        by_digest[one.trial.digest].add(codes[one.variant])
    faults = [one for one in trials if one.trial.status.is_fault]
    failed = {fault.variant for fault in faults}
    for fault in faults:
        digests = {one.trial.digest for one in passes[codes[fault.variant]]} - {""}
        alike = {codes[fault.variant]}.union(*map(by_digest.__getitem__, digests))  # Other macros, compiled the same.
        as_hard = [
            one for code in alike for one in passes[code] if one.is_at(fault.setup) and one.checks >= fault.checks
        ]
        if not any(_clears(one, fault) for one in as_hard):
            yield from ((code, fault, all(one.variant in failed for one in as_hard)) for code in alike)


def _clears(passed: StoredTrial, fault: StoredTrial) -> bool:
    """Only `tune --fresh` gives a failed variant another place in the finals."""
    return passed.variant == fault.variant and passed.trial.stage is Stage.FINAL and passed.is_after(fault)
