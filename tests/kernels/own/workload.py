import numpy as np


def inputs(job, rng):
    rows = job.planes * job.height
    shapes = {"image": (rows, job.width), "source": (rows, job.width + 4), "weights": 5}
    return {name: rng.random(shape, np.float32) for name, shape in shapes.items()} | {"scale": 0.5}


def reference(job, inputs):
    image = inputs["image"]
    image *= inputs["scale"]
    for tap, weight in enumerate(inputs["weights"]):
        image += weight * inputs["source"][:, tap : tap + job.width]
    return {"image": image}
