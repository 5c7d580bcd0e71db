"""`tuner run` and `tune --transfer`, on the emulator."""

import base64
import hashlib
import resource
import shutil
import signal
import subprocess
import traceback
from pathlib import Path

import numpy as np
import pytest
from conftest import edit, start_tuner
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

import tuner
from tuner.doors.template.catalog import load_kernel
from tuner.locate import shipped
from tuner.runtime.values import read_values

pytestmark = pytest.mark.usefixtures("emulated")
KEY, COUNTER = bytes(range(200, 232)), bytes(7) + b"\xff" * 8 + b"\x80"
DATA = np.random.default_rng(0).bytes(10_000)
SMALL = ["--variant", "block_size=64", "--chunk", "1000"]
CTR = ["--arg", "key=@key", "--arg", f"counter={COUNTER.hex()}", *SMALL]
ENCRYPTED = Cipher(algorithms.AES(KEY), modes.CTR(COUNTER)).encryptor().update(DATA)


@pytest.fixture(autouse=True)
def _files(_isolated):
    Path("in").write_bytes(DATA)
    Path("key").write_bytes(KEY)


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.mark.skipif(not shutil.which("openssl"), reason="no openssl")
@pytest.mark.parametrize(
    ("kernel", "argument", "flags", "size"),
    [
        ("aes256-ctr", "counter", "-aes-256-ctr", 9_999),
        ("aes256-ctr", "counter", "-aes-256-ctr", 0),
        ("aes256-cbc-decrypt", "iv", "-aes-256-cbc -d -nopad", 992 * 3),
        ("aes256-ecb", "", "-aes-256-ecb -nopad", 10_000),
    ],
)
def test_the_output_is_openssls(cli, kernel, argument, flags, size):
    Path("in").write_bytes(DATA[:size])
    extra = ["--arg", f"{argument}={COUNTER.hex()}"] * bool(argument)
    assert cli("run", kernel, "in", "out", "--arg", "key=@key", *extra, *SMALL, "--json").json["bytes_out"] == size
    command = ["openssl", "enc", *flags.split(), "-K", KEY.hex(), *["-iv", COUNTER.hex()] * bool(argument), "-in", "in"]
    assert Path("out").read_bytes() == subprocess.run(command, capture_output=True, check=True).stdout


def test_sectors_and_messages_are_never_cut():
    arguments = {"key": KEY, "first_sector": 2**32 - 3, "sector_size": 520}
    tuner.run("aes128-xts", "in", "sectors", arguments, variant="block_size=64", chunk=1500, streams=2, verify=True)
    tweaks = (modes.XTS(number.to_bytes(16, "little")) for number in range(2**32 - 3, 2**33))
    sectors = (
        Cipher(algorithms.AES(KEY), next(tweaks)).encryptor().update(DATA[at : at + 520])
        for at in range(0, 10_000, 520)
    )
    assert Path("sectors").read_bytes() == b"".join(sectors)
    tuner.run("sha3-256", "in", "digests", "length=400", variant="default", chunk=1500)
    assert Path("digests").read_bytes() == b"".join(
        hashlib.sha3_256(DATA[at : at + 400]).digest() for at in range(0, 10_000, 400)
    )


def test_pipes():
    process = start_tuner("run", "aes256-ctr", "-", "-", *CTR, stdin=subprocess.PIPE, text=False, bufsize=0)
    process.stdin.write(DATA[:7])
    assert (process.communicate(DATA[7:])[0], process.returncode) == (ENCRYPTED, 0)


def test_only_force_replaces_a_file_and_in_may_be_out(cli):
    Path("in").chmod(0o600)
    assert "Give --force" in cli("run", "aes256-ctr", "in", "./in", *CTR, status=2).err
    assert "the file that holds key" in cli("run", "aes256-ctr", "in", "key", *CTR, "--force", status=2).err
    assert files() == {"in": DATA, "key": KEY}
    Path("link").symlink_to("in")
    cli("run", "aes256-ctr", "in", "link", *CTR, "--force")
    assert (Path("in").read_bytes(), Path("in").stat().st_mode & 0o777, Path("link").is_symlink()) == (
        ENCRYPTED,
        0o600,
        True,
    )


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_what_was_there(how):
    Path("out").write_bytes(b"old")
    before, process = (
        files(),
        start_tuner("run", "aes256-ctr", "-", "out", *CTR, "--force", stdin=subprocess.PIPE, text=False),
    )
    process.stdin.write(DATA * 10)  # More than a pipe holds, so it is well under way.
    process.stdin.flush()
    process.send_signal(how)
    assert process.wait(10) == (130 if how == signal.SIGINT else -how)
    assert {name: data for name, data in files().items() if how == signal.SIGINT or name[0] != "."} == before
    process.communicate()


def test_a_full_disk_leaves_what_was_there(cli):
    assert "No space left" in cli("run", "aes256-ctr", "in", "/dev/full", *CTR, status=1).err
    Path("big").write_bytes(DATA * 120)
    before, limit = files(), lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))
    process = start_tuner("run", "aes256-ctr", "big", "big", *CTR[:-1], "64KiB", "--force", preexec_fn=limit)
    assert "Cannot write big: File too large" in process.communicate()[1]
    assert (process.returncode, files()) == (1, before)


def test_verify_catches_a_soft_error(cli, monkeypatch):
    monkeypatch.setenv("EMULATOR_SOFT_ERROR", "4")
    cli("run", "aes256-ctr", "in", "unchecked", *CTR)
    assert Path("unchecked").read_bytes() != ENCRYPTED
    assert (
        "ends at byte 1,984 came out in two ways"
        in cli("run", "aes256-ctr", "in", "out", *CTR, "--verify", status=1).err
    )
    assert not Path("out").exists()


@pytest.mark.parametrize(
    "saved",
    [
        KEY, KEY + b"\n", KEY + b"\r\n", KEY.hex().encode(), f"0x{KEY.hex().upper()}\r\n".encode("utf-8-sig"),
        f"{KEY.hex()}\r\n".encode("utf-16"), f"{KEY[:16].hex(' ')}\n{KEY[16:].hex(':')}\n".encode(),
    ],
)  # fmt: skip
def test_key_files_as_people_save_them(saved):
    Path("key").write_bytes(saved)
    assert read_values(load_kernel("aes256-ecb"), {"key": "@key"}) == {"key": KEY}


def test_a_raw_key_may_end_in_a_line_end():
    Path("key").write_bytes(KEY[:30] + b"\r\n")
    assert read_values(load_kernel("aes256-ecb"), {"key": "@key"}) == {"key": KEY[:30] + b"\r\n"}


@pytest.mark.parametrize(
    ("key", "arguments", "message"),
    [
        (KEY[:16].hex().encode(), "aes256-ecb in out --arg key=@key", "32 hex digits, and needs 64"),
        (KEY[:31], "aes256-ecb in out --arg key=@key", "has 31 bytes"),
        (KEY + b"x", "aes256-ecb in out --arg key=@key", "has 33 bytes"),
        (KEY, f"aes256-ecb in out --arg key={KEY.hex()}", "Put it in a file"),
        (KEY, f"aes256-ecb in out --arg key=@{KEY.hex()}", "No such file"),
        (KEY, f"aes256-ecb in out --arg {KEY.hex()}", "NAME=VALUE"),
        (KEY, f"aes256-ecb in out key={KEY.hex()}", "words after"),
        (KEY, "aes256-ecb in out --arg key=@/dev/zero", "over 1 MiB"),
        (KEY, "aes256-ctr in out --arg key=@key", "needs --arg counter=HEX"),
        (KEY, "aes256-ecb key.txt out --arg key=@key", "Cannot read key.txt"),
        (KEY, "aes256-ecb in . --arg key=@key", "is a folder"),
        (KEY, "aes256-ecb in out --arg key=@key --streams 0", "--streams goes from 1"),
        (KEY, "aes256-ecb in out --arg key=@key --chunk 1GiB --variant block_size=64", "smaller --chunk"),
        (KEY, "aes256-ecb in - --arg key=@key --json", "cannot both"),
        (KEY + b"\n", "aes256-ecb key out --arg key=@key --variant block_size=64", "pads nothing"),
        (KEY, "sha3-256 in out", "needs --arg length=N"),
        (KEY, "transpose in out", "cannot run in chunks"),
    ],
)
def test_bad_input_is_refused_and_no_key_is_shown(cli, key, arguments, message):
    Path("key").write_bytes(key)
    result = cli("run", *arguments.split(), status=2)
    assert message in result.err
    assert KEY[:8].hex() not in result.out + result.err
    assert sorted(files()) == ["in", "key"]


def test_the_tuned_pace_is_used_and_reported(cli, toy, monkeypatch):
    monkeypatch.setattr("tuner.api.transfer.CHUNK_MIB", (1, 2))
    edit(toy / "template.toml", "[launch]", '[stream]\ndimension = "size"\n[launch]')
    (tuned,) = cli("tune", toy, "--transfer", "--json").json["transfers"]
    ran = tuner.run(toy, "in", "out")
    assert (ran.chunk_bytes, ran.streams) == (tuned["paces"][0]["chunk_bytes"], tuned["paces"][0]["streams"])
    assert Path("out").read_bytes() == (np.frombuffer(DATA, np.uint32) * np.uint32(3) + np.uint32(1)).tobytes()
    assert "## With the transfers included" in tuner.report(toy, format="md").read_text()


@pytest.mark.slow
def test_an_argument_that_does_not_advance_is_caught(tmp_path, monkeypatch):
    monkeypatch.setattr("tuner.runtime.transfer.Pace", lambda: tuner.runtime.chunks.Pace(1024, 2))
    copy = shutil.copytree(load_kernel("aes128-ctr").folder, tmp_path / "copy")
    edit(copy / "arguments.toml", 'advance = "next_counter"', "")
    with pytest.raises(tuner.TunerError, match="wrong answer in chunks"):
        tuner.tune_transfer(f"{copy}:aes128-ctr", size=4096)


@pytest.mark.parametrize("key", [KEY.hex(), KEY[:16].hex(":"), base64.b64encode(KEY).decode()])
def test_a_key_in_another_words_place_is_not_repeated(cli, key):
    for words in (
        [key, "in", "out"],
        ["aes256-ctr", key, "out", *CTR],
        *(["aes256-ctr", "in", "out", *CTR, option, key] for option in ("--chunk", "--variant", "--problem")),
    ):
        error = cli("run", *words, status=2).err
        assert (key[:12] in error, "may be a key" in error) == (False, True), error


def test_what_a_templates_function_says_of_a_secret_is_left_out(tmp_path):
    copy = shutil.copytree(shipped("templates") / "aes", tmp_path / "copy")
    edit(copy / "workload.py", "    half = len(key) // 2\n", "    half = int(key) if key[0] == key[2] == 104 else 16\n")
    with pytest.raises(tuner.BadInput, match="ValueError") as error:
        tuner.load(f"{copy}:aes128-xts", "block_size=64")(b"ha" * 16, 0, 512, DATA)
    assert "haha" not in "".join(traceback.format_exception(error.value))
