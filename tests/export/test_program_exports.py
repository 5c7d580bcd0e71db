import json
import shutil
import subprocess
from pathlib import Path

import pytest
from support.made_up import add_run
from support.nvcc_builds import needs_nvcc
from support.tuned_programs import APPLIERS, apply_patch, program_kernel, write_tree

import tuner
from tuner.compile.nvcc import find_nvcc
from tuner.errors import BadInput
from tuner.store.database import Database
from tuner.store.kernel_format import kernel_as_json, kernel_from_json

KERNEL = """\
// A licence.
#include "../include/shape.h"
enum { FIRST, STAGES };
__global__ void scale(float* x, int n) {
  static_assert(BLOCK == WANTED && sizeof(x[0]) == 4, "in the device's pass");
#pragma unroll 2
  for (int i = 0; i < n; i++) asm volatile("pmevent 7;");
}
void run(float* x) {
  constexpr unsigned tile = BLOCK / 2;  // Half.
  scale<<<tile, BLOCK>>>(x, STAGES);
}
static_assert(BLOCK == WANTED, "in every pass");
"""
TREE = {"src/k.cu": KERNEL, "include/shape.h": "\ufeff#pragma once\r\n#define BLOCK 128u\r\n"}
KNOBS = ("BLOCK=64,256", "tile=8", "UNROLL@k.cu:6=4", "STAGES=3")
ORIGINAL = "BLOCK=128,tile=original,UNROLL=2,STAGES=original"
ON_90 = "BLOCK=256,tile=8,UNROLL=4,STAGES=3"
ON_80 = "BLOCK=64,tile=original,UNROLL=2,STAGES=original"
PATCH = Path("kernels/scale.patch")


def store(winner, arch="sm_90", knobs=KNOBS, **facts):
    kernel = program_kernel(*knobs, fingerprint=f"python-code.{arch}", **facts)
    run = add_run(kernel, {str(kernel.default): 20, winner: 10}, gpu=f"Card {arch}", arch=arch)
    with Database(Path("results/results.db"), write=True) as database:
        database.store_kernel(run, kernel)


@pytest.fixture(autouse=True)
def _tree(_isolated):
    write_tree(".", TREE)


@pytest.fixture
def on_two_gpus():
    store(ON_80, "sm_80")
    store(ON_90)


def test_a_programs_kernel_is_exported_as_a_patch(cli):
    store(ON_90)
    assert cli("export", "scale").out == f"Wrote {PATCH}\n"
    assert tuner.export("scale", format="patch", output="again.patch").read_bytes() == PATCH.read_bytes()
    apply_patch(PATCH)
    assert Path("include/shape.h").read_bytes() == TREE["include/shape.h"].replace("128", "256").encode()
    assert "tile = 8;  // Half." in Path("src/k.cu").read_text()


def test_each_architecture_has_its_own_patch(on_two_gpus):
    assert "+#define BLOCK 64u" in tuner.export("scale", arch="sm_80").read_text()
    assert "those of sm_80, and were never run" in tuner.export("scale", arch="sm_86").notes[0]
    with pytest.raises(BadInput, match="add --guard"):
        tuner.export("scale", arch="sm_80,sm_90")


@pytest.mark.parametrize("options", [[], ["--guard"]])
def test_no_gain_writes_nothing(cli, options):
    store(ORIGINAL)
    assert cli("export", "scale", *options).out.startswith("No gain")
    assert cli("export", "scale", "--json", *options).json["path"] is None
    assert not PATCH.parent.exists()


def test_a_winner_that_changes_only_the_command(cli):
    store("N=2", knobs=["N=1,2"], commands=["./app {N}"])
    assert "set N=2 in your build or run command" in cli("export", "scale").out
    assert not PATCH.exists()


@pytest.mark.parametrize(
    "command",
    [
        "export scale --format header",
        "export scale --format cubin",
        "export scale --example",
        "export scale --split",
        "run scale in out",
        "check scale",
    ],
)
def test_what_needs_a_kernel_by_itself_is_refused(cli, command):
    store(ON_90)
    assert "`tuner export scale` writes its patch" in cli(*command.split(), status=2).err


@pytest.mark.usefixtures("emulated")
def test_it_cannot_be_loaded():
    store(ON_90)
    with pytest.raises(BadInput, match="cannot be loaded"):
        tuner.load("scale")


def test_a_template_has_no_patch(cli):
    assert "nothing to patch" in cli("export", "transpose", "--format", "patch", status=2).err
    assert "--guard goes with" in cli("export", "transpose", "--guard", status=2).err


def test_results_carry_the_patch_elsewhere(on_two_gpus):
    for format in ("t4", "wisdom"):
        assert tuner.export("scale", format=format).is_file()
    tuner.import_files(tuner.export("scale", format="results"), workspace="there")
    there = tuner.export("scale", workspace="there", guard=True)
    assert there.read_bytes() == tuner.export("scale", guard=True).read_bytes()


def test_a_stored_program_comes_back_exactly():
    write_tree(".", {"caf\udce9 \u4e2d.h": b"// \xe9\xff\x00\r\nconst float F = 1.0f;\nconst auto L = a::b;"})
    kernel = program_kernel(*KNOBS, "F=2", "L=c")
    again = kernel_from_json(json.loads(json.dumps(kernel_as_json(kernel))))
    assert (again.program, repr(again.space)) == (kernel.program, repr(kernel.space))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *(("src/k.cu", path) for path in ("/etc/k.cu", "../k.cu", "a/../../k.cu", ".git/config", "a/.GIT/k", "")),
        ('"file": "src/k.cu"', '"file": "other.cu"'),
        ('"start": ', '"start": -'),
        ('"stop": ', '"stop": 999'),
        ('"after": "u"', '"after": "; exit(1)"'),
        ('"before": " = "', '"before": "\\n#include "'),
        ("[64, 128, 256]", '["1; exit(1)", 128]'),
        ('"knob": "tile"', '"knob": "other"'),
        ('"original": 128', '"original": 64'),
        ("tile", "a b"),
        ("A licence", "\\u4e2d"),
    ],
)
def test_a_program_from_a_file_is_vetted(old, new):
    text = json.dumps(kernel_as_json(program_kernel(*KNOBS)))
    assert old in text
    with pytest.raises(ValueError, match="malformed"):
        kernel_from_json(json.loads(text.replace(old, new)))


def compiled(*options):
    done = subprocess.run([find_nvcc(), *options, "src/k.cu", "-o", "out"], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return Path("out").read_bytes()


@needs_nvcc
@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "block"),
    [
        ("-arch=sm_90a", 256),
        ("-arch=sm_80", 64),
        ("-arch=sm_86", 128),
        ("-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90", 128),
        ("-arch=sm_80 -DTUNED_ARCH=90", 256),
    ],
)
def test_a_guard_gives_every_pass_the_same_values(on_two_gpus, flags, block):
    apply_patch(tuner.export("scale", guard=True))
    compiled("-c", "-Xcompiler=-Wall,-Wno-unknown-pragmas", f"-DWANTED={block}", *flags.split())


@needs_nvcc
@pytest.mark.slow
def test_guarded_code_is_that_of_the_plain_patch(on_two_gpus):
    builds = {"sm_86": 128, "sm_90": 256}

    def ptx(arch):
        return compiled("-ptx", f"-arch={arch}", f"-DWANTED={builds[arch]}")

    plain = {"sm_86": ptx("sm_86")}
    apply_patch(tuner.export("scale", arch="sm_90"))
    plain["sm_90"] = ptx("sm_90")
    write_tree(".", TREE)
    apply_patch(tuner.export("scale", guard=True))
    assert {arch: ptx(arch) for arch in builds} == plain
    assert plain["sm_90"].count(b"pmevent") > plain["sm_86"].count(b"pmevent")


@pytest.mark.parametrize("tool", APPLIERS)
def test_a_guard_is_included_after_the_opening_lines(on_two_gpus, tool):
    apply_patch(tuner.export("scale", guard=True, arch="sm_80"), tool=tool)
    expected = '\ufeff#pragma once\r\n#include "tuned_scale.h"\r\n#define BLOCK TUNED_SCALE_BLOCK\r\n'
    assert Path("include/shape.h").read_bytes() == expected.encode()
    assert Path("src/k.cu").read_text() == KERNEL
    assert "== 90" not in Path("include/tuned_scale.h").read_text()


def in_plain_cpp(*flags):
    Path("main.cpp").write_text('#include "include/shape.h"\nstatic_assert(BLOCK == WANTED, "");\n')
    return subprocess.run(["g++", "-fsyntax-only", *flags, "main.cpp"], capture_output=True, text=True, check=False)


def test_values_that_plain_cpp_reads_are_chosen_by_a_macro(on_two_gpus):
    in_plain_cpp()
    made = tuner.export("scale", guard=True)
    assert made.notes[0].startswith("Compile every file with -DTUNED_ARCH=80")
    apply_patch(made)
    assert in_plain_cpp("-DWANTED=128", "-D__CUDA_ARCH_LIST__=900").returncode == 0
    assert in_plain_cpp("-DWANTED=256", "-DTUNED_ARCH=90").returncode == 0


def test_plain_cpp_that_comes_later_cannot_disagree_in_silence(on_two_gpus):
    apply_patch(tuner.export("scale", guard=True))
    assert "Compile every file with -DTUNED_ARCH" in in_plain_cpp("-DWANTED=128").stderr


def test_away_from_the_tree_any_header_may_be_read_by_plain_cpp(on_two_gpus):
    shutil.rmtree("include")
    assert "__CUDA_ARCH_LIST__" not in tuner.export("scale", guard=True).read_text()


def test_a_winner_for_other_sources_is_left_out_of_a_guard():
    store(ON_80, "sm_80")
    write_tree(".", {"src/k.cu": KERNEL + "// Edited.\n"})
    store(ON_90)
    assert "sm_80" not in tuner.export("scale", guard=True).read_text()


def test_a_guard_is_not_added_twice():
    store(ON_90)
    apply_patch(tuner.export("scale", guard=True))
    store("BLOCK=64", knobs=["BLOCK=64"])
    with pytest.raises(BadInput, match="guard in place"):
        tuner.export("scale", guard=True)
