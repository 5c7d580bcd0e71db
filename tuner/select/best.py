"""The answer to "which variant": its figures, and where they come from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from tuner.columns import in_columns
from tuner.model.problem import Problem
from tuner.model.space import Variant
from tuner.model.tunable import Tunable
from tuner.select.objective import TIME, AnyObjective, MetricObjective
from tuner.store.records import Trial, format_throughput
from tuner.store.results import Results

Match = Literal["gpu", "arch", "nearest", "default"]
NO_ANSWER = "it is unchecked, since tune_kernel was given no `answer` or `verify`"
SELECTION_HEADER = ["tuned at", "variant", "speed", "of its best", "rule"]
SELECTION_ALIGN = "<>>><"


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

    def cells(self, first: int = 0) -> list[str]:
        """Under SELECTION_HEADER, the same in a terminal, a header and a report."""
        speed = ["not timed", ""]
        if self.throughput:
            speed = [f"{format_throughput(self.throughput)} {self.unit}", f"{self.share:.1%}"]
        return [self.problem, str(first + self.number), *speed, self.rule]


def selection_lines(table: Sequence[SelectionRow], first: int = 0) -> list[str]:
    """In columns. Variants are numbered from `first`."""
    return in_columns([SELECTION_HEADER, *(row.cells(first) for row in table)], SELECTION_ALIGN)


@dataclass(frozen=True)
class Best:
    """A variant, and where its figures come from. `gpu` and `arch` are what it was measured on."""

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
    objective: str = TIME.name  # What it is the best by.
    higher_is_better: bool = False
    score: float | None = None  # Its value of an objective that a script or another tuner gave.

    @property
    def is_fastest(self) -> bool:
        """Whether it was chosen by time."""
        return (self.objective, self.higher_is_better) == (TIME.name, False)

    @property
    def chosen_by(self) -> str:
        """A sentence, unless that is time."""
        way = "highest" if self.higher_is_better else "lowest"
        value = "" if self.score is None else f": {self.score:,.6g}"
        return "" if self.is_fastest else f"Chosen for the {way} {self.objective}{value}."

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

    @classmethod
    def measured(
        cls, results: Results, variant: Variant, trial: Trial, match: Match = "gpu", objective: AnyObjective = TIME
    ) -> "Best":
        setup = results.setup
        energy = results.energies.get(trial.variant)
        scores = results.scores.values(objective.name) if isinstance(objective, MetricObjective) else {}
        best = cls(
            kernel=results.kernel.name,
            variant=str(variant),
            throughput=setup.throughput(trial.time_ns),
            unit=setup.unit,
            gpu=setup.gpu,
            arch=setup.arch,
            shared_bytes=results.shared_bytes(variant, trial),
            match=match,
            problem=results.label,
            source="recorded" if results.recorded else "imported" if setup.imported else "workspace",
            stale=results.stale,
            tied=trial.tied and objective is TIME,
            tags=results.kernel.tags_of(variant),
            sustained=setup.throughput(energy.time_ns) if energy and not setup.imported else None,
            watts=energy.watts if energy else None,
            per_watt=setup.per_watt(energy),
            time_ns=trial.time_ns,
            joules=energy.joules if energy else None,
            warning=trial.doubt,
            alignment=results.alignment(variant),
            unchecked=setup.unchecked,
            timing=None if setup.imported else setup.timing.value,
            objective=objective.name,
            higher_is_better=objective.higher_is_better,
            score=scores.get(trial.variant),
        )
        return best.with_risk(NO_ANSWER) if best.unchecked else best
