"""How a kernel is compiled, beyond its sources and macros."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from tuner.model.expr import Expr, Scope

PLACEHOLDER = re.compile(r"\{(\w+)\}")
_SPECIFIC_INSTRUCTION = re.compile(r"\b(wgmma|setmaxnreg|tcgen05)\.")
_FEATURE_MACRO = re.compile(r"__CUDA_ARCH_(FEAT_|SPECIFIC__|FAMILY_SPECIFIC__)")


@dataclass(frozen=True)
class Flag:
    """One option for NVRTC and nvcc alike. Knobs and constants may stand in it, in braces."""

    text: str
    when: Expr | None = None

    @property
    def names(self) -> frozenset[str]:
        return frozenset(PLACEHOLDER.findall(self.text)).union(self.when.names if self.when else ())

    def applies(self, scope: Scope) -> bool:
        return self.when is None or bool(self.when(scope))

    def spelt(self, scope: Scope) -> str:
        return PLACEHOLDER.sub(lambda match: str(scope[match[1]]), self.text)


def asks_for_features(sources: Mapping[str, str]) -> bool:
    """Whether the code differs between sm_90 and sm_90a, and their like."""
    return any(map(_FEATURE_MACRO.search, sources.values()))


def needs_specific_arch(sources: Mapping[str, str]) -> bool:
    """Whether it has such instructions with no way round them."""
    return any(map(_SPECIFIC_INSTRUCTION.search, sources.values())) and not asks_for_features(sources)


def target_name(capability: int, suffix: str) -> str:
    """With the suffix where that architecture has it: `a` for its own features, `f` for its family's."""
    return f"sm_{capability}{suffix if capability >= (100 if suffix == 'f' else 90) else ''}"
