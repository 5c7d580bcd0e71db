"""How a trial can end."""

from enum import StrEnum


class Status(StrEnum):
    """A trial worked, or failed in one of these ways."""

    OK = "ok"
    UNFIT = "unfit"
    COMPILE_ERROR = "compile_error"
    WRONG = "wrong"
    STRAY_WRITE = "stray_write"
    CRASH = "crash"
    TIMEOUT = "timeout"
    OUT_OF_MEMORY = "out_of_memory"
    TOO_SLOW = "too_slow"
    SANITIZER_ERROR = "sanitizer_error"

    @property
    def is_fault(self) -> bool:
        """Whether it shows that the code can give a caller a wrong answer, or harm it."""
        return self in (Status.WRONG, Status.STRAY_WRITE, Status.CRASH, Status.SANITIZER_ERROR)

    @property
    def may_pass(self) -> bool:
        """Whether a later run should try again."""
        return self in (Status.TIMEOUT, Status.OUT_OF_MEMORY, Status.TOO_SLOW)

    @property
    def spoils_worker(self) -> bool:
        return self in (Status.STRAY_WRITE, Status.CRASH, Status.TIMEOUT, Status.OUT_OF_MEMORY)
