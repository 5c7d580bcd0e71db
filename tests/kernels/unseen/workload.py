import numpy as np


def inputs(job, rng):
    return {"in": rng.integers(0, 2**32, job.n, np.uint32)}


def reference(job, given):
    return {"out": given["in"] + np.uint32(1)}
