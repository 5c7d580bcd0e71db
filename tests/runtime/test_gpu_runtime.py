"""Exported and loaded kernels on a real GPU, beside other libraries."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import TESTS
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from support.manifest import run_known_answer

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


def test_torch_waits_for_a_kernel_on_another_stream(aes):
    torch = pytest.importorskip("torch")
    data, side = torch.from_numpy(DATA).cuda(), torch.cuda.Stream()
    with torch.cuda.stream(side):
        torch.cuda._sleep(400_000_000)
    with torch.cuda.stream(torch.cuda.Stream()):
        late = torch.zeros_like(data)
        torch.cuda._sleep(200_000_000)
        result = aes(KEYS[0], COUNTER, late.copy_(data), stream=side).cpu()
    assert result.numpy().tobytes() == openssl(KEYS[0])


def test_cupy_waits_for_a_kernel_on_another_stream(aes):
    cupy = pytest.importorskip("cupy")
    spin = 'extern "C" __global__ void spin() { for (auto at = clock64(); clock64() - at < 400000000;) {} }'
    side = cupy.cuda.Stream(non_blocking=True)
    with cupy.cuda.Stream(non_blocking=True):
        data = cupy.asarray(DATA)
        cupy.RawKernel(spin, "spin")((1,), (1,), (), stream=side)
        assert aes(KEYS[0], COUNTER, data, stream=side).get().tobytes() == openssl(KEYS[0])


def test_a_jax_array_is_read_only_once_it_is_computed(aes, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax, cupy = pytest.importorskip("jax"), pytest.importorskip("cupy")

    @jax.jit
    def slowly(data, matrix, bit):
        for _ in range(30):
            matrix = jax.numpy.tanh(matrix @ matrix)
        return data ^ (bit * (matrix[0, 0] < 2)).astype(np.uint8)

    data, matrix, out = jax.numpy.asarray(DATA), jax.numpy.ones((4096, 4096)), cupy.zeros(DATA.size, np.uint8)
    for bit in (1, 2, 4, 8):
        assert aes(KEYS[0], COUNTER, slowly(data, matrix, bit), out).get().tobytes() == openssl(KEYS[0], DATA ^ bit)
    with pytest.raises(tuner.BadInput, match="read-only"):
        aes(KEYS[0], COUNTER, data, data)


@pytest.mark.parametrize("on_device", [False, True])
def test_threads_each_get_their_own_constants(on_device):
    cupy, blur = pytest.importorskip("cupy"), tuner.load(TESTS / "kernels/own")
    library = cupy if on_device else np

    def wrong_calls(weight):
        with cupy.cuda.Stream(non_blocking=True):
            source, weights = library.ones(40 * 4100, np.float32), np.full(5, weight, np.float32)
            images = [library.zeros(40 * 4096, np.float32) for _ in range(50)]
            calls = (blur(images[n % 50], source, weights, 0.0, 4096, 40, 1) for n in range(3000))
            return sum(bool((image != 5 * weight).any()) for image in calls)

    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(wrong_calls, (1, 2))) == [0, 0]
