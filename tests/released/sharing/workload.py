import numpy as np


def inputs(job, rng):
    return {"in": rng.integers(0, 2**32, job.size, np.uint32)}


def reference(job, inputs):
    words = inputs["in"]
    return {"out": (words << np.uint32(8) | words >> np.uint32(24)) ^ words}
