"""AES-GCM on a real GPU, with PyTorch's tensors."""

import os

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

import tuner

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("gpu")]
torch = pytest.importorskip("torch")

KEY, NONCE, LONGEST = os.urandom(16), os.urandom(12), 2**36 - 32


def on_gpu(data):
    return torch.tensor(list(data), dtype=torch.uint8, device="cuda")


def on_host(tensor):
    return tensor.cpu().numpy().tobytes()


def test_a_wrong_tag_raises_unless_the_caller_takes_the_verdict():
    seal, unseal, plain = tuner.load("aes128-gcm"), tuner.load("aes128-gcm-decrypt"), os.urandom(100_001)
    sealed, tag = seal(KEY, NONCE, b"header", on_gpu(plain))
    assert on_host(sealed) + on_host(tag) == AESGCM(KEY).encrypt(NONCE, plain, b"header")
    assert on_host(unseal(KEY, NONCE, b"header", sealed, tag)) == plain
    with pytest.raises(tuner.Rejected, match="the tag is wrong"):
        unseal(KEY, NONCE, b"", sealed, tag)
    aad, out, ok = on_gpu(b"header"), torch.empty_like(sealed), torch.zeros(1, dtype=torch.bool, device="cuda")
    unseal(KEY, NONCE, aad, sealed, tag, out, ok)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        unseal(KEY, NONCE, aad, sealed, tag, out, ok)
    for expected in ((bytes(len(plain)), False), (plain, True)):
        sealed[-1] ^= 1
        graph.replay()
        assert (on_host(out), ok.item()) == expected


def test_the_longest_message_of_the_standard():
    if torch.cuda.mem_get_info()[0] < LONGEST + 2**31:
        pytest.skip("it takes 64 GiB of GPU memory")
    context = Cipher(algorithms.AES(KEY), modes.GCM(NONCE)).encryptor()
    zeros, chunk = memoryview(bytes(2**18)), bytearray(2**18 + 16)
    for at in range(0, LONGEST, len(zeros)):
        context.update_into(zeros[: LONGEST - at], chunk)
    context.finalize()
    data = torch.zeros(LONGEST, dtype=torch.uint8, device="cuda")
    _, tag = tuner.load("aes128-gcm")(KEY, NONCE, b"", data, out=data)
    assert on_host(tag) == context.tag
    aad_spans, spans = (torch.tensor([[0, size]], dtype=torch.uint64, device="cuda") for size in (0, LONGEST))
    _, ok = tuner.load("aes128-gcm-batch-decrypt")(on_gpu(KEY), on_gpu(NONCE), b"", aad_spans, data, spans, tag, data)
    assert ok.item()
    assert data.view(torch.int64).aminmax() == (0, 0)
