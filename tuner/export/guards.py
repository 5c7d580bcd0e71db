"""What a header says and tests of a variant that needs a newer architecture or compiler than others do."""

from dataclasses import dataclass

from tuner.model.requirements import Needs, needs_of
from tuner.model.space import Variant
from tuner.model.tunable import Tunable


@dataclass(frozen=True)
class Guard:
    """One such variant's needs, and what runs where they are not met."""

    needs: Needs
    reasons: tuple[str, ...]
    fallback: int | None  # Its place among the header's variants.

    @classmethod
    def of(cls, kernel: Tunable, variant: Variant, fallback: int | None) -> "Guard | None":
        requirements = kernel.requirements_of(variant)
        reasons = tuple(dict.fromkeys(one.because for one in requirements))
        return cls(needs_of(requirements), reasons, fallback) if requirements else None

    @property
    def condition(self) -> str:
        """For #if, in the macros of requirements.j2."""
        capability, compiler = self.needs.capability, self.needs.compiler
        tests = [f"TUNER_HAS_NVCC({compiler.major}, {compiler.minor})"] if compiler else []
        if capability:
            tests.append(f"TUNER_HAS_ARCH({10 * capability})")
        return " && ".join(tests)

    @property
    def otherwise(self) -> str:
        if self.fallback is None:
            return "a call returns cudaErrorNotSupported unless another variant fits"
        return f"variant {self.fallback} runs in its place"
