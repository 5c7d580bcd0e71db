import numpy as np


def inputs(job, rng):
    return {"x": rng.integers(-999, 999, 2 * job.n).astype(np.float32), "factor": 3.0}


def reference(job, inputs):
    return {"y": inputs["factor"] * inputs["x"][: job.n] + inputs["x"][job.n :]}
