"""Exported and loaded kernels on a real GPU, beside other libraries."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from manifest import run_known_answer

import tuner

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("gpu")]
KEYS, COUNTER = [os.urandom(16), os.urandom(16)], os.urandom(8) + b"\xff" * 7 + b"\0"
DATA = np.random.default_rng(0).integers(256, size=2**24 + 5, dtype=np.uint8)


def openssl(key, data=DATA):
    return Cipher(algorithms.AES(key), modes.CTR(COUNTER)).encryptor().update(data.tobytes())


@pytest.fixture(scope="module")
def aes():
    return tuner.load("aes128-ctr")


def test_host_arrays_from_several_threads(aes):
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(lambda key: aes(key, COUNTER, DATA.tobytes()), KEYS * 2)) == list(
            map(openssl, KEYS * 2)
        )


def test_torch_on_its_current_stream(aes):
    torch = pytest.importorskip("torch")
    data, results = torch.from_numpy(DATA).cuda(), []
    torch.cuda.synchronize()
    for key in KEYS:
        with torch.cuda.stream(torch.cuda.Stream()):
            late = torch.zeros_like(data)
            torch.cuda._sleep(200_000_000)  # On any other stream, the kernel would run first and see zeros.
            results.append(aes(key, COUNTER, late.copy_(data)))
    torch.cuda.synchronize()
    assert [result.cpu().numpy().tobytes() for result in results] == list(map(openssl, KEYS))
    assert aes(KEYS[0], COUNTER, torch.from_numpy(DATA)).tobytes() == openssl(KEYS[0])
    matrix = torch.rand(33, 70, device="cuda")
    assert torch.equal(tuner.load("transpose")(matrix, rows=33).view(70, 33), matrix.T)
    with pytest.raises(tuner.BadInput, match="aligned to 16"):
        aes(KEYS[0], COUNTER, data[1:])


def test_cupy_and_dlpack(aes):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        data = cupy.asarray(DATA)
        assert aes(KEYS[0], COUNTER, data).get().tobytes() == openssl(KEYS[0])
        only = type("Only", (), {"__dlpack__": data.__dlpack__, "__dlpack_device__": data.__dlpack_device__})()
        aes(KEYS[1], COUNTER, only, only, stream=stream)
        assert data.get().tobytes() == openssl(KEYS[1])


@pytest.mark.parametrize("name", ["aes256-xts", "aes128-search", "shake128-mixed"])
def test_a_cubin_gives_its_manifests_answer(name):
    from tuner.device.cuda import CudaDevice

    assert run_known_answer(CudaDevice(0), tuner.export(name, format="cubin"))


def test_verify(cli):
    assert "known answer: right" in cli("export", "sha3-256-mixed", "--verify", "--split").out


def test_a_file(tmp_path):
    DATA.tofile("in")
    tuner.run(
        "aes128-ctr", "in", "out", {"key": KEYS[0], "counter": COUNTER}, chunk="1MiB", constant_time=True, verify=True
    )
    assert (tmp_path / "out").read_bytes() == openssl(KEYS[0])
