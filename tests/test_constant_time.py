"""What backs the tag: an exported function takes the same branches and addresses whatever the secrets."""

import ctypes
import functools
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from conftest import TESTS, edit
from covering import covering
from emulator.compiler import build, open_library
from exported import Exported, arguments_of

from tuner.device.case import DeviceCase
from tuner.export.header import Choice, render_header
from tuner.locate import shipped
from tuner.spec.catalog import load_kernel
from tuner.spec.script_workload import ScriptWorkload

pytestmark = pytest.mark.usefixtures("thin_guards")

# With no optimisation, every branch and access of the source is there to see.
TRACED = ["-O0", "-fno-sanitize=alignment", "-fsanitize-coverage=trace-pc", "-fsanitize=kernel-address"]
TRACED += ["--param=asan-instrumentation-with-call-threshold=0", "--param=asan-stack=0", "--param=asan-globals=0"]
SMALL = {"size": 96, "sector_size": 40, "length": 64, "count": 2, "digest_length": 180}


@functools.cache
def tracer():
    library = open_library(build({"trace.cpp": (TESTS / "emulator/trace.cpp").read_text()}), ctypes.RTLD_GLOBAL)
    library.take_trace.restype = ctypes.c_uint64
    return library


def other_secrets(originals, rng, near_misses):
    """A near miss is wrong in one byte of the last secret, which tells a comparison that stops early."""
    for make in (bytes, lambda size: b"\xff" * size, rng.bytes, rng.bytes):
        yield {address: make(len(value)) for address, value in originals.items()}
    address, value = list(originals.items())[-1]
    for at in (0, len(value) - 1) if near_misses else ():
        yield originals | {address: value[:at] + bytes([value[at] ^ 1]) + value[at + 1 :]}


def leaking(checker, kernel, variants, sizes=({},)):
    """Those of `variants` whose trace changes with the secrets."""
    header, trace = Path("traced.cuh").resolve(), tracer().take_trace
    choices = [Choice(variant, 10 * major, 0, "") for major, variant in enumerate(variants, 1)]
    header.write_text(render_header(kernel, choices, ""))
    function, workload, rng = (
        Exported.emulated(kernel, header, *TRACED),
        ScriptWorkload(kernel),
        np.random.default_rng(0),
    )
    leaks, secrets = set(), kernel.tags["constant-time"].secrets
    assert secrets, "The tag names no secrets, so nothing would be tested."
    for given in sizes:
        problem = kernel.problem(SMALL | given)
        made = workload.case(problem, rng)
        case, inputs = DeviceCase(checker, made), made.inputs
        hosts = {a.name: np.array(list(inputs[a.name]), np.uint8) for a in kernel.arguments if a.kind == "host"}
        arguments = arguments_of(kernel, case, inputs | {name: array.ctypes.data for name, array in hosts.items()})
        named = zip(arguments, kernel.arguments, strict=True)
        places = {a.name: (address, kernel.bytes_of(a, problem)) for address, a in named}
        originals = {places[name][0]: ctypes.string_at(*places[name]) for name in secrets}
        verdicts = [places[output.name] for output in kernel.outputs if output.type.name == "bool"]
        packed = (ctypes.c_char_p * len(arguments))(*arguments)  # Its address is in the trace too.
        for choice in choices:
            function.use_gpu(choice.capability // 10)
            assert function.library.call(packed) == 0  # The first call also initialises statics.
            assert trace()
            traces = defaultdict(set)  # By the verdict, which is public.
            for values in other_secrets(originals, rng, near_misses=bool(verdicts)):
                for address, value in values.items():
                    ctypes.memmove(address, value, len(value))
                assert function.library.call(packed) == 0
                traces[tuple(ctypes.string_at(*place) for place in verdicts)].add(trace())
            leaks |= {choice.variant} if any(len(alike) > 1 for alike in traces.values()) else set()
        case.release()
    return leaks


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("aes128-ctr", [{"size": 100}]),
        pytest.param("aes192-keystream", [{"size": 100}], marks=pytest.mark.slow),
        pytest.param("aes256-ecb", [{}], marks=pytest.mark.slow),
        pytest.param("aes192-ecb-decrypt", [{}], marks=pytest.mark.slow),
        pytest.param("aes128-cbc-decrypt", [{}], marks=pytest.mark.slow),
        ("aes256-xts", [{}]),
        ("sha3-256", [{"length": 64}, {"length": 141}]),
        ("shake128-mixed", [{"size": 400}]),
    ],
)
def test_tagged_variants_do_not_leak(checker, name, sizes):
    kernel = load_kernel(name).requiring(["constant-time"])
    # One small launch shape, since tracing is slow. The other knobs take every value that the tag admits.
    space = kernel.admitted.narrow({"block_size": [64], "min_blocks": [1]})
    assert leaking(checker, kernel, covering(space, admits_all=False), sizes) == set()


@pytest.mark.parametrize(
    ("name", "given"),
    [
        pytest.param("aes128-gcm", {"size": 8200, "aad_size": 4100}, marks=pytest.mark.slow),
        pytest.param("aes256-gcm-decrypt", {"size": 8200, "aad_size": 20}, marks=pytest.mark.slow),
        pytest.param("aes192-gcm-batch", {"size": 2300, "length": 2201, "aad_size": 40}, marks=pytest.mark.slow),
        pytest.param("aes128-gcm-batch-decrypt", {"size": 2100, "length": 2100, "count": 1}, marks=pytest.mark.slow),
    ],
)
def test_tagged_variants_of_gcm_do_not_leak(checker, name, given):
    kernel = load_kernel(name).requiring(["constant-time"])
    space = kernel.admitted.narrow({"block_size": [256], "min_blocks": [1]})
    assert leaking(checker, kernel, covering(space, admits_all=False), [given]) == set()


@pytest.mark.slow
def test_a_hash_table_and_a_comparison_that_stops_early_are_caught(checker, tmp_path):
    kernel = load_kernel("aes128-gcm-decrypt")
    tagged, tabled = map(
        kernel.space.parse, ("method=bitsliced,block_size=256", "method=bitsliced,hash=tables,block_size=256")
    )
    assert leaking(checker, kernel, [tagged, tabled], [{"size": 8200}]) == {tabled}
    copy = shutil.copytree(shipped("templates") / "gcm", tmp_path / "copy")
    edit(copy / "tag.cuh", "(difference.low | difference.high) == 0", "difference.low == 0 && difference.high == 0")
    assert leaking(checker, load_kernel(f"{copy}:aes128-gcm-decrypt"), [tagged]) == {tagged}


def test_every_table_is_caught(checker):
    kernel = load_kernel("aes128-ecb")
    texts = ["tables=1,replicas=1", "memory=constant", "method=bytewise,sbox=global"]
    variants = [kernel.space.parse(f"{text},block_size=64") for text in texts]
    tableless = kernel.space.parse("method=bytewise,sbox=computed,block_size=64")
    assert leaking(checker, kernel, [tableless, *variants]) == set(variants)
    assert not any(map(kernel.tags_of, variants))


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("host.hpp", "uint32_t(row >> x % 8 * 8 & 0xff)", "uint32_t(aes::kSBox<false>.at[x])"),
        (
            "planes.cuh",
            "    next[i] = gpu::logic<sum>",
            "    if (pairs[i] == 0) continue;\n    next[i] = gpu::logic<sum>",
        ),
    ],
    ids=["a table in the host's key schedule", "a branch on data"],
)
def test_a_leak_put_into_a_tagged_variant_is_caught(checker, tmp_path, file, old, new):
    copy = shutil.copytree(shipped("templates") / "aes", tmp_path / "copy")
    edit(copy / file, old, new)
    kernel = load_kernel(f"{copy}:aes128-ecb")
    variant = kernel.space.parse("method=bitsliced,block_size=64")
    assert leaking(checker, kernel, [variant]) == {variant}
