"""The kernel's inputs, and the right answer. `job` has the problem's dimensions."""

from types import SimpleNamespace as Job
from typing import Any

import numpy as np


def inputs(job: Job, rng: np.random.Generator) -> dict[str, Any]:
    return {"a": 1.5, "x": rng.random(job.size, np.float32), "y": rng.random(job.size, np.float32)}


def reference(job: Job, inputs: dict[str, Any]) -> dict[str, Any]:
    return {"out": inputs["a"] * inputs["x"] + inputs["y"]}
