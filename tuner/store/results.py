"""One setup's stored trials, read in the terms of today's kernel."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from tuner.compile import arch as architectures
from tuner.compile.arch import Arch
from tuner.model.data_files import has_changed
from tuner.model.kernel import Kernel
from tuner.model.problem import Problem
from tuner.model.space import Variant, knob_values
from tuner.model.tunable import ImportedKernel, Tunable
from tuner.store.database import Database
from tuner.store.findings import Findings
from tuner.store.lines import Origin
from tuner.store.records import Energy, Profile, Setup, Stage, Trial, WorkloadFile

Match = Literal["gpu", "arch", "nearest", "default"]
NO_ANSWER = "it is unchecked, since tune_kernel was given no `answer` or `verify`"


@dataclass(frozen=True)
class Target:
    """The architecture, and perhaps the GPU model, that a variant is wanted for."""

    arch: Arch
    gpu: str | None = None
    by_name: bool = field(default=False, compare=False)  # That model's results were asked for; it is not just at hand.


@dataclass(frozen=True)
class Results:
    """One setup's trials, wherever they are kept."""

    kernel: Tunable
    database: Database
    id: int
    setup: Setup
    recorded: bool
    findings: Findings = field(compare=False)
    superseded: bool = False  # The same was tuned later on other inputs.

    @property
    def stale(self) -> bool:
        """Measured with another version of the template, or with other data: advice, not a time."""
        return self.superseded or not self.kernel.is_current(self.setup.fingerprint) or self._files_have_changed

    @property
    def _files_have_changed(self) -> bool:
        return bool(self._outdated_runs) and self.database.runs(self.id)[-1].id in self._outdated_runs

    @cached_property
    def _outdated_runs(self) -> set[int]:
        """Those whose workload read a file that has other contents today."""
        folder = self.kernel.folder if isinstance(self.kernel, Kernel) else Path()
        read = self.database.all(WorkloadFile, self.id)
        return {one.run for one in read if has_changed(folder / one.path, one.digest)}

    @property
    def lacks_its_arrays(self) -> bool:
        """Whether the kernel has a source, and still no command can measure more of it here."""
        return isinstance(self.kernel, Kernel) and self.kernel.as_run_near(self.problem).cases is None

    @cached_property
    def problem(self) -> Problem:
        return Problem.parse(self.setup.problem)

    @property
    def label(self) -> str:
        return self.problem.label(self.kernel.dimensions) + (", warm cache" if self.setup.warm_cache else "")

    @property
    def target(self) -> Target:
        """An architecture beyond our table gets the limits that all have, or what has been seen to run there."""
        if (arch := architectures.ARCHITECTURES.get(self.setup.arch)) is None:
            most = max([architectures.PORTABLE_SHARED, *(t.shared_bytes for t in self.latest_trials.values() if t.ok)])
            arch = replace(architectures.portable(self.setup.capability), shared_per_block=most, shared_per_sm=most)
        return Target(arch, self.setup.gpu, by_name=True)

    @property
    def applies(self) -> bool:
        """Another tool's results and stale recordings advise a template that has all their knobs, on a known GPU."""
        if isinstance(self.kernel, ImportedKernel):
            return self.setup.imported
        if self.setup.from_python or (isinstance(self.kernel, Kernel) and self.kernel.is_stored):
            # They may share only their name.
            return self.kernel.is_current(self.setup.fingerprint)
        if not (self.setup.imported or (self.recorded and self.stale)):
            return True
        names = {name for variant in self.database.variants(self.id, 1) for name in knob_values(variant)}
        return self.setup.capability > 0 and self.kernel.knows(names)

    def standings(self) -> dict[Variant, Trial]:
        adopted = ((self.kernel.space.adopt(trial.variant), trial) for trial in self.database.standings(self.id))
        return {
            variant: trial for variant, trial in adopted if variant and (self.stale or str(variant) == trial.variant)
        }

    def profiles(self) -> dict[str, Profile]:
        """The latest of each variant. Counters say more than counting, unless they have no lines."""
        stored = self.database.all(Profile, self.id)
        ranked = sorted(stored, key=lambda one: (bool(one.lines), one.origin is Origin.COUNTERS))
        return {profile.variant: profile for profile in ranked}

    @cached_property
    def thorough(self) -> bool:
        return any(run.whole_space and run.status == "done" for run in self.database.runs(self.id))

    @cached_property
    def only_leaking_winners(self) -> bool:
        """Whether the variants that won its finals may not be served by default, since they are not timing-safe."""
        if self.kernel.required or not self.kernel.safety_rule:
            return False
        winners = [trial for trial in self.database.trials(self.id, stage=Stage.FINAL) if trial.place == 1]
        return bool(winners) and not any(self.kernel.admitted.adopt(trial.variant) for trial in winners)

    @cached_property
    def latest_trials(self) -> dict[str, Trial]:
        """The standings as they were stored, and the variants that were only ever compared."""
        compared = self.database.trials(self.id, stage=Stage.BENCH)
        return {trial.variant: trial for trial in (*compared, *self.database.standings(self.id))}

    @cached_property
    def energies(self) -> dict[str, Energy]:
        """The latest of each variant. Another tool's is that of the trial that stands."""
        found = self.database.all(Energy, self.id)
        if found and self.setup.imported:
            found = [
                one
                for one in found
                if one.variant in self.latest_trials and one.time_ns == self.latest_trials[one.variant].time_ns
            ]
        return {energy.variant: energy for energy in found}

    def ranking(self, arch: Arch | None = None) -> Iterator[tuple[Variant, Trial]]:
        """The champion and then the rest by time, of the variants that are admitted, not barred, and fit `arch`.

        Their requirements are met by `arch` and the kernel's NVRTC.
        """
        platform = self.kernel.platform(arch.capability if arch else None)
        for trial in self.database.ranking(self.id):
            variant = self.kernel.admitted.adopt(trial.variant)
            if variant is None or self.kernel.unmet(variant, platform):
                continue
            if self.findings.faults(variant, self.setup.fingerprint):
                continue
            if not (arch and arch.misfit(self.kernel.threads(variant), self.shared_bytes(variant, trial))):
                yield variant, trial

    @cached_property
    def rechecked(self) -> set[str]:
        """The variants that have passed the checks of finals."""
        return self.database.rechecked(self.id)

    @cached_property
    def passed(self) -> set[Variant]:
        """Those of them that did so as the code, the workload, its files and the limits on sizes are today."""
        if self.stale or self.setup.imported or self.setup.unchecked:
            return set()
        if isinstance(self.kernel, Kernel) and self.kernel.only_at not in (None, self.problem):
            return set()  # Nothing but a check at its own problem speaks for such a kernel.
        limits = self.kernel.limits_digest if isinstance(self.kernel, Kernel) else ""
        other_limits = {run.id for run in self.database.runs(self.id) if run.limits not in ("", limits)}
        texts = self.database.rechecked(self.id, self._outdated_runs | other_limits)
        return set(filter(None, map(self.kernel.space.adopt, texts)))

    def trial_of(self, variant: Variant) -> Trial | None:
        """The last word on it, if it worked."""
        trial = self.latest_trials.get(str(variant))
        return trial if trial and trial.ok else None

    def alignment(self, variant: Variant) -> dict[str, int]:
        return self.findings.alignment(variant, self.setup.fingerprint)

    def shared_bytes(self, variant: Variant, trial: Trial) -> int:
        return max(trial.shared_bytes, self.kernel.shared_bytes(variant, self.problem))

    def best(self, variant: Variant, trial: Trial, match: Match = "gpu") -> "Best":
        energy = self.energies.get(trial.variant)
        best = Best(
            kernel=self.kernel.name,
            variant=str(variant),
            throughput=self.setup.throughput(trial.time_ns),
            unit=self.setup.unit,
            gpu=self.setup.gpu,
            arch=self.setup.arch,
            shared_bytes=self.shared_bytes(variant, trial),
            match=match,
            problem=self.label,
            source="recorded" if self.recorded else "imported" if self.setup.imported else "workspace",
            stale=self.stale,
            tied=trial.tied,
            tags=self.kernel.tags_of(variant),
            sustained=self.setup.throughput(energy.time_ns) if energy and not self.setup.imported else None,
            watts=energy.watts if energy else None,
            per_watt=self.setup.per_watt(energy),
            time_ns=trial.time_ns,
            joules=energy.joules if energy else None,
            warning=trial.doubt,
            alignment=self.alignment(variant),
            unchecked=self.setup.unchecked,
            timing=None if self.setup.imported else self.setup.timing.value,
        )
        return best.with_risk(NO_ANSWER) if best.unchecked else best


@dataclass(frozen=True)
class SelectionRow:
    """One tuned problem, and what a selection runs there."""

    problem: str
    rule: str  # Which also sends untuned problems to this variant.
    variant: str
    number: int  # The variant's, from 0.
    throughput: float | None  # None where this variant has not been timed.
    unit: str
    share: float | None  # Of the speed of that problem's own best.


@dataclass(frozen=True)
class Best:
    """A variant, and where the knowledge of it comes from. `gpu` and `arch` are what it was measured on."""

    kernel: str
    variant: str
    throughput: float | None
    unit: str | None
    gpu: str | None
    arch: str | None
    shared_bytes: int
    match: Match
    problem: str | None = None
    source: Literal["workspace", "recorded", "imported", "template"] = "template"
    stale: bool = False
    tied: bool = False
    tags: tuple[str, ...] = ()
    sustained: float | None = None  # `throughput` is that of a burst.
    watts: float | None = None
    per_watt: float | None = None
    time_ns: float | None = None
    warning: str = ""  # Why the time may be off, and its `risk`.
    risk: str = ""  # Why its answers may be wrong.
    joules: float | None = None  # Of one call.
    # By argument, where it needs more than its template says. Its exports and `load` demand this.
    alignment: dict[str, int] = field(default_factory=dict, hash=False)
    unchecked: bool = False  # It had no right answer to be compared with.
    # Where no problem was asked for and several were tuned: what a header or `load` runs at each.
    selection: tuple[SelectionRow, ...] = field(default=(), compare=False)
    timing: str | None = None  # The method behind `time_ns`: "events" or "graph".
    passed_over: str = ""  # Of `best`: a better variant that the installed NVRTC cannot compile, and why.

    @property
    def caution(self) -> str:
        """For whoever ships it, if there is a risk."""
        return f"Warning: {self.kernel} as {self.variant} may be wrong: {self.risk}." if self.risk else ""

    def with_risk(self, risk: str) -> "Best":
        return replace(
            self, risk="; ".join(filter(None, [self.risk, risk])), warning="; ".join(filter(None, [self.warning, risk]))
        )

    @classmethod
    def unmeasured(cls, kernel: Tunable, variant: Variant, problem: Problem) -> "Best":
        shared, tags = kernel.shared_bytes(variant, problem), kernel.tags_of(variant)
        return cls(kernel.name, str(variant), None, None, None, None, shared, "default", tags=tags)
