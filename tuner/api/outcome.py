"""What `tune` returns."""

from dataclasses import dataclass
from pathlib import Path

from tuner.model.status import Status
from tuner.profile.metrics import Counters
from tuner.report.summary import Entry
from tuner.select.best import Best, SelectionRow
from tuner.store.records import Baseline, Setup


@dataclass(frozen=True)
class Row:
    """One line of the table that ends a tuning job."""

    name: str
    variant: str
    throughput: float
    speed_up: float  # The winner's, over this one.
    counters: Counters | None
    sustained: float | None
    watts: float | None

    @classmethod
    def of(cls, entry: Entry, setup: Setup) -> "Row":
        energy = entry.energy
        sustained = setup.throughput(energy.time_ns) if energy else None
        watts = energy.watts if energy else None
        return cls(entry.name, entry.trial.variant, entry.throughput, entry.speed_up, entry.counters, sustained, watts)


@dataclass(frozen=True)
class Tuned:
    """One kernel at one problem."""

    best: Best
    rows: tuple[Row, ...]  # The winner and the presets.
    ties: int
    outcomes: dict[Status, int]  # Of all variants tried on this setup, in any run.
    measured: int  # Variants that this run measured for the first time.
    files: tuple[Path, ...]
    shipped: tuple[str, ...] = ()  # The header's variants: the winner, and any for GPUs with less shared memory.
    warnings: tuple[str, ...] = ()  # What a user of that header must know.
    baselines: tuple[Baseline, ...] = ()  # Libraries on the GPU, timed as the rows are.


@dataclass(frozen=True)
class TunedSelection:
    """One kernel's several problems, as one header serves them."""

    kernel: str
    gpu: str
    table: tuple[SelectionRow, ...]
    files: tuple[Path, ...]
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class TuneResult:
    """What `tune` returns: a result for each kernel, problem and GPU model."""

    replayed: bool
    tuned: tuple[Tuned, ...]
    selections: tuple[TunedSelection, ...] = ()

    @property
    def best(self) -> list[Best]:
        return [tuned.best for tuned in self.tuned]
