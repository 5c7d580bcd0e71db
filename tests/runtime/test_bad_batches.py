"""A mistake in a batch must not pass for a result: with host arrays, with device arrays, or through a header."""

import hashlib

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from support.emulated_cupy import cupy, finish  # noqa: F401  (a fixture)
from support.exported import Exported
from support.gcm_batch import PLAIN, batch

import tuner
from tuner.doors.template.catalog import load_kernel

pytestmark = pytest.mark.usefixtures("emulated")

BAD_OFFSETS = {"past the end": [0, 64, 200], "out of order": [0, 100, 64], "lengths": [40, 60, 20, 30, 35]}
# Which row of what is changed, and the messages that still stand.
BAD_SPANS = {
    "a byte too long": ("spans", 1, [96, 65], [True, False]),
    "over the next message": ("spans", 0, [0, 2**64 - 1], [False, False]),
    "associated data": ("aad_spans", 1, [0, 7], [True, False]),
}


def sealed_by_openssl():
    """The output, with zeros in its gap, and the tags."""
    given = batch()
    out = np.zeros(len(PLAIN), np.uint8)
    tags = np.zeros((2, 16), np.uint8)
    for key, nonce, (start, size), tag in zip(
        given["keys"], given["nonces"], given["spans"].tolist(), tags, strict=True
    ):
        sealed = AESGCM(key.tobytes()).encrypt(nonce.tobytes(), PLAIN[start : start + size], b"header")
        out[start : start + size] = list(sealed[:-16])
        tag[:] = list(sealed[-16:])
    return out, tags


@pytest.fixture(params=["device arrays", "header"])
def on_the_device(request, cupy):  # noqa: F811
    """Makes a function that takes all arrays, and leaves its results in them."""

    def by_load(name):
        function = tuner.load(name, "default")

        def call(arrays, **_):
            function(**{word: array.view(cupy.ndarray) for word, array in arrays.items()})
            finish(function)

        return call

    def by_header(name):
        kernel = load_kernel(name)
        function = Exported.emulated(kernel, tuner.export(name).absolute())

        def call(arrays, **sizes):
            values = {word.rstrip("_"): array.ctypes.data for word, array in arrays.items()} | sizes
            assert function(*(values[argument.name] for argument in kernel.arguments)) == 0

        return call

    return by_load if request.param == "device arrays" else by_header


@pytest.mark.parametrize("name", ["aes128-gcm-batch", "aes128-gcm-batch-decrypt"])
def test_bad_spans_in_host_arrays_are_refused_and_nothing_is_written(name):
    function = tuner.load(name, "default")
    more = {"tags": sealed_by_openssl()[1]} if "decrypt" in name else {}
    for array, row, span, _ in [*BAD_SPANS.values(), ("spans", 1, [161, 0], None), ("spans", 1, [63, 5], None)]:
        given = batch() | more
        given[array][row] = span
        with pytest.raises(tuner.BadInput, match=f"refuses {array}: (span {row} leaves|spans 0 and 1 overlap)"):
            function(**given, out=given["in_"])
        assert given["in_"].tobytes() == PLAIN


@pytest.mark.slow
def test_sealing_in_place_with_a_bad_span_leaves_no_plaintext(on_the_device):
    seal = on_the_device("aes128-gcm-batch")
    right, right_tags = sealed_by_openssl()
    for array, row, span, stands in BAD_SPANS.values():
        given = batch()
        given[array][row] = span
        out = given["in_"]
        tags = np.ones((2, 16), np.uint8)
        seal(given | {"out": out, "tags": tags}, aad_bytes=6, bytes=160, count=2)
        assert np.array_equal(out[:64], right[:64] * stands[0])
        assert not out[96:].any()
        assert np.array_equal(tags, right_tags * np.array(stands)[:, None])


@pytest.mark.slow
def test_unsealing_in_place_with_a_bad_span_releases_nothing(on_the_device):
    unseal = on_the_device("aes128-gcm-batch-decrypt")
    for array, row, span, stands in BAD_SPANS.values():
        out, tags = sealed_by_openssl()
        ok = np.ones(2, bool)
        given = batch() | {"in_": out, "tags": tags, "out": out, "ok": ok}
        given[array][row] = span
        unseal(given, aad_bytes=6, bytes=160, count=2)
        assert ok.tolist() == stands
        assert out[:64].tobytes() == (PLAIN[:64] if stands[0] else bytes(64))
        assert not out[96:].any()


def test_overlapping_long_messages_that_overflow_the_list_are_refused(cupy):  # noqa: F811
    seal = tuner.load("aes128-gcm-batch", "default")
    zeros = [cupy.zeros(shape, np.uint8) for shape in ((5, 16), (5, 12), 0)]
    spans = cupy.array([[0, 40_000]] * 5, np.uint64)  # Each has three pieces, and the list has room for four.
    data = cupy.zeros(40_000, np.uint8) + np.uint8(1)
    _, tags = seal(*zeros, 0 * spans, data, spans, out=data)
    finish(seal)
    assert not tags.any()
    assert not data.any()


def test_the_gaps_of_a_new_output_hold_zeros(cupy):  # noqa: F811
    seal = tuner.load("aes128-gcm-batch", "default")
    given = {name: cupy.array(array) for name, array in batch().items()}
    on_device, _ = seal(**given)
    on_host, _ = seal(**batch())  # It waits, and so the default stream is done.
    assert np.array_equal(on_device, sealed_by_openssl()[0])
    assert np.array_equal(on_host, sealed_by_openssl()[0])


def test_a_batch_of_host_arrays_refuses_the_same_key_and_nonce_twice():
    seal = tuner.load("aes128-gcm-batch", "default")
    for shared in ("keys", "nonces"):  # Either alone is sound.
        given = batch()
        given[shared][1] = given[shared][0]
        assert seal(**given)[1].any(axis=1).all()
    given["keys"][1] = given["keys"][0]
    with pytest.raises(tuner.BadInput, match="messages 0 and 1 have the same key and nonce"):
        seal(**given)
    unseal = tuner.load("aes128-gcm-batch-decrypt", "default")
    sealed, tags = sealed_by_openssl()
    assert unseal(**given | {"in_": sealed}, tags=tags)[1].tolist() == [True, False]


def test_bad_sha3_offsets_in_host_arrays_are_refused():
    sha3 = tuner.load("sha3-256-mixed", "default")
    digests = sha3(PLAIN, offsets=np.array([0, 64, 160], np.uint64))
    assert digests.tobytes() == hashlib.sha3_256(PLAIN[:64]).digest() + hashlib.sha3_256(PLAIN[64:]).digest()
    for offsets in BAD_OFFSETS.values():
        with pytest.raises(tuner.BadInput, match="refuses offsets: offset 2 is"):
            sha3(PLAIN, offsets=np.array(offsets, np.uint64))


@pytest.mark.slow
def test_one_bad_sha3_offset_on_the_device_leaves_no_digest(on_the_device):
    sha3 = on_the_device("sha3-256-mixed")
    for offsets in ([0, 64, 160], *BAD_OFFSETS.values()):
        count = len(offsets) - 1
        digests = np.ones((count, 32), np.uint8)
        arrays = {"messages": batch()["in_"], "offsets": np.array(offsets, np.uint64), "digests": digests}
        sha3(arrays, bytes=160, count=count)
        assert digests.any() == (offsets not in BAD_OFFSETS.values())


@pytest.mark.gpu
def test_bad_batches_of_tensors_give_zeros_and_gaps_hold_zeros(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.delenv("TUNER_BACKEND")
    seal = tuner.load("aes128-gcm-batch")
    given = {name: torch.tensor(array, device="cuda") for name, array in batch().items()}
    for _ in range(3):  # The later calls take the short way.
        torch.full((160,), 0xA5, dtype=torch.uint8, device="cuda")  # It goes back to the pool.
        assert np.array_equal(seal(**given)[0].cpu(), sealed_by_openssl()[0])
    given["spans"] = torch.tensor([[0, 64], [96, 65]], dtype=torch.uint64, device="cuda")
    out, tags = seal(**given, out=given["in_"])
    assert (out[96:].any(), tags.any(dim=1).tolist()) == (False, [True, False])
    offsets = np.arange(100_001, dtype=np.uint64)
    messages = torch.zeros(100_000, dtype=torch.uint8, device="cuda")
    sha3 = tuner.load("sha3-256-mixed")
    assert sha3(messages, offsets=torch.tensor(offsets, device="cuda")).view(-1, 32).any(dim=1).all()
    offsets[77_777] = 5
    assert not sha3(messages, offsets=torch.tensor(offsets, device="cuda")).any()
