import numpy as np


def inputs(job, rng):
    return {"x": rng.integers(2, 2**32, size=job.n, dtype=np.uint32)}


def reference(job, inputs):
    odd = inputs["x"][inputs["x"] % 2 == 1]
    return {"kept": np.pad(odd, (0, job.n - len(odd))), "count": np.uint32(len(odd))}


def same_set(job, inputs, outputs, expected):
    count = expected["count"][0]
    return np.array_equal(np.sort(outputs["kept"][:count]), np.sort(expected["kept"][:count]))
