"""What some variants need of the GPU's architecture and of the compiler."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tuner.model.expr import Expr
from tuner.model.space import Rule


class Version(NamedTuple):
    """Of NVRTC or nvcc."""

    major: int
    minor: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


def nvrtc_version(identity: str) -> Version | None:
    """From a compiler's identity. None for one that is no NVRTC."""
    match = re.search(r"NVRTC (\d+)\.(\d+)", identity)
    return Version(int(match[1]), int(match[2])) if match else None


@dataclass(frozen=True)
class Platform:
    """Where a variant is to be compiled and run. What is not known rules nothing out."""

    capability: int | None = None
    nvrtc: Version | None = None


# It meets no requirement, so what it allows needs nothing.
OLDEST = Platform(1, Version(0, 0))


@dataclass(frozen=True)
class Needs:
    """The oldest architecture and the oldest compiler that will do. It is false where any will."""

    capability: int | None = None
    compiler: Version | None = None

    def __bool__(self) -> bool:
        return bool(self.capability or self.compiler)

    def __str__(self) -> str:
        arch = f"sm_{self.capability} or later" if self.capability else ""
        return " and ".join(filter(None, [arch, self.compiler and f"nvcc {self.compiler} or later"]))

    def lacking(self, platform: Platform) -> str:
        """What that platform falls short of, if anything."""
        missing = []
        if self.capability and platform.capability and platform.capability < self.capability:
            missing.append(f"sm_{self.capability} or later, not sm_{platform.capability}")
        if self.compiler and platform.nvrtc and platform.nvrtc < self.compiler:
            missing.append(f"NVRTC {self.compiler} or later, not {platform.nvrtc}")
        return ", and ".join(missing)


@dataclass(frozen=True)
class Requirement:
    """The needs of the variants for which `when` holds."""

    when: Expr  # Over knobs and constants.
    needs: Needs
    because: str

    def shortfall(self, platform: Platform) -> str:
        """As in "needs sm_80 or later, not sm_75", with the reason. Empty where it is met."""
        lacking = self.needs.lacking(platform)
        return f"needs {lacking}: {self.because}" if lacking else ""

    def verdict(self, platform: Platform) -> str:
        """The shortfall, with the variants that it is about."""
        which = f"a variant with {self.when.text}" if self.when.names else "every variant"
        return f"{which} {self.shortfall(platform)}"

    def exclusion(self) -> Rule:
        """The rule that keeps those variants out of a space."""
        return Rule(Expr(f"not ({self.when.text})"), self.because)


def needs_of(requirements: Sequence[Requirement]) -> Needs:
    """What meets them all."""
    capabilities = (one.needs.capability for one in requirements if one.needs.capability)
    compilers = (one.needs.compiler for one in requirements if one.needs.compiler)
    return Needs(max(capabilities, default=None), max(compilers, default=None))
