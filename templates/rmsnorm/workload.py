"""Rows of bfloat16, and their RMSNorm from NumPy."""

from collections.abc import Iterator
from types import SimpleNamespace as Job
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

Arrays = dict[str, Any]
EPSILON = 1e-6
_PIECE = 2**18  # Elements at a time, which stay in the cache as floats.


def _pieces(job: Job) -> Iterator[slice]:
    step = max(_PIECE // job.columns, 1)
    return (slice(first, first + step) for first in range(0, job.rows, step))


def inputs(job: Job, rng: np.random.Generator) -> Arrays:
    """Each row has one outlier, as a model's activations do. A sum that misses it is far off."""
    x = np.empty((job.rows, job.columns), bfloat16)
    for rows in _pieces(job):
        x[rows] = rng.random(x[rows].shape, np.float32) - 0.5
    places = rng.integers(job.columns, size=job.rows)
    places[::4] = job.columns - 1  # A row's end is what a kernel most easily misses.
    x[np.arange(job.rows), places] = rng.uniform(0.5, 1, job.rows) * job.columns**0.5
    return {"x": x, "w": rng.uniform(0.5, 1.5, job.columns).astype(bfloat16)}


def reference(job: Job, inputs: Arrays) -> Arrays:
    def normalized(x: Any) -> Any:
        return (x / np.sqrt(np.mean(x * x, axis=1, keepdims=True) + EPSILON) * weights).astype(bfloat16)

    weights = inputs["w"].astype(np.float32)
    return {"out": (normalized(inputs["x"][rows].astype(np.float32)) for rows in _pieces(job))}


def edge_cases(job: Job, rng: np.random.Generator) -> list[Arrays]:
    """Wide loads need a multiple of 8 columns. In the last, epsilon is most of the sum."""
    sizes = [(9, 1032), (job.rows % 16 + 3, job.columns // 8 * 8 + 8), (3, 70_008), (0, 8)]
    tiny = {"rows": 2, "columns": 16, "x": np.full((2, 16), 1e-4, bfloat16)}
    return [*({"rows": rows, "columns": columns} for rows, columns in sizes), tiny]
