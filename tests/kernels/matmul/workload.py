import numpy as np


def inputs(job, rng):
    return {name: rng.standard_normal((job.n, job.n), np.float32) for name in "ab"}


def reference(job, given):
    a, b = (given[name].reshape(job.n, job.n).astype(np.float64) for name in "ab")
    return {"c": (a @ b).astype(np.float32)}
