"""How much a search may spend."""

import re
from dataclasses import dataclass, replace

from tuner.errors import BadInput, shorten, unknown

_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600}
_PROGRAM_PATIENCE = 4  # Each variant needs a build. A normal job then still ends within five minutes.


@dataclass(frozen=True)
class Budget:
    """The search ends at whichever limit comes first. Set-up, finals and profile come on top."""

    variants: int | None = None
    seconds: float | None = None

    def spent(self, variants: int, seconds: float) -> float:
        """From 0 to 1."""
        shares = (variants / self.variants if self.variants else 0, seconds / self.seconds if self.seconds else 0)
        return min(max(shares), 1.0)


# Normal keeps a whole job near a minute. On few cores the seconds end a search, and on many the variants.
EFFORTS = {"quick": Budget(150, 15), "normal": Budget(600, 30), "full": Budget(3000, 400)}


def for_a_program(budget: Budget) -> Budget:
    return replace(budget, seconds=budget.seconds and budget.seconds * _PROGRAM_PATIENCE)


def choose_budget(effort: str, text: str | None) -> Budget:
    """`text`, if given, is a number of variants or a time such as 90s, 5m or 1h."""
    if effort not in EFFORTS:
        raise unknown("effort", effort, EFFORTS)
    if text is None:
        return EFFORTS[effort]
    match = re.fullmatch(r"([0-9]{1,9})|([0-9]{1,9}(?:\.[0-9]{1,9})?)\s*(s|m|min|h)", text.strip().lower())
    if not match or float(match[1] or match[2]) == 0:
        raise BadInput(f"Cannot use the budget {shorten(text)!r}. Give a number of variants (300) or a time (90s, 5m).")
    return Budget(variants=int(match[1])) if match[1] else Budget(seconds=float(match[2]) * _SECONDS[match[3]])
