"""Calling an exported function on the emulator with different secrets, and comparing what its time could reveal."""

import ctypes
import functools
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
from conftest import TESTS
from emulator.compiler import build, open_library, runtime
from support.exported import Exported, arguments_of

from tuner.device.device_case import DeviceCase
from tuner.export.header import Choice, render_header

TAGS = ("constant-time", "timing-safe")  # In the order of trace.cpp's hashes.
# With no optimisation, every branch and access of the source is there to see.
TRACED = ["-O0", "-fno-sanitize=alignment", "-fsanitize-coverage=trace-pc", "-fsanitize=kernel-address"]
TRACED += ["--param=asan-instrumentation-with-call-threshold=0", "--param=asan-stack=0", "--param=asan-globals=0"]
SMALL = {"size": 96, "sector_size": 40, "length": 64, "count": 2, "digest_length": 180, "steps": 2}


@functools.cache
def _tracer():
    runtime()
    source = (TESTS / "emulator/trace.cpp").read_text()
    image = build({"trace.cpp": source}, "-O2", "-fno-sanitize=alignment", header="device.hpp")
    return open_library(image, ctypes.RTLD_GLOBAL)


def _take_traces():
    hashes = (ctypes.c_uint64 * len(TAGS))()
    _tracer().take_traces(hashes)
    return dict(zip(TAGS, hashes, strict=True))


def _with_plain_gates(header):
    """Off a GPU, gpu::logic makes eight calls for its one instruction, and those would be most of a trace."""
    header = re.sub(r"  const auto where = \[\]\(int row, uint32_t places\) .*\n", "", header)
    return re.sub(r"\bwhere\((\d), ([~abc &]+)\)", r"(table >> \1 & 1 ? \2 : 0)", header)


def _with_unequal_halves(key):
    return bytes([key[0] ^ 1]) + key[1:]


def _other_secrets(originals, rng, near_misses):
    """A near miss is wrong in one byte of the last secret, which tells a comparison that stops early."""
    for make in (bytes, lambda size: b"\xff" * size, rng.bytes, rng.bytes):
        yield {address: make(len(value)) for address, value in originals.items()}
    address, value = list(originals.items())[-1]
    for at in (0, len(value) - 1) if near_misses else ():
        yield originals | {address: value[:at] + bytes([value[at] ^ 1]) + value[at + 1 :]}


def leaking(checker, kernel, variants, sizes=({},)):
    """For each tag, those of `variants` that break its promise."""
    header = Path("traced.cuh").resolve()
    choices = [Choice(variant, 10 * major, 0, "") for major, variant in enumerate(variants, 1)]
    header.write_text(_with_plain_gates(render_header(kernel, choices, "")))
    _tracer()
    function = Exported.emulated(kernel, header, *TRACED)
    workload = kernel.workload()
    rng = np.random.default_rng(0)
    secrets = kernel.tags["constant-time"].secrets
    assert secrets, "The tag names no secrets, so nothing would be tested."
    leaks = {tag: set() for tag in TAGS}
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
            function.use_gpu(choice.capability // 10, 0, 1)  # With one SM, a thread goes round its loop.
            assert function.library.call(packed) == 0  # The first call also initialises statics.
            assert all(_take_traces().values())
            traces = defaultdict(set)  # By the tag, and by the verdict, which is public.
            for values in _other_secrets(originals, rng, near_misses=bool(verdicts)):
                if "xts" in kernel.name:  # Its encryption refuses a key of one byte repeated.
                    values[places["key"][0]] = _with_unequal_halves(values[places["key"][0]])
                for address, value in values.items():
                    ctypes.memmove(address, value, len(value))
                assert function.library.call(packed) == 0
                verdict = tuple(ctypes.string_at(*place) for place in verdicts)
                for tag, trace in _take_traces().items():
                    traces[tag, verdict].add(trace)
            for (tag, _), alike in traces.items():
                if len(alike) > 1:
                    leaks[tag].add(choice.variant)
        case.release()
    return leaks
