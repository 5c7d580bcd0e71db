"""Exported code under the real nvcc and CMake."""

import subprocess
from pathlib import Path

import pytest
from conftest import TESTS, edit
from support.exported import UNOPTIMIZED, WARNINGS, nvcc

import tuner
from tuner.compile.nvcc import find_nvcc
from tuner.device.nvml import driver_present

pytestmark = pytest.mark.slow
ONE_OF_EACH = ["aes128-ctr", "aes192-ecb-decrypt", "aes128-cbc-decrypt", "aes256-xts", "aes128-search", "sha3-256"]
ONE_OF_EACH += ["shake128-mixed", "transpose", "histogram"]


@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120"])
def test_headers_compile_without_warnings(arch):
    headers = [tuner.export(name, arch=arch) for name in ONE_OF_EACH]
    headers += [tuner.export("aes256-ctr", arch=arch, constant_time=True)]
    Path("all.cu").write_text("".join(f'#include "{header}"\n' for header in headers))
    nvcc(f"-arch={arch}", "-c", "all.cu", "-o", "all.o", *[] if arch == "sm_90" else [UNOPTIMIZED])
    assert Path("all.o").stat().st_size > 200_000


def test_a_split_export_serves_a_caller_built_without_nvcc():
    header = tuner.export("aes128-ecb", split=True, namespace="acme", output="crypto.h")
    Path("main.cpp").write_text(f'#include "{header}"\nint main() {{ return acme::aes128_ecb(0, 0, 0, 16); }}')
    subprocess.run(
        ["g++", *WARNINGS, "-isystem", Path(find_nvcc()).parents[1] / "include", "-c", "main.cpp"], check=True
    )
    nvcc("crypto.cu", "main.o", "-o", "program")
    assert subprocess.run(["./program"]).returncode == 1  # cudaErrorInvalidValue, before it needs a GPU.


@pytest.mark.skipif(driver_present(), reason="tests/test_gpu.py runs it where there is a GPU")
def test_verify_builds_the_example_and_says_that_it_cannot_run(cli):
    assert (
        "builds, but its program failed:\nCUDA error"
        in cli("export", "shake128", "--verify", "-o", "a b", status=1).err
    )


def test_headers_build_together_in_two_translation_units(toy):
    edit(toy / "toy.cu", "enum Flaw", "#include <limits.h>\n#define THREE 3\nenum Flaw")
    headers = [tuner.export(name) for name in ("aes128-ctr", "aes256-xts-decrypt", "aes192-search", "transpose")]
    headers += [
        tuner.export("sha3-256", "staging=shared", unchecked=True),
        tuner.export("shake128-mixed", "block-per-message", unchecked=True),
    ]
    headers += [
        tuner.export(TESTS / "kernels/own", "tile_size=4", unchecked=True),
        tuner.export(tuner.new("mine")[0], unchecked=True),
    ]
    headers += [
        tuner.export(toy, "shared_kib=120", unchecked=True),
        tuner.export("aes128-ecb", "block_size=1024,min_blocks=2", unchecked=True),
    ]
    includes = "".join(f'#include "{header}"\n' for header in headers * 2)
    use = "tuned::aes128_ctr(0, 0, 0, 0, 0) + tuned::toy(0, 0, 0)"
    Path("a.cu").write_text(
        f"{includes}int other(); int main() {{ int THREE = 3, speed = 1; return {use} + THREE + speed + other(); }}"
    )
    Path("b.cu").write_text(f"{includes}int other() {{ return {use}; }}")
    nvcc("-arch=sm_75", UNOPTIMIZED, "a.cu", "b.cu", "-o", "program")
    assert Path("program").exists()


@pytest.mark.parametrize("count", ["speed", "(2 * speed)  // A comment.", "TWICE", "\\\n  twice"])
def test_a_knob_can_say_how_far_to_unroll(toy, count):
    loop = f"#pragma unroll {count}\n  for (int n = 0; n < size; ++n) atomicXor(out, in[n]);\n  const bool last"
    edit(toy / "toy.cu", "enum Flaw", "#define TWICE 2 * speed\nconstexpr int twice = TWICE;\nenum Flaw")
    edit(toy / "toy.cu", "  const bool last", loop)
    edit(toy / "toy.cu", "toy(unsigned* in", "toy(const unsigned* in")
    edit(toy / "toy.cu", "in[i] += 1", "out[i] += 1")

    def atomics(speed):
        Path("one.cu").write_text(
            f'#include "{tuner.export(toy, f"speed={speed}", unchecked=True)}"\nauto* keep = &tuned::toy;'
        )
        nvcc("-arch=sm_90", "-ptx", "one.cu", "-o", "one.ptx")
        return Path("one.ptx").read_text().count("atom.global.xor")

    assert 0 < atomics(1) < atomics(4)


def test_keywords_can_name_a_kernel_and_its_arguments(toy):
    edit(toy / "template.toml", "kernels.toy", "kernels.xor")
    edit(toy / "template.toml", '"in"', '"new"')
    edit(toy / "template.toml", '"out"', '"new_"')
    edit(toy / "template.toml", 'name = "size"', 'name = "long"\ndimension = "size"')
    edit(toy / "template.toml", '"size"]', '"long"]')
    edit(toy / "workload.py", '"in"', '"new"')
    edit(toy / "workload.py", '"out"', '"new_"')
    for split in (False, True):
        folder = tuner.export(toy, example=True, split=split, output=f"example{split}", unchecked=True)
        nvcc("-arch=sm_90", '-DDATA_FOLDER="data"', *folder.glob("*.cu"), "-o", "program")
        assert "tuned::xor_(" in (folder / "main.cu").read_text()
