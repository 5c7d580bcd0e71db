"""Which of a run's calls are recorded, to stand for all of them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tuner.doors.program.description import Description
from tuner.doors.program.tuning.calls import Call, without_addresses
from tuner.errors import BadInput

MOST_SHAPES = 256  # Each is recorded, and each finalist is checked at each.
_MOST_OF_A_SHAPE = 8  # Calls that differ only in their parameters. A counter of steps makes every call differ.
_LATE_CALLS = 3
_WIDEST_ACCESS = 16  # Bytes. A variant with wider loads may fail on a pointer that is less aligned.

_Kinds = dict[bytes, list[Call]]  # Calls of one shape, by their parameters.


class Sample(NamedTuple):
    """A call that is recorded."""

    call: Call
    calls: float  # How many of the run's it stands for. One that is only checked stands for none.
    repeats: Call | None = None  # An earlier sample with the same parameters. Only its data may differ.


def samples_of(calls: Sequence[Call], is_repeatable: bool) -> tuple[list[Sample], int]:
    """With the number of kinds of call that are left out.

    Each shape has its first call and some with other parameters. The largest have their last call too, since the first
    may be a warm-up, or a first step on plain data.
    """
    alike = defaultdict[tuple[Description, ...], list[Call]](list)
    for call in calls:
        alike[call.launches].append(call)
    by_shape = defaultdict[object, _Kinds](lambda: defaultdict(list))
    for launches, own in alike.items():
        parameters = (data for launch in launches for data in without_addresses(launch, _WIDEST_ACCESS))
        by_shape[own[0].shape][b"".join(data + bytes(-len(data) % 4) for data in parameters)] += own
    if len(by_shape) > MOST_SHAPES:
        raise BadInput(
            f"The program launches the kernel in {len(by_shape):,} shapes, and up to {MOST_SHAPES} can be checked. "
            "Give --run a run with fewer."
        )
    most = min(MOST_SHAPES // len(by_shape), _MOST_OF_A_SHAPE) if is_repeatable else 1
    samples = [sample for kinds in by_shape.values() for sample in _chosen(kinds, most)]
    every_kind = [own for kinds in by_shape.values() for own in kinds.values()]
    left_out = len(every_kind) - len(samples)
    sampled = {sample.call for sample in samples}
    repeated = (own for own in every_kind if is_repeatable and own[1:] and own[0] in sampled)
    largest = sorted(repeated, key=lambda own: -own[0].threads * len(own))[:_LATE_CALLS]
    return [*samples, *(Sample(max(own, key=lambda call: call.place), 0, own[0]) for own in largest)], left_out


def _chosen(kinds: _Kinds, most: int) -> list[Sample]:
    """Of many: the first, the last, and for each number that varies, those where it is the oddest, least and most."""
    groups = list(kinds.values())
    if len(groups) <= most:
        return [Sample(own[0], len(own)) for own in groups]
    words = np.frombuffer(b"".join(kinds), np.uint32).reshape(len(groups), -1).astype(np.int64)
    varying = words[:, np.ptp(words, axis=0) > 0]
    lowest_bits = np.where(varying, varying & -varying, 2**32)
    rows = [0, len(groups) - 1, *lowest_bits.argmin(axis=0), *varying.argmin(axis=0), *varying.argmax(axis=0)]
    chosen = list(dict.fromkeys(map(int, rows)))[:most]
    return [Sample(groups[row][0], sum(map(len, groups)) / len(chosen)) for row in chosen]
