"""Inputs for the transpose, and its right answer from NumPy."""

from types import SimpleNamespace as Job

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[np.float32]]


def unit(job: Job) -> str:
    return "GB/s"


def work(job: Job) -> float:
    """Bytes read plus bytes written."""
    return float(2 * 4 * job.rows * job.columns / 1e9)


def inputs(job: Job, rng: np.random.Generator) -> Arrays:
    return {"in": rng.random((job.rows, job.columns), dtype=np.float32)}


def reference(job: Job, inputs: Arrays) -> Arrays:
    return {"out": inputs["in"].T}
