"""Timing a workload's baselines: libraries on the GPU, and the CPU."""

import importlib.util
import statistics
from collections.abc import Callable, Collection
from contextlib import suppress

from tuner.device.replies import Failure
from tuner.device.session import GpuSession
from tuner.errors import BadInput
from tuner.measure.cpu.baselines import CpuBaselines
from tuner.measure.log import TrialLog
from tuner.measure.testbed import Testbed
from tuner.model.baselines import LibraryMissing
from tuner.store.records import Baseline


def time_libraries(testbed: Testbed, log: TrialLog, known: Collection[str] = ()) -> list[Baseline]:
    """The baselines on the GPU, but for the `known` ones. They are stored too."""
    try:
        wanted = testbed.workload.baselines(testbed.problem).items()
    except LibraryMissing as error:
        found = [Baseline("baselines.py", "", reason=str(error), run=log.run, library=error.module)]
    else:
        found = [_time_on_gpu(testbed, log, name, one.gpu) for name, one in wanted if one.gpu and name not in known]
    log.record_measurements(found)
    return found


def time_cpu(
    testbed: Testbed, log: TrialLog, known: Collection[str] = (), first: Callable[[], object] = object
) -> list[Baseline]:
    """As `time_libraries`, for those on the CPU. They get ready while `first` runs."""
    found, wanted = list[Baseline](), {}
    with suppress(LibraryMissing):  # That has its row among the libraries.
        everything = testbed.workload.baselines(testbed.problem)
        wanted = {name: one for name, one in everything.items() if one.gpu is None and name not in known}
    with CpuBaselines(testbed.workload, testbed.problem, wanted) as baselines:
        first()
        for name in wanted:
            testbed.listener.step(f"Timing the CPU: {name}")
            testbed.gpus.each(GpuSession.close)  # Their workers hold the inputs in host memory.
            found.append(baselines.time(name, log.run))
    log.record_measurements(found)
    return found


def _time_on_gpu(testbed: Testbed, log: TrialLog, name: str, library: str) -> Baseline:
    if importlib.util.find_spec(library) is None:
        return Baseline(name, "", reason=f"{library} is not installed", run=log.run, library=library)
    testbed.listener.step(f"Timing on the GPU: {name}")
    try:
        version, timing = testbed.session.time_baseline(name)
    except (Failure, BadInput) as error:
        testbed.session.close()  # The library may have left the GPU in any state.
        return Baseline(name, "", reason=str(error), run=log.run, library=library)
    time_ns, results = statistics.median(timing.samples_ns), log.results
    return Baseline(
        name, "", 1, results.label, results.setup.throughput(time_ns), time_ns, run=log.run, library=version
    )
