"""Pointers into the middle of a buffer and structs that hold pointers, wherever a kernel is launched."""

import ctypes
import struct

import numpy as np
import pytest
from emulator.compiler import HostCompiler
from emulator.device import EmulatedDevice
from emulator.streams import EmulatedStreams

from tuner.compile.nvrtc import Nvrtc
from tuner.compile.program import program_for
from tuner.device.interface import CUDA
from tuner.device.replies import Failure
from tuner.device.session import checks_program
from tuner.device.worker import GpuWorker
from tuner.errors import BadInput
from tuner.model.arguments import Argument, Computed, Kind
from tuner.model.composing import with_composites
from tuner.model.composites import Pointer, Struct
from tuner.model.elements import ELEMENT_TYPES
from tuner.model.expr import Expr
from tuner.model.kernel import Kernel, LaunchSpec
from tuner.model.parameter import bind, pack
from tuner.model.plan import CallPlan
from tuner.model.space import Knob, Space
from tuner.model.workload import FixedWorkload
from tuner.runtime.dispatch import Dispatcher
from tuner.runtime.function import TunedKernel
from tuner.runtime.launcher import Launcher
from tuner.verify.sanitizer import target

SOURCE = """
struct Span { const float* data; int length; };
struct Job { float factor; Span first; float* staged; };

__global__ void fold(Job job, const float* second, float* y) {
  const int i = threadIdx.x;
  if (i >= job.first.length) return;
  job.staged[i] = job.factor * job.first.data[i];
  y[i] = job.staged[i] + second[i];
}
"""
FLOAT = ELEMENT_TYPES["float"]
COMPOSITES = (
    Pointer("second_half", "x", Expr("50")),
    Pointer("staging", "staged", Expr("4")),
    Struct("span", ("x", "length")),
    Struct("job", ("factor", "span", "staging")),
)
BARE = Kernel(
    name="fold",
    reference="fold",
    fingerprint="fold",
    space=Space((Knob("threads", (64,), 64, launch_only=True),), (), {}),
    source="fold.cu",
    sources={"fold.cu": SOURCE},
    arguments=(
        Argument("x", Kind.INPUT, FLOAT, Expr("100")),
        Argument("y", Kind.OUTPUT, FLOAT, Expr("50")),
        Argument("factor", Kind.SCALAR, FLOAT),
    ),
    scratch=(Argument("staged", Kind.SCRATCH, FLOAT, Expr("54")),),
    computed=(Computed("length", ELEMENT_TYPES["int"], Expr("50")),),
    launches=(LaunchSpec("fold", ("job", "second_half", "y"), block=(Expr("threads"),), grid=(Expr("1"),)),),
)
KERNEL = with_composites(BARE, COMPOSITES)
X = np.arange(100, dtype=np.float32)
EMULATOR = "emulator.device:EmulatedDevice"


def folded(x, factor):
    return factor * x[:50] + x[50:]


def workload_of(kernel):
    return FixedWorkload(kernel, {"x": X, "factor": 3.0}, {"y": folded(X, 3)})


def prepared_worker(kernel, checks, device=EMULATOR):
    worker = GpuWorker(device, 0)
    worker.begin(workload_of(kernel), checks)
    worker.prepare(kernel.problem(), 0)
    return worker


@pytest.fixture(scope="module")
def binary():
    return HostCompiler().compile(program_for(KERNEL, KERNEL.default, "sm_90"))


@pytest.fixture(scope="module")
def checks():
    return HostCompiler().compile(checks_program("sm_90"))


def test_binding_lays_a_struct_out_as_c_does_and_keeps_no_value():
    plan = CallPlan.of(KERNEL, KERNEL.default)
    bound = bind(plan.parameters(plan.launches[0])[:1], {"x": 0x1000, "staged": 0x2000}, None)
    values = {"factor": struct.pack("f", 1.5), "length": struct.pack("i", 7)}
    assert pack(bound, values) == struct.pack("fPiP", 1.5, 0x1000, 7, 0x2010)
    assert [piece for piece in bound if isinstance(piece, str)] == ["factor", "length"]


def test_they_are_checked_timed_and_profiled(binary, checks):
    worker = prepared_worker(KERNEL, checks)
    assert worker.trial(KERNEL.default, binary, None).samples_ns
    worker.launch_once([(KERNEL.default, binary)])


@pytest.mark.parametrize(
    ("changed", "error", "message"),
    [
        (Pointer("second_half", "x", Expr("49")), Failure, "'y' is wrong"),
        (Pointer("staging", "staged", Expr("5")), Failure, "outside the scratch 'staged'"),
        (Struct("job", ("factor", "span")), BadInput, r"takes parameters of \[32, 8, 8\] bytes, .* \[24, 8, 8\]"),
    ],
)
def test_a_wrong_offset_or_layout_is_found(binary, checks, changed, error, message):
    composites = [changed if one.name == changed.name else one for one in COMPOSITES]
    worker = prepared_worker(with_composites(BARE, composites), checks)
    with pytest.raises(error, match=message):
        worker.trial(KERNEL.default, binary, None)


def test_the_sanitizer_watches_the_same_call(binary, monkeypatch):
    outputs, launch = [], EmulatedDevice.launch

    def watched(device, one):
        took = launch(device, one)
        outputs.append(ctypes.string_at(*struct.unpack("Q", one.parameters[-1]), 200))
        return took

    monkeypatch.setattr(EmulatedDevice, "launch", watched)
    target.main(target.Job(EMULATOR, 0, workload_of(KERNEL), KERNEL.problem(), KERNEL.default, binary))
    assert set(outputs) == {folded(X, 3).tobytes()}


def test_each_call_from_python_has_its_own_arrays_and_values(binary):
    launcher = Launcher(KERNEL, KERNEL.default, binary, EmulatedStreams(), KERNEL.problem(), {})
    fold = TunedKernel(Dispatcher([launcher]), 0)
    for x, factor in ((X, 3), (X, 4), (X[::-1], 4)):
        assert np.array_equal(fold(x, factor=factor), folded(x, factor))


@pytest.mark.gpu
def test_on_a_gpu():
    compiler, arch = Nvrtc(), GpuWorker(CUDA.device, 0).gpu().arch.name
    worker = prepared_worker(KERNEL, compiler.compile(checks_program(arch)), CUDA.device)
    assert worker.trial(KERNEL.default, compiler.compile(program_for(KERNEL, KERNEL.default, arch)), None).samples_ns
