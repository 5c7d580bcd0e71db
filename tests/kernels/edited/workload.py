import numpy as np


def inputs(job, rng):
    return {"in": rng.random(job.size, np.float32)}


def reference(job, inputs):
    return {"out": inputs["in"] * np.float32(3)}
