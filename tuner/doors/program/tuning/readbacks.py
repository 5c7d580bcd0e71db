"""What a program copies from the GPU to the host, which is all that its results can follow from.

Replays check some calls. These check what all of a run's calls add up to, wherever the original's runs agree.
"""

import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tuner.doors.program.capture_format import contents
from tuner.doors.program.tuning.comparison import Comparison
from tuner.model.case import Bytes
from tuner.model.rounding import rounding_between

_HEADER = struct.Struct("<QQQ")  # As Readback in watcher/trace.c.


class Readback(NamedTuple):
    """One copy."""

    size: int
    checksum: int
    sample: Bytes  # All of a small one, and else pieces from all over it.


def readbacks_of(log: Path) -> Iterator[Readback]:
    path = log.with_suffix(".readbacks")
    data, at = contents(path) if path.exists() else np.empty(0, np.uint8), 0
    while at + _HEADER.size <= data.size:
        size, checksum, kept = _HEADER.unpack_from(data.data, at)
        at += _HEADER.size + kept
        yield Readback(size, checksum, data[at - kept : at])


def first_difference(own: Sequence[Readback], originals: Sequence[Sequence[Readback]], comparison: Comparison) -> str:
    """Empty if there is none. Each list is of one process in one run."""
    if len(set(map(len, originals))) > 1 or comparison.only:
        return ""
    if len(own) != len(originals[0]):
        return f"makes {len(own):,} copies to the host, and the original {len(originals[0]):,}"
    for number, (ours, usual, *others) in enumerate(zip(own, *originals, strict=True), 1):
        is_steady = all(other[:2] == usual[:2] for other in others)
        if ours[:2] == usual[:2] or not (is_steady or all(_is_near(other, usual, comparison) for other in others)):
            continue
        if (is_steady and comparison.exact and comparison.tolerance is None) or not _is_near(ours, usual, comparison):
            return f"gets other data than the original from its copy {number:,} to the host"
    return ""


def _is_near(one: Readback, usual: Readback, comparison: Comparison) -> bool:
    """Another order of summation moves most numbers a little. A difference that the sample misses is no such thing."""
    if one.size != usual.size or one.sample.size != usual.sample.size or np.array_equal(one.sample, usual.sample):
        return one[:2] == usual[:2]
    return rounding_between(one.sample.copy(), usual.sample.copy(), comparison.tolerance or 0) is not None
