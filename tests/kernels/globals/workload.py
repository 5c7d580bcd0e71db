import numpy as np


def inputs(job, rng):
    orders = np.zeros(job.n, job.Sale)
    orders["price"] = rng.integers(1, 100, job.n)
    orders["units"] = rng.integers(1, 10, job.n)
    return {"orders": orders, "stock": rng.integers(10, 99, job.n, np.int32), "markup": 1.5}


def reference(job, inputs):
    units = inputs["orders"]["units"]
    return {
        "costs": (inputs["orders"]["price"] * units * inputs["markup"]).astype(np.float32),
        "stock": inputs["stock"] - units,
        "large": np.array([np.count_nonzero(units > 4)], np.int32),
    }
