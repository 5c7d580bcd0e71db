import numpy as np


def unit(job):
    return "TFLOP/s"


def work(job):
    return 2 * job.M * job.N * job.K / 1e12


def inputs(job, rng):
    return {
        "A": rng.standard_normal((job.M, job.K), np.float32).astype(np.float16),
        "B": rng.standard_normal((job.N, job.K), np.float32).astype(np.float16),
    }


def reference(job, i):
    return {"C": i["A"].astype(np.float32) @ i["B"].astype(np.float32).T}
