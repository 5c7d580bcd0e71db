"""Finding the PTX and the sources of a cubin."""

import os
import random
import struct
from pathlib import Path

import pytest
from support.nvcc_builds import MODULE, assembled, needs_nvcc, nvcc

from tuner.compile.ptx import target_of
from tuner.doors.program.code_files import ptx_of, sources_of

pytestmark = needs_nvcc

SMALL = 'extern "C" __global__ void tiles(float* p) {\n  p[threadIdx.x] = __ldg(p) * 2;\n}\n'
START = 0x7000


def memory(content):
    """Whole pages, from START, as a process has them."""
    content += bytes(-len(content) % 4096)

    def read(address, size):
        assert size <= 16 << 20
        return content[address - START :][:size] if START <= address <= START + len(content) - size else None

    return read


def found(cubin, content=b"", kept=None, symbol="tiles"):
    return ptx_of(symbol, cubin, memory(content), START, kept)


def small(output, *options, source=SMALL):
    return nvcc(".", output, *options, source=source)[0]


@pytest.mark.slow
@pytest.mark.parametrize("compression", ["--compress-mode=none", "--compress-mode=size"])
def test_of_a_fatbins_ptx_only_that_of_the_cubin_is_taken(compression):
    targets = [f"-gencode=arch=compute_{one},code=[compute_{one},sm_{one}]" for one in ("80", "90", "90a")]
    fatbin = small("all.fatbin", "-fatbin", compression, *targets).read_bytes()
    wrapped = struct.pack("<IIQQ", 0x466243B1, 1, START + 24, 0) + fatbin
    assert target_of(found(small("a.cubin", "-cubin", "-arch=sm_90a"), wrapped)) == (90, "a")
    assert target_of(found(small("a.cubin", "-cubin", "-arch=sm_90"), fatbin)) == (90, "")
    assert target_of(found(small("a.cubin", "-cubin", "-arch=compute_80", "-code=sm_90"), fatbin)) == (80, "")
    assert found(small("a.cubin", "-cubin", "-arch=sm_86"), fatbin) is None


@pytest.mark.slow
def test_ptx_text_is_taken_and_garbage_is_not():
    cubin = small("a.cubin", "-cubin", "-arch=sm_90")
    ptx = small("a.ptx", "-ptx", "-arch=sm_90").read_text() + "// More than a few pages.\n" * 2000
    fatbin = small("a.fatbin", "-fatbin", "-arch=sm_90").read_bytes()
    noise = random.Random(0).randbytes(len(fatbin))
    assert found(cubin, ptx.encode() + b"\0junk") == ptx
    assert found(cubin, ptx.encode(), symbol="tile") is None
    for garbage in (b"", noise, cubin.read_bytes(), fatbin[:16] + noise, fatbin[:-200] + noise[:200], b"x" * 8192):
        assert found(cubin, garbage) is None


@pytest.mark.slow
def test_line_information_tells_which_of_two_kernels_of_one_name_is_the_cubins():
    kept = Path("kept")
    kept.mkdir()
    small("kept/1.ptx", "-ptx", "-arch=sm_90", "-lineinfo", source=SMALL.replace("* 2", "* 3"))
    right = small("kept/2.ptx", "-ptx", "-arch=sm_90", "-lineinfo")
    cubin = small("a.cubin", "-cubin", "-arch=sm_90", "-lineinfo")
    assert found(cubin, kept=kept) == right.read_text()
    assert found(small("plain.cubin", "-cubin", "-arch=sm_90"), kept=kept) is None
    right.unlink()
    own = found(cubin, kept=kept)
    assert ".entry tiles" in own
    assert ".loc" not in own


@pytest.mark.slow
def test_sources_are_those_of_that_kernel_and_no_toolkits():
    Path("tree/src").mkdir(parents=True)
    Path("twice.cuh").write_text("__device__ inline float twice(float x) { return x * 2; }\n")
    source = (
        '#include "../../twice.cuh"\n' + SMALL.replace("__ldg(p) * 2", "twice(__ldg(p))") + "__global__ void k() {}"
    )
    cubin, _ = nvcc("tree/src", "a.cubin", "-cubin", "-arch=sm_90", "-lineinfo", source=source)
    texts = dict(sources_of(cubin, "tiles", Path("tree")).values())
    assert texts == {"src/module.cu": source, "twice.cuh": Path("twice.cuh").read_text()}
    assert sources_of(cubin, "_Z1kv", Path("tree")) == {str(cubin.with_name("module.cu")): ("src/module.cu", source)}
    Path("twice.cuh").unlink()
    assert len(sources_of(cubin, "tiles", Path("tree"))) == 1
    assert sources_of(small("plain.cubin", "-cubin", "-arch=sm_90"), "tiles", Path()) == {}


def test_a_tree_under_a_folder_with_a_toolkits_name_keeps_its_headers():
    Path("cuda/tree/include").mkdir(parents=True)
    cubin, _ = nvcc("cuda/tree/include", "a.cubin", "-cubin", "-arch=sm_90", "-lineinfo", source=SMALL)
    assert list(sources_of(cubin, "tiles", Path("cuda/tree")).values()) == [("include/module.cu", SMALL)]


@pytest.mark.slow
@pytest.mark.parametrize("change", ["shorter", "newer than the build", "another size", "another time"])
def test_a_source_that_has_changed_is_left_out_with_a_note(change):
    ptx, _ = nvcc(".", "a.ptx", "-ptx", "-arch=sm_90", "-lineinfo")
    source = Path("module.cu").absolute()
    time = int(source.stat().st_mtime)
    if change.startswith("another"):  # As some compilers record them.
        ptx.write_text(ptx.read_text().replace(f'"{source}"', f'"{source}", {time}, {len(MODULE)}'))
    cubin = assembled(ptx)
    notes = []
    built = time + 1 if change == "newer than the build" else None
    assert sources_of(cubin, "tiles", Path(), notes.append, built)
    source.write_text({"shorter": "\n", "another size": f"\n{MODULE}"}.get(change, MODULE))
    os.utime(source, (time, time if change in ("shorter", "another size") else time + 9))
    assert sources_of(cubin, "tiles", Path(), notes.append, built) == {}
    assert notes == ["module.cu has changed since the program was built, so its lines are left out. Build it again."]
