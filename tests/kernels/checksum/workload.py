import numpy as np


def low_byte(*parts):
    return bytes([sum(map(sum, parts)) % 256])


def inputs(job, rng):
    head, data = rng.bytes(job.head_size), rng.bytes(job.size)
    return {"head": head, "in": data, "sum": low_byte(head, data)}


def reference(job, inputs):
    ok = inputs["sum"] == low_byte(inputs["head"], inputs["in"])
    return {"out": inputs["in"] if ok else bytes(job.size), "ok": np.array([ok])}


def edge_cases(job, rng):
    yield {"size": 5}
    yield {"size": 0, "head_size": 0}
    yield {"size": 3, "head_size": 0, "in": b"abc", "sum": b"\0", "every_variant": True}
