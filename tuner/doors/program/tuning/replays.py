"""Checking a few variants at one recorded call, and timing them there in turns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from tuner.compile.program import Binary, machine_program
from tuner.device.replies import Failure, Timing
from tuner.device.session import GpuSession, checks_program
from tuner.doors.program.tuning.builds import code_in
from tuner.doors.program.tuning.calls import Call, Place
from tuner.doors.program.tuning.reference import RecordedCall
from tuner.doors.program.tuning.traced_run import TracedRun
from tuner.doors.program.tuning.turns import GpuTurns
from tuner.errors import TunerError
from tuner.measure.scheduler import binary_of
from tuner.measure.timing import SHORT_CALL_NS
from tuner.measure.workers import Workers
from tuner.model.machine_code import MachineCode
from tuner.model.space import Space, Variant
from tuner.model.timing import TimingMethod

Code = Callable[[RecordedCall], MachineCode]  # A variant's, for that call. It may raise Failure.


class Entrant(NamedTuple):
    """A variant's whole run."""

    run: TracedRun
    calls: Mapping[Place, Call]

    def code_at(self, recorded: RecordedCall) -> MachineCode:
        return code_in(self.run, self.calls.get(recorded.call.place), recorded)


class Outcome(NamedTuple):
    """At one call."""

    failures: dict[Variant, Failure]
    timings: dict[Variant, Timing]  # Of the others, if they were timed.


@dataclass(frozen=True)
class Replays:
    """Each call gets a worker of its own, so that only its memory is on the GPU."""

    workers: Workers
    space: Space
    arch: str
    turns: GpuTurns

    def hold(self, recorded: RecordedCall, codes: Mapping[Variant, Code], timed: bool, enough: int = 0) -> Outcome:
        """It checks no more once `enough` have passed."""
        kernel = replace(recorded.kernel(), space=self.space)
        lead, pool, problem = self.workers.gpus.lead, self.workers.pool, kernel.problem()
        failures, passed = dict[Variant, Failure](), dict[Variant, Binary]()
        with GpuSession(self.workers.backend, lead.index, lead.host) as session:
            session.start()
            session.alone = self.turns.timing
            session.timing = TimingMethod.GRAPH if recorded.time_ns <= SHORT_CALL_NS else TimingMethod.EVENTS
            session.expect(kernel.workload(), problem, 0, pool.submit(checks_program(self.arch)).result(), True)
            for variant, code_at in codes.items():
                if enough and len(passed) == enough:
                    break
                if skipped := session.make_sizes([problem], 0):
                    raise TunerError(f"Cannot replay {recorded.call}: {skipped[problem]}")
                try:
                    code = code_at(recorded)
                    binary = binary_of(pool.submit(machine_program(kernel, code, self.arch)))
                    session.check_sizes(variant, binary, must_launch=True)
                    passed[variant] = binary
                except Failure as failure:
                    failures[variant] = Failure(failure.status, f"at {recorded.call}: {failure.reason}")
            if not (timed and passed):
                return Outcome(failures, {})
            session.make_sizes([], 0)
            return Outcome(failures, dict(zip(passed, session.interleave(list(passed.items())), strict=True)))
