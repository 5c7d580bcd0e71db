"""What the worker process says of a variant."""

from dataclasses import dataclass, field

from tuner.device.interface import Conditions
from tuner.errors import TunerError
from tuner.spec.status import Status


class Failure(TunerError):
    """The variant's fault, as opposed to the run's."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(status, reason)
        self.status, self.reason = status, reason

    def __str__(self) -> str:
        return self.reason


@dataclass(frozen=True)
class Timing:
    samples_ns: tuple[int, ...]
    conditions: Conditions = field(default_factory=Conditions)


@dataclass(frozen=True)
class Sustained:
    time_ns: float  # The mean launch.
    seconds: float
    watts: float | None
    joules: float | None  # Of one launch, with the gap before the next.
    reason: str  # Why there are no watts.
    conditions: Conditions
