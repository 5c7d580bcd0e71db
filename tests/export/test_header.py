"""Exported headers: run on the emulator, and compiled by nvcc."""

import ctypes

import numpy as np
import pytest
from emulator.compiler import build, open_library, runtime
from support.exported import Exported

import tuner
from tuner.doors.template.catalog import load_kernel
from tuner.export.header import comment

INVALID_VALUE = 1


def exported(name, *variant, **options):
    return Exported.emulated(load_kernel(name), tuner.export(name, *variant, **options).resolve())


OTHER_MODES = ["aes128-ecb", "aes192-keystream", "aes192-ecb-decrypt", "aes256-cbc-decrypt", "aes128-xts"]
OTHER_MODES += ["aes192-search", "sha3-224-mixed"]


@pytest.mark.parametrize(
    "name",
    [
        *("aes128-ctr", "aes256-xts-decrypt", "shake128", "transpose"),
        *(pytest.param(name, marks=pytest.mark.slow) for name in OTHER_MODES),
    ],
)
def test_the_function_gives_the_reference(checker, name):
    kernel, function, rng = load_kernel(name), exported(name), np.random.default_rng(0)
    workload = kernel.workload()
    for case in workload.edge_cases(kernel.problem({"size": 9008, "keys": 3000}), rng):
        function.check(checker, case)


@pytest.mark.parametrize("one", ["aes128-ctr", "aes128-gcm"])
def test_host_and_workload_derive_the_same_bytes(one):
    rng, files = np.random.default_rng(0), dict(load_kernel(one).host_sources)
    calls, expected = [], b""
    for kernel in map(load_kernel, (one, *load_kernel(one).relatives)):
        workload, problem = kernel.workload(), kernel.problem({"size": 16})
        case = workload.case(problem, rng)
        arrays = {
            name: f'(const uint8_t*)"{"".join(map(_escape, v))}"' for name, v in case.inputs.items() if type(v) is bytes
        }
        for item in kernel.derived:
            operands = ", ".join(str((kernel.space.constants | arrays)[name]) for name in item.of)
            calls.append(f"put(to, {item.function}({operands}));")
            expected += case.parameters[item.name]
    files["derive.cpp"] = f"""#include "device.hpp"
        #include "host.hpp"
        template <class T> void put(char*& to, T value) {{ memcpy(to, &value, sizeof value), to += sizeof value; }}
        extern "C" void derive(char* to) {{ {" ".join(calls)} }}"""
    derived = ctypes.create_string_buffer(2 * len(expected))
    runtime()
    open_library(build(files)).derive(derived)
    assert derived.raw == expected + bytes(len(expected))


def _escape(byte):
    return f"\\{byte:03o}"


def test_a_length_that_xts_cannot_take_is_refused(checker):
    function, buffer = exported("aes128-xts"), checker.allocate(4096).data
    errors = [
        function(bytes(range(32)), 0, sector, buffer, buffer, size) for sector, size in ((512, 528), (512, 527), (0, 0))
    ]
    assert errors == [0, INVALID_VALUE, INVALID_VALUE]


def test_bad_arguments_are_refused(checker):
    function, key = exported("aes128-ecb"), bytes(16)
    buffer = checker.allocate(4096).data
    assert function(key, buffer, buffer, 64) == function(key, None, None, 0) == 0
    for arguments in [
        (key, buffer, buffer + 64, 17),
        (key, buffer + 4, buffer + 128, 64),
        (key, buffer, buffer + 16, 64),
        (key, buffer, None, 64),
        (None, buffer, buffer, 64),
        (key, buffer, buffer, 2**64 - 16),
    ]:
        assert function(*arguments) == INVALID_VALUE


def test_a_gpu_with_less_shared_memory_gets_the_fallback(checker):
    function = exported("aes128-ecb", "tables=4", arch="sm_90")
    shared, buffer = function.number("last_shared_bytes"), checker.allocate(64).data
    assert (function(bytes(16), buffer, buffer, 64), shared.value) == (0, 131072)
    function.use_gpu(7, 5, 2, 65536)
    assert function(bytes(16), buffer, buffer, 64) == 0
    assert shared.value <= 48 * 1024


@pytest.mark.slow
def test_the_signature_and_provenance():
    text = tuner.export("aes128-ctr", arch=["sm_90", "sm_86"]).read_text()
    signature = "(const uint8_t key[16], const uint8_t counter[16], const void* in, void* out, size_t bytes, "
    assert f"cudaError_t aes128_ctr{signature}cudaStream_t stream = 0) {{" in text
    assert "Never run on sm_86." in text
    assert 'does not say "timing-safe: yes" below may reveal the key' in text
    assert text == tuner.export("aes128-ctr", arch="sm_90,sm_86", output="again.cuh").read_text()


def test_any_text_stays_a_comment():
    assert comment("a */ b \\\nint c;\r#error ??/\x00") == "// a */ b\n// int c;\n// #error"
