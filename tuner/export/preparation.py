"""What a header does with a kernel's secret arguments, such as a key."""

from dataclasses import dataclass
from typing import Self

from tuner.model.arguments import Argument, Derived, Kind
from tuner.model.kernel import Kernel


@dataclass(frozen=True)
class Preparation:
    """Secrets that a caller may turn into their derived parameters once, for many calls. It may be empty."""

    secrets: tuple[Argument, ...] = ()
    derived: tuple[Derived, ...] = ()

    @classmethod
    def of(cls, kernel: Kernel) -> Self:
        """A secret must be needed for nothing else, and be mixed with no argument that changes from call to call."""
        secrets = {one.name: one for one in kernel.of_kind(Kind.HOST) if one.secret}
        derived = tuple(item for item in kernel.derived if secrets.keys() & set(item.of))
        operands = {name for item in derived for name in item.of}
        if derived and operands - kernel.space.constants.keys() == secrets.keys():
            return cls(tuple(secrets.values()), derived)
        return cls()
