"""Holding a would-be winner against compute-sanitizer."""

from dataclasses import replace

from tuner.compile.program import program_for
from tuner.device.replies import Failure
from tuner.errors import TunerError
from tuner.measure.scheduler import TrialScheduler
from tuner.measure.testbed import Testbed
from tuner.model.space import Variant
from tuner.model.status import Status
from tuner.model.workload import smallest_taken
from tuner.store.records import Stage
from tuner.verify.awkward_sizes import elements
from tuner.verify.sanitizer.target import Job
from tuner.verify.sanitizer.tool import first_error

_MOST_ELEMENTS = 2**16  # Many blocks, yet a second or two under racecheck, which is the slowest tool.
_MOST_FAILURES = 8  # Each costs the finals again, and so many point at code that all variants share.


class Sanitizer:
    """Runs variants under its three tools, and stores what they find."""

    def __init__(self, testbed: Testbed, scheduler: TrialScheduler) -> None:
        self._testbed, self._scheduler, self._failures = testbed, scheduler, 0

    def passes(self, variant: Variant) -> bool:
        testbed, log = self._testbed, self._scheduler.log
        if variant in log.sanitized:
            return True
        testbed.listener.step(f"Running {variant} under compute-sanitizer")
        program = replace(program_for(testbed.kernel, variant, testbed.gpu.arch.name), line_info=True)
        small = smallest_taken(
            testbed.workload, variant, testbed.problem, lambda one: elements(testbed.kernel, one) <= _MOST_ELEMENTS
        )
        (session := self._scheduler.session).close()  # A GPU in exclusive mode takes one process.
        binary = testbed.pool.submit(program).result()
        job = Job(testbed.backend.device, session.index, testbed.workload, small, variant, binary)
        if not (error := session.host.run(first_error, job)):
            log.sanitized.add(variant)
            testbed.listener.note(f"{variant} passes memcheck, racecheck and initcheck.")
            return True
        log.record_failure(variant, Failure(Status.SANITIZER_ERROR, error), Stage.FINAL)
        testbed.listener.note(f"{variant} is passed over: {error}")
        self._failures += 1
        if self._failures == _MOST_FAILURES:
            raise TunerError(
                f"Stopped: {_MOST_FAILURES} winners in a row failed under compute-sanitizer. Mend the source."
            )
        return False
