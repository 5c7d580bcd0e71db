import numpy as np


def inputs(job, rng):
    return {"x": rng.integers(-999, 999, (job.rows, job.columns)).astype(np.float32)}


def reference(job, inputs):
    return {"y": 2 * inputs["x"] + np.arange(job.columns, dtype=np.float32)}
