"""What backs the tags constant-time and timing-safe: traces on the emulator that no secret changes."""

import shutil
import sys

import numpy as np
import pytest
from conftest import edit
from support.covering import covering
from support.traces import TAGS, leaking

import tuner
from tuner.doors.template.catalog import builtin_kernels, load_kernel
from tuner.locate import shipped
from tuner.select.named import named_variant

pytestmark = pytest.mark.usefixtures("thin_guards")

CIPHERS = [name for name in builtin_kernels() if name.startswith("aes") and not name.endswith("search")]
# Tracing is slow, so knobs that only share out the work among whole warps get one value.
ONE_SHAPE = {"min_blocks": [1], "sliced_percent": [30], "bytes_per_thread": [1024]}
AES_SIZE = {"size": 1920, "sector_size": 40}  # Whole warps have data, both kinds in a hybrid, and 32 XTS tweaks.
GCM_SIZE = {"size": 4064 + 2 * 4096 + 20}  # Each kind of warp in a hybrid gets a whole line.


def assert_tags_are_true(checker, kernel, variants, sizes=({},)):
    """Both ways: a variant without a tag is caught, which shows that the trace sees its look-ups."""
    for tag, caught in leaking(checker, kernel, variants, sizes).items():
        assert [(tag, str(one)) for one in variants if (one in caught) == (tag in kernel.tags_of(one))] == []


def with_every_value(kernel, tag):
    smallest = min(kernel.space.knob("block_size").values)
    space = kernel.requiring([tag]).admitted.narrow(ONE_SHAPE | {"block_size": [smallest]})
    return covering(space, admits_all=False)


@pytest.mark.slow
@pytest.mark.parametrize("tag", TAGS)
@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("aes128-ctr", {"size": 1604}),
        ("aes192-keystream", {"size": 1604}),
        ("aes256-ecb", AES_SIZE),
        ("aes192-ecb-decrypt", AES_SIZE),
        ("aes128-cbc-decrypt", AES_SIZE),
        ("aes256-xts", AES_SIZE),
        ("aes128-xts-decrypt", AES_SIZE),
        ("aes128-xts", {"size": 4096 + 40, "sector_size": 4096}),
        ("aes128-gcm", GCM_SIZE | {"aad_size": 4100}),
        ("aes256-gcm-decrypt", GCM_SIZE | {"aad_size": 20}),
        ("aes192-gcm-batch", {"size": 2300, "length": 2201, "aad_size": 40}),
        ("aes128-gcm-batch-decrypt", {"size": 2100, "length": 2100, "count": 1}),
    ],
)
def test_tagged_variants_of_the_ciphers_do_not_leak(checker, name, given, tag):
    kernel = load_kernel(name)
    assert_tags_are_true(checker, kernel, with_every_value(kernel, tag), [given])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("sha3-256", [{"length": 64}, {"length": 141}]),
        ("shake128-mixed", [{"size": 400}]),
        ("parallelhash128", [{"size": 600, "block_length": block, "customization_length": 5} for block in (344, 201)]),
    ],
)
def test_the_hashes_do_not_leak(checker, name, sizes):
    kernel = load_kernel(name)
    variants = covering(kernel.space.narrow({"block_size": [64], "min_blocks": [1]}), admits_all=False)
    assert leaking(checker, kernel, variants, sizes) == {tag: set() for tag in TAGS}


@pytest.mark.parametrize(
    ("name", "safe", "leaky"),
    [
        ("aes128-ecb", ["tezcan2021"], ["classic", "naive"]),
        pytest.param(
            "aes128-chain", ["default", "slice_bytes=4", "tomoiaga-computed"], ["tomoiaga-sbox"], marks=pytest.mark.slow
        ),
        pytest.param(
            "aes128-ctr",
            ["default", "method=hybrid_shared", "method=bytewise,sbox=computed"],
            [
                *("memory=global", "memory=constant", "replicas=16", "last_round=sbox", "last_round=wide"),
                *("counter_cache=constant", "method=hybrid", "method=bytewise", "method=bytewise,sbox=constant"),
            ],
            marks=pytest.mark.slow,
        ),
        pytest.param(
            "aes128-gcm-decrypt",
            ["default", "two-pass", "no-tables", "no-tables,hash=tables"],
            ["counter_cache=constant", "method=hybrid", "method=bytewise"],
            marks=pytest.mark.slow,
        ),
    ],
)
def test_every_table_that_leaks_is_caught(checker, name, safe, leaky):
    kernel = load_kernel(name)
    variants = [named_variant(kernel, text, lambda: kernel.default) for text in (*safe, *leaky)]
    assert [variant for variant in variants if "timing-safe" in kernel.tags_of(variant)] == variants[: len(safe)]
    assert_tags_are_true(checker, kernel, variants, [GCM_SIZE if "gcm" in name else AES_SIZE])


@pytest.mark.parametrize(
    ("name", "variant", "file", "old", "new"),
    [
        pytest.param(
            *("aes128-ecb", "method=bitsliced,block_size=64", "host.hpp"),
            *("uint32_t(row >> x % 8 * 8 & 0xff)", "uint32_t(aes::kSBox<false>.at[x])"),
            id="a table in the host's key schedule",
        ),
        pytest.param(
            *("aes128-ecb", "method=bitsliced,block_size=64", "planes.cuh"),
            *("    next[i] = gpu::logic<sum>", "    if (pairs[i] == 0) continue;\n    next[i] = gpu::logic<sum>"),
            id="a branch on data",
        ),
        pytest.param(
            *("aes128-xts-decrypt", "block_size=64", "tweaks.cuh", "bytes(), 32>", "bytes(), 16>"),
            id="an S-box for the tweaks in half the banks",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            *("aes128-gcm-decrypt", "hash=tables,block_size=256", "horner.cuh", "threadIdx.x % 8", "threadIdx.x % 4"),
            id="two lanes in one column of a hash table",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            *("aes128-gcm-decrypt", "method=bitsliced,block_size=256", "tag.cuh"),
            *("(difference.low | difference.high) == 0", "difference.low == 0 && difference.high == 0"),
            id="a comparison that stops early",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_leak_put_into_a_tagged_variant_is_caught(checker, tmp_path, name, variant, file, old, new):
    copy = shutil.copytree(shipped("templates") / ("gcm" if "gcm" in name else "aes"), tmp_path / "copy")
    edit(copy / file, old, new)
    kernel = load_kernel(f"{copy}:{name}")
    tagged = kernel.space.parse(variant)
    assert "timing-safe" in kernel.tags_of(tagged)
    sizes = [GCM_SIZE if "gcm" in name else AES_SIZE]
    assert leaking(checker, kernel, [tagged], sizes) == {tag: {tagged} for tag in TAGS}


@pytest.mark.parametrize("name", CIPHERS)
def test_the_default_is_timing_safe_and_both_tags_name_every_secret(name):
    kernel = load_kernel(name)
    assert "timing-safe" in kernel.tags_of(kernel.default)
    assert set(kernel.tags["timing-safe"].secrets) == set(kernel.tags["constant-time"].secrets)
    assert {argument.name for argument in kernel.arguments if argument.secret} <= set(
        kernel.tags["timing-safe"].secrets
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", CIPHERS)
def test_the_recorded_winners_are_timing_safe_and_have_had_their_finals(name):
    kernel = load_kernel(name)
    for arch in (None, "sm_86"):
        best = tuner.best(name, arch=arch)
        assert ("timing-safe" in best.tags, best.source, best.stale, best.risk) == (True, "recorded", False, "")
        served = {kernel.space.parse(one.variant) for one in (best, *best.selection)}
        assert [str(variant) for variant in served if "timing-safe" not in kernel.tags_of(variant)] == []


class Unindexable(np.ndarray):
    """A table that can only be read whole."""

    __getitem__ = take = tobytes = None

    def __array_ufunc__(self, function, method, *arrays):
        return getattr(function, method)(*map(np.asarray, arrays))


def python_trace(function, *arguments):
    """Each line of its file that runs, with every local variable that is no array and no bytes."""
    steps = []

    def step(frame, event, _):
        if frame.f_globals is not function.__globals__:
            return None
        plain = {name: value for name, value in frame.f_locals.items() if not isinstance(value, np.ndarray | bytes)}
        steps.append((frame.f_code.co_name, frame.f_lineno, event, repr(plain)))
        return step

    before = sys.gettrace()
    sys.settrace(step)
    try:
        function(*arguments)
    finally:
        sys.settrace(before)
    return steps


@pytest.mark.parametrize("key_bits", [128, 192, 256])
@pytest.mark.parametrize(("name", "more"), [("expand_key", [0]), ("expand_key", [1]), ("expand_sliced_key", [])])
def test_the_key_schedule_in_python_neither_branches_on_a_key_nor_looks_it_up(monkeypatch, name, more, key_bits):
    aes = tuner.workload_of("aes")
    sbox = aes._sbox().view(Unindexable)
    monkeypatch.setattr(aes, "_sbox", lambda: sbox)
    expand = getattr(aes, name)
    size = key_bits // 8
    expand(bytes(range(size)), key_bits, *more)  # It fills the caches. One that another key adds to would show.
    keys = [bytes(size), b"\xff" * size, np.random.default_rng(0).bytes(size)]
    first, *others = (python_trace(expand, key, key_bits, *more) for key in keys)
    assert first[-1][0::2] == (name, "return")
    assert others == [first, first]
