"""ncu's source page, by line. pages/source is what ncu 2025.3 printed on an H200, for the program in cuda.csv."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from conftest import TESTS

import tuner
from tuner.compile.disassembly import calls_by_offset
from tuner.compile.nvrtc import Nvrtc
from tuner.compile.program import SOURCE_ROOT, Program
from tuner.profile.nsight.report_lines import imported_lines, own_lines
from tuner.profile.nsight.source_page import Sass, SassInstruction, lines_of, read_code
from tuner.store.lines import SourceLine, numbered, with_text

SOURCES = {
    "main.cu": """#include "helper.cuh"
#include <cuda/atomic>
#line 1
__global__ void run(int* count, float* out) {
  const int turn = cuda::atomic_ref<int>(*count)++;
  put(out, turn);
}
""",
    "helper.cuh": "__device__ __forceinline__ void put(float* out, float x) {\n  out[8 * threadIdx.x] = x;\n}\n",
}


@pytest.fixture
def report(fake_ncu):
    shutil.copytree(TESTS / "support/pages/source", "source")
    return Path("source/raw.csv").rename("source/mine.ncu-rep")


def test_an_imported_report_has_its_lines(cli, report):
    result = cli("import", report, "--json")
    strided, bare, plain = result.json["profiles"]
    figures = ("file", "line", "wavefronts", "bank_conflicts", "sectors", "ideal_sectors", "exact")
    assert [tuple(line[name] for name in figures) for line in strided["lines"] if line["file"]] == [
        ("helper.cuh", 2, 32768, 31744, 0, 0, True),
        ("mine.cu", 4, 0, 0, 8192, 4096, True),
        ("mine.cu", 8, 16384, 0, 0, 0, True),
    ]
    for name in ("sectors", "bank_conflicts"):
        assert sum(line[name] for line in strided["lines"]) == strided[name]
    assert "helper.cuh:2 takes 32 wavefronts a load." in strided["diagnosis"]
    assert "\n        return tile[at];\n" in result.err
    assert (bare["lines"], plain["bank_conflicts"], strided["origin"]) == ([], 0, "counters")


def test_stall_samples_come_with_their_commonest_reason(report):
    lines = {line.place: line for line in tuner.import_files(report).profiles[0].lines}
    assert (lines["helper.cuh:2"].stall_samples, lines["helper.cuh:2"].stall) == (6, "wait")
    assert lines["mine.cu:8"].stall == "long_scoreboard"


@pytest.mark.parametrize(
    ("format", "shown"),
    [
        ("html", "// &#34;quoted&#34;, &lt;b&gt;"),
        ("md", '// "quoted", &lt;b&gt;'),
        ("tex", r'// "quoted", \textless{}b\textgreater{}'),
    ],
)
def test_source_stays_text_and_outlives_its_file(report, format, shown):
    tuner.import_files(report)
    shutil.rmtree(report.parent)
    page = tuner.report(output=f"again.{format}").read_text()
    assert shown in page
    assert "32 wavefronts a load" in page


def test_a_report_with_no_line_information_says_how_to_get_it(report):
    report.with_name("cuda_sass.csv").unlink()
    imported = tuner.import_files(report)
    assert "nvcc -lineinfo" in imported.notes[0]
    assert imported.profiles[0].bank_conflicts == 31744


PATHS = {SOURCE_ROOT + name: name for name in SOURCES}


@pytest.fixture(scope="module")
def compiled():
    """A real cubin, and its instructions as if each had touched one sector."""
    binary = Nvrtc().compile(Program("main.cu", tuple(SOURCES.items()), (), ("run",), "sm_90", line_info=True))
    ((symbol, calls),) = calls_by_offset(binary.image).items()
    return (
        binary.image,
        Sass(symbol, [SassInstruction(4096 + at, "LDG.E", {"sectors": 1}, {}) for at in calls]),
        calls,
    )


@pytest.mark.slow
def test_library_code_counts_for_the_line_that_calls_it(compiled):
    _, code, calls = compiled
    assert any("/include/" in own[0][0] for own in calls.values())
    lines = own_lines(code, calls, PATHS, SOURCES, 0)
    assert sum(line.sectors for line in lines if line.file) == len(calls)
    texts = {line.place: line.text.strip() for line in lines if line.sectors}
    assert texts["main.cu:2"] == "const int turn = cuda::atomic_ref<int>(*count)++;"
    assert texts["helper.cuh:2"] == "out[8 * threadIdx.x] = x;"


@pytest.mark.slow
def test_so_it_does_in_an_imported_report_that_holds_the_cubin(compiled):
    cubin, code, calls = compiled
    Path("r.ncu-rep").write_bytes(b"NVR\0" + cubin + b"\x7fELF and more" * 9)
    rows = [f'"{one.address:#x}","LDG.E R0, [R2]","1"' for one in code.instructions]
    pages = {
        "sass": [f'"Kernel Name","{code.symbol}",', '"Address","Source","memory_l2_theoretical_sectors_global"', *rows],
        "cuda,sass": ['"File Path","x"', f'"Function Name","{code.symbol}"', '"1","","-","-"', f'"","",{rows[0]}'],
        "cuda": [],
    }
    (lines,) = imported_lines(Path("r.ncu-rep"), lambda view: "\n".join(pages[view]))
    expected = {(line.place, line.sectors) for line in own_lines(code, calls, PATHS, SOURCES, 0) if line.sectors}
    assert {(line.place, line.sectors) for line in lines} == expected


def test_columns_may_go_by_their_metrics_and_warps_with_no_lane_on_make_no_request():
    page = """"Kernel Name","k",
"Address","Source","group:smsp__pcsamp_warp_stall_reasons","inst_executed","memory_l1_wavefronts_shared",\
"memory_l1_wavefronts_shared_ideal","thread_inst_executed_true"
"0x10","@!P0  STS [R1], R2","7","80","40","10","320"
"""
    (line,) = lines_of(*read_code(page), lambda _: ("k.cu", 3))
    assert (line.shared_cost, line.stall_samples, line.active_lanes) == ("4 wavefronts a store", 7, 4)


def test_with_no_count_of_instructions_only_narrow_requests_are_known():
    narrow, wide = (
        SassInstruction(0, name, {"wavefronts": 32, "ideal_wavefronts": 4}, {}) for name in ("LDS", "LDS.128")
    )
    costs = [lines_of(Sass("k", own), lambda _: ("k.cu", 3))[0].shared_cost for own in ([narrow], [narrow, wide])]
    assert costs == ["8 wavefronts a load", "8 times the wavefronts that it needs"]


def test_only_lines_that_matter_are_kept_and_the_rest_are_summed():
    hot = SourceLine("k.cu", 10, stall_samples=1000)
    parts = [hot, *(replace(hot, line=number, stall_samples=1) for number in range(20, 60))]
    kept = with_text(parts, {"k.cu": numbered("\n".join(f"line {n}" for n in range(1, 99)))})
    assert [(line.text, line.stall_samples) for line in kept] == [
        ("", 40), ("line 8", 0), ("line 9", 0), ("line 10", 1000), ("line 11", 0), ("line 12", 0),
    ]  # fmt: skip
