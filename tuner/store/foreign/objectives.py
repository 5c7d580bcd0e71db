"""What another tuner's file was tuned for. No format of theirs says which way an objective goes."""

import math
import re
from collections.abc import Mapping, Sequence

TIME_NAMES = ("time", "runtime")
# Kernel Tuner's own objectives, and others that are named or measured like them.
_HIGHER = re.compile(r"fitness|throughput|bandwidth|speed-?up|.*flops|.*(flops?|ops?|b|bit)/(s|w|j)", re.IGNORECASE)
_LOWER = re.compile(r"cost|loss|latency|(\w+_)?(\w*time|energy)", re.IGNORECASE)


def objective_names(stated: object) -> list[str]:
    """A file gives one name, a list, or nothing."""
    return [str(name) for name in (stated if isinstance(stated, list) else [stated]) if name]


def scores_among(measured: Mapping[str, object], names: Sequence[str]) -> dict[str, float]:
    values = {name: measured.get(name) for name in names}
    return {name: float(one) for name, one in values.items() if isinstance(one, int | float) and math.isfinite(one)}


def is_higher_better(name: str, stated: bool | None) -> bool | None:
    """None if it is not stated, and the name does not tell."""
    if stated is not None:
        return stated
    if _HIGHER.fullmatch(name):
        return True
    return False if _LOWER.fullmatch(name) else None
