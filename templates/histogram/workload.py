"""Bytes for the histogram, and their counts from NumPy."""

from types import SimpleNamespace as Job
from typing import Any

import numpy as np

Arrays = dict[str, Any]
_PIECE = 2**20  # bincount widens what it is given to 64 bits.


def inputs(job: Job, rng: np.random.Generator) -> Arrays:
    return {"data": np.frombuffer(rng.bytes(job.size), np.uint8)}


def reference(job: Job, inputs: Arrays) -> Arrays:
    counts = np.zeros(256, np.int64)
    for start in range(0, job.size, _PIECE):
        counts += np.bincount(inputs["data"][start : start + _PIECE], minlength=256)
    return {"counts": counts.astype(np.uint32)}


def edge_cases(job: Job, rng: np.random.Generator) -> list[Arrays]:
    """The second has every thread count into one bin."""
    return [{"size": 40_013}, {"size": 70_001, "data": np.full(70_001, 255, np.uint8)}, {"size": 0}]
