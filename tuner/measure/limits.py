"""When to give up a run in which nothing seems to work."""

import math
from dataclasses import dataclass

from tuner.device.replies import Failure
from tuner.errors import TunerError
from tuner.model.space import Variant
from tuner.model.status import Status

MOST_CRASHES_IN_A_ROW = 5  # Each costs a new worker and its reference, and so many point at the template or the GPU.
MOST_COMPILE_ERRORS_AT_FIRST = 32  # Errors come back sooner than binaries do, so a few do not yet mean all.


@dataclass
class FailureLimits:
    """Counts failures, and raises TunerError at the one that is too many."""

    patient: bool = False  # A crash is then like a compile error: too many only while no variant has worked.
    crashes_in_a_row: int = 0
    compile_errors: int = 0

    def passed(self) -> None:
        self.crashes_in_a_row = 0

    def failed(self, variant: Variant, failure: Failure, any_worked: bool) -> None:
        if failure.status.spoils_worker:
            self.crashes_in_a_row += 1
        if failure.status is Status.COMPILE_ERROR:
            self.compile_errors += 1
        most = (math.inf if any_worked else MOST_COMPILE_ERRORS_AT_FIRST) if self.patient else MOST_CRASHES_IN_A_ROW
        if self.crashes_in_a_row >= most:
            raise TunerError(
                f"Stopped: {self.crashes_in_a_row} variants in a row crashed or hung. The last, {variant}: {failure}"
            )
        if self.compile_errors >= MOST_COMPILE_ERRORS_AT_FIRST and not any_worked:
            raise TunerError(f"Stopped: {self.compile_errors} variants did not compile, and none worked.\n{failure}")
