"""Noticing that the GPU's speed has changed under a sweep, by timing one variant again and again."""

from dataclasses import dataclass, field

from tuner.model.space import Variant

_INTERVAL_S = 3.0  # A check costs one trial, and a drift puts all since the last check in doubt.
_TOLERANCE = 0.05  # A smaller drift cannot put a trial ahead of a winner of finals.
_TIMER_NOISE_NS = 3000  # Events jitter by microseconds, which is no drift of a short kernel.


@dataclass
class DriftWatch:
    """The reference variant's time, and the trials since it was last confirmed."""

    reference: Variant
    baseline_ns: float
    checked_at: float
    since_check: list[Variant] = field(default_factory=list)

    def is_due(self, now: float) -> bool:
        return now - self.checked_at >= _INTERVAL_S

    def has_drifted(self, time_ns: float) -> bool:
        return abs(time_ns - self.baseline_ns) > _TOLERANCE * self.baseline_ns + _TIMER_NOISE_NS

    def observe(self, time_ns: float, now: float) -> list[Variant]:
        """The variants that this reading puts in doubt. After a drift, the new speed is the baseline."""
        doubtful, self.since_check, self.checked_at = self.since_check, [], now
        if not self.has_drifted(time_ns):
            return []
        self.baseline_ns = time_ns
        return doubtful
