"""Inputs for the SHA-3 kernels, and their right answers from hashlib."""

import hashlib
from collections.abc import Iterator
from itertools import pairwise
from types import SimpleNamespace as Job
from typing import Any

import numpy as np

import tuner

Values = dict[str, Any]

LONG_BYTES = 1024  # From this length on, speed is in bytes and not in messages.
MESSAGES_A_PIECE, BYTES_A_PIECE = 2**14, 2**22  # Either takes a core about 10 ms.
FAST_LENGTHS = (32, 64, 128)


def unit(job: Job) -> str:
    return "GB/s" if _bytes_count(job) else "Ghashes/s"


def work(job: Job) -> float:
    return float((_bytes_count(job) or job.count) / 1e9)


def _bytes_count(job: Job) -> int:
    """The bytes absorbed or else squeezed, where those are long; otherwise 0."""
    totals = _size(job), job.count * job.digest_length if job.shake else 0
    return next((total for total in totals if total >= LONG_BYTES * job.count), 0)


def _size(job: Job) -> int:
    return int(job.size if job.mixed else job.length * job.count)


def inputs(job: Job, rng: np.random.Generator) -> Values:
    values = {"messages": rng.bit_generator.random_raw(_size(job) // 8 + 1).view(np.uint8)[: _size(job)]}
    if job.mixed:  # Cut at random places, so most messages are short and a few are long.
        cuts = np.sort(rng.integers(job.size, size=job.count + 1, dtype=np.uint64, endpoint=True))
        cuts[0], cuts[-1] = 0, job.size
        values["offsets"] = cuts
    return values


def reference(job: Job, inputs: Values) -> Values:
    if job.mixed and bad_offsets(inputs["offsets"], job.size):
        return {"digests": bytes(job.count * (job.digest_length if job.shake else job.bits // 8))}
    return {"digests": tuner.on_all_cores(_digests, _pieces(job, inputs))}


def bad_offsets(offsets: Any, size: int) -> str | None:
    if (past := np.flatnonzero(offsets > size)).size:
        return f"offset {past[0]} is past the {size:,} bytes of the messages. The last is where the last message ends."
    if (falling := np.flatnonzero(offsets[1:] < offsets[:-1])).size:
        return f"offset {falling[0] + 1} is less than the one before it. Give where each message starts, in order."
    return None


def _pieces(job: Job, inputs: Values) -> Iterator[tuple[Job, bytes, Any]]:
    """Runs of messages, each with its own bytes and with offsets into those."""
    data = memoryview(inputs["messages"])
    step = min(max(BYTES_A_PIECE * job.count // max(len(data), 1), 1), MESSAGES_A_PIECE)
    for first in range(0, job.count, step):
        ends = np.arange(first, min(first + step, job.count) + 1)
        offsets = inputs["offsets"][ends] if job.mixed else ends * job.length
        yield job, bytes(data[offsets.min() : offsets.max()]), offsets - offsets.min()


def _digests(job: Job, data: bytes, offsets: Any) -> bytes:
    function = getattr(hashlib, f"{'shake' if job.shake else 'sha3'}_{job.bits}")
    length = [job.digest_length] if job.shake else []
    return b"".join([function(data[start:end]).digest(*length) for start, end in pairwise(offsets.tolist())])


def edge_cases(job: Job, rng: np.random.Generator) -> Iterator[Values]:
    rate = 200 - job.bits // 4
    outputs = [2 * rate + 3, 0, 1, 28, 40, 64, rate, rate + 1, 3 * rate]
    if job.mixed:
        # Every length up to two blocks, in any order and not from the start; then offsets that are refused.
        offsets = np.cumsum([5, *rng.permutation(2 * rate + 6)], dtype=np.uint64)
        bad = [[3, 90, 20, 2**64 - 1, 7, 300, 301], [0, 64, 300], [0, 100, 99, 299]]
        cases: list[Values] = [
            {"size": int(offsets[-1]), "count": offsets.size - 1, "offsets": offsets},
            *({"size": size, "count": count} for size, count in ((0, 0), (0, 3), (20_001, 1), (5000, 600))),
            *({"size": 299, "count": len(one) - 1, "offsets": np.array(one, np.uint64)} for one in bad),
        ]
    else:
        around_blocks = (blocks * rate + extra for blocks in (1, 2) for extra in (-16, -8, -4, -1, 0, 1, 3, 4, 8))
        cases = [{"length": length, "count": 37} for length in (rate + 13, *FAST_LENGTHS)]
        cases += [{"length": length, "count": 5} for length in (0, 1, 3, 4, 7, 8, 11, 12, 16, *around_blocks, 1024)]
        cases += [{"length": length, "count": count} for length, count in ((64, 0), (20_001, 1), (64, 600))]
    for index, case in enumerate(cases):
        yield case | ({"digest_length": outputs[index % len(outputs)]} if job.shake else {})
