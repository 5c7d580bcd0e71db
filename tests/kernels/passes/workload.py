import numpy as np


def inputs(job, rng):
    return {"x": rng.integers(100, size=job.n, dtype=np.uint32)}


def reference(job, inputs):
    return {"total": inputs["x"].sum(dtype=np.uint32)}
