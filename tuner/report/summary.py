"""What one run found: the winner beside the presets, with counters where there are any."""

from collections import Counter
from dataclasses import dataclass

from tuner.nsight.metrics import Counters
from tuner.spec.status import Status
from tuner.store.knowledge import Results
from tuner.store.records import Stage, Trial


@dataclass(frozen=True)
class Entry:
    name: str  # "best", a preset, both, or empty.
    trial: Trial
    throughput: float
    speed_up: float  # The winner's, over this one.
    counters: Counters | None


@dataclass(frozen=True)
class Summary:
    results: Results
    entries: tuple[Entry, ...]  # The winner, the other finalists and the presets.
    trials: tuple[Trial, ...]  # The last word on every variant.
    command: str
    date: str

    @property
    def winner(self) -> Entry:
        return self.entries[0]

    @property
    def named(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.name]

    @property
    def ties(self) -> int:
        """How many finalists are tied with the winner."""
        return sum(entry.trial.tied for entry in self.entries[1:]) if self.winner.trial.tied else 0

    @property
    def outcomes(self) -> dict[Status, int]:
        return dict(Counter(trial.status for trial in self.trials).most_common())


def summarize(results: Results, winner: Trial) -> Summary:
    database, kernel = results.database, results.kernel
    standings = database.standings(results.id)
    field = {
        trial.variant: trial for trial in database.trials(results.id, winner.run) if trial.stage is not Stage.SWEEP
    }
    presets = [str(preset.variant) for preset in kernel.presets.values()]
    field = {trial.variant: trial for trial in standings if trial.variant in presets} | field
    others = sorted((t for t in field.values() if t.ok and t.variant != winner.variant), key=lambda t: t.time_ns)
    metrics = {profile.variant: profile.metrics for profile in database.profiles(results.id)}

    def entry(trial: Trial) -> Entry:
        names = ["best"] * (trial is winner) + [n for n, p in kernel.presets.items() if str(p.variant) == trial.variant]
        name = " = ".join(names)
        counters = Counters.of(name, metrics[trial.variant]) if trial.variant in metrics else None
        return Entry(name, trial, results.setup.throughput(trial.time_ns), trial.time_ns / winner.time_ns, counters)

    run = next(run for run in database.runs(results.id) if run.id == winner.run)
    return Summary(results, tuple(map(entry, [winner, *others])), tuple(standings), run.command, run.started[:10])
