"""`tuner run` of a kernel that takes its input whole, on the emulator."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import child_environment, edit
from support.vectors import parallelhash_vectors

import tuner
from tuner.doors.template.catalog import load_kernel
from tuner.locate import shipped

pytestmark = pytest.mark.usefixtures("emulated")
DATA = np.random.default_rng(0).bytes(10_000)


@pytest.fixture(autouse=True)
def _input(_isolated):
    Path("in").write_bytes(DATA)


@pytest.mark.slow
@pytest.mark.parametrize("bits", [128, 256])
def test_nists_samples_with_the_string_in_hex_in_a_file_or_left_out(cli, bits):
    forms = [[], ["--arg", f"customization={b'Parallel Data'.hex()}"], ["--arg", "customization=@string"]]
    for form, (problem, inputs, outputs) in zip(forms, parallelhash_vectors(bits), strict=True):
        Path("in").write_bytes(inputs["message"])
        Path("string").write_bytes(inputs["customization"])
        options = ["--arg", f"block_length={problem['block_length']}", *form, "--chunk", "12", "--force", "--json"]
        ran = cli("run", f"parallelhash{bits}", "in", "out", *options).json
        assert (ran["bytes_in"], ran["bytes_out"]) == (problem["size"], bits // 4)
        assert Path("out").read_bytes() == outputs["digest"]


@pytest.mark.slow
@pytest.mark.parametrize("size", [0, 10_000])
def test_a_pipe_gives_the_digest_of_load(size):
    command = [sys.executable, "-m", "tuner", "run", "parallelhash128", "-", "-", "--chunk", "700", "--verify"]
    command += ["--arg", "digest_length=20"]
    done = subprocess.run(command, input=DATA[:size], env=child_environment(), stdout=subprocess.PIPE, check=True)
    assert done.stdout == tuner.load("parallelhash128")(DATA[:size], b"", digest_length=20)


@pytest.mark.slow
def test_verify_catches_a_flipped_bit(monkeypatch):
    tuner.load("parallelhash128")
    monkeypatch.setenv("EMULATOR_SOFT_ERROR", "4")  # The known answer has the first two launches.
    with pytest.raises(tuner.TunerError, match="came out in two ways"):
        tuner.run("parallelhash128", "in", "out", verify=True)
    assert not Path("out").exists()


@pytest.mark.slow
def test_a_file_that_does_not_fit_the_gpu_is_refused(cli):
    os.truncate("in", 2**40)  # It is sparse, and is never read.
    assert "does not fit the GPU's free memory" in cli("run", "parallelhash128", "in", "out", status=1).err
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["--arg", "customization=Parallel Data"], "must be pairs of hex digits, or @FILE"),
        (["--arg", "customization=@missing"], "Cannot read the file given for customization"),
        (["--arg", "block_length=0"], "block_length=0 is out of range"),
        (["--arg", "bytes=5"], "Its size follows from the input"),
        (["--arg", "message=00"], "Each --arg is NAME=VALUE"),
        (["--streams", "2"], "--streams has nothing to set"),
    ],
)
def test_bad_options_are_refused(cli, options, reason):
    assert reason in cli("run", "parallelhash128", "in", "out", *options, status=2).err
    assert not Path("out").exists()


def test_there_are_no_transfers_to_tune(cli):
    assert "no chunks or streams to tune" in cli("tune", "parallelhash128", "--transfer", status=2).err


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("whole = true", "whole = true\nstep = 8", "it has no step"),
        ('count = "customization_length"', 'count = "size"', "one input that grows with size"),
        ('kind = "output"', 'kind = "inout"', "a kernel with one output"),
    ],
)
def test_mistakes_in_the_stream_table(tmp_path, old, new, reason):
    copy = shutil.copytree(shipped("templates") / "parallelhash", tmp_path / "copy")
    edit(copy / "template.toml", old, new)
    with pytest.raises(tuner.BadInput, match=reason):
        load_kernel(f"{copy}:parallelhash128")
