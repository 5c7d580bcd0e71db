"""The SHA-3 template's real source on the emulator, against NIST's vectors and hashlib."""

import ctypes
import hashlib
import itertools
import mmap

import numpy as np
import pytest
from support.covering import depths, variants_at
from support.emulated_variants import check, check_edge_cases, check_published, load
from support.exported import Exported
from support.guard_page import before_an_unreadable_page
from support.vectors import sha3_vectors

import tuner
from tuner.device.device_case import DeviceCase
from tuner.doors.template.catalog import builtin_kernels, load_kernel
from tuner.model.plan import CallPlan

pytestmark = pytest.mark.usefixtures("thin_guards")

KERNELS = [name for name in builtin_kernels() if name.startswith("sha")]
QUICK = ("sha3-256", "shake256-mixed")


@pytest.mark.parametrize(("name", "depth"), depths(KERNELS, QUICK))
def test_every_knob_value_gives_the_right_answer(checker, name, depth):
    kernel = load_kernel(name)
    variants = variants_at(kernel, depth)
    loaded, published = list(load(checker, kernel, variants)), list(sha3_vectors(**kernel.space.constants))
    assert sum(problem["count"] for problem, _, _ in published) > 170
    check_published(checker, kernel, loaded[:1], published)
    check_edge_cases(checker, kernel, loaded, {})


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sha3-224", "shake256"])
def test_every_length_by_every_way_of_loading(checker, name):
    kernel, rng = load_kernel(name), np.random.default_rng(3)
    texts = ["load_bytes=4,fast_length=32", "load_bytes=8,fast_length=128", "load_bytes=16", "staging=shared"]
    loaded = list(load(checker, kernel, [kernel.space.parse(f"{text},block_size=32") for text in texts]))
    workload = kernel.workload()
    for length in range(450):
        problem = kernel.problem({"length": length, "count": 4, "digest_length": 449 - length})
        check(DeviceCase(checker, workload.case(problem, rng)), loaded[: 4 if length % 5 == 0 else 3])


@pytest.mark.parametrize("name", ["sha3-256-mixed", "shake128-mixed"])
def test_the_queue_hands_out_every_message_once(checker, name):
    """Warps with no message, with fewer than they have threads, and with several for each."""
    kernel = load_kernel(name)
    rng = np.random.default_rng(5)
    texts = ["block_size=32,messages_per_thread=64", "block_size=128,messages_per_thread=2"]
    loaded = list(load(checker, kernel, [kernel.space.parse(f"queue=1,{text}") for text in texts]))
    for case in kernel.workload().edge_cases(kernel.problem(), rng):
        check(DeviceCase(checker, case), loaded)
    for count in (1, 3, 31, 32, 33, 257, 1500):
        problem = kernel.problem({"size": 200 * count, "count": count})
        check(DeviceCase(checker, kernel.workload().case(problem, rng)), loaded)


def test_a_small_batch_is_spread_over_the_gpu_before_it_is_queued():
    kernel = load_kernel("sha3-256-mixed")
    plan = CallPlan.of(kernel, kernel.space.parse("queue=1,block_size=256,messages_per_thread=64"))
    sized = (plan.at(kernel.problem({"count": count})) for count in (0, 10_000, 100_000, 2**22))
    assert [at.grid(plan.launches[0], 132, 2)[0] for at in sized] == [1, 40, 116, 256]


def test_the_header_takes_any_alignment_and_reads_nothing_past_the_messages():
    function = Exported.emulated(load_kernel("sha3-256"), tuner.export("sha3-256").resolve())
    digests = ctypes.create_string_buffer(128)
    data = np.random.default_rng(4).bytes(mmap.PAGESIZE)
    page = before_an_unreadable_page(data)
    end = page.ctypes.data + page.size
    for length, spare in [*itertools.product((64, 136), range(16)), *((length, 0) for length in range(1, 300))]:
        start, skew = -spare - 3 * length, (length + spare) % 16
        assert function(end + start, length, 3, ctypes.addressof(digests) + skew) == 0
        messages = (data[start:][i * length : (i + 1) * length] for i in range(3))
        assert digests[skew : skew + 96] == b"".join(hashlib.sha3_256(message).digest() for message in messages)


def test_the_signature():
    signature = "sha3_256(const void* messages, size_t length, size_t count, void* digests, cudaStream_t stream = 0) {"
    text = tuner.export("SHA3-256").read_text()
    assert signature in text
    assert "may be wrong" not in text


@pytest.mark.parametrize(
    ("given", "count", "unit"),
    [
        ({}, 2**23, "Ghashes/s"),
        ({"length": 0}, 2**23, "Ghashes/s"),
        ({"length": 8192}, 2**17, "GB/s"),
        ({"length": 2**31}, 1, "GB/s"),
        ({"length": 8192, "count": 5}, 5, "GB/s"),
    ],
)
def test_the_default_count_and_the_unit_follow_the_length(given, count, unit):
    kernel = load_kernel("sha3-256")
    problem = kernel.problem(given)
    assert (problem.values["count"], kernel.workload().unit(problem)) == (count, unit)


@pytest.mark.slow
def test_each_length_has_its_own_best(emulated, cli):
    options = ["--set", "method=thread,rotation=funnel,unroll=none,staging=direct,load_bytes=8,fast_length=0"]
    tuned = cli("tune", "sha3-256", "--problem", "length=32,1KiB,count=9", *options, "--budget", "2", "--json").json
    assert [best["problem"] for best in tuned["best"]] == ["length=32,count=9", "length=1KiB,count=9"]
    assert cli("best", "sha3-256", "--problem", "length=2KiB", "--json").json["unit"] == "GB/s"
