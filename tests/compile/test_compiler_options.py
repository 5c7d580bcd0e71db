"""Flags, include folders, floats as knob values, sm_90a, and the toolkit's libraries."""

import json
import sysconfig
from pathlib import Path

import pytest
from conftest import edit, query

import tuner
from tuner.compile.headers import toolkit_folders
from tuner.compile.nvrtc import Nvrtc
from tuner.compile.program import program_for
from tuner.device.nvml import driver_present
from tuner.doors.template.catalog import load_kernel

FLAGS = """
[knobs.fast]
values = [0, 1]
[knobs.registers]
values = [255, 24]
[compiler]
flags = ["--maxrregcount={registers}", { flag = "--use_fast_math", when = "fast" }]
"""
HUNGRY = "float a[40]; for (int k = 0; k < 40; ++k) a[k] = sinf(in[k * size]); __syncthreads(); float v = 0;"
HUNGRY += " for (int k = 0; k < 40; ++k) v += a[k] * in[k] / a[39 - k];"


def add(template, text):
    edit(template / "template.toml", "[launch]", f"{text}\n[launch]")


def test_flags_can_be_knobs(sly):
    add(sly, FLAGS)
    edit(sly / "sly.cu", "float v = 2 * in[i];", HUNGRY)
    kernel = load_kernel(str(sly))
    plain, fast, capped = (
        Nvrtc().compile(program_for(kernel, kernel.space.parse(text), "sm_90"))
        for text in ("", "fast=1", "registers=24")
    )
    assert plain.registers > 24 >= capped.registers
    assert len({plain.code, fast.code, capped.code}) == 3  # Or they would share a time.
    edit(sly / "template.toml", "--use_fast_math", "--fmad=false")
    assert not load_kernel(str(sly)).is_current(kernel.fingerprint)


def test_exports_say_which_flags_they_need(sly, cli):
    add(sly, FLAGS)
    assert "Compile it with: --maxrregcount=255 --use_fast_math" in cli("export", sly, "fast=1", "--unchecked").out
    assert "needs them: --maxrregcount=255 --use_fast_math" in Path("kernels/sly.cuh").read_text()
    project = tuner.export(sly, "registers=24", example=True, unchecked=True) / "CMakeLists.txt"
    assert 'target_compile_options(example PRIVATE "--maxrregcount=24")' in project.read_text()
    manifest = tuner.export(sly, format="cubin", arch="sm_90", unchecked=True).with_suffix(".json")
    assert json.loads(manifest.read_text())["flags"] == ["--maxrregcount=255"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('flags = ["-arch=sm_90a"]', "set arch_specific"),
        ('flags = ["-I/opt"]', "as include_folders"),
        ('flags = ["-DX=$(reboot)"]', "is not one plain flag"),
        ('flags = ["--maxrregcount={regs}"]', "Unknown name 'regs'"),
        ('flags = [{ flag = "-G", whne = "1" }]', "Did you mean when"),
        ('include_folders = ["nowhere"]', r"template.toml:\d+: compiler.include_folders: there is no folder"),
    ],
)
def test_mistakes_are_named(sly, text, message):
    add(sly, f"[compiler]\n{text}")
    with pytest.raises(tuner.BadInput, match=message):
        load_kernel(str(sly))


def test_a_flag_that_nvrtc_lacks_is_named(sly):
    add(sly, '[compiler]\nflags = ["--no-such-flag"]')
    assert "--no-such-flag" in tuner.check(sly, "default", header=False)[0].reason


def test_what_an_include_folder_holds_is_hashed_and_exported(sly):
    Path("vendor/lib").mkdir(parents=True)
    Path("vendor/lib/factor.cuh").write_text("constexpr float factor = 2;")
    add(sly, '[compiler]\ninclude_folders = ["../vendor"]')
    edit(sly / "sly.cu", "enum Flaw", "#include <lib/factor.cuh>\nenum Flaw")
    edit(sly / "sly.cu", "2 * in[i]", "factor * in[i]")
    before = load_kernel(str(sly)).fingerprint
    assert "constexpr float factor = 2;" in tuner.export(sly, unchecked=True).read_text()
    Path("vendor/lib/factor.cuh").write_text("constexpr float factor = 3;")
    assert load_kernel(str(sly)).fingerprint != before


def test_floats_as_knob_values(emulated, sly):
    add(sly, '[knobs.share]\nvalues = [0.5, -2.5e-7, 1e20, 2]\n[[rules]]\nrequire = "share > -1e-9 or threads == 64"')
    edit(sly / "sly.cu", "2 * in[i]", "share > 1e19 || share < 0 ? 2 * in[i] : share")
    settings = ["flaw=none", "threads=64,128", "unroll=1"]
    tuner.tune(sly, settings=settings, energy=False, profile=False)
    right = query("SELECT substr(variant, instr(variant, 'share=')) FROM standings WHERE status = 'ok' ORDER BY 1")
    assert right == [("share=-2.5e-07",), ("share=1e+20",), ("share=1e+20",)]
    tuner.import_files(tuner.export(sly, format="results"), workspace="other")
    assert tuner.best(sly, workspace="other").variant == tuner.best(sly).variant
    assert "#define share 1e+20" in tuner.export(sly, "share=1e+20").read_text()


WGMMA = 'asm volatile("wgmma.fence.sync.aligned;");'


@pytest.mark.slow
@pytest.mark.parametrize("guarded", [False, True])
def test_sm_90a_is_honoured(sly, cli, guarded):
    code = f"\n#ifdef __CUDA_ARCH_FEAT_SM90_ALL\n{WGMMA}\n#elif defined(__CUDA_ARCH__)\n#error plain\n#endif\n"
    edit(sly / "sly.cu", "out[i] = v;", f"out[i] = v; {code if guarded else WGMMA}")
    assert tuner.check(sly, "default", header=False)[0].ok is not guarded
    (row,) = tuner.check(sly, "default", arch="sm_90a")
    assert (row.arch, row.reason, row.header) == ("sm_90a", "", True)
    assert "-gencode=arch=compute_90a,code=sm_90a" in cli("export", sly, "--arch", "sm_90a", "--unchecked").out
    assert "--arch sm_90a" in Path("kernels/sly.cuh").read_text()
    manifest = tuner.export(sly, format="cubin", arch="sm_90a", unchecked=True).with_suffix(".json")
    assert json.loads(manifest.read_text())["target"] == "sm_90a"
    assert "no sm_80a" in cli("check", sly, "--arch", "sm_80a", status=2).err


@pytest.mark.slow
@pytest.mark.skipif(driver_present(), reason="it expects a program that finds no GPU")
def test_cmake_builds_an_example_with_its_flags(sly, cli, monkeypatch):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=":")  # A system's CMake may predate CUDA C++20.
    add(sly, '[compiler]\nflags = ["-std=c++20", "-DFACTOR=2", "--ptxas-options=-O2"]')
    edit(sly / "sly.cu", "2 * in[i];", f"FACTOR * in[i]; {WGMMA} static_assert(__cplusplus >= 202002);")
    assert tuner.check(sly, "default")[0].header
    assert (
        "builds, but its program failed"
        in cli("export", sly, "--arch", "sm_90", "--verify", "--unchecked", status=1).err
    )


LIBRARIES = {
    "mma.h": "using namespace nvcuda::wmma; fragment<accumulator, 16, 16, 16, float> f; fill_fragment(f, v);",
    "cooperative_groups.h": "cooperative_groups::this_thread_block().sync();",
    "cooperative_groups/reduce.h": "using namespace cooperative_groups; reduce(coalesced_threads(), 1, plus<int>());",
    "cub/warp/warp_reduce.cuh": "using R = cub::WarpReduce<float>; __shared__ R::TempStorage t; v = R(t).Sum(v);",
    "cuda_pipeline.h": "__pipeline_commit();",
}


@pytest.mark.slow
@pytest.mark.parametrize("order", ["{}portable.cuh", "portable.cuh{}stdint.h"])
@pytest.mark.parametrize("library", LIBRARIES)
def test_the_toolkits_libraries_compile_beside_portable_cuh(sly, library, order):
    names = [*(["cooperative_groups.h"] if "/reduce" in library else []), library]
    names = filter(None, order.format(f" {' '.join(names)} ").split())
    edit(sly / "sly.cu", "enum Flaw", "".join(f"#include <{name}>\n" for name in names) + "enum Flaw")
    edit(sly / "sly.cu", "out[i] = v;", f"{LIBRARIES[library]} out[i] = v;")
    (row,) = tuner.check(sly, "default", header=False)
    assert row.reason == ""


@pytest.mark.slow
def test_nvcc_builds_a_header_with_all_of_those_libraries(sly):
    includes = "".join(f"#include <{name}>\n" for name in ("portable.cuh", *LIBRARIES, "stdint.h"))
    edit(sly / "sly.cu", "enum Flaw", f"{includes}enum Flaw")
    edit(sly / "sly.cu", "out[i] = v;", "".join(f"{{ {code} }}\n" for code in LIBRARIES.values()) + "out[i] = v;")
    (row,) = tuner.check(sly, "default")
    assert (row.reason, row.header) == ("", True)


def test_headers_that_pytorchs_wheels_lack_come_from_beside_nvcc(tmp_path, monkeypatch):
    monkeypatch.setattr("cuda.pathfinder.find_nvidia_header_directory", lambda _: str(tmp_path))
    assert Path(toolkit_folders.__wrapped__()[-1], "crt/mma.h").is_file()
    (tmp_path / "crt").mkdir()
    assert set(toolkit_folders.__wrapped__()) == {str(tmp_path)}
