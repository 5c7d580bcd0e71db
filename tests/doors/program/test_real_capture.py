"""A capture that the watcher made on an H200, of the second launch of `weigh` in kernels/programs/launches.cu.

It is never remade: later releases must still read format 1.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import tuner
from tuner.compile.compiler import CudaCompiler
from tuner.compile.program import program_for
from tuner.doors.program import cubins
from tuner.doors.program.capture_format import check_files, read_capture, seal
from tuner.doors.program.captured_kernel import load_capture
from tuner.model.relocation import POINTER

RECORDED = Path(__file__).with_name("records") / "weigh"
FILES = ["code.cubin", "pointers.npz", "variable_0.before", "variable_1.after"]


@pytest.fixture
def weigh():
    return Path(shutil.copytree(RECORDED, "weigh"))


def test_its_manifest_describes_the_launch_and_matches_its_files():
    capture = read_capture(RECORDED)
    check_files(RECORDED, capture)
    assert (capture.symbol, capture.launch, capture.grid, capture.block) == ("_Z5weighv", 2, (1, 1, 1), (256, 1, 1))
    assert capture.files == FILES


def test_the_output_is_known_though_the_second_launch_changed_no_byte():
    memory = [(one.symbol, one.kind, one.size) for one in read_capture(RECORDED).memory]
    assert memory == [("weights", "input", 16), ("results", "output", 1024)]
    assert [(one.symbol, one.size) for one in cubins.variables_of(RECORDED / "code.cubin")] == [
        (symbol, size) for symbol, _, size in memory
    ]


def test_its_case_has_what_the_source_computes(weigh):
    kernel = load_capture("weigh")
    assert (kernel.name, kernel.description) == ("weigh-capture", "weigh, launch 2")
    case = kernel.workload().case(kernel.problem(), np.random.default_rng(0))
    weights = case.inputs["variable_0"].view(np.float32)
    (piece,) = case.expected()
    assert weights.all()
    np.testing.assert_array_equal(piece.data.view(np.float32), np.arange(256, dtype=np.float32) * np.tile(weights, 64))


def test_its_cubin_serves_as_it_is_and_only_on_its_own_architecture(weigh):
    kernel = load_capture("weigh")
    binary = CudaCompiler().compile(program_for(kernel, kernel.default, "sm_90"))
    assert binary.image == (weigh / "code.cubin").read_bytes()
    assert ([one.symbol for one in binary.functions], binary.variables) == (["_Z5weighv"], ("weights", "results"))
    with pytest.raises(tuner.BadInput, match="is for sm_90, and cannot run on this GPU, which is sm_80"):
        CudaCompiler().compile(program_for(kernel, kernel.default, "sm_80"))


def test_with_no_gpu_each_command_says_what_it_lacks(weigh, cli):
    for command in ("bench", "profile"):
        assert "No NVIDIA driver" in cli(command, weigh, status=1).err
    assert "is a capture" in cli("check", weigh, status=2).err
    assert "tuner bench weigh" in cli("report", weigh, status=1).err


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.unlink(), "is missing"),
        (lambda path: path.write_bytes(b""), "has changed or is cut short"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "has changed or is cut short"),
        (lambda path: path.write_bytes(b"?" + path.read_bytes()[1:]), "has changed or is cut short"),
    ],
    ids=["missing", "empty", "cut", "changed"],
)
def test_a_damaged_file_is_named(weigh, cli, name, spoil, cause):
    spoil(weigh / name)
    assert f"is damaged: {name} {cause}" in cli("bench", weigh, status=2).err


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"launch": 2', '"launch": 3', "capture.json has changed"),
        ('"launch": 2', '"launch": "second"', "capture.json has a bad launch"),
        ('"size": 16', '"size": 0', "capture.json has a bad memory.0.size"),
        ('"checksums": {', '"checksums": ', "capture.json is cut short or no JSON"),
        ('"format": 1', '"format": 2', "is in format 2, and this release reads format 1"),
    ],
)
def test_a_damaged_manifest_is_named(weigh, cli, old, new, message):
    manifest = weigh / "capture.json"
    manifest.write_text(manifest.read_text().replace(old, new))
    assert message in cli("bench", weigh, status=2).err


def test_a_missing_manifest_is_named(weigh, cli):
    (weigh / "capture.json").unlink()
    assert "capture.json is missing" in cli("bench", weigh, status=2).err


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder: (folder / "variable_1.after").write_bytes(bytes(8)), "an array has another size"),
        (lambda folder: (folder / "pointers.npz").write_bytes(b"PK\3\4"), "pointers.npz cannot be read"),
        (
            lambda folder: np.savez(folder / "pointers.npz", **{"variable_0.before": np.zeros(1, POINTER)}),
            "pointers.npz has a pointer that is out of range",
        ),
    ],
    ids=["size", "no archive", "pointer"],
)
def test_damage_under_right_checksums_is_named_too(weigh, cli, spoil, cause):
    spoil(weigh)
    seal(weigh, read_capture(weigh))
    assert f"is damaged: {cause}" in cli("bench", weigh, status=2).err


def test_a_manifest_may_be_laid_out_again(weigh):
    manifest = weigh / "capture.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()), indent=4, sort_keys=True), newline="\r\n")
    assert load_capture("weigh").fingerprint == load_capture(str(RECORDED)).fingerprint
