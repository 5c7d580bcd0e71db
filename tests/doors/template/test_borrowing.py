"""A template that calls another's workload.py, and includes its host.hpp."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import edit
from support.exported import Exported, nvcc

import tuner
from tuner.doors.template.catalog import load_kernel
from tuner.locate import shipped

TEMPLATE = """
format = 1
source = "k.cu"
kernels.borrower = { entry = "first_words", constants = { key_bits = 128, decrypt = 0 } }
knobs.threads = { values = [8, 32] }
arguments = [
  { name = "key", kind = "host", type = "uint8_t", count = 16, secret = true },
  { name = "out", kind = "output", type = "uint32_t", count = 4 },
]
derived = [{ name = "schedule", function = "expand_sliced_key", of = ["key", "key_bits"] }]
launch = { parameters = ["schedule", "out"], block = ["threads"], grid = [1] }
macro_prefix = "KNOB_"
"""
SOURCE = """#include "aes/block.cuh"
__global__ void first_words(const aes::SlicedSchedule schedule, unsigned* out) {
  if (threadIdx.x < 4) out[threadIdx.x] = reinterpret_cast<const unsigned*>(&schedule)[threadIdx.x];
}
"""
WORKLOAD = """
import numpy as np
import tuner

expand_sliced_key = tuner.workload_of("aes").expand_sliced_key

def inputs(job, rng):
    return {"key": rng.bytes(16)}

def reference(job, inputs):
    return {"out": np.frombuffer(expand_sliced_key(inputs["key"], 128), np.uint32)[:4]}
"""


@pytest.fixture
def borrower():
    (folder := Path("borrower")).mkdir()
    files = {"template.toml": TEMPLATE, "k.cu": SOURCE, "workload.py": WORKLOAD}
    for name, text in (files | {"host.hpp": '#include "aes/host.hpp"\n'}).items():
        (folder / name).write_text(text)
    return folder


def test_it_tunes_in_workers_and_its_header_is_right(emulated, borrower, checker):
    tuner.tune(borrower, energy=False, profile=False)
    kernel, header = load_kernel("borrower"), Path("kernels/borrower.cuh").resolve()
    case = kernel.workload().case(kernel.problem(), np.random.default_rng(1))
    Exported.emulated(kernel, header).check(checker, case)
    assert tuner.load(borrower)(case.inputs["key"]).tobytes() == case.whole_outputs()["out"]


@pytest.mark.slow
def test_nvcc_compiles_its_header(borrower):
    nvcc("-x", "cu", "-c", tuner.export(borrower, split=True, unchecked=True).with_suffix(".cu"), "-o", "k.o")
    assert Path("k.o").exists()


@pytest.mark.parametrize(
    ("old", "new", "fresh"), [("MAX_ROUNDS = 14", "MAX_ROUNDS = 15", False), ('else "Gbps"', 'else "Tbps"', True)]
)
def test_results_go_stale_with_the_borrowed_code_that_is_used(borrower, monkeypatch, old, new, fresh):
    before = load_kernel("borrower").fingerprint
    shutil.copytree(shipped("templates") / "aes", "shipped/aes")
    monkeypatch.setattr("tuner.doors.template.borrowing.shipped", lambda _: Path("shipped"))
    edit(Path("shipped/aes/workload.py"), old, new)
    assert (load_kernel("borrower").fingerprint == before) is fresh


def test_a_folder_is_read_again_only_when_it_changes(toy):
    assert tuner.workload_of(toy) is tuner.workload_of(toy.resolve())
    edit(toy / "workload.py", "Mwords/s", "words/s")
    assert tuner.workload_of(toy).unit(None) == "words/s"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ('"aes128-ctr"', "Unknown built-in template 'aes128-ctr'"),
        ("Path('nowhere')", "nowhere has no workload.py"),
        ("3", "name or a Path, not int"),
        ("Path(__file__).parent", "borrows itself"),
    ],
)
def test_mistakes(cli, borrower, given, message):
    edit(borrower / "workload.py", '"aes"', given)
    edit(borrower / "workload.py", "import tuner", "import tuner\nfrom pathlib import Path")
    assert message in cli("check", borrower, status=2).err
