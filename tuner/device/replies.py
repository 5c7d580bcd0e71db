"""What the worker process says of a variant."""

from dataclasses import dataclass, field

from tuner.device.interface import Conditions
from tuner.device.sketch import Sketch
from tuner.errors import TunerError
from tuner.model.problem import Problem
from tuner.model.status import Status


class Failure(TunerError):
    """The variant's fault, as opposed to the run's."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(status, reason)
        self.status, self.reason = status, reason

    def __str__(self) -> str:
        return self.reason


@dataclass(frozen=True)
class PreparedCases:
    """What the worker has put on the GPU for a sweep."""

    work: float
    unit: str
    inputs: str  # A digest of the timed case's arguments, the same for every seed.
    files: dict[str, str]  # The digest of each file that it read or imported, by its path from the template's folder.
    problems: tuple[Problem, ...]  # Of all cases that a variant meets in the sweep.
    cases: str  # A digest of those: their inputs, right answers and tolerances.


@dataclass(frozen=True)
class Timing:
    """The times of a variant's calls, and the state that the GPU was in."""

    samples_ns: tuple[int, ...]
    conditions: Conditions = field(default_factory=Conditions)
    checking_s: float = 0.0  # On the host's clock.
    timing_s: float = 0.0
    sketches: dict[str, Sketch] = field(default_factory=dict)  # Of the arrays it wrote, if there is no right answer.
    sensors: dict[str, float] = field(default_factory=dict)  # As `Device.sensors` gives them, if they were asked for.


@dataclass(frozen=True)
class Sustained:
    """The speed and the power of calls made back to back."""

    time_ns: float  # The mean launch.
    seconds: float
    watts: float | None
    joules: float | None  # Of one launch, with the gap before the next.
    reason: str  # Why there are no watts.
    conditions: Conditions
    watts_over_time: tuple[tuple[float, float], ...] = ()  # Seconds from the start, and the watts just before.
    sensors: dict[str, float] = field(default_factory=dict)
