"""One setup's stored trials, read in the terms of today's kernel."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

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
from tuner.store.scores import StoredScores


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
        """Measured with another version of the template, or with other data: a place to start from, not a time."""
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
        if isinstance(self.kernel, Kernel) and self.kernel.is_version(self.setup.fingerprint):
            return True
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

    @cached_property
    def scores(self) -> StoredScores:
        return StoredScores(self.database, self.id)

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
