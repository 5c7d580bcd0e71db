import numpy as np

HELD = 44


def inputs(job, rng):
    return {"in": rng.integers(0, 2**32, job.n, np.uint32)}


def reference(job, given):
    held = given["in"] + np.arange(HELD, dtype=np.uint32)[:, None]
    for turn in range(3):
        for i in range(HELD):
            held[i] = held[i] * held[(i + 7) % HELD] + (turn + 1)
    return {"out": given["in"] ^ np.bitwise_xor.reduce(held)}
