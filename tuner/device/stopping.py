"""How many launches a variant deserves. Pure functions of nanoseconds."""

import statistics
from collections.abc import Sequence

SAMPLES = 7  # The first round: a median of these shrugs off three outliers.
MOST_SAMPLES = 21  # For an unsteady variant. If it is near the top, the finals time it again.
_CLEARLY_SLOWER = 1.25  # Than the best: two launches that agree on it keep a variant out of the finals.
_FAR_SLOWER = 3  # No disturbance explains this, so one launch is enough.
_STEADY = 0.01  # Median deviation, relative.
_TIME_PER_VARIANT_NS = 0.3e9  # Long launches are steady, and need few samples.

_ROUNDS = 41  # Odd, so that the median is a sample, and enough to tell 0.3% on a quiet GPU.
_FEWEST_ROUNDS = 5  # The fewest that give a spread to judge a tie by.
_LONG_LAUNCH_NS = 1e9  # From here on even those take too long, and three must do.


def more_launches(samples: Sequence[float], best_ns: float | None) -> int:
    """0 once the samples say enough: the variant is clearly slower than the best, or its median has settled."""
    if not samples:
        return 1
    lag = min(samples) / best_ns if best_ns else 1.0
    if lag > _FAR_SLOWER or (lag > _CLEARLY_SLOWER and len(samples) >= 2):
        return 0
    if lag > _CLEARLY_SLOWER:
        return 1
    if len(samples) >= MOST_SAMPLES or (len(samples) >= 3 and sum(samples) > _TIME_PER_VARIANT_NS):
        return 0
    if len(samples) < SAMPLES:
        return 2 if min(samples) * SAMPLES > _TIME_PER_VARIANT_NS else SAMPLES - len(samples)
    median = statistics.median(samples)
    deviation = statistics.median(abs(sample - median) for sample in samples)
    return 0 if deviation <= _STEADY * median else min(SAMPLES, MOST_SAMPLES - len(samples))


def interleaved_rounds(launch_ns: float) -> int:
    """In how many rounds a variant takes part. A slow one sits the rest out, and does not shorten the others' turn."""
    fewest = _FEWEST_ROUNDS if launch_ns < _LONG_LAUNCH_NS else 3
    return max(fewest, min(_ROUNDS, int(_TIME_PER_VARIANT_NS / max(launch_ns, 1))))
