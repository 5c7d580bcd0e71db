"""The rows of the database, as values."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any

from tuner.compile.arch import capability_of
from tuner.model.kernel import STORED, UNCHECKED
from tuner.model.status import Status
from tuner.model.timing import TimingMethod
from tuner.store.lines import Origin, SourceLine

IMPORTED = "imported-"  # Such a fingerprint goes on with a hash of the knobs' names.


def format_throughput(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"


class Stage(StrEnum):
    """The part of a run that a trial comes from."""

    SWEEP = "sweep"
    FINAL = "final"  # Checked again and timed interleaved with the other leaders.
    BENCH = "bench"  # Timed the same way, for comparison only.


@dataclass(frozen=True)
class Setup:
    """All besides the variant that could change a time. Trials are comparable within one setup."""

    kernel: str
    problem: str
    fingerprint: str
    compiler: str
    driver: str
    gpu: str
    arch: str
    sm_count: int
    mig: str
    work: float
    unit: str
    warm_cache: bool = False  # The L2 was left as the launch before left it.
    # A digest of the timed arguments, where that is known. An imported run's uid is a hash of the repr, without it.
    inputs: str = field(default="", repr=False)
    timing: TimingMethod = field(default=TimingMethod.EVENTS, repr=False)

    def conditions(self) -> "Setup":
        """All but what says which code and which inputs were timed."""
        return replace(self, fingerprint="", inputs="")

    @property
    def job(self) -> tuple[object, ...]:
        """What two setups must share for their times to be compared, as those of two GPUs or two days are."""
        return self.kernel, self.problem, self.warm_cache, self.timing

    @property
    def capability(self) -> int:
        return capability_of(self.arch)

    @property
    def imported(self) -> bool:
        """Measured by another tool, and checked by that tool or not at all."""
        return self.fingerprint.startswith(IMPORTED)

    @property
    def from_python(self) -> bool:
        """Its kernel has no template, and is stored with its runs. That holds for a program's kernel too."""
        return self.fingerprint.startswith(STORED)

    @property
    def unchecked(self) -> bool:
        """Its variants had no right answer to be compared with."""
        return self.fingerprint.startswith(UNCHECKED)

    def throughput(self, time_ns: float) -> float:
        return self.work * 1e9 / time_ns

    def per_watt(self, energy: "Energy | None") -> float | None:
        return self.work / energy.joules if energy and energy.joules else None

    def describe(self, time_ns: float) -> str:
        return f"{format_throughput(self.throughput(time_ns))} {self.unit}"


@dataclass(frozen=True)
class Run:
    """One command on one setup."""

    id: int
    kind: str  # tune, bench, profile, transfer or import
    command: str
    started: str  # UTC, ISO 8601
    status: str  # running, done, interrupted, failed, or unfinished if it was killed
    seconds: float | None
    search: str  # Names the search, so that a finished one is not repeated.
    whole_space: bool  # Its winner stands for the kernel, not for a part of its variants.
    uid: str  # The same in every workspace that has this run.
    limits: str = ""  # The template's `limits_digest`, where that is known. The run checked only within those.


@dataclass(frozen=True)
class Trial:
    """One variant's times, or its failure."""

    variant: str
    status: Status
    stage: Stage = Stage.SWEEP
    reason: str = ""
    samples_ns: tuple[int, ...] = ()
    registers: int | None = None
    shared_bytes: int = 0
    clock_mhz: int | None = None
    throttle: str = ""
    disturbed: bool = False  # The GPU drifted or was shared while this was measured.
    place: int | None = None  # In the finals; 1 won.
    tied: bool = False  # With the winner, or for the winner with another finalist.
    run: int = 0
    digest: str = ""  # Of its machine code, launches, inputs and GPU. Trials with the same one share a time.
    sanitized: bool = False  # It also passed compute-sanitizer.
    measured: str = ""  # When, for a trial of another tool, whose files of many dates share one run. As Run.started.
    compiler: str = ""  # nvcc's identity, if the setup's compiler refused the source.

    @property
    def ok(self) -> bool:
        return self.status is Status.OK

    @property
    def settled(self) -> bool:
        """Whether a later run can take it as it is."""
        return not (self.status.may_pass or self.disturbed)

    @property
    def doubt(self) -> str:
        """Why its time may be off, if it may."""
        return (self.reason or "the GPU's speed drifted") if self.disturbed else ""

    @cached_property
    def time_ns(self) -> float:
        return statistics.median(self.samples_ns) if self.samples_ns else float("inf")


@dataclass(frozen=True)
class Profile:
    """One variant's counters, or what counting gives in their place. `metrics` are those of its longest launch."""

    variant: str
    metrics: Mapping[str, float] = field(hash=False)  # By Nsight Compute's names, in base units.
    report: str = ""  # The .ncu-rep, relative to the workspace. Counting leaves none.
    run: int = 0
    launches: Sequence[tuple[str, Mapping[str, float]]] = field(default=(), hash=False)  # If several: each, by entry.
    lines: tuple[SourceLine, ...] = ()  # Of all its launches.
    origin: Origin = Origin.COUNTERS


@dataclass(frozen=True)
class Energy:
    """One variant, launched back to back."""

    variant: str
    time_ns: float
    seconds: float  # The window.
    watts: float | None = None
    joules: float | None = None  # Of one launch.
    reason: str = ""  # Why there are no watts.
    clock_mhz: int | None = None
    throttle: str = ""
    place: int | None = None  # In finals by energy; 1 won.
    run: int = 0


@dataclass(frozen=True)
class Score:
    """One variant's value of an objective that a script or another tuner gave."""

    variant: str
    objective: str
    value: float
    higher_is_better: bool = False
    ranks: bool = True  # Its run chose the winner by this objective. The run's others are only there to be asked for.
    time_ns: float | None = None  # Of another tuner's trial. When a later file replaces that, the score goes with it.
    run: int = 0


@dataclass(frozen=True)
class Baseline:
    """The same job by other code: on the CPU from host memory to host memory, or by a library on the GPU."""

    name: str
    cpu: str
    cores: int = 1
    problem: str = ""  # What each core was timed on.
    throughput: float | None = None  # In the setup's unit.
    time_ns: float | None = None
    watts: float | None = None  # Of all CPU packages.
    reason: str = ""  # Why there is no throughput.
    run: int = 0
    library: str = ""  # With its version. Such a baseline is timed on the GPU as variants are, and has no `cpu`.


@dataclass(frozen=True)
class Transfer:
    """The whole problem from pinned host memory, through the GPU, and back."""

    variant: str
    chunk_bytes: int
    streams: int
    time_ns: float
    duplex_ns: float  # The same bytes copied up and down at once, with no kernel.
    run: int = 0


@dataclass(frozen=True)
class Alignment:
    """A variant is right only if this array is more aligned than its template says."""

    variant: str
    argument: str
    bytes: int
    run: int = 0


@dataclass(frozen=True)
class Crossover:
    """Two variants of a selection, timed in turns at a problem between this setup's and a larger tuned one."""

    variant: str
    rival: str
    problem: str
    ratio: float  # Its time over the rival's.
    run: int = 0


@dataclass(frozen=True)
class WorkloadFile:
    """A file that the workload read or imported in a run. Other contents make that run's results stale."""

    path: str  # From the template's folder.
    digest: str
    run: int = 0


Measurement = Profile | Energy | Score | Baseline | Transfer | Alignment | Crossover | WorkloadFile
MEASUREMENTS: dict[str, Any] = {
    "profile": Profile,
    "energy": Energy,
    "score": Score,
    "baseline": Baseline,
    "transfer": Transfer,
    "alignment": Alignment,
    "crossover": Crossover,
    "workload_file": WorkloadFile,
}


@dataclass(frozen=True)
class ImportedLaunch:
    """One launch of any kernel, from a file of Nsight Compute's."""

    file: str
    name: str
    gpu: str
    metrics: Mapping[str, float] = field(hash=False)
    lines: tuple[SourceLine, ...] = ()
