import numpy as np


def inputs(job, rng):
    return {"x": rng.integers(2**32, size=job.size, dtype=np.uint32), "bias": 3}


def reference(job, inputs):
    return {"out": inputs["x"] // 2 + np.roll(inputs["x"], -1) // 2 + np.uint32(inputs["bias"])}
