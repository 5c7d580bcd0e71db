"""What a header keeps between calls, and what it must not: facts about the GPU, and keys."""

import ctypes
import threading
from pathlib import Path

import numpy as np
import pytest
from conftest import copy_of, edit
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from emulator.compiler import build, open_library, runtime
from support.exported import WARNINGS, Exported, nvcc

import tuner
from tuner.doors.template.catalog import load_kernel
from tuner.export.header import Preparation

# FIPS 197's example, and its last round key.
KEY, LAST_ROUND_KEY = map(bytes.fromhex, ("2b7e151628aed2a6abf7158809cf4f3c", "d014f9a8c9ee2589e13f0cc8b6630ca6"))
CALLER = """
#include <pthread.h>
#include "aes128_ctr.%s"
static const uint8_t counter[16] = {};
static tuned::aes128_ctr_prepared kept;
extern "C" int plain(const uint8_t* key, void* data) { return tuned::aes128_ctr(key, counter, data, data, 64); }
extern "C" int prepare(const uint8_t* key, void*) { return tuned::aes128_ctr_prepare(key, &kept); }
extern "C" int prepared(const uint8_t*, void* data) {
  const tuned::aes128_ctr_prepared copy = kept;
  return tuned::aes128_ctr_with_prepared(copy, counter, data, data, 64);
}
extern "C" int on_stack(decltype(&plain) function, const uint8_t* key, void* data, void* stack, size_t size) {
  struct Call { decltype(function) run; const uint8_t* key; void* data; int error; } call = {function, key, data, -1};
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, stack, size);
  pthread_create(&thread, &attributes, [](void* given) -> void* {
    Call& own = *static_cast<Call*>(given);
    volatile char apart[8192] = {};  // The thread's end then overwrites nothing of the call's.
    own.error = own.run(own.key, own.data) + apart[0];
    return nullptr;
  }, &call);
  pthread_join(thread, nullptr);
  return call.error;
}
"""


def aes_library(*flags, split=False, change=None):
    runtime()
    paths = tuner.export("aes128-ctr", "classic", split=split).files
    if change:
        edit(paths[0], *change)
    files = {path.name.replace(".cu", ".cpp") if split else path.name: path.read_text() for path in paths}
    files["caller.cpp"] = CALLER % ("h" if split else "cuh")
    return open_library(build(files, *WARNINGS, "-Wno-unknown-pragmas", *flags))


def keystream(key):
    return Cipher(algorithms.AES(key), modes.CTR(bytes(16))).encryptor().update(bytes(64))


@pytest.mark.parametrize("split", [False, True])
def test_a_prepared_key_gives_the_same_and_is_not_changed_by_other_calls(split):
    library, data = aes_library(split=split), ctypes.create_string_buffer(64)
    assert (library.prepared(None, data), library.prepare(None, None), data.raw) == (1, 1, bytes(64))
    assert library.prepare(KEY, None) == 0
    for function, key in (("prepared", KEY), ("plain", bytes(16)), ("prepared", KEY), ("plain", KEY)):
        data.raw = bytes(64)
        assert (library[function](key if function == "plain" else None, data), data.raw) == (0, keystream(key))


@pytest.mark.slow
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_no_key_is_left_on_the_stack(level):
    def left_by(library, function):
        stack, data = ctypes.create_string_buffer(2**20), ctypes.create_string_buffer(64)
        assert library.on_stack(library[function], KEY, data, stack, ctypes.c_size_t(len(stack))) == 0
        return [secret for secret in (KEY, LAST_ROUND_KEY) if secret in stack.raw]

    library = aes_library(level)
    assert [left_by(library, function) for function in ("plain", "prepare", "prepared")] == [[], [], []]
    assert left_by(aes_library(level, change=("  wipe();", "  (void)wipe;")), "plain") == [KEY, LAST_ROUND_KEY]


def test_only_secrets_that_go_into_derived_parameters_alone_can_be_prepared():
    names = {name: [one.name for one in Preparation.of(load_kernel(name)).derived] for name in ("aes128-xts", "reduce")}
    assert names == {"aes128-xts": ["schedule", "tweak_schedule"], "reduce": []}


def test_the_gpu_is_asked_once_for_each_device_and_thread_and_a_reset_is_survived():
    edit((folder := copy_of("crossing")) / "template.toml", "[launch]", "[launch]\nshared_bytes = 70000")
    function = Exported.emulated(load_kernel(str(folder)), tuner.export(folder, "default", unchecked=True).absolute())
    given, out, asked = np.zeros(9, np.uint32), np.zeros(9, np.uint32), []

    def call():
        function.number("questions_answered").value = 0
        asked.append((function(given.ctypes.data, out.ctypes.data, 9), function.number("questions_answered").value))

    call()
    call()
    function.number("shared_bytes_allowed").value = 48 << 10  # As a reset leaves it.
    call()
    (thread := threading.Thread(target=call)).start()
    thread.join()
    function.use_gpu(7, 5, 2, 64 << 10)
    call()
    function.number("emulated_device").value -= 1
    (ctypes.c_int * 4).in_dll(function.library, "emulated_attributes")[3] = 227 << 10
    call()
    assert asked == [(0, 6), (0, 0), (0, 0), (0, 6), (801, 4), (0, 0)]


@pytest.mark.slow
def test_two_translation_units_share_a_prepared_key_under_nvcc():
    tuner.export("aes128-xts", output=".")
    use = "int use(const tuned::aes128_xts_prepared& key)"
    call = "tuned::aes128_xts_with_prepared(key, 0, 512, nullptr, nullptr, 0)"
    Path("use.cu").write_text(f'#include "aes128_xts.cuh"\n{use} {{ return {call}; }}\n')
    Path("make.cu").write_text(
        f'#include "aes128_xts.cuh"\n{use};\nint both(const uint8_t* key) {{ tuned::aes128_xts_prepared own; '
        "return tuned::aes128_xts_prepare(key, &own) + use(own); }\n"
    )
    nvcc("-arch=sm_90", "-shared", "-Xlinker", "--no-undefined", "use.cu", "make.cu", "-o", "both.so")
    assert Path("both.so").stat().st_size
