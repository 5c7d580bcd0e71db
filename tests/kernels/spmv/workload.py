from functools import cache
from pathlib import Path

import numpy as np


@cache
def matrix():
    return dict(np.load(Path(__file__).with_name("matrix.npz")))


def dimensions(job):
    rows, columns = matrix()["shape"]
    return {"rows": rows, "columns": columns, "nonzeros": len(matrix()["values"])}


def inputs(job, rng):
    return matrix() | {"x": rng.random(job.columns, np.float32)}


def reference(job, inputs):
    rows = np.repeat(np.arange(job.rows), np.diff(inputs["starts"]))
    products = inputs["values"] * inputs["x"][inputs["indices"]]
    return {"y": np.bincount(rows, products, job.rows).astype(np.float32)}
