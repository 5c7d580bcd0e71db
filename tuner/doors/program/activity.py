"""The records of all of a program's processes as one series of chunks, with one numbering of kernels and GPUs."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from tuner.doors.program.records import KERNEL, Records, WatchedGpu, WatchedProcess


class Activity:
    """A kernel's `name` indexes `symbols`, and any `device` indexes `gpus`. Both grow as chunks are first read."""

    def __init__(self, processes: Sequence[WatchedProcess]) -> None:
        self._chunks = [(process, number) for process in processes for number in range(process.chunks)]
        self._symbols = dict[str, int]()
        self._gpus = dict[str, int]()
        self.gpus = list[WatchedGpu]()

    @property
    def symbols(self) -> list[str]:
        return list(self._symbols)

    def __len__(self) -> int:
        return len(self._chunks)

    def __iter__(self) -> Iterator[Records]:
        return map(self.chunk, range(len(self)))

    def chunk(self, index: int) -> Records:
        process, number = self._chunks[index]
        records = process.chunk(number)
        is_kernel = records["kind"] == KERNEL
        names, inverse = np.unique(records["name"][is_kernel], return_inverse=True)
        records["name"][is_kernel] = _indices([self._symbol(process, name) for name in names.tolist()])[inverse]
        devices, inverse = np.unique(records["device"], return_inverse=True)
        records["device"] = _indices([self._gpu(process, device) for device in devices.tolist()])[inverse]
        return records

    def _symbol(self, process: WatchedProcess, name: int) -> int:
        """A full disk may have cost the log a name."""
        return self._symbols.setdefault(process.symbols.get(name, "unnamed"), len(self._symbols))

    def _gpu(self, process: WatchedProcess, device: int) -> int:
        gpu = process.gpus.get(device) or WatchedGpu(f"device {device}", 0, 0, f"GPU {device}")
        if gpu.uuid not in self._gpus:
            self._gpus[gpu.uuid] = len(self.gpus)
            self.gpus.append(gpu)
        return self._gpus[gpu.uuid]


def durations(records: Records) -> NDArray[np.int64]:
    return np.asarray(records["end"] - records["start"], np.int64)


def _indices(numbers: list[int]) -> NDArray[np.uint32]:
    return np.array(numbers, np.uint32)
