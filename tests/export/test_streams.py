"""Calls on several streams and in CUDA graphs: none has another's constants, and no graph repeats a nonce unasked."""

import ctypes
import os
from pathlib import Path

import numpy as np
import pytest
from conftest import TESTS, copy_of, edit
from emulator.compiler import build, open_library, runtime
from support.emulated_cupy import cupy, finish  # noqa: F401  (a fixture)
from support.exported import WARNINGS, nvcc

import tuner

CAPTURE_UNSUPPORTED = 900
TURNS = ("two_streams", "two_graphs", "a_graph_and_a_stream", "after_a_reset")
TURNS_ON_A_GPU = ("two_threads", "two_branches_of_a_graph")


def program(name, header, on_gpu=False):
    """One of tests/callers/ as a library."""
    source = TESTS / "support/callers" / name
    if on_gpu:
        built = Path(f"built-{len(list(Path().glob('*.so')))}.so").absolute()
        nvcc("-arch=native", "-shared", f"-I{header.parent}", source, "-o", built)
        return ctypes.CDLL(str(built))
    runtime()
    files = {header.name: header.read_text(), "caller.cpp": source.read_text()}
    return open_library(build(files, *WARNINGS, "-Wno-unknown-pragmas"))


def blur_header(folder=TESTS / "kernels/own"):
    tuner.load(folder, "default")  # Checks it.
    return tuner.export(folder, "default")


def test_calls_of_a_header_each_get_their_own_constants(emulated):
    header = blur_header()
    library = program("constants.cu", header)
    assert [library[name]() for name in TURNS] == [0] * len(TURNS)
    edit(header, "return cudaStreamWaitEvent(stream_, context_->done, 0)", "return cudaSuccess")
    edit(header, "cudaStreamWaitEvent(stream_, context_->done, cudaEventWaitExternal)", "error")
    library = program("constants.cu", header)
    assert all(library[name]() > 0 for name in TURNS)


@pytest.mark.gpu
def test_calls_of_a_header_each_get_their_own_constants_on_a_gpu():
    library = program("constants.cu", blur_header(), on_gpu=True)
    names = [*TURNS[:-1], *TURNS_ON_A_GPU]  # A reset would end this process's other work.
    assert {name: library[name]() for name in names} == dict.fromkeys(names, 0)


def test_a_header_with_no_constants_takes_no_turns():
    assert "cudaStreamWaitEvent" not in tuner.export("aes128-ctr").read_text()


def test_a_secret_constant_does_not_stay_on_the_device(emulated):
    folder = copy_of("own")
    edit(folder / "template.toml", 'kind = "constant",', 'kind = "constant", secret = true,')
    blur = tuner.load(folder, "default")
    image = blur(np.zeros(4, np.float32), np.ones(8, np.float32), np.ones(5, np.float32), 0.0, 4, 1, 1)
    assert image.tolist() == [5] * 4
    assert ctypes.string_at(blur.launcher._loaded.variables["weights"], 20) == bytes(20)
    assert program("constants.cu", blur_header(folder)).weights_left() == 0
    assert program("constants.cu", blur_header()).weights_left() == 5


def test_load_refuses_to_capture_constants(cupy, monkeypatch):  # noqa: F811
    blur = tuner.load(TESTS / "kernels/own", "default")
    monkeypatch.setenv("EMULATOR_CAPTURING", "1")
    with pytest.raises(tuner.BadInput, match="copies weights from host memory"):
        blur(cupy.zeros(4, np.float32), cupy.zeros(8, np.float32), np.ones(5, np.float32), 0.0, 4, 1, 1)


@pytest.mark.parametrize("on_gpu", [False, pytest.param(True, marks=pytest.mark.gpu)])
def test_a_header_captures_a_counter_only_if_the_replay_is_meant(on_gpu):
    library = program("capture.cu", tuner.export("aes128-ctr", size="4KiB"), on_gpu)
    for prepared in (False, True):
        assert [library.capture(prepared, meant) for meant in (False, True, False)] == [
            CAPTURE_UNSUPPORTED,
            0,
            CAPTURE_UNSUPPORTED,
        ]


@pytest.mark.parametrize(("name", "nonce", "aad"), [("aes128-ctr", "counter", ()), ("aes128-gcm", "nonce", (b"",))])
def test_load_captures_a_nonce_only_if_the_replay_is_meant(cupy, monkeypatch, name, nonce, aad):  # noqa: F811
    encrypt = tuner.load(name, "default")
    key = os.urandom(16)
    rest = (os.urandom(16 if nonce == "counter" else 12), *aad, cupy.zeros(64, np.uint8))
    expected = encrypt(key, *rest)
    monkeypatch.setenv("EMULATOR_CAPTURING", "1")
    for function, given in ((encrypt, (key, *rest)), (encrypt.prepare(key), rest)):
        with pytest.raises(tuner.BadInput, match=f"would use the same {nonce}.*allow_replay=True"):
            function(*given)
        captured = function(*given, allow_replay=True)
        finish(encrypt)
        assert captured[0].tobytes() == expected[0].tobytes()


@pytest.mark.slow
def test_what_has_no_nonce_or_decrypts_is_captured(cupy, monkeypatch):  # noqa: F811
    key = os.urandom(16)
    nonce = os.urandom(12)
    sealed, tag = (
        cupy.array(list(one), np.uint8) for one in tuner.load("aes128-gcm", "default")(key, nonce, b"", b"hi")
    )
    unseal = tuner.load("aes128-gcm-decrypt", "default")
    ecb = tuner.load("aes128-ecb", "default")
    expected = ecb(key, bytes(16))
    ok = cupy.zeros(1, bool)
    block = cupy.zeros(16, np.uint8)
    monkeypatch.setenv("EMULATOR_CAPTURING", "1")
    plain = unseal(key, nonce, b"", sealed, tag, ok=ok)
    ecb(key, block, block)
    finish(unseal)
    finish(ecb)
    assert (plain.tobytes(), block.tobytes()) == (b"hi", expected)


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_torch_captures_a_counter_only_if_the_replay_is_meant():
    torch = pytest.importorskip("torch")
    aes = tuner.load("aes128-ctr")
    key = os.urandom(16)
    counter = os.urandom(16)
    data = torch.zeros(64, dtype=torch.uint8, device="cuda")
    expected = aes(key, counter, data)  # The next such call takes the short way.
    with pytest.raises(tuner.BadInput, match="allow_replay"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        aes(key, counter, data)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = aes(key, counter, data, allow_replay=True)
    graph.replay()
    assert torch.equal(out, expected)
    keyed = aes.prepare(key)
    torch.compiler.reset()
    meant = torch.compile(lambda x: keyed(counter, x, allow_replay=True), mode="reduce-overhead", fullgraph=True)
    assert all(torch.equal(meant(data), expected) for _ in range(4))
    unasked = torch.compile(lambda x: keyed(counter, x), mode="reduce-overhead", fullgraph=True)
    unasked(data)  # The first call only warms up.
    with pytest.raises(tuner.BadInput, match="allow_replay"):
        unasked(data)
    torch.compiler.reset()


@pytest.mark.gpu
def test_cupy_does_not_capture_a_counter():
    real_cupy = pytest.importorskip("cupy")
    aes = tuner.load("aes128-ctr")
    data = real_cupy.zeros(64, np.uint8)
    with real_cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        with pytest.raises(tuner.BadInput, match="allow_replay"):
            aes(os.urandom(16), os.urandom(16), data, data)
        stream.end_capture()
