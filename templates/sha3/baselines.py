"""SHA-3 on the CPU: OpenSSL's, and the standard written out plainly."""

import ctypes
import hashlib
import os
import shlex
import subprocess
import tempfile
from functools import cache
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace as Job
from typing import Any

import numpy as np

Values = dict[str, Any]


def baselines(job: Job) -> Values:
    side_by_side = {"OpenSSL, all cores": {"function": _openssl, "copies": job.count}} if job.count > 1 else {}
    return {"OpenSSL, one core": _openssl, **side_by_side, "textbook C++, one core": _textbook}


def _offsets(job: Job, inputs: Values) -> Any:
    return inputs["offsets"] if job.mixed else np.arange(job.count + 1, dtype=np.uint64) * np.uint64(job.length)


def _openssl(job: Job, inputs: Values) -> Values:
    """Through hashlib. With short messages, a good part of the time is Python's."""
    function = getattr(hashlib, f"{'shake' if job.shake else 'sha3'}_{job.bits}")
    data, length = memoryview(inputs["messages"]), [job.digest_length] if job.shake else []
    spans = pairwise(_offsets(job, inputs).tolist())
    return {"digests": b"".join([function(data[start:end]).digest(*length) for start, end in spans])}


@cache
def _library() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        source, built = str(Path(__file__).with_name("textbook.cpp")), f"{folder}/textbook.so"
        command = [*shlex.split(os.environ.get("CXX") or "c++"), "-O2", "-shared", "-fPIC", source, "-o", built]
        try:
            subprocess.run(command, check=True, capture_output=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise OSError(f"it needs a C++ compiler, and {command[0]} did not work; CXX names another") from error
        return ctypes.CDLL(built)


def _textbook(job: Job, inputs: Values) -> Values:
    length = job.digest_length if job.shake else job.bits // 8
    digests = np.empty(job.count * length, np.uint8)
    arrays = (np.frombuffer(inputs["messages"], np.uint8), _offsets(job, inputs), digests)
    sizes = (job.count, 200 - job.bits // 4, 0x1F if job.shake else 0x06, length)
    _library().hash_all(*(ctypes.c_void_p(array.ctypes.data) for array in arrays), *map(ctypes.c_size_t, sizes))
    return {"digests": digests}
