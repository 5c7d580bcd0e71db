"""The libraries' sums. CuPy's is CUB's DeviceReduce."""

from types import SimpleNamespace as Job
from typing import Any

Arrays = dict[str, Any]


def baselines(job: Job) -> dict[str, Any]:
    return {"CuPy": {"function": _sum, "gpu": "cupy"}, "PyTorch": {"function": _sum, "gpu": "torch"}}


def _sum(job: Job, inputs: Arrays) -> Arrays:
    return {"total": inputs["x"].sum()}
