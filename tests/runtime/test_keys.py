"""Keys: which are refused, and that none is kept or shown unless its owner prepared it."""

import base64
import ctypes
import gc
import os
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest
from conftest import TESTS, copy_of, edit
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from emulator.compiler import build, open_library, runtime
from support.emulated_cupy import cupy, finish  # noqa: F401  (a fixture)
from support.exported import WARNINGS
from support.gcm_batch import batch

import tuner
from tuner.doors.template.catalog import load_kernel
from tuner.process import child_environment
from tuner.runtime.derivations import EncryptedCache
from tuner.runtime.values import read_values

KEY = bytes.fromhex("8e73b0f7da0e6452c810f32b809079e562f8ead2522c6b7b603deb1015ca71be")
PLAIN = np.random.default_rng(0).bytes(160)
TEXTS = {
    "hex with an O": KEY[:16].hex().replace("0", "O", 1).encode() + b"\n",
    "base64": base64.b64encode(KEY[:24]) + b"\n",
    "a passphrase": b"correct horse, battery, staple..",
    "with its line end": b"correct horse, battery, staple\r\n",
    "with a BOM": "correct horse, battery, stapl".encode("utf-8-sig"),
    "Cyrillic": "правильнаялошадь".encode(),
    "Windows-1252": "Größe, Äpfel, Pferd und Batterie".encode("cp1252"),
    "UTF-16": "correct horse\r\n".encode("utf-16"),
    "UTF-16 with no BOM": "correct horse...".encode("utf-16-be"),
}


def ctr(key, counter):
    return Cipher(algorithms.AES(key), modes.CTR(counter)).encryptor().update(PLAIN)


@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
def test_a_key_file_of_text_is_not_taken_as_raw_bytes(cli, text):
    assert len(text.removesuffix(b"\n")) in (31, 32)
    Path("in").write_bytes(PLAIN)
    Path("key").write_bytes(text)
    said = cli("run", "aes256-ecb", "in", "out", "--arg", "key=@key", status=2).err
    assert "is text, but not hex" in " ".join(said.split())
    assert text[4:12].decode("latin-1") not in said
    assert not Path("out").exists()


@pytest.mark.parametrize("bits", [128, 256])
def test_random_raw_keys_are_taken(bits):
    kernel = load_kernel(f"aes{bits}-ecb")
    rng = np.random.default_rng(0)
    for start in (b"", b"\xff\xfe", b"\xef\xbb\xbf") * 100:  # Some begin as a file with a BOM does.
        key = start + rng.bytes(bits // 8 - len(start))
        Path("key").write_bytes(key)
        assert read_values(kernel, {"key": "@key"}) == {"key": key}


def test_xts_encryption_refuses_equal_halves_and_decryption_takes_them(cli, emulated):
    twice = KEY[:16] * 2
    xts = tuner.load("aes128-xts", "default")
    assert len(xts(KEY, 0, 32, PLAIN)) == len(PLAIN)
    for attempt in (lambda: xts(twice, 0, 32, PLAIN), lambda: xts.prepare(twice)):
        with pytest.raises(tuner.BadInput, match="two halves are equal"):
            attempt()
    Path("in").write_bytes(PLAIN)
    Path("key").write_text(twice.hex())
    words = ["in", "out", "--arg", "key=@key", "--arg", "first_sector=0", "--arg", "sector_size=16"]
    words += ["--variant", "default", "--chunk", "4KiB"]
    assert "halves" in cli("run", "aes128-xts", *words, status=2).err
    assert not Path("out").exists()
    cli("run", "aes128-xts-decrypt", *words)
    ecb = Cipher(algorithms.AES(KEY[:16]), modes.ECB())
    tweak = np.frombuffer(ecb.encryptor().update(bytes(16)), np.uint8)
    block = ecb.decryptor().update((np.frombuffer(PLAIN[:16], np.uint8) ^ tweak).tobytes())
    assert Path("out").read_bytes()[:16] == (np.frombuffer(block, np.uint8) ^ tweak).tobytes()


@pytest.mark.parametrize(("name", "refusal"), [("aes128_xts", 1), ("aes128_xts_decrypt", 0)])
def test_an_xts_header_refuses_equal_halves_only_to_encrypt(name, refusal):
    caller = f"""{tuner.export(name.replace("_", "-"), size="4KiB").read_text()}
    extern "C" int plain(const uint8_t* key) {{ return tuned::{name}(key, 0, 32, nullptr, nullptr, 0); }}
    extern "C" int prepare(const uint8_t* key) {{
      tuned::{name}_prepared kept;
      return tuned::{name}_prepare(key, &kept);
    }}"""
    runtime()
    library = open_library(build({"caller.cpp": caller}, *WARNINGS, "-Wno-unknown-pragmas"))
    nearly = KEY[:16] + KEY[:15] + b"\0"
    for function in (library.plain, library.prepare):
        assert [function(key) for key in (KEY, nearly, KEY[:16] * 2)] == [0, 0, refusal]


def test_a_templates_warn_function_still_warns_once(emulated):
    folder = copy_of("own")
    edit(folder / "template.toml", 'kind = "scalar",', 'kind = "scalar", warn = "negative",')
    with (folder / "workload.py").open("a") as file:
        file.write("\ndef negative(scale):\n    return 'it inverts the image' if scale < -5 else None\n")
    blur = tuner.load(folder, "default")
    arrays = [np.ones(size, np.float32) for size in (4, 8, 5)]
    with pytest.warns(UserWarning, match="it inverts the image") as caught:
        assert [blur(*arrays, -6.0, 4, 1, 1)[0] for _ in range(2)] == [-1, 11]
    assert [warning.filename for warning in caught] == [__file__]


def holds(root, secret):
    """Whether any bytes that can be reached from it, short of modules and classes, contain the secret."""
    seen = {id(vars(module)) for module in list(sys.modules.values()) if module is not None}
    todo = [root]
    while todo:
        one = todo.pop()
        if id(one) in seen or isinstance(one, type | types.ModuleType):
            continue
        seen.add(id(one))
        if isinstance(one, bytes | bytearray | ctypes.Array) and secret in bytes(one):
            return True
        todo += gc.get_referents(one)
    return False


@pytest.mark.parametrize("where", ["emulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_no_key_is_kept_unless_it_is_prepared(request, where):
    if where == "emulator":
        request.getfixturevalue("emulated")
    aes = tuner.load("aes128-ctr", "default")
    key = os.urandom(16)
    counter = os.urandom(16)
    assert [aes(key, counter, PLAIN) for _ in range(2)] == [ctr(key, counter)] * 2
    assert not holds(aes, key)  # A schedule starts with its key.
    buffer = bytearray(key)
    keyed = aes.prepare(key=buffer)
    buffer[:] = bytes(16)
    assert keyed(counter, PLAIN) == keyed(in_=PLAIN, counter=counter) == ctr(key, counter)
    assert holds(keyed, key)
    assert not holds(aes, key)
    assert aes(KEY[:16], counter, PLAIN) == ctr(KEY[:16], counter)


def test_prepare_takes_the_secrets_and_nothing_else(emulated):
    aes = tuner.load("aes128-ctr", "default")
    for given, named in (((), {}), ((KEY[:16], KEY[:16]), {}), ((KEY[:16],), {"key": KEY[:16]}), ((), {"kye": KEY})):
        with pytest.raises(tuner.BadInput, match="prepare takes key, and nothing else"):
            aes.prepare(*given, **named)
    with pytest.raises(tuner.BadInput, match="key has 32 bytes"):
        aes.prepare(KEY)
    with pytest.raises(tuner.BadInput, match="none to prepare"):
        aes.prepare(KEY[:16]).prepare(KEY[:16])


def test_what_is_derived_from_a_key_is_derived_once_and_forgotten_when_there_are_many():
    asked = []
    cache = EncryptedCache(lambda key: asked.append(key) or key * 3, most=2)
    assert [cache(key) for key in (b"a", b"b", b"a", b"c", b"a")] == [b"aaa", b"bbb", b"aaa", b"ccc", b"aaa"]
    assert asked == [b"a", b"b", b"c", b"a"]


def test_the_keys_of_a_batch_are_wiped_before_their_device_memory_is_freed(cupy, monkeypatch):  # noqa: F811
    seal = tuner.load("aes128-gcm-batch", "default")
    device = seal.launcher.device
    release = device.release
    freed = []

    def look_and_release(address):
        freed.append(ctypes.string_at(address, 4))
        release(address)

    monkeypatch.setattr(device, "release", look_and_release)
    on_host = batch() | {"keys": np.frombuffer(KEY, np.uint8).reshape(2, 16)}
    on_device = {name: cupy.array(array) for name, array in on_host.items()} | {"keys": KEY}
    results = [seal(**on_device), seal(**on_host)]
    assert np.array_equal(*(tags for _, tags in results))
    assert PLAIN[:4] in freed
    assert KEY[:4] not in freed


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_no_key_reaches_the_guards_or_logs_of_torch_compile(request, monkeypatch, device):
    pytest.importorskip("torch")
    if device == "cpu":
        request.getfixturevalue("emulated")
    monkeypatch.setenv("TORCH_LOGS", "+dynamo,guards,recompiles,graph_breaks,trace_bytecode,graph_code,aot_graphs")
    command = [sys.executable, TESTS / "support/callers/compiled.py", device]
    done = subprocess.run(command, env=child_environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert "a public counter" in done.stderr  # So a key would show too.
    assert "TOPSECRET" not in done.stderr + done.stdout


@pytest.mark.parametrize(
    ("kind", "more", "message"),
    [
        ("input", "nonce = true", "only a host, constant or scalar argument can be a nonce"),
        ("dimension", 'refuse = "odd"', "only an argument whose contents the caller gives"),
        ("scalar", 'refuse = "odd", refuse_with = ["width"]', "only a device array with `refuse`"),
        ("input", 'refuse = "odd", refuse_with = ["widht"]', "widht"),
        ("scalar", 'refuse = "odd"', "host.hpp"),
    ],
)
def test_a_mistake_in_declaring_a_refusal_is_named(kind, more, message):
    folder = copy_of("own")
    edit(folder / "template.toml", f'kind = "{kind}",', f'kind = "{kind}", {more},')
    with pytest.raises(tuner.BadInput, match=message):
        load_kernel(str(folder))
