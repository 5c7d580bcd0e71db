"""`tuner survey`, on programs that write made-up records."""

import contextlib
import csv
import shlex
import sqlite3
from pathlib import Path

import numpy as np
import pytest
from conftest import query
from support.fake_program import add_process, playing, work

import tuner
from tuner.doors.program import source_tree
from tuner.doors.program.records import COPY, FILL

pytestmark = pytest.mark.usefixtures("emulated")

SAXPY, STENCIL = "_Z5saxpyifPfS_", "_ZN4grid7stencilILi3EEEvPf"
TORCH_ADD = "_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_15CUDAFunctor_addIfEESt5arrayIPcLm3EEEEviT0_T1_"


def usual_program(**options):
    return add_process(
        [SAXPY, TORCH_ADD],
        work(0, 1000, COPY, name=1, bytes=20_000),
        work([2000, 3000], [2500, 3500], name=0, registers=128, in_graph=[0, 1]),
        work(4000, 7000, name=1, grid=(4, 2, 1)),
        work(7000, 7100, FILL, bytes=512),
        work(9000, 10_000, COPY, name=2, bytes=5000),
        **options,
    )


def one_launch_each(*symbols, **options):
    """The first takes the most time."""
    numbers = np.arange(len(symbols))
    return add_process(symbols, work(numbers * 1000, numbers * 999 + 900, name=numbers), **options)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def test_kernels_copies_and_idle_time_are_listed_with_the_next_command(cli):
    write({"src/app.cu": "\n__global__ void saxpy(int n, float a, float* x, float* y) {}\n"})
    command = usual_program() + " && echo \"it's\" 'done'"
    lines = [" ".join(line.split()) for line in cli("survey", "--run", command).out.splitlines()]
    assert list(filter(None, lines[:-3])) == [
        "The program ended with exit status 0.",
        "Share Time Launches Shapes Grid Block Registers Occupancy Limited by From Kernel",
        "75.0% 3 us 1 1 4x2 256 32 100% small grid library: PyTorch "
        "at::native::vectorized_elementwise_kernel<...CUDAFunctor_add...>",
        "25.0% 1 us 2 1 1056 256 128 25% registers tunable: src/app.cu:2 saxpy",
        "Copies and fills Count Bytes Time Speed",
        "host to device 1 20 kB 1 us 20.0 GB/s",
        "device to host 1 5 kB 1 us 5.0 GB/s",
        "fill 1 512 B 100 ns 5.1 GB/s",
        "NVIDIA H100 stood idle for 3.9 us (39.0%) of the 10 us from its first work to its last.",
        "Wrote reports/survey.html",
    ]
    assert list(map(shlex.split, lines[-3:-1])) == [
        ["Next:", "tuner", "profile", name, "--run", command] for name in ("vectorized_elementwise_kernel", "saxpy")
    ]


def test_json_has_every_kernel_unless_top_says_otherwise(cli):
    command = one_launch_each(*(f"kernel{number}" for number in range(20)))
    result = cli("survey", "--run", command, "--json", "--workspace", "w")
    assert [kernel["name"] for kernel in result.json["kernels"]] == [f"kernel{number}" for number in range(20)]
    assert sum(kernel["share"] for kernel in result.json["kernels"]) == pytest.approx(1)
    assert {"launches": 1, "time_ns": 900}.items() <= result.json["kernels"][0].items()
    assert "5 more kernels took 24.8%" in result.err
    assert result.json["report"] == "w/reports/survey.html"
    assert len(cli("survey", "--run", command, "--json", "--top", 2).json["kernels"]) == 2


@pytest.mark.parametrize(
    ("symbol", "library", "generator"),
    [
        (TORCH_ADD, "PyTorch", None),
        ("nvjet_sm90_tst_128x256_64x4_2x1_v_bz_coopA_NNT", "cuBLAS", None),
        ("ampere_sgemm_128x64_nn", "cuBLAS", None),
        ("sm90_xmma_gemm_f32f32_tf32f32_f32_nn_n_tilesize128x128x32_execute_kernel__5x_cublas", "cuBLAS", None),
        ("_ZN7cutlass7Kernel2I43cutlass_80_simt_sgemm_256x128_8x4_nn_align1EEvNT_6ParamsE", "cuBLAS", None),
        ("sm80_xmma_fprop_implicit_gemm_tf32f32_tf32f32_f32_nhwckrsc_nchw", "cuDNN", None),
        ("_ZN3cub17CUB_300001_SM_9006detail11EmptyKernelIvEEvv", "CUB", None),
        ("_Z40ncclDevKernel_AllReduce_Sum_bf16_RING_LLPv", "NCCL", None),
        ("cupy_add__float32_float32_float32", "CuPy", None),
        ("loop_add_fusion_3", "XLA", None),
        ("triton_poi_fused_add_0", None, "Triton"),
        ("_Z17sgemm_warp_tilingPf", None, None),
        ("_Z11gemv_kernelPf", None, None),
    ],
)
def test_a_name_tells_whose_a_kernel_is(symbol, library, generator):
    (kernel,) = tuner.survey(one_launch_each(symbol)).kernels
    assert (kernel.library, kernel.generator, kernel.tunable) == (library, generator, False)


def test_only_definitions_in_the_users_own_files_count():
    defined = "__global__ void saxpy(int n, float a, float* x, float* y) {}"
    write(
        {
            "a.cuh": f"__global__ void saxpy(int, float, float*, float*);\n// {defined}\n/* {defined} */",
            **dict.fromkeys([".git/a.cu", "env/lib/a.cu", "env/pyvenv.cfg", "x/site-packages/a.cu", "a.txt"], defined),
            "other.cu": "__global__ void stencil(float*) {}\n__global__ void vectorized_elementwise_kernel() {}",
            "src/deep/grid.cu": "namespace grid {\ntemplate <int R>\n__global__ void __launch_bounds__(f(R), 2)\n"
            "    stencil(float* __restrict__ x) {}\n}",
            "ops.py": "import triton\n\n@triton.jit\ndef softmax(x):\n    pass\n\n"
            "RAW = r'''\nextern \"C\" __global__ void raw(float* x) {}\n'''\nLINE = '__global__ void line() {}'\n",
        }
    )
    Path("loop").symlink_to(".")
    Path("gone.cu").symlink_to("nowhere")
    kernels = tuner.survey(one_launch_each(SAXPY, STENCIL, TORCH_ADD, "softmax", "raw", "line")).kernels
    assert [(kernel.sources, kernel.tunable, kernel.generator) for kernel in kernels] == [
        ((), False, None),
        (("src/deep/grid.cu:4",), True, None),
        ((), False, None),
        (("ops.py:4",), False, "Triton"),
        (("ops.py:8",), True, None),
        (("ops.py:10",), True, None),
    ]


def test_among_namesakes_the_programs_own_file_wins_or_all_are_given(cli):
    write(dict.fromkeys(["a.cu", "b.cu"], "__global__ void saxpy() {}"))
    assert "tunable: a.cu:1 or elsewhere" in cli("survey", "--run", one_launch_each(SAXPY)).out
    assert tuner.survey(one_launch_each(SAXPY, program="b", folder="more")).kernels[0].sources == ("b.cu:1",)


def test_a_search_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(source_tree, "_MOST_ENTRIES", 3)
    write({"a/b/c/d/app.cu": "__global__ void saxpy() {}"})
    with pytest.warns(UserWarning, match="too large to search"):
        assert not tuner.survey(one_launch_each(SAXPY)).kernels[0].tunable


def test_a_kernel_that_cannot_be_captured_is_not_the_next_to_profile():
    command = add_process(["graphed", "plain"], work([0, 0], [900, 5], name=[0, 1], in_graph=[1, 0]))
    with pytest.warns(UserWarning, match="graphed ran only inside CUDA graphs"):
        assert [line.split()[2] for line in tuner.survey(command).next_commands] == ["plain"]


def test_lost_records_are_warned_of_and_stay_in_the_report(cli):
    result = cli("survey", "--run", usual_program(last="dropped 1500\ndropped 20\nended"), "--json")
    dropped, cut_off = result.json["warnings"]
    assert dropped.startswith("1,520 records were dropped")
    assert cut_off.startswith("app ended without flushing")
    assert f"Warning: {dropped}" in result.err
    assert dropped in tuner.report("survey", format="md").read_text()


def test_an_unknown_gpu_has_no_occupancy(cli):
    shape = tuner.survey(usual_program(gpus=["bb 990 300 Future"])).kernels[0].shapes[0]
    assert (shape.occupancy, shape.occupancy_limit, shape.waves) == (None, None, None)
    assert "n/a" in cli("survey", "--run", playing()).out


def test_a_report_has_the_latest_survey(cli):
    assert "There is no survey" in cli("report", "survey", status=2).err
    tuner.survey(one_launch_each("earlier", folder="earlier"))
    page = tuner.survey(usual_program()).report.read_text()
    assert len(query("SELECT * FROM surveys")) == 2
    assert tuner.report() == tuner.report("survey") == Path("reports/survey.html")
    assert tuner.report().read_text() == page
    both = tuner.report("survey", "histogram", format="md")
    assert (both.name, "# Survey of" in both.read_text(), "# histogram" in both.read_text()) == (
        "comparison.md", True, True,
    )  # fmt: skip
    assert "Survey of" not in tuner.report("histogram", format="md").read_text()
    assert "| Any work | 100% |  | 50% | 50% | 100% | 100% | 100% | 10% |  | 100% |" in both.read_text()
    rows = list(csv.DictReader(tuner.report(format="csv").read_text().splitlines()))
    assert [(row["symbol"], row["grid"], row["in_graphs"]) for row in rows] == [
        (TORCH_ADD, "4x2x1", "0"),
        (SAXPY, "1056x1x1", "1"),
    ]


def test_names_and_the_command_stay_text(cli):
    markup = r"<b>x</b>|\input{y}[z](w)" + "\x1b[2J"
    printed = cli("survey", "--run", f"{one_launch_each(f'={markup}')} # {markup}").out
    assert "<b>x</b>" in printed
    assert "\x1b" not in printed
    for format, active in {"html": ["<b>x"], "md": ["<b>", "[z](w)", ">|"], "tex": [r"\input"], "csv": ["\n="]}.items():
        text = tuner.report(format=format).read_text()
        assert "(w)" in text
        assert [one for one in active if one in text] == []


def test_a_command_that_is_not_utf_8_is_stored_and_shown(cli):
    cli("survey", "--run", one_launch_each(SAXPY) + " # caf\udce9")
    assert "caf" in tuner.report(format="md").read_text()


def test_a_damaged_survey_is_an_error(cli):
    tuner.survey(usual_program())
    with contextlib.closing(sqlite3.connect("results/results.db")) as connection, connection:
        connection.execute("UPDATE surveys SET survey = '{}'")
    assert "latest survey is damaged" in cli("report", "survey", status=1).err
