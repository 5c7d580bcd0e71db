"""Surveys of real programs, by the real watcher."""

import importlib.util
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from support.surveyed import STREAMS, build_streams

import tuner

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("error::UserWarning")]

PYTORCH = """
import torch
x = torch.ones(1024, 1024, device="cuda")
for _ in range(7):
    y = torch.nn.functional.layer_norm(x, [1024])
for _ in range(3):
    y = x @ x
assert y[0, 0].item() == 1024
"""
TRITON = """
import torch, triton, triton.language as tl

@triton.jit
def doubled(x, BLOCK: tl.constexpr):
    at = x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(at, 2 * tl.load(at))

x = torch.ones(4096, device="cuda")
for _ in range(5):
    doubled[(8,)](x, BLOCK=512, num_warps=4)
assert x[0].item() == 32
"""
CUPY = """
import cupy
bump = cupy.RawKernel('extern "C" __global__ void bump(float* x) { x[threadIdx.x] += 1; }', "bump")
x = cupy.zeros(64, "float32")
for _ in range(6):
    bump((1,), (64,), (x,))
assert (x + x).get()[0] == 12
"""
WITH_ITS_OWN_PROFILER = """
import torch
x = torch.ones(1024, device="cuda")
x.sin_()
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]):
    x.sin_()
    torch.cuda.synchronize()
x.sin_()
torch.cuda.synchronize()
"""


@pytest.fixture(scope="module")
def streams(tmp_path_factory):
    return shlex.quote(str(build_streams(tmp_path_factory.mktemp("streams"))))


def python(source, *needs):
    for module in needs:
        if importlib.util.find_spec(module) is None:
            pytest.skip(f"no {module}")
    Path("program.py").write_text(source)
    return shlex.join([sys.executable, "program.py"])


def launches(survey, part=""):
    return {kernel.name: kernel.launches for kernel in survey.kernels if part in kernel.symbol}


def test_threads_streams_and_a_graph_under_the_static_runtime(streams):
    shutil.copy(STREAMS, ".")
    survey = tuner.survey(streams)
    assert launches(survey) == {"add_one": 1000, "shapes::scale<-1>": 41}
    kernels = {kernel.name: kernel for kernel in survey.kernels}
    (shape,) = kernels["add_one"].shapes
    assert (shape.grid, shape.block, shape.in_graphs, shape.occupancy) == ((1024, 1, 1), (256, 1, 1), 0, 100)
    assert 4 <= shape.registers <= 32
    assert {(s.grid, s.shared_bytes, s.launches, s.in_graphs) for s in kernels["shapes::scale<-1>"].shapes} == {
        ((64, 32, 1), 1024, 40, 40),
        ((1, 1, 1), 0, 1, 0),
    }
    assert kernels["add_one"].sources == ("streams.cu:11",)
    assert [(copy.direction, copy.bytes) for copy in survey.copies] == [("device to host", 2**22)]
    assert survey.fills.bytes == 2**22
    (gpu,) = survey.gpus
    assert 0 < gpu.span_ns - gpu.idle_ns <= sum(one.time_ns for one in (*survey.kernels, *survey.copies, survey.fills))


def test_child_processes_add_up_on_one_gpu(streams):
    survey = tuner.survey(f"{streams} 300 & {streams} 40 && wait")
    assert (launches(survey), survey.programs, len(survey.gpus)) == ({"tick": 340}, ("streams", "streams"), 1)


def test_an_endless_program_is_stopped(streams):
    survey = tuner.survey(f"{streams} {10**15}", seconds=3)
    assert survey.exit_status is None
    assert launches(survey)["tick"] > 1000


def test_a_program_that_starts_cuda_and_launches_nothing(streams):
    with pytest.raises(tuner.TunerError, match="though it started CUDA"):
        tuner.survey(f"{streams} 0")


def test_pytorch_and_cublas():
    survey = tuner.survey(python(PYTORCH, "torch"))
    assert list(launches(survey, "layer_norm").values()) == [7]
    libraries = {kernel.name: kernel.library for kernel in survey.kernels}
    assert set(libraries.values()) == {"PyTorch", "cuBLAS"}, libraries


def test_triton():
    (kernel,) = (one for one in tuner.survey(python(TRITON, "torch", "triton")).kernels if one.name == "doubled")
    assert (kernel.launches, kernel.generator, kernel.sources) == (5, "Triton", ("program.py:5",))
    assert [(shape.grid, shape.block) for shape in kernel.shapes] == [((8, 1, 1), (128, 1, 1))]


def test_cupy():
    kernels = tuner.survey(python(CUPY, "cupy")).kernels
    assert [(one.name, one.launches) for one in kernels if one.tunable] == [("bump", 6)]
    assert {one.library for one in kernels if not one.tunable} == {"CuPy"}


def test_a_program_with_its_own_profiler_is_refused_or_counted_in_full():
    try:
        outcome = list(launches(tuner.survey(python(WITH_ITS_OWN_PROFILER, "torch")), "sin_kernel").values())
    except tuner.TunerError as error:
        outcome = str(error)
    assert outcome == [3] or "uses CUPTI itself" in outcome
