"""How many launches a variant deserves. Pure functions of nanoseconds."""

import statistics
from collections.abc import Sequence

SAMPLES = 7
MOST_SAMPLES = 21
_STEADY = 0.01  # Median deviation, relative.
_TIME_PER_VARIANT_NS = 0.3e9

_ROUNDS = 41
_FEWEST_ROUNDS = 5
_TIME_FOR_ROUNDS_NS = 2e9


def more_launches(samples: Sequence[float], best_ns: float | None) -> int:
    """0 once the samples say enough: the variant is hopeless, or its median has settled."""
    if not samples:
        return 1
    lag = min(samples) / best_ns if best_ns else 1.0
    if lag > 3 or (lag > 1.25 and len(samples) >= 2):
        return 0
    if lag > 1.25:
        return 1
    if len(samples) >= MOST_SAMPLES or (len(samples) >= 3 and sum(samples) > _TIME_PER_VARIANT_NS):
        return 0
    if len(samples) < SAMPLES:
        return 2 if min(samples) * SAMPLES > _TIME_PER_VARIANT_NS else SAMPLES - len(samples)
    median = statistics.median(samples)
    deviation = statistics.median(abs(sample - median) for sample in samples)
    return 0 if deviation <= _STEADY * median else min(SAMPLES, MOST_SAMPLES - len(samples))


def interleaved_rounds(round_ns: float) -> int:
    """How often to go through variants that take `round_ns` together."""
    return max(_FEWEST_ROUNDS, min(_ROUNDS, int(_TIME_FOR_ROUNDS_NS / max(round_ns, 1))))
