"""The short way for repeated calls on tensors, with a stand-in for PyTorch over the emulator's memory."""

import numpy as np
import pytest
from support.decorated import arrays, scaler
from support.fake_torch import (
    Tensor,
    torch,  # noqa: F401  (a fixture)
)

import tuner


def test_load_takes_new_values_and_streams_and_keeps_its_checks(torch):  # noqa: F811
    xts, data = tuner.load("aes128-xts", "block_size=64"), np.arange(2048).astype(np.uint8).view(Tensor)
    calls = [(bytes(range(n, n + 32)), n, size) for n, size in ((0, 512), (1, 512), (2, 1024), (3, 512), (4, 1024))]
    right = [xts(*given, data.tobytes()) for given in calls]
    torch.long_ways = 0
    assert [xts(*given, data).tobytes() for given in calls] == right
    assert torch.long_ways == 2  # One for each sector size, which is a dimension.
    torch.stream, out = 9, np.empty_like(data)
    assert [xts(*calls[n], out=out, in_=data).tobytes() for n in (0, 1)] == right[:2]
    assert (torch.long_ways, torch.streams[-1]) == (3, 9)
    wide = np.zeros(4096, np.uint8).view(Tensor)
    with pytest.raises(tuner.BadInput, match="out overlaps in"):
        xts(*calls[0], out=wide[16:2064], in_=wide[:2048])
    with pytest.raises(tuner.BadInput, match="not contiguous"):
        xts(*calls[0], wide[::2])
    with pytest.raises(tuner.BadInput, match="key has 3 bytes"):
        xts(b"key", 0, 512, data)


def test_each_call_gets_an_output_and_scratch_of_its_own(torch):  # noqa: F811
    total = tuner.load("reduce", "default")
    sums = [total(np.full(5000, value, np.float32).view(Tensor)) for value in (1, 2, 3)]
    assert ([one.tolist() for one in sums], torch.long_ways) == ([[5000], [10000], [15000]], 1)


def test_a_decorated_function_copies_what_no_check_has_covered(torch, monkeypatch):  # noqa: F811
    monkeypatch.setattr("tuner.model.arrays.PyTorch.copy", lambda self, array: array.copy())
    scale, (x, w) = scaler(), arrays()
    scale(x, w)
    x, w, torch.long_ways = x.view(Tensor), w.view(Tensor), 0
    assert all(np.array_equal(scale(x + n, w, n), n * (x + n) * w) for n in (1.0, 2.0, 3.0))
    assert torch.long_ways == 1
    shifted = np.ones(257, np.float32)[1:].reshape(4, 64).view(Tensor)
    assert (np.array_equal(scale(shifted, w, 2.0), 2 * shifted * w), torch.long_ways) == (True, 2)
    w.requires_grad = True
    with pytest.raises(tuner.TunerError, match="no gradient"):
        scale(x, w, 2.0)
