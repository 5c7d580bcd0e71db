"""A small summary of an output, by which outputs are compared where there is no right answer to keep on the GPU.

Each number goes into one of a few thousand sums, with a sign of its own. Rounding errors mostly cancel in such a sum,
so a single wrong number stands out even among millions. A sketch holds the caller's data, and is never stored.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tuner.model.numbers import Number

MOST_BUCKETS = 2048  # Up to this size an output is compared number by number.
# As in checks.cu.
BUCKET = np.dtype(
    [(name, "f8") for name in ("mixed", "squares", "change_squares", "total", "total_change", "sample")]
    + [(name, "u8") for name in ("written", "digest", "not_finite")]
)
_LAST_PLACES = 8  # What rounding alone does to a number that is added to a few times.


@dataclass(frozen=True, eq=False)
class Sketch:
    """Of what one call left in one array. A number counts as written if it differs from what was there before."""

    digest: int  # Of all the bits.
    not_finite: int  # A digest of where the NaNs and the infinities are.
    written: int
    size: int  # How many numbers the array has.
    epsilon: float  # The gap between 1 and the next float, and 0 for whole numbers.
    mixed: NDArray[np.float64]  # Each bucket's signed sum,
    slack: NDArray[np.float64]  # and how far rounding may move it.
    samples: NDArray[np.float64]  # The numbers at some fixed places, or NaN where nothing was written.
    totals: tuple[float, float]  # The sum of the written numbers, and that of what was added to them.
    norm: float  # Of the written numbers.

    @classmethod
    def of(cls, buckets: NDArray[Any], number: Number, size: int) -> Self:
        epsilon = 2.0 ** (number.exponent_bits + 1 - 8 * number.size) if number.is_float else 0.0
        rtol = _relative_tolerance(epsilon)
        with np.errstate(all="ignore"):
            norms = np.sqrt(buckets["squares"])
            # A small update of a large number is judged by the update, as far as the number's own rounding allows.
            of_the_update = rtol * np.sqrt(buckets["change_squares"]) + _LAST_PLACES * epsilon * norms
            slack = np.minimum(rtol * norms, of_the_update)
            usual = np.median(slack[buckets["written"] > 0])  # A result near zero has the error of its terms.
            return cls(
                digest=int(buckets["digest"].sum()),
                not_finite=int(buckets["not_finite"].sum()),
                written=int(buckets["written"].sum()),
                size=size,
                epsilon=epsilon,
                mixed=buckets["mixed"].copy(),
                slack=np.maximum(slack, usual),
                samples=buckets["sample"].copy(),
                totals=(float(buckets["total"].sum()), float(buckets["total_change"].sum())),
                norm=math.sqrt(buckets["squares"].sum()),
            )

    def is_like(self, other: Self, atol: float) -> bool:
        """Whether the two differ only by rounding, or by `atol` in each number."""
        if self.digest == other.digest:
            return True
        if self.not_finite != other.not_finite or (not self.epsilon and atol < 1):
            return False
        slack = np.maximum(self.slack, other.slack) + atol * math.sqrt(math.ceil(self.size / self.mixed.size))
        return bool(np.all(abs(self.mixed - other.mixed) <= slack))

    def has_the_total_of(self, other: Self, atol: float, closely: bool = False) -> bool:
        """Whether both may be partial sums of one total. `closely` leaves little room for a coincidence."""
        rtol = _LAST_PLACES * self.epsilon if closely else _relative_tolerance(self.epsilon)
        return self.not_finite == other.not_finite and any(
            abs(ours - theirs) <= atol + rtol * max(abs(ours), self.norm, other.norm)
            for ours, theirs in zip(self.totals, other.totals, strict=True)
        )

    def share_unlike(self, other: Self) -> float:
        """Of the sampled places that both wrote, the share where they differ. It is 0 if there are none."""
        both = ~np.isnan(self.samples) & ~np.isnan(other.samples)
        if not both.any():
            return 0.0
        sizes = abs(self.samples[both])
        slack = _relative_tolerance(self.epsilon) * np.maximum(sizes, np.median(sizes))
        return float(np.mean(abs(self.samples[both] - other.samples[both]) > slack))


def _relative_tolerance(epsilon: float) -> float:
    """Half of the digits must agree. Another order of summation seldom costs more, even over a million terms."""
    return math.sqrt(epsilon)
