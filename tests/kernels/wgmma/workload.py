import numpy as np


def inputs(job, rng):
    return {"x": rng.random(job.n, np.float32)}


def reference(job, inputs):
    x = inputs["x"]
    return {"y": 2 * x}
