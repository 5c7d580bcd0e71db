"""What is known of one kernel on one GPU at one problem: the winner, its rivals, and all measured of them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from tuner.model.kernel import Kernel
from tuner.model.status import Status
from tuner.model.tags import Tag
from tuner.model.timing import TimingMethod
from tuner.profile.cures import diagnosed
from tuner.profile.metrics import Counters
from tuner.select.objective import TIME, AnyObjective, MetricObjective
from tuner.store.records import Baseline, Energy, Profile, Run, Stage, Trial
from tuner.store.results import Results

MOST_PROFILED = 32  # Four tables of them.


def changes(variant: str, base: str) -> str:
    """The values of `variant` that `base` does not have."""
    theirs = base.split(",")
    return ",".join(part for part in variant.split(",") if part not in theirs)


@dataclass(frozen=True)
class Entry:
    """One variant as a report shows it."""

    name: str  # "best", "best TAG", "best FAMILY", a preset, several of those, or empty.
    is_preset: bool
    changes: str  # From the winner, or else with its name from a nearer best of its own family.
    trial: Trial
    throughput: float
    speed_up: float  # The winner's, over this one.
    counters: Counters | None
    energy: Energy | None

    @property
    def label(self) -> str:
        return self.name or self.changes


@dataclass(frozen=True)
class Summary:
    """The facts that a report and the command line's table are made from."""

    results: Results
    winner_trial: Trial
    others: Sequence[Results] = ()  # The same kernel at other problems and on other GPUs.
    objective: AnyObjective = TIME  # What the winner won by.

    @property
    def has_knobs(self) -> bool:
        """Without any there is one variant, and nothing was chosen."""
        return bool(self.results.kernel.space.knobs)

    @property
    def is_capture(self) -> bool:
        kernel = self.results.kernel
        return isinstance(kernel, Kernel) and kernel.machine_code is not None and kernel.program is None

    @property
    def is_stale(self) -> bool:
        """Whether its files have changed since it was timed."""
        return self.results.stale and not (self.results.setup.imported or self.results.setup.from_python)

    @property
    def had_a_warm_cache(self) -> bool:
        return self.results.setup.warm_cache or self.results.setup.timing is TimingMethod.GRAPH

    @cached_property
    def trials(self) -> dict[str, Trial]:
        """The last word on every variant, those that were only compared included."""
        return self.results.latest_trials | {self.winner_trial.variant: self.winner_trial}

    @cached_property
    def scores(self) -> dict[str, float]:
        """By variant, where the winner won by an objective of a script or of another tuner."""
        return self.results.scores.values(self.objective.name) if isinstance(self.objective, MetricObjective) else {}

    @cached_property
    def run(self) -> Run:
        return next(run for run in self.results.database.runs(self.results.id) if run.id == self.winner_trial.run)

    @cached_property
    def profiles(self) -> dict[str, Profile]:
        return self.results.profiles()

    @cached_property
    def baselines(self) -> list[Baseline]:
        """The latest of each."""
        return list({one.name: one for one in self.results.database.all(Baseline, self.results.id)}.values())

    @property
    def library_baselines(self) -> list[Baseline]:
        """Those on the GPU, the fastest first. Each run tries again what failed, so old failures are left out."""
        last = max((one.run for one in self.baselines if one.library), default=0)
        shown = (one for one in self.baselines if one.library and (one.throughput or one.run == last))
        return sorted(shown, key=lambda one: -(one.throughput or 0))

    @cached_property
    def bests(self) -> dict[str, str]:
        """Names by variant: the winner, the best with each tag that it lacks, and the best of each other family."""
        kernel, names = self.results.kernel, {self.winner_trial.variant: "best"}
        winner = kernel.space.adopt(self.winner_trial.variant)
        for name, tag in kernel.tags.items():
            if winner and not tag.holds(kernel.space, winner) and (best := self._best_with(tag)):
                names.setdefault(best, f"best {name}")
        for knob, value in kernel.families:
            kin = self.working_with({f"{knob}={value}"})
            if (leader := TIME.leader(kin, any_finalist=True)) and not any(trial.variant in names for trial in kin):
                names[leader.variant] = f"best {knob}={value}"
        return names

    def working_with(self, settings: set[str]) -> list[Trial]:
        """The trials that worked and have all of those, each as in "knob=value"."""
        return [trial for trial in self.trials.values() if trial.ok and settings.issubset(trial.variant.split(","))]

    def _best_with(self, tag: Tag) -> str | None:
        """Only the tag's own knobs are read of each trial, which keeps a huge search quick."""
        space, having = self.results.kernel.space, dict[tuple[str, ...], bool]()
        prefixes, tagged = tuple(f"{name}=" for name in tag.when.names), []
        for trial in (trial for trial in self.trials.values() if trial.ok):
            key = tuple(part for part in trial.variant.split(",") if part.startswith(prefixes))
            if key not in having and (variant := space.adopt(trial.variant)):
                having[key] = tag.holds(space, variant)
            if having.get(key):
                tagged.append(trial)
        best = TIME.leader(tagged, any_finalist=True)
        return best.variant if best else None

    @cached_property
    def entries(self) -> list[Entry]:
        """The winner, then by speed the variants timed in turns with it, and the presets."""
        results, winner = self.results, self.winner_trial
        presets = [str(preset.variant) for preset in results.kernel.presets.values()]
        field = {variant: self.trials[variant] for variant in (*presets, *self.bests) if variant in self.trials}
        for stage in (Stage.BENCH, Stage.FINAL):
            field |= {trial.variant: trial for trial in results.database.trials(results.id, winner.run, stage)}
        others = [t for t in field.values() if t.ok and self.trials[t.variant].ok and t.variant != winner.variant]
        return [self.entry(trial) for trial in (winner, *sorted(others, key=lambda trial: trial.time_ns))]

    def entries_of(self, variants: Sequence[str]) -> list[Entry]:
        """Those that work: the winner, then by speed."""
        known = {entry.trial.variant: entry for entry in self.entries}
        working = [variant for variant in variants if variant in self.trials and self.trials[variant].ok]
        found = [known.get(variant) or self.entry(self.trials[variant]) for variant in working]
        return sorted(found, key=lambda entry: (entry is not self.winner, -entry.throughput))

    def entry(self, trial: Trial) -> Entry:
        results, variant, winner = self.results, trial.variant, self.winner_trial
        presets = [name for name, preset in results.kernel.presets.items() if str(preset.variant) == variant]
        name = " = ".join([self.bests[variant], *presets] if variant in self.bests else presets)
        families = {f"{knob}={value}" for knob, value in results.kernel.families}
        kin = [best for best in self.bests if families.isdisjoint(changes(variant, best).split(","))]
        nearest = min(kin, key=lambda best: changes(variant, best).count("="), default=winner.variant)
        changed = changes(variant, nearest)
        if nearest != winner.variant:
            changed = f"{self.bests[nearest]}, but {changed}"
        label = (name or changed) if self.has_knobs else results.kernel.name
        counters = diagnosed(label, variant, self.profiles, self.trials) if variant in self.profiles else None
        speed, energy = results.setup.throughput(trial.time_ns), results.energies.get(variant)
        return Entry(name, bool(presets), changed, trial, speed, trial.time_ns / winner.time_ns, counters, energy)

    def label_of(self, entry: Entry) -> str:
        return entry.label if self.has_knobs else self.results.kernel.name

    @property
    def winner(self) -> Entry:
        return self.entries[0]

    @property
    def named(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.name]

    @cached_property
    def profiled(self) -> list[Entry]:
        """Those with counters. Of too many, the named ones and the latest."""
        named = [entry.trial.variant for entry in self.named if entry.counters]
        latest = sorted(self.profiles, key=lambda variant: -self.profiles[variant].run)
        return self.entries_of(list(dict.fromkeys([*named, *latest]))[:MOST_PROFILED])

    def is_tied(self, entry: Entry) -> bool:
        """With the winner. A tie in other finals, such as those of --constant-time, was with their own winner."""
        own, best = entry.trial, self.winner.trial
        return entry is not self.winner and self.objective is TIME and own.tied and best.tied and own.run == best.run

    @property
    def ties(self) -> int:
        return sum(map(self.is_tied, self.entries))

    @property
    def outcomes(self) -> dict[Status, int]:
        return dict(Counter(trial.status for trial in self.trials.values()).most_common())
