import numpy as np


def inputs(job, rng):
    return {"in": rng.integers(0, 2**32, job.size, np.uint32)}


def reference(job, inputs):
    return {"out": inputs["in"] + np.uint32(1)}
