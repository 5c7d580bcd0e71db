"""PyTorch's RMSNorm."""

from types import SimpleNamespace as Job
from typing import Any

Arrays = dict[str, Any]


def baselines(job: Job) -> dict[str, Any]:
    return {"PyTorch": {"function": _pytorch, "gpu": "torch"}}


def _pytorch(job: Job, inputs: Arrays) -> Arrays:
    from torch.nn.functional import rms_norm

    return {"out": rms_norm(inputs["x"], (job.columns,), inputs["w"], 1e-6)}
