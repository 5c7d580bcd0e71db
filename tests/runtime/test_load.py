"""`tuner.load`, on the emulator."""

import ctypes
import hashlib
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import TESTS, edit
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from support.made_up import add_run
from support.on_device import OnDevice

import tuner
from tuner.doors.template.catalog import load_kernel

pytestmark = pytest.mark.usefixtures("emulated")
KEY, COUNTER = bytes(range(16)), b"\xff" * 15 + b"\xf0"
DATA = np.random.default_rng(0).bytes(5003)


def openssl(data, key=KEY):
    return Cipher(algorithms.AES(key), modes.CTR(COUNTER)).encryptor().update(data)


class OnlyDlpack:
    """NumPy's capsule, altered to say that the memory is a GPU's, and perhaps of another type."""

    def __init__(self, array, type_code=1):
        self.type_code = type_code
        self.array, self.asked = np.ctypeslib.as_array((ctypes.c_ubyte * array.size).from_address(array.address)), []

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        self.asked.append(stream)
        capsule = self.array.__dlpack__()
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_int32.from_address(tensor + 8).value = 2
        ctypes.c_uint8.from_address(tensor + 20).value = self.type_code
        return capsule


@pytest.fixture
def aes():
    return tuner.load("aes128-ctr", "block_size=64")


def test_bytes_and_numpy(aes):
    assert aes(KEY, COUNTER, DATA) == openssl(DATA)
    assert aes(KEY[::-1], counter=bytearray(COUNTER), in_=b"") == b""
    words = np.frombuffer(DATA[:4800], np.uint32).reshape(30, 40).T
    result = aes(np.frombuffer(KEY[::-1], np.uint8), COUNTER, words)
    assert (result.shape, result.dtype, result.tobytes()) == ((40, 30), np.uint32, openssl(words.tobytes(), KEY[::-1]))
    buffer = bytearray(DATA)
    assert aes(KEY, COUNTER, buffer, buffer) is buffer == openssl(DATA)


def test_device_arrays_are_used_in_place_and_asynchronously(aes):
    data, out = OnDevice(aes, DATA, stream=7), OnDevice(aes, bytes(len(DATA)), stream=7)
    assert aes(KEY, COUNTER, data, out) is out
    assert out.read() == bytes(len(DATA))
    out.device.wait(7)
    assert out.read() == openssl(DATA)
    aes(KEY, COUNTER, out, out)
    aes(KEY[::-1], COUNTER, out, out, stream=8)  # It must wait for the arrays' own stream.
    out.device.wait(8)
    assert out.read() == openssl(DATA, KEY[::-1])


@pytest.mark.parametrize("type_code", [1, 10], ids=["uint8", "float8"])
def test_dlpack(aes, type_code):
    data = OnDevice(aes, DATA)
    wrapped = OnlyDlpack(data, type_code)
    aes(KEY, COUNTER, wrapped, wrapped, stream=9)
    data.device.wait(9)
    assert (data.read(), wrapped.asked) == (openssl(DATA), [9, 9])


def test_an_arrays_own_stream_waits_for_the_kernel(aes):
    data, out = OnDevice(aes, DATA, stream=7), OnDevice(aes, bytes(len(DATA)), stream=8)
    aes(KEY, COUNTER, data, out, stream=9)
    data.device.fill(data.address, 0, data.size, 7)  # Its owner uses the input's memory again.
    data.device.wait(7)
    assert out.read() == openssl(DATA)
    aes(KEY, COUNTER, data, out)
    out.device.wait(8)
    assert out.read() == openssl(bytes(len(DATA)))


def test_an_interface_that_names_no_stream_is_waited_for_by_dlpack(aes):
    class Pending(OnDevice):
        def __dlpack__(self, stream):
            self.device.follow(stream, 5)

    source, data = OnDevice(aes, DATA), Pending(aes, bytes(len(DATA)), version=2)
    data.device.copy(data.address, source.address, data.size, 5)
    assert aes(KEY, COUNTER, data, source).read() == openssl(DATA)  # The call waits, since stream 5 cannot.


def test_calls_on_two_streams_each_get_their_own_constants():
    blur = tuner.load(TESTS / "kernels/own")
    calls = []
    for stream, weight in ((7, 1), (8, 2), (7, 3)):
        image = OnDevice(blur, bytes(4), shape=(1,), typestr="<f4", stream=stream)
        source = OnDevice(blur, np.ones(5, np.float32).tobytes(), shape=(5,), typestr="<f4", stream=stream)
        calls.append(blur(image, source, np.full(5, weight, np.float32), 0.0, 1, 1, 1))
    device = blur.launcher.device
    while device.step(7) | device.step(8):  # As closely interleaved as the streams' order allows.
        pass
    assert [np.frombuffer(image.read(), np.float32)[0] for image in calls] == [5, 10, 15]


def test_threads_each_get_their_own_constants(monkeypatch):
    blur = tuner.load(TESTS / "kernels/own")
    enqueue = blur.launcher.device.enqueue
    monkeypatch.setattr(blur.launcher.device, "enqueue", lambda *given: (time.sleep(0.002), enqueue(*given)))

    def call(weight):
        return blur(np.zeros(1, np.float32), np.ones(5, np.float32), np.full(5, weight, np.float32), 0.0, 1, 1, 1)[0]

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(call, range(40))) == list(range(0, 200, 5))


def test_dlpack_with_gaps_is_refused(aes):
    wrapped = OnlyDlpack(OnDevice(aes, DATA))
    wrapped.array = wrapped.array[::2]
    with pytest.raises(tuner.BadInput, match="not contiguous"):
        aes(KEY, COUNTER, wrapped, wrapped)


def test_bad_calls_are_refused(aes):
    data = OnDevice(aes, DATA)
    inside = OnDevice(aes, DATA)
    inside.__cuda_array_interface__["data"] = data.address + 16, False
    frozen, nowhere = OnDevice(aes, DATA), OnDevice(aes, DATA)
    frozen.__cuda_array_interface__["data"], nowhere.__cuda_array_interface__["data"] = (
        (frozen.address, True),
        (64, False),
    )
    for arguments, message in [
        ((KEY[1:], COUNTER, DATA), "key has 15 bytes"),
        ((KEY.hex(), COUNTER, DATA), "key must be bytes"),
        ((KEY, COUNTER), "needs in"),
        ((KEY, COUNTER, DATA, DATA), "writable"),
        ((KEY, COUNTER, DATA, bytearray(5)), "out has 5 bytes"),
        ((KEY, COUNTER, DATA, None, 1.5), "whole numbers"),
        ((KEY, COUNTER, data), "Give out"),
        ((KEY, COUNTER, data, bytearray(DATA)), "one side"),
        ((KEY, COUNTER, data, OnDevice(aes, DATA, offset=4)), "aligned to 16"),
        ((KEY, COUNTER, OnDevice(aes, DATA, strides=(2,)), data), "not contiguous"),
        ((KEY, COUNTER, data, inside), "overlaps"),
        ((KEY, COUNTER, data, frozen), "read-only"),
        ((KEY, COUNTER, nowhere, data), "in no GPU's memory"),
    ]:
        with pytest.raises(tuner.BadInput, match=message):
            aes(*arguments)


def test_an_argument_under_both_its_names_is_refused(aes):
    with pytest.raises(tuner.BadInput, match="in is given twice"):
        aes(KEY, COUNTER, **{"in": DATA, "in_": DATA[::-1]})


def test_dimensions_follow_from_the_arrays_where_they_can():
    sha3, transpose = tuner.load("sha3-256", "default"), tuner.load("transpose")
    assert sha3(b"abcdef", 3) == hashlib.sha3_256(b"abc").digest() + hashlib.sha3_256(b"def").digest()
    matrix = np.arange(15, dtype=np.float32).reshape(3, 5)
    assert transpose(matrix, rows=3).tolist() == matrix.T.ravel().tolist()
    with pytest.raises(tuner.BadInput, match="cannot tell length or count"):
        sha3(b"abcdef")
    with pytest.raises(tuner.BadInput, match="must hold float32"):
        transpose(matrix.astype(float), rows=3)


@pytest.mark.slow
def test_outputs_with_a_fill_are_set_before_each_call(monkeypatch):
    monkeypatch.setenv("EMULATOR_L2", "1")  # Or its two words fit, and each timing is a graph of 50 calls.
    search, plain = tuner.load("aes128-search", "block_size=64"), DATA[:16]
    cipher = Cipher(algorithms.AES(KEY), modes.ECB()).encryptor().update(plain)
    found, tried = search(plain, cipher, KEY[:-1] + b"\0", 100)
    assert (found.tolist(), tried.tolist()) == ([15], [100])


def test_a_wrong_variant_does_not_load(toy):
    edit(toy / "template.toml", "default = 4096", "default = 64")
    assert tuner.load(toy)(np.arange(3, dtype=np.uint32)).tolist() == [1, 4, 7]
    with pytest.raises(tuner.TunerError, match="is wrong: it failed"):
        tuner.load(toy, "flaw=one_bit,speed=2")


def test_a_variant_that_passed_on_another_machine_must_still_give_the_known_answer(toy):
    kernel = load_kernel(str(toy))
    add_run(kernel, {str(kernel.space.parse("flaw=one_bit")): 1})
    with pytest.raises(tuner.TunerError, match="wrong 'out' for its known answer"):
        tuner.load(toy, "flaw=one_bit")


def test_with_no_driver(monkeypatch):
    monkeypatch.setenv("TUNER_BACKEND", "emulator:NO_DRIVER")
    with pytest.raises(tuner.TunerError, match="No NVIDIA driver"):
        tuner.load("aes128-ctr")
