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
