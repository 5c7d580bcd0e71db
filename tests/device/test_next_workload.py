"""One worker that meets workload after workload, as for a program's calls or a selection's crossovers."""

import pytest
from conftest import TESTS
from emulator.compiler import HostCompiler
from emulator.device import EmulatedDevice

from tuner.compile.program import program_for
from tuner.device.session import checks_program
from tuner.device.timer import CallTimer
from tuner.device.worker import GpuWorker
from tuner.doors.template.catalog import load_kernel
from tuner.model.problem import Problem


@pytest.fixture
def meet():
    """Checks and times a kernel in the one worker, and returns the memory that is free after that."""
    kernel = load_kernel(str(TESTS / "kernels" / "edited"))
    problem = kernel.problem()
    programs = checks_program("sm_90"), program_for(kernel, kernel.default, "sm_90")
    checks, binary = map(HostCompiler().compile, programs)
    worker = GpuWorker("emulator.device:EmulatedDevice", 0)

    def once():
        worker.begin(kernel.workload(), checks)
        worker.prepare(problem, 0)
        worker.trial(kernel.default, binary, None)
        worker.check_edge_cases(kernel.default, binary, problem, 0)
        worker.make_sizes([Problem((("size", 999),))], 0)
        worker.make_samples(problem, problem)
        worker.check_shifted(kernel.default, binary, [{"in": 4}])
        worker.release_cases()
        return worker.free_memory()

    return once


def test_no_case_stays_on_the_gpu(meet):
    assert meet() - meet() < 4096  # The least array has 32 KiB of guards.


def test_the_long_warm_up_and_the_look_for_a_rival_are_not_repeated(meet, monkeypatch):
    monkeypatch.setattr("tuner.device.worker._LOOKS_APART_S", 1e9)
    monkeypatch.setattr("tuner.device.timer._COOLS_AFTER_S", 1e9)
    monkeypatch.setenv("TUNER_WARM_UP", "1000")  # Or a slow check would count as one.
    waits = []
    monkeypatch.setattr(EmulatedDevice, "rival", lambda _: waits.append("look") or "")
    monkeypatch.setattr(CallTimer, "warm_up", lambda *_: waits.append("warm-up"))
    meet()
    meet()
    assert waits == ["look", "warm-up"]
