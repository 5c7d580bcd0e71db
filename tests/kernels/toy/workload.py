import numpy as np


def unit(job):
    return "Mwords/s"


def work(job):
    return job.size / 1e6


def inputs(job, rng):
    return {"in": rng.integers(0, 2**32, job.size, np.uint32)}


def reference(job, inputs):
    return {"out": inputs["in"] * np.uint32(3) + np.uint32(1)}
