import ml_dtypes
import numpy as np


def inputs(job, rng):
    x = (1 + rng.random((job.rows, job.columns))).astype(np.float16)
    return {"x": x, "gain": 1.5, "shift": {"by": (1, 2, 3), "steps": (4, -5)}}


def reference(job, inputs):
    x = inputs["x"].astype(np.float32)
    cells = np.zeros(job.rows, job.Cell)
    cells["tag"], cells["first"], cells["shift"] = -5, x[:, 0], ((1, 2, 3), (4, -5))
    return {
        "y": (1.5 * x.T).astype(ml_dtypes.bfloat16),
        "small": x.astype(ml_dtypes.float8_e4m3fn),
        "pairs": x[:, :1] + np.float32([1, 3]),
        "cells": cells,
        "flags": x[:, 0] > 1.5,
    }
