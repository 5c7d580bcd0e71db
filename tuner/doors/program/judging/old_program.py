"""The old side as a program: its runs, the recording of its calls, and how the new side's run may differ."""

import time
from dataclasses import dataclass
from typing import NamedTuple

from tuner.device.replies import Failure
from tuner.digest import digest
from tuner.doors.program.judging.kept import Kept
from tuner.doors.program.tuning import run_checks
from tuner.doors.program.tuning.calls import CallRule, function_of
from tuner.doors.program.tuning.comparison import Comparison
from tuner.doors.program.tuning.inputs import FirstInputs
from tuner.doors.program.tuning.job import CLOCK_STEP_S, function_named
from tuner.doors.program.tuning.program import Program, original_failed
from tuner.doors.program.tuning.reference import Original, Reference
from tuner.doors.program.tuning.run_checks import RunDiffers
from tuner.doors.program.tuning.traced_run import TracedRun, changed_kernels, differing
from tuner.errors import TunerError, shorten
from tuner.measure.listener import Listener
from tuner.model.space import Space

AS_IT_STANDS = Space((), (), {}).complete({})


class OldRuns(NamedTuple):
    """Two whole runs. What differs between them is no edit's doing."""

    function: str  # The kernel that the user named.
    runs: tuple[TracedRun, TracedRun]
    inputs: FirstInputs  # Of the second.
    command_lines: list[bytes]  # They number any later run's processes.


@dataclass(frozen=True)
class OldProgram:
    """It is built and run only for what is not kept."""

    program: Program
    kept: Kept
    name: str
    comparison: Comparison
    device: int
    listener: Listener

    def runs(self) -> OldRuns:
        runs = self.kept.value("runs", self._run_twice)
        self.program.usual_lines = runs.command_lines
        return runs

    def _run_twice(self) -> OldRuns:
        self.listener.step("Building and running the old side")
        with original_failed(self.program):
            first = self.program.traced(AS_IT_STANDS, exact=True)
            function = function_named(self.name, first, self.program.run)
            rule = CallRule(frozenset([function]))
            if not (calls := first.calls(rule)):
                raise TunerError(f"{shorten(function, 200)} is launched only in CUDA graphs, so it cannot be recorded.")
            inputs = FirstInputs(rule, min(calls)[0])
            time.sleep(max(CLOCK_STEP_S - first.seconds, 0))
            second = self.program.traced(AS_IT_STANDS, True, inputs.at_launch)
            time.sleep(max(CLOCK_STEP_S - second.seconds, 0))  # Before the run that is recorded.
            return OldRuns(function, (first, second), inputs, self.program.usual_lines)

    def reference(self, old: OldRuns, new: TracedRun) -> Reference:
        """Of the named kernel, and of any other that the edit changes, since work may have moved there."""
        first = old.runs[0]
        functions = frozenset({old.function, *changed_kernels(new, old.runs)}.intersection(first.activities))
        is_resized = bool(differing(new, old.runs, ("sizes", "launches")) & functions)
        rule = CallRule(
            functions, is_resized or not self.comparison.names_all_in(first.calls(CallRule(functions)).values())
        )
        probes = (new,) if is_resized else ()
        original = Original(
            self.program, AS_IT_STANDS, old.function, old.runs, probes, self.comparison, self.device, self.listener
        )
        sizes = [sorted(map(str, new.activities[one].sizes)) for one in sorted(functions & new.activities.keys())]
        with original_failed(self.program):
            name = digest([sorted(functions), rule.chained, is_resized and sizes])
            return self.kept.value(name, lambda: original.reference(rule))


def require_same_inputs(new: FirstInputs, old: OldRuns, reference: Reference) -> None:
    """Unless another kernel that the edit changes comes first, and may have rounded them otherwise."""
    first = min(reference.recorded, key=lambda one: one.call.place)
    is_known = function_of(first.call.launches[0].symbol) == old.function
    was_launched = bool(new.checksums)  # If not, the replays say so.
    if is_known and was_launched:
        run_checks.check_inputs(new, old.inputs, reference)


def may_have_other_data(failure: Failure, new: TracedRun, reference: Reference) -> bool:
    """Whether a change to the program's input files could be to blame, and not the edit."""
    return isinstance(failure, RunDiffers) or bool(differing(new, reference.runs, ("values", "sizes", "launches")))


def compare_runs(new: TracedRun, reference: Reference, comparison: Comparison) -> list[str]:
    """After the replays, which say better what is wrong. Returns warnings."""
    runs = reference.runs
    run_checks.check_call_count(len(new.calls(reference.rule)), reference.call_counts)
    run_checks.check_refusals(new, runs)
    run_checks.check_readbacks(new, runs, comparison)
    run_checks.check_words(new.words, runs)
    added = sorted(new.activities.keys() - runs[0].activities.keys())
    return [f"The new side also launches {shorten(name, 100)}, which is not timed." for name in added]
