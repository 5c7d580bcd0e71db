import struct

import numpy as np


def inputs(job, rng):
    return {
        "totals": rng.random(job.size, np.float32),
        "counts": rng.integers(0, 1000, job.size, np.uint32),
        "weights": rng.random(4, np.float32),
        "salt": rng.bytes(4),
        "scale": 0.5,
    }


def offset_of(salt):
    return struct.pack("<I", int(salt[0]) + int(salt[3]))


def reference(job, inputs):
    (offset,) = struct.unpack("<I", offset_of(inputs["salt"]))
    weights = inputs["weights"][(inputs["counts"] + offset) % 4]
    return {"totals": inputs["scale"] * inputs["totals"] + weights + np.float32(job.bias)}
