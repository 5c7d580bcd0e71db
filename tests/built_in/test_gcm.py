"""The GCM template's real source on the emulator, against NIST's vectors and OpenSSL."""

import ctypes
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import edit, query
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from emulator.compiler import build, open_library, runtime
from support.covering import depths, variants_at
from support.emulated_variants import check, check_edge_cases, check_published, load
from support.exported import UNOPTIMIZED, Exported, nvcc
from support.guard_page import before_an_unreadable_page
from support.vectors import gcm_vectors

import tuner
from tuner.compile.cpp.sources import SourceCollector
from tuner.device.device_case import DeviceCase
from tuner.doors.template.catalog import builtin_kernels, load_kernel
from tuner.locate import shipped

pytestmark = pytest.mark.usefixtures("thin_guards")

KERNELS = [name for name in builtin_kernels() if "gcm" in name]
QUICK = ("aes192-gcm-batch-decrypt",)


@pytest.mark.parametrize(("name", "depth"), depths(KERNELS, QUICK))
def test_every_knob_value_gives_the_right_answer(checker, name, depth):
    kernel = load_kernel(name)
    loaded = list(load(checker, kernel, variants_at(kernel, depth)))
    published = list(gcm_vectors(**kernel.space.constants))
    assert sum(problem.get("count", 1) for problem, _, _ in published) == 375
    check_published(checker, kernel, loaded, published, in_turn=True)
    check_edge_cases(checker, kernel, loaded, {"size": 60_000})


@pytest.mark.slow
def test_load_seals_and_opens_and_a_wrong_tag_releases_nothing(emulated):
    key, nonce, data = os.urandom(16), os.urandom(12), os.urandom(9001)
    seal, unseal = tuner.load("aes128-gcm", "default"), tuner.load("aes128-gcm-decrypt", "default")
    for aad, message in ((b"header", data), (b"", b"")):
        sealed, tag = seal(key, nonce, aad, message)
        assert sealed + tag == AESGCM(key).encrypt(nonce, message, aad)
        assert unseal(key, nonce, aad, sealed, tag) == message
    sealed, tag = seal(key, nonce, b"header", data)
    with pytest.raises(tuner.TunerError, match="the tag is wrong"):
        unseal(key, nonce, b"another", sealed, tag)
    ok = np.ones(1, bool)
    assert bytes(unseal(key, nonce, b"another", sealed, tag, ok=ok)) == bytes(len(data))
    assert not ok[0]
    for arguments, name in (((nonce + b"1234", tag), "nonce"), ((nonce, tag[:12]), "tag")):
        with pytest.raises(tuner.BadInput, match=name):
            unseal(key, arguments[0], b"header", sealed, arguments[1])


@pytest.mark.slow
def test_a_batch_leaves_the_bytes_between_messages_and_a_forgery_spoils_only_itself(emulated):
    rng = np.random.default_rng(0)
    keys, nonces, data = (rng.integers(256, size=shape, dtype=np.uint8) for shape in ((4, 32), (4, 12), 90_000))
    spans = np.array([[50_003, 39_000], [7, 100], [200, 40_000], [121, 33]], np.uint64)
    aad, aad_spans = np.frombuffer(b"for all", np.uint8), np.array([[0, 7]] * 4, np.uint64)
    sealed, expected = data.copy(), data.copy()
    _, tags = tuner.load("aes256-gcm-batch", "default")(keys, nonces, aad, aad_spans, sealed, spans, out=sealed)
    for key, nonce, (start, size), tag in zip(keys, nonces, spans.tolist(), tags, strict=True):
        right = AESGCM(key.tobytes()).encrypt(nonce.tobytes(), data[start : start + size].data, b"for all")
        expected[start : start + size] = np.frombuffer(right[:-16], np.uint8)
        assert tag.tobytes() == right[-16:]
    assert np.array_equal(sealed, expected)
    sealed[[7, 30_000]] ^= 1
    unseal = tuner.load("aes256-gcm-batch-decrypt", "default")
    _, ok = unseal(keys, nonces, aad, aad_spans, sealed, spans, tags, out=sealed)
    data[7:107] = data[200:40_200] = 0
    assert ok.tolist() == [True, False, False, True]
    assert np.array_equal(sealed, data)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "file", "old", "new"),
    [
        ("aes128-gcm-decrypt", "single.cuh", "*ok = matches(tag, *digest)", "*ok = true"),
        ("aes128-gcm-decrypt", "single.cuh", "if (!*ok) zero_bytes", "if (!ok) zero_bytes"),
        ("aes128-gcm-batch-decrypt", "batch.cuh", "|| ok[message]) continue", "|| ok) continue"),
    ],
    ids=["any tag passes", "nothing is erased", "long messages are not erased"],
)
def test_every_variant_of_a_decryption_meets_a_forgery_before_it_is_timed(emulated, name, file, old, new):
    edit(Path(shutil.copytree(shipped("templates") / "gcm", "copy"), file), old, new)
    with pytest.raises(tuner.TunerError, match="'out' is wrong"):
        tuner.tune(f"copy:{name}", size=20_000, budget=1, history=False, profile=False, energy=False, baselines=False)
    assert query("select distinct stage from trials") == [("sweep",)]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["aes128-gcm-batch", "aes256-gcm-batch-decrypt"])
def test_realigned_and_sorted_batches_are_right_with_any_number_of_lanes(checker, name):
    kernel = load_kernel(name)
    rng = np.random.default_rng(5)
    texts = ["lanes=1,in_flight=2", "lanes=2", "lanes=16,in_flight=4", "lanes=32", "lanes=4,method=bitsliced"]
    loaded = list(load(checker, kernel, [kernel.space.parse(f"block_size=256,{text}") for text in texts]))
    for index, case in enumerate(kernel.workload().edge_cases(kernel.problem({"size": 9000}), rng)):
        check(DeviceCase(checker, case, in_place=index % 2 == 0), loaded)
    for size, count in ((400_000, 300), (20_000, 256), (20_000, 129)):  # With and without a partial window of 128.
        cut_at_random = kernel.problem({"size": size, "count": count})
        check(DeviceCase(checker, kernel.workload().case(cut_at_random, rng)), loaded)


def test_realigning_takes_an_input_and_an_output_at_any_two_addresses_and_stays_in_the_message():
    name = "aes128-gcm-batch"
    header = tuner.export(name, "lanes=2,block_size=256", unchecked=True).absolute()
    seal = Exported.emulated(load_kernel(name), header)
    rng = np.random.default_rng(6)
    key, nonce = (rng.integers(256, size=size, dtype=np.uint8) for size in (16, 12))
    no_aad = np.zeros(2, np.uint64)
    tag = np.zeros(16, np.uint8)
    for size in (1, 2, 7, *range(64, 80)):
        data = before_an_unreadable_page(rng.bytes(size))
        span = np.array([0, size], np.uint64)
        right = AESGCM(key.tobytes()).encrypt(nonce.tobytes(), data.tobytes(), b"")
        for skew in range(16):
            out = np.full(size + 32, 0xEE, np.uint8)
            arrays = (key, nonce, no_aad, no_aad, data, span, out[skew:], tag)
            assert seal(*(array.ctypes.data for array in arrays), 0, size, 1) == 0
            assert out.tobytes() == b"\xee" * skew + right[:-16] + b"\xee" * (32 - skew)
            assert tag.tobytes() == right[-16:]


ORDER = """
#include "device.hpp"
#include "order.cuh"
void kernel(const uint32_t* bytes, uint64_t count, uint32_t* items) {
  const uint32_t place = gcm::first_place<32>(blockIdx.x, count) + threadIdx.x;
  items[blockIdx.x * 32 + threadIdx.x] = gcm::item_at(place, count, [=](uint32_t i) { return bytes[i]; });
}
extern "C" void order(const uint32_t* bytes, uint64_t count, uint32_t* items) {
  const emulator::Kernel launched = emulator::kernel_of(kernel);
  const dim3 grid((count + 31) / 32), block(32);
  void* parameters[] = {&bytes, &count, &items};
  emulator_launch(&launched, &grid, &block, 0, parameters);
}
"""


def test_the_windows_of_a_batch_are_taken_in_turns_from_their_longest_messages():
    runtime()
    files = SourceCollector(shipped("templates") / "gcm").collect("order.cuh")
    library = open_library(build(files | {"order.cpp": ORDER}))
    lengths = np.random.default_rng(7).choice([0, 0, 1, 300, 1409, 32_768], 300).astype(np.uint32)
    lengths[128:256] = 1408
    items = np.zeros(320, np.uint32)
    library.order(ctypes.c_void_p(lengths.ctypes.data), ctypes.c_uint64(300), ctypes.c_void_p(items.ctypes.data))
    first, second, partial = (
        sorted(range(start, min(start + 128, 300)), key=lambda i: -int(lengths[i])) for start in (0, 128, 256)
    )
    assert items[:44].tolist() == partial
    assert items[44:64].min() >= 300
    turns = [window[start : start + 32] for start in range(0, 128, 32) for window in (first, second)]
    assert items[64:].reshape(8, 32).tolist() == turns


def test_lengths_past_the_standards_limit_are_refused():
    with pytest.raises(tuner.BadInput, match="out of range"):
        tuner.best("aes128-gcm", size=2**36 - 31)
    function = Exported.emulated(load_kernel("aes128-gcm"), tuner.export("aes128-gcm", "default").absolute())
    tag = np.zeros(16, np.uint8)
    assert function(bytes(16), bytes(12), 0, 2**44, 2**45, tag.ctypes.data, 0, 2**36 - 31) == 1
    assert function(bytes(16), bytes(12), 2**62, 0, 0, tag.ctypes.data, 2**61, 0) == 1
    assert function(bytes(16), bytes(12), 0, 0, 0, tag.ctypes.data, 0, 0) == 0
    assert tag.tobytes() == AESGCM(bytes(16)).encrypt(bytes(12), b"", b"")


def test_run_says_that_gcm_does_not_run_in_chunks(cli):
    assert "one tag for a whole message" in cli("run", "aes128-gcm", "in", "out", status=2).err


@pytest.mark.slow
@pytest.mark.parametrize("name", ["aes128-gcm-decrypt", "aes256-gcm-batch"])
def test_the_recorded_header_is_right(checker, name):
    kernel = load_kernel(name)
    function = Exported.emulated(kernel, tuner.export(name).absolute())
    for case in kernel.workload().edge_cases(kernel.problem({"size": 9008}), np.random.default_rng(0)):
        function.check(checker, case)


@pytest.mark.slow
@pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
@pytest.mark.parametrize("name", ["aes128-gcm-decrypt", "aes256-gcm-batch"])
def test_nvcc_builds_the_recorded_header(name, arch):
    Path("caller.cu").write_text(
        f'#include "{tuner.export(name).absolute()}"\nauto* used = &tuned::{name.replace("-", "_")};'
    )
    nvcc(f"-arch={arch}", "-c", "caller.cu", "-o", "caller.o", *[] if arch == "sm_90" else [UNOPTIMIZED])
    assert Path("caller.o").stat().st_size > 50_000
