"""Each door takes a program whose knobs are constants, and a variant's code and launch then agree."""

from pathlib import Path

import numpy as np
import pytest
from conftest import edit, query
from support.exported import Exported

import tuner
from tuner.doors.template.catalog import load_kernel

# A knob that changed the launch and not the code would leave elements out.
SOURCE = """#include <cstdio>
#include <vector>
#define BLOCK 32
enum { UNROLL = 1 };
namespace tiles { constexpr int STEPS = 1; }
__device__ inline int identity(int i) { const int STEPS = 1; return i * STEPS; }
template <int size>
__global__ void twice(float* out, const float* x, int n) {
  constexpr int EACH = tiles::STEPS * UNROLL * size;
  const int first = identity(blockIdx.x * BLOCK * EACH + threadIdx.x);
  for (int step = 0; step < EACH; ++step) {
    const int i = first + step * BLOCK;
    if (i < n) out[i] = 2 * x[i];
  }
}
#ifdef __CUDACC__
void launch(std::vector<float*> arrays) { twice<1><<<arrays.size(), BLOCK>>>(arrays[0], arrays[1], 0); }
#endif
"""
KNOBS = {"BLOCK": [64, 32], "UNROLL": [2], "STEPS": [3, 1], "size": [2]}
GRID = "ceil_div(n, BLOCK * UNROLL * STEPS * size)"
TEMPLATE = f"""format = 1
source = "../twice.cu"
arguments = [
  {{ name = "out", kind = "output", type = "float", count = "n" }},
  {{ name = "x", kind = "input", type = "float", count = "n" }},
  {{ name = "n", kind = "dimension", type = "int" }},
]
kernels.twice.entry = "twice<size>"
problem.n = {{ default = 3000, max = 100000 }}
launch = {{ parameters = ["out", "x", "n"], block = ["BLOCK"], grid = ["{GRID}"] }}
[knobs]
BLOCK.values = [64, 32]
UNROLL.values = [2]
STEPS = {{ values = [3, 1], scope = "tiles" }}
size.values = [2]
"""
WORKLOAD = """def inputs(job, rng):
    return {"x": rng.random(job.n, "float32")}

def reference(job, inputs):
    return {"out": 2 * inputs["x"]}
"""
X = np.random.default_rng(0).random(3000, np.float32)
QUICK = {"energy": False, "profile": False, "baselines": False}


@pytest.fixture(autouse=True)
def _files(_isolated):
    Path("tune").mkdir()
    for name, text in {"twice.cu": SOURCE, "tune/template.toml": TEMPLATE, "tune/workload.py": WORKLOAD}.items():
        Path(name).write_text(text)


@pytest.fixture(params=["emulated", *(pytest.param(name, marks=pytest.mark.gpu) for name in ("NVRTC", "nvcc"))])
def compiler(request):
    """What the trials' `compiler` starts with."""
    if request.param == "emulated":
        request.getfixturevalue("emulated")
    if request.param == "nvcc":
        edit(Path("twice.cu"), "<cstdio>", "<array>")
        edit(Path("twice.cu"), "2 * x[i];", "2 * std::array<float, 1>{x[i]}[0];")
    return "nvcc" if request.param == "nvcc" else ""


def assert_all_four_work(compiler):
    found = query("SELECT DISTINCT variant, status, substr(compiler, 1, 4) FROM trials")
    assert [row[1:] for row in found] == [("ok", compiler)] * 4, query("SELECT reason FROM trials")


def test_a_template(compiler):
    tuner.tune("./tune", **QUICK)
    assert_all_four_work(compiler)
    assert np.array_equal(tuner.load("./tune")(x=X), 2 * X)


@pytest.mark.parametrize("defines", [None, {"BLOCK": "BLOCK"}], ids=["macros", "no macros"])
def test_a_script(compiler, defines):
    arguments, options = [np.zeros_like(X), X, np.int32(X.size)], {"scopes": {"STEPS": "tiles"}, "defines": defines}
    options |= {"grid_div_x": list(KNOBS), "block_size_names": ["BLOCK"], "quiet": True}
    tuner.tune_kernel("twice<size>", "twice.cu", X.size, arguments, KNOBS, answer=[2 * X, None, None], **options)
    assert_all_four_work(compiler)
    params = {name: values[0] for name, values in KNOBS.items()}
    assert np.array_equal(tuner.run_kernel("twice<size>", "twice.cu", X.size, arguments, params, **options)[0], 2 * X)


def test_the_decorator(compiler):
    Path("inc").mkdir()
    Path("inc/block.h").write_text("#define BLOCK 32\n")
    edit(Path("twice.cu"), "#define BLOCK 32", "#include <block.h>")
    options = {"entry": "twice<size>", "parameters": "out, x, n", "shapes": {"x": "n"}, "block": "BLOCK", "grid": GRID}
    options |= {"knobs": KNOBS, "scopes": {"STEPS": "tiles"}, "include_folders": ["inc"], "budget": 4, "quiet": True}
    assert np.array_equal(tuner.autotune("twice.cu", **options)(lambda x: 2 * x)(X), 2 * X)
    assert_all_four_work(compiler)


def test_the_header_runs_the_variant(emulated, checker):
    header = tuner.export("./tune", "default", output="twice.cuh").resolve()
    kernel = load_kernel("./tune")
    case = kernel.workload().case(kernel.problem(), np.random.default_rng(0))
    Exported.emulated(kernel, header).check(checker, case)


def test_a_launch_only_knob_still_sets_its_constant(emulated):
    edit(Path("tune/template.toml"), 'scope = "tiles"', 'scope = "tiles", launch_only = true')
    edit(Path("tune/template.toml"), "format = 1", 'format = 1\nmacro_prefix = "KNOB_"')
    assert [row.reason for row in tuner.bench("./tune", "default", baselines=False)] == [""]


def test_a_name_that_needs_a_scope_is_a_mistake_with_its_line(cli):
    edit(Path("tune/template.toml"), ', scope = "tiles"', "")
    error = " ".join(cli("check", "./tune", status=2).err.split())
    assert "template.toml:14: knobs.STEPS: the kernel may use several constants named STEPS" in error
    assert "twice.cu:5 in tiles, parent/twice.cu:6 in identity" in error


@pytest.mark.parametrize("scopes", ["tiles", {"STEP": "tiles"}, {"STEPS": 5}])
def test_bad_scopes_are_refused(scopes):
    with pytest.raises(tuner.BadInput, match="scopes"):
        tuner.autotune("twice.cu", entry="twice", parameters="x", block=1, grid=1, knobs=KNOBS, scopes=scopes)(abs)


def test_results_say_when_nvcc_made_the_code(monkeypatch):
    monkeypatch.setenv("TUNER_BACKEND", "support.as_if_nvcc:BACKEND")
    tuner.tune("./tune", **QUICK)
    assert "nvcc 99.1" in Path("reports/twice.html").read_text()
    assert '"compiler":"nvcc 99.1"' in tuner.export("./tune", format="results").read_text()
    assert '"compiler": "nvcc 99.1"' in tuner.export("./tune", format="cubin").files[1].read_text()


@pytest.mark.gpu
@pytest.mark.parametrize("counters", [True, False])
def test_a_profile_of_nvccs_code_has_source_lines(counters):
    edit(Path("twice.cu"), "<cstdio>", "<array>")
    edit(Path("twice.cu"), "2 * x[i];", "2 * std::array<float, 1>{x[i]}[0];")
    (profile,) = tuner.profile("./tune", "default", counters=counters).profiles
    assert [line.line for line in profile.lines if line.global_requests] == [13]


@pytest.mark.gpu
def test_nvccs_code_has_its_static_variables():
    source = """#include <array>
    namespace { __constant__ float factor[1]; }
    static __constant__ float offset[1];
    static __global__ void f(float* x) { x[threadIdx.x] = std::array<float, 1>{factor[0]}[0] + offset[0]; }
    """
    constants = {"factor": np.float32([2]), "offset": np.float32([3])}
    (x,) = tuner.run_kernel("f", source, 4, [X[:4]], {"block_size_x": 4}, cmem_args=constants)
    assert x.tolist() == [5] * 4
