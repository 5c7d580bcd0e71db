"""A stand-in for PyTorch over the emulator's memory."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from emulator.streams import EmulatedStreams

from tuner.doors.decorator.function import Autotuned
from tuner.runtime.function import TunedKernel


class Tensor(np.ndarray):
    is_cuda, requires_grad = True, False

    def get_device(self):
        return 0

    def data_ptr(self):
        return self.ctypes.data

    def is_contiguous(self):
        return self.flags.c_contiguous

    def new_empty(self, size, dtype):
        return np.empty(size, dtype).view(Tensor)


@pytest.fixture
def torch(emulated, monkeypatch):
    """Its `long_ways` counts the calls that were not short. Work is done as soon as it is queued."""
    fake = SimpleNamespace(
        Tensor=Tensor, empty_like=np.empty_like, float32=np.float32, uint8=np.uint8, long_ways=0, stream=7, streams=[],
        compiler=SimpleNamespace(is_compiling=bool), is_grad_enabled=lambda: True,
        _C=SimpleNamespace(_cuda_getCurrentRawStream=lambda device: fake.stream),
    )  # fmt: skip

    def enqueue(self, launch, stream):
        fake.streams.append(stream)
        self.wait(stream)
        self.launch(launch)

    def counted(call):
        return lambda *given: (setattr(fake, "long_ways", fake.long_ways + 1), call(*given))[1]

    monkeypatch.setitem(sys.modules, "torch", fake)
    monkeypatch.setattr(EmulatedStreams, "enqueue", enqueue)
    for kind in (TunedKernel, Autotuned):
        monkeypatch.setattr(kind, "call", counted(kind.call))
    return fake
