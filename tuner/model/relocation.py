"""Pointers that a case holds as data, and how they follow its arrays to new addresses."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner.model.parameter import POINTER_BYTES

# Where a pointer lies in its argument, in bytes, and the place of its array in `Relocation.origins`.
POINTER = np.dtype([("offset", "<u8"), ("target", "<u4")])
Pointers = NDArray[Any]
NO_POINTERS: Pointers = np.empty(0, POINTER)


@dataclass(frozen=True)
class Relocation:
    """Of a case whose bytes were recorded in another process."""

    origins: Mapping[str, int]  # The address that each array had there.
    before: Mapping[str, Pointers]  # In what the kernel is given, by argument.
    after: Mapping[str, Pointers]  # In its right answer.
    digest: str  # Of the recorded bytes, which here differ with the addresses.

    def moved(self, data: NDArray[np.uint8], pointers: Pointers, addresses: Mapping[str, int]) -> NDArray[np.uint8]:
        """For arrays at those addresses. It is a copy if there are any `pointers`."""
        if not pointers.size:
            return data
        shifts = np.array([(addresses[name] - origin) % 2**64 for name, origin in self.origins.items()], np.uint64)
        copy = data.copy()
        words = copy[: copy.size - copy.size % POINTER_BYTES].view(np.uint64)
        words[pointers["offset"] // POINTER_BYTES] += shifts[pointers["target"]]
        return copy
