"""A kernel that is no folder: built from a string, and tuned on fixed arrays."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from conftest import query
from emulator.compiler import HostCompiler
from support.exported import Exported

from tuner.api.tune_outputs import SeriesOutputs
from tuner.compile.nvrtc import Nvrtc
from tuner.compile.program import labelled_program, program_for
from tuner.errors import BadInput
from tuner.export.cubin import manifest_of, render_manifest
from tuner.measure.listener import Listener
from tuner.measure.testbed import open_testbed
from tuner.model.arguments import Argument, Kind
from tuner.model.elements import ELEMENT_TYPES
from tuner.model.expr import Expr
from tuner.model.kernel import Kernel, LaunchSpec
from tuner.model.space import Knob, Space
from tuner.model.workload import FixedWorkload, known_answer
from tuner.search.request import Measuring, Request
from tuner.search.run import TuningRun
from tuner.search.series import Series, Task
from tuner.workspace import Workspace

SOURCE = """
__global__ void scale(const float* x, float* y, float a) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
#ifndef __CUDACC__
  if (i == 0) emulator::spend(speed == 3 ? 100000 : 300000 * speed);
#endif
  if (i < 1000 - (speed == 1)) y[i] = a * x[i];  // With speed 1, it drops the last.
}

__global__ void square(float* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
#ifndef __CUDACC__
  if (i == 0) emulator::spend(50000);
#endif
  if (i < 1000) y[i] *= y[i];
}
"""
FLOAT, COUNT = ELEMENT_TYPES["float"], Expr("1000")
SCALE = LaunchSpec("scale", ("x", "y", "a"), block=(Expr("threads"),), grid=(Expr("ceil_div(1000, threads)"),))
SQUARE = LaunchSpec("square", ("y",), block=(Expr("250"),), grid=(Expr("4"),))
KERNEL = Kernel(
    name="scale",
    reference="scale",
    fingerprint="one-launch",
    space=Space((Knob("speed", (1, 2, 3), 2), Knob("threads", (64, 128), 64, launch_only=True)), (), {}),
    source="scale.cu",
    sources={"scale.cu": SOURCE},
    arguments=(
        Argument("x", Kind.INPUT, FLOAT, COUNT),
        Argument("y", Kind.OUTPUT, FLOAT, COUNT),
        Argument("a", Kind.SCALAR, FLOAT),
    ),
    launches=(SCALE,),
)
X = np.arange(1000, dtype=np.float32)
ONE_LAUNCH = FixedWorkload(KERNEL, {"x": X, "a": 2.0}, {"y": 2 * X})
TWO_LAUNCHES = FixedWorkload(
    replace(KERNEL, launches=(SCALE, SQUARE), fingerprint="two-launches"), {"x": X, "a": 2.0}, {"y": (2 * X) ** 2}
)


def tune(workload, **options):
    task = Task(Request(workload.kernel, workload.kernel.space, measuring=Measuring(**options)), {}, {})
    workspace = Workspace.at(".")
    outputs = SeriesOutputs(Series([task], None, workspace, Listener()), "")
    with open_testbed(workload, {}, workspace) as testbed:
        outputs.finished(task, TuningRun.start(testbed, task.request).finish(), "")
    return outputs.tuned[0]


@pytest.mark.slow
def test_it_is_checked_tuned_profiled_stored_and_reported(fake_ncu):
    tuned = tune(ONE_LAUNCH)
    assert tuned.best.variant.startswith("speed=3,")
    assert tuned.best.throughput == pytest.approx(8000 / tuned.best.time_ns)
    assert {path.name for path in tuned.files} >= {"scale.html", "scale.cuh", "results.db"}
    assert tuned.rows[0].counters
    failed = query("SELECT variant, status FROM standings WHERE status != 'ok' ORDER BY variant")
    assert failed == [("speed=1,threads=128", "wrong"), ("speed=1,threads=64", "wrong")]


@pytest.mark.slow
def test_several_launches_are_checked_and_timed_as_one_call(emulated):
    alone, both = (tune(workload, profile=False).best for workload in (ONE_LAUNCH, TWO_LAUNCHES))
    assert both.variant.startswith("speed=3,")
    assert both.time_ns - alone.time_ns >= 50000


def test_the_header_makes_the_launches_in_order(emulated, checker):
    tune(TWO_LAUNCHES, profile=False)
    header = Path("kernels/scale.cuh").resolve()
    header.write_text(header.read_text() + 'extern "C" int run(float* x, float* y) { return tuned::scale(x, y, 2); }')
    y = np.zeros_like(X)
    assert Exported.emulated(KERNEL, header).library.run(X.ctypes._as_parameter_, y.ctypes._as_parameter_) == 0
    assert known_answer(TWO_LAUNCHES).first_wrong({"y": y}) is None


def test_the_manifest_lists_several_launches_and_offers_none_to_run_alone():
    def manifest(workload):
        binary = HostCompiler().compile(program_for(workload.kernel, KERNEL.default, "sm_90"))
        return json.loads(render_manifest([manifest_of(workload, KERNEL.default, binary, {})]))

    assert "launches" not in manifest(ONE_LAUNCH)
    both = manifest(TWO_LAUNCHES)
    assert [(one["block"][0], one["grid"][0]) for one in both["launches"]] == [(64, "16"), (250, "4")]
    assert not both["launches"][0].keys() & both.keys()


def test_nvrtc_describes_and_labels_each_function():
    binary = Nvrtc().compile(labelled_program(TWO_LAUNCHES.kernel, KERNEL.default, "sm_90", "seen"))
    assert [function.symbol for function in binary.functions] == ["_Z10scale_seenPKfPff", "_Z11square_seenPf"]
    assert all(function.registers for function in binary.functions)


@pytest.mark.gpu
def test_on_a_gpu():
    tuned = tune(TWO_LAUNCHES, energy=False, profile=False)
    assert tuned.outcomes == {"ok": 4, "wrong": 2}


@pytest.mark.parametrize(
    ("inputs", "outputs", "message"),
    [
        ({"x": X}, {"y": X}, "needs a value for 'a'"),
        ({"x": X, "a": 1}, {}, "needs a value for 'y'"),
        ({"x": X[1:], "a": 1}, {"y": X}, "'x' has 3,996 bytes, but scale takes 4,000"),
        ({"x": X, "a": 1}, {"y": X.astype(np.float64)}, "'y' is declared float but the array is float64"),
    ],
)
def test_arrays_that_do_not_suit_the_kernel_are_refused(inputs, outputs, message):
    with pytest.raises(BadInput, match=message):
        FixedWorkload(KERNEL, inputs, outputs)
