"""Floats whose sum is exact in any order. No tolerance is then needed, and one element left out of billions shows."""

from types import SimpleNamespace as Job
from typing import Any

import numpy as np

Arrays = dict[str, Any]


def inputs(job: Job, rng: np.random.Generator) -> Arrays:
    """Odd numbers from -15 to 15. They cancel, so every partial sum stays far below 2^24."""
    small = rng.bit_generator.random_raw(job.size // 8 + 1).view(np.int8)[: job.size]
    small >>= 3
    small |= 1
    return {"x": small.astype(np.float32)}


def reference(job: Job, inputs: Arrays) -> Arrays:
    return {"total": np.float32(inputs["x"].sum(dtype=np.float64))}


def edge_cases(job: Job, rng: np.random.Generator) -> list[Arrays]:
    """The second has fractions that no narrower type could add up."""
    fine = np.array([1 + 2**-20, -1, 2**-21], np.float32)
    return [{"size": 9001}, {"size": 3, "x": fine}, {"size": 70_003}, {"size": 0}]
