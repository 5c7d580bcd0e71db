import numpy as np


def inputs(job, rng):
    return {"x": rng.integers(2**31, size=job.n, dtype=np.int32)}


def reference(job, inputs):
    return {"y": inputs["x"][::-1]}
