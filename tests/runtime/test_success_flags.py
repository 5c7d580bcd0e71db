"""A kernel that may reject its input: `error_if_zero`, bytes beside device arrays, and the keys that go with them."""

from pathlib import Path

import numpy as np
import pytest
from conftest import TESTS, copy_of, edit, query
from support.on_device import OnDevice

import tuner
from tuner.doors.template.catalog import load_kernel

pytestmark = pytest.mark.usefixtures("emulated")
HEAD, DATA, RIGHT, WRONG = b"\1\2", b"\3\4\5", b"\x0f", b"\x0e"
QUICK = {"energy": False, "profile": False, "baselines": False}


@pytest.fixture
def checksum():
    return tuner.load(TESTS / "kernels/checksum")


def tensor(data, dtype=np.uint8):
    return pytest.importorskip("torch").from_numpy(np.frombuffer(bytearray(data), dtype))


def test_host_arrays_give_the_data_or_raise(checksum):
    assert checksum(HEAD, DATA, RIGHT) == DATA
    assert checksum(b"", b"", b"\0") == b""
    assert checksum(b"", np.zeros((0, 4), np.float32), b"\0").shape == (0, 4)
    out = bytearray(b"old")
    with pytest.raises(tuner.Rejected, match=r"^The sum is wrong\.$"):
        checksum(HEAD, DATA, WRONG, out)
    assert out == bytes(3)


@pytest.mark.parametrize("make", [lambda: np.ones(1, bool), lambda: np.ones((), bool), lambda: bytearray(b"\1")])
def test_a_flag_that_is_passed_is_written_and_not_returned(checksum, make):
    ok = make()
    assert (checksum(HEAD, DATA, WRONG, ok=ok), bytes(memoryview(ok))) == (bytes(3), b"\0")
    assert (checksum(HEAD, DATA, RIGHT, None, ok), bytes(memoryview(ok))) == (DATA, b"\1")


def test_device_arrays_are_waited_for_only_without_a_flag(checksum):
    data, out = OnDevice(checksum, DATA, stream=7), OnDevice(checksum, b"old", stream=7)
    assert (checksum(HEAD, data, RIGHT, out), out.read()) == (out, DATA)
    with pytest.raises(tuner.Rejected):
        checksum(HEAD, data, WRONG, out)
    ok = OnDevice(checksum, b"\0", typestr="|b1", stream=7)
    assert checksum(bytearray(HEAD), data, RIGHT, out, ok) is out
    assert (out.read(), ok.read()) == (bytes(3), b"\0")
    out.device.wait(7)
    assert (out.read(), ok.read()) == (DATA, b"\1")


def test_calls_hold_no_more_memory_than_the_first(checksum):
    data = OnDevice(checksum, DATA)
    held = []
    for _ in range(3):
        checksum(HEAD, data, RIGHT, data)
        data.device.wait(1)
        held.append(len(data.device._memory))
    assert len(set(held)) == 1


def test_empty_device_arrays_may_be_null(checksum):
    empty = OnDevice(checksum, b"")
    empty.__cuda_array_interface__["data"] = 0, False
    assert checksum(b"", empty, b"\0", empty) is empty
    with pytest.raises(tuner.Rejected):
        checksum(empty, empty, b"\1", empty)


def test_only_small_inputs_may_be_bytes_beside_device_arrays(checksum):
    data = OnDevice(checksum, DATA)
    for head in (bytes(2**16 + 1), np.zeros(2, np.uint8)):
        with pytest.raises(tuner.BadInput, match=r"head is not.*up to 64 KiB"):
            checksum(head, data, RIGHT, data)
    with pytest.raises(tuner.BadInput, match="ok is not"):
        checksum(HEAD, data, RIGHT, data, bytearray(1))


def test_a_capture_takes_a_passed_flag_and_no_bytes_but_empty_ones(checksum, monkeypatch):
    data, total, ok = OnDevice(checksum, DATA), OnDevice(checksum, b"\x0c"), OnDevice(checksum, b"\0", typestr="|b1")
    monkeypatch.setenv("EMULATOR_CAPTURING", "1")
    with pytest.raises(tuner.BadInput, match=r"cannot wait while a CUDA graph is captured\. Pass ok"):
        checksum(b"", data, total, data)
    with pytest.raises(tuner.BadInput, match="head is bytes in host memory"):
        checksum(HEAD, data, total, data, ok)
    checksum(b"", data, total, data, ok)
    ok.device.wait(1)
    assert ok.read() == b"\1"


def test_tensors_take_the_short_way_only_with_a_passed_flag(on_device, checksum):
    data, right, wrong, ok = tensor(DATA), tensor(b"\x0c"), tensor(WRONG), tensor(b"\1", bool)
    for total, wanted in ((right, DATA), (wrong, bytes(3)), (right, DATA)):
        assert (bytes(checksum(b"", data, total, ok=ok)), ok.item()) == (wanted, total is right)
    assert on_device.long_ways == 1
    assert bytes(checksum(HEAD, data, right, ok=ok)) == bytes(3)  # It is not taken for the empty one.
    assert bytes(checksum(b"", data, right)) == DATA
    with pytest.raises(tuner.Rejected):
        checksum(b"", data, wrong)
    assert bytes(checksum(tensor(HEAD), DATA, RIGHT)) == DATA


def test_a_traced_call_needs_its_flag_passed(on_device, checksum):
    def launch(values, written):
        assert written == ["out", "ok"]
        checksum.fill(values)

    with pytest.raises(tuner.BadInput, match=r"cannot wait in a graph of torch\.compile"):
        checksum.outline((HEAD, tensor(DATA), RIGHT), {}, launch)
    ok = tensor(b"\0", bool)
    assert (bytes(checksum.outline((HEAD, tensor(DATA), RIGHT), {"ok": ok}, launch)), ok.item()) == (DATA, True)


def test_a_known_answer_may_be_a_rejection():
    folder = copy_of("checksum")
    edit(folder / "workload.py", '{"size": 5}', '{"size": 1, "head_size": 0, "in": b"a", "sum": b"b"}')
    assert tuner.load(folder)(HEAD, DATA, RIGHT) == DATA


@pytest.mark.parametrize(("marked", "timed"), [("True", 0), ("False", 1)])
def test_every_variant_meets_a_marked_case_before_it_is_timed(marked, timed):
    folder = copy_of("checksum")
    edit(folder / "workload.py", '"every_variant": True', f'"every_variant": {marked}')
    assert tuner.tune(folder, **QUICK).best[0].variant == "flaw=none"
    assert len(query("SELECT * FROM trials WHERE variant = 'flaw=trusting' AND status = 'ok'")) == timed


def test_the_header_says_what_zero_means_and_lists_the_secrets():
    text = tuner.export(TESTS / "kernels/checksum").read_text()
    assert "zero is an error, which only the caller can see: The sum is wrong." in text
    assert "// Its secrets: in." in text


def test_a_manifest_says_what_zero_means():
    manifest = tuner.export(TESTS / "kernels/checksum", format="cubin").with_suffix(".json")
    assert '"error_if_zero": "The sum is wrong."' in manifest.read_text()


def test_a_kernel_passes_over_the_secrets_that_only_others_have():
    names = ("aes128-ctr", "aes128-keystream", "aes128-cbc-decrypt")
    found = [load_kernel(name).tags["constant-time"].secrets for name in names]
    assert found == [("key", "in"), ("key",), ("key", "iv", "in")]


@pytest.mark.parametrize(
    "command", [["run", TESTS / "kernels/checksum", "in", "out"], ["tune", TESTS / "kernels/checksum", "--transfer"]]
)
def test_a_refused_stream_says_why_before_all_else(cli, command):
    assert "checksum does not run in chunks: the sum covers all of the data." in cli(*command, status=2).err
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("template.toml", "count = 1, error", "count = 2, error", "must have one element"),
        ("template.toml", "count = 1, error", 'count = "size", error', "must have one element"),
        ("template.toml", '"bool"', '"float2"', "one plain number or bool"),
        ("template.toml", '"output", type = "bool"', '"inout", type = "bool"', "only an output"),
        ("template.toml", '"The sum is wrong."', '" "', "give the error's message"),
        ("template.toml", '["in"]', '["inn"]', "tags.discreet.secrets: Unknown argument 'inn'"),
        ("template.toml", "{ refused", '{ dimension = "size", refused', "has no dimension"),
        ("template.toml", '"the sum covers all of the data"', '""', "give the reason"),
        ("template.toml", 'refused = "the sum covers all of the data"', "", "stream.dimension: this key is needed"),
        ("workload.py", '"every_variant": True', '"every_variant": "yes"', "every_variant must be True or False"),
    ],
)
def test_mistakes(cli, file, old, new, message):
    edit(copy_of("checksum") / file, old, new)
    assert message in cli("check", "checksum", "--no-header", status=2).err
