"""SHA-3 on the CPU, for `tuner bench`."""

import hashlib
from collections.abc import Callable
from itertools import pairwise
from types import SimpleNamespace as Job
from typing import Any

Values = dict[str, Any]


def baselines(job: Job) -> dict[str, Callable[[Job, Values], Values]]:
    return {"hashlib, one core": _one_core}


def _one_core(job: Job, inputs: Values) -> Values:
    """OpenSSL in most builds of Python. With short messages, a good part of the time is Python's."""
    function = getattr(hashlib, f"{'shake' if job.shake else 'sha3'}_{job.bits}")
    data, length = memoryview(inputs["messages"]), [job.digest_length] if job.shake else []
    offsets = inputs["offsets"].tolist() if job.mixed else [i * job.length for i in range(job.count + 1)]
    return {"digests": b"".join([function(data[start:end]).digest(*length) for start, end in pairwise(offsets)])}
