"""The short way for repeated calls on tensors."""

import pytest
from support.decorated import arrays, scaler

import tuner

torch = pytest.importorskip("torch")


def test_load_takes_new_values_and_streams_and_keeps_its_checks(on_device):
    xts, data = tuner.load("aes128-xts", "block_size=64"), torch.arange(2048).to(torch.uint8)
    calls = [(bytes(range(n, n + 32)), n, size) for n, size in ((0, 512), (1, 512), (2, 1024), (3, 512), (4, 1024))]
    right = [xts(*given, bytes(data)) for given in calls]
    on_device.long_ways = 0
    assert [bytes(xts(*given, data)) for given in calls] == right
    assert on_device.long_ways == 2  # One for each sector size, which is a dimension.
    on_device.stream, out = 9, torch.empty_like(data)
    assert [bytes(xts(*calls[n], out=out, in_=data)) for n in (0, 1)] == right[:2]
    assert (on_device.long_ways, on_device.streams[-1], out._version) == (3, 9, 2)
    wide = torch.zeros(4096, dtype=torch.uint8)
    with pytest.raises(tuner.BadInput, match="out overlaps in"):
        xts(*calls[0], out=wide[16:2064], in_=wide[:2048])
    with pytest.raises(tuner.BadInput, match="not contiguous"):
        xts(*calls[0], wide[::2])
    with pytest.raises(tuner.BadInput, match="key has 3 bytes"):
        xts(b"key", 0, 512, data)


def test_each_call_gets_an_output_and_scratch_of_its_own(on_device):
    total = tuner.load("reduce", "default")
    sums = [total(torch.full((5000,), value)) for value in (1.0, 2.0, 3.0)]
    assert ([one.tolist() for one in sums], on_device.long_ways) == ([[5000], [10000], [15000]], 1)


def test_load_drops_no_gradient_and_reads_no_tensor_without_memory(on_device):
    total, x = tuner.load("reduce", "default"), torch.ones(2, 50)
    assert total(x[0]).item() == 50
    with pytest.raises(tuner.TunerError, match="reduce has no gradient"):
        total(torch.nn.Parameter(x[0]))
    with torch.autograd.forward_ad.dual_level(), pytest.raises(tuner.TunerError, match="reduce has no gradient"):
        total(torch.autograd.forward_ad.make_dual(x[0], x[1]))
    with pytest.raises(tuner.BadInput, match="no plain memory"):
        torch.vmap(total)(x)


def test_a_decorated_function_copies_what_no_check_has_covered(on_device):
    scale, (x, w) = scaler(), map(torch.tensor, arrays())
    assert all(torch.equal(scale(x + n, w, n), n * (x + n) * w) for n in (1.5, 2.5, 3.5))
    assert on_device.long_ways == 1
    shifted = torch.ones(257)[1:].reshape(4, 64)
    assert (torch.equal(scale(shifted, w, 2.5), 2.5 * shifted * w), on_device.long_ways) == (True, 2)
    for _ in range(3):  # A small whole number may be a special case, so it is checked once.
        scale(x, w, 0.0)
    assert on_device.long_ways == 3
