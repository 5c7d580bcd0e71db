"""The ParallelHash template's real source on the emulator, against NIST's samples and its own reference."""

import ctypes
import hashlib
import mmap
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support.covering import covering
from support.emulated_variants import check, check_edge_cases, check_published, load
from support.exported import Exported
from support.guard_page import before_an_unreadable_page
from support.vectors import parallelhash_vectors

import tuner
from tuner.device.device_case import DeviceCase
from tuner.doors.template.catalog import load_kernel

pytestmark = pytest.mark.usefixtures("thin_guards")

BOTH = pytest.mark.parametrize("bits", [128, pytest.param(256, marks=pytest.mark.slow)])


def expected(bits, message, block_length, customization=b""):
    job = SimpleNamespace(bits=bits, block_length=block_length, digest_length=bits // 4)
    inputs = {"message": message, "customization": customization}
    return tuner.workload_of("parallelhash").reference(job, inputs)["digest"]


@pytest.mark.parametrize("bits", [128, 256])
def test_the_reference_gives_nists_samples(bits):
    for problem, inputs, outputs in parallelhash_vectors(bits):
        assert expected(bits, block_length=problem["block_length"], **inputs) == outputs["digest"]


@pytest.mark.parametrize("length", [0, 135, 136, 137, 1000])
def test_the_references_sponge_is_shake_with_shakes_suffix(length):
    message = np.random.default_rng(length).bytes(length)
    assert tuner.workload_of("parallelhash").sponge(message, 136, 0x1F, 300) == hashlib.shake_256(message).digest(300)


@BOTH
def test_every_knob_value_gives_the_right_answer(checker, bits):
    kernel = load_kernel(f"parallelhash{bits}")
    loaded = list(load(checker, kernel, covering(kernel.space)))
    check_published(checker, kernel, loaded, list(parallelhash_vectors(bits)))
    check_edge_cases(checker, kernel, loaded, {}, share=1)


@pytest.mark.slow
@pytest.mark.parametrize("bits", [128, 256])
def test_every_length_of_a_leaf_a_string_and_a_digest(checker, bits):
    kernel = load_kernel(f"parallelhash{bits}")
    loaded = list(load(checker, kernel, [kernel.default]))
    workload = kernel.workload()
    rng = np.random.default_rng(3)
    for length in range(1, 350):
        lengths = {"customization_length": length, "digest_length": 350 - length}
        for size, block in ((352 + length, 352), (length * (length % 23), length)):
            problem = kernel.problem({"size": size, "block_length": block} | lengths)
            check(DeviceCase(checker, workload.case(problem, rng)), loaded)


@pytest.mark.slow
@pytest.mark.parametrize("bits", [128, 256])
def test_load_gives_nists_samples_and_has_a_default_block_length(emulated, bits):
    """The default is the template's, whichever length the recording was tuned with."""
    function = tuner.load(f"parallelhash{bits}")
    for problem, inputs, outputs in parallelhash_vectors(bits):
        assert function(**inputs, block_length=problem["block_length"]) == outputs["digest"]
    for message in (b"", np.random.default_rng(0).bytes(2**20 + 1)):
        assert function(message, b"") == expected(bits, message, 2**20)
    with pytest.raises(tuner.BadInput, match="block_length=0 is out of range"):
        function(b"abc", b"", block_length=0)


@BOTH
def test_the_header_gives_nists_samples_and_reads_nothing_past_the_message(bits):
    kernel = load_kernel(f"parallelhash{bits}")
    header = Path(tuner.export(kernel.name, "default", arch="sm_90")).resolve()
    function = Exported.emulated(kernel, header)
    page = before_an_unreadable_page(bytes(mmap.PAGESIZE))
    end = page.ctypes.data + page.size

    def hashed(message, block_length, customization=b""):
        page[page.size - len(message) :] = np.frombuffer(message, np.uint8)
        string = ctypes.create_string_buffer(customization)
        digest = ctypes.create_string_buffer(bits // 4)
        arguments = end - len(message), len(message), ctypes.addressof(string), len(customization), block_length
        assert function(*arguments, ctypes.addressof(digest), len(digest)) == 0
        return digest.raw

    for problem, inputs, outputs in parallelhash_vectors(bits):
        assert hashed(block_length=problem["block_length"], **inputs) == outputs["digest"]
    rate = 200 - bits // 4
    for size in (0, rate, *range(4 * rate - 8, 4 * rate + 9)):
        message = np.random.default_rng(size).bytes(size)
        assert hashed(message, 2 * rate) == expected(bits, message, 2 * rate)
    assert function(end - 8, 8, 0, 0, 0, end - 100, 32) != 0
