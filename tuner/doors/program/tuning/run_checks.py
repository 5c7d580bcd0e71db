"""Holding a whole run of a program against the original's runs, for a finalist of a search and for a judged edit."""

from collections.abc import Collection, Sequence, Set

from tuner.device.replies import Failure
from tuner.doors.program import names
from tuner.doors.program.tuning.comparison import Comparison, memory_at
from tuner.doors.program.tuning.inputs import FirstInputs
from tuner.doors.program.tuning.readbacks import first_difference
from tuner.doors.program.tuning.reference import Reference
from tuner.doors.program.tuning.traced_run import TracedRun, unusual_words
from tuner.errors import shorten
from tuner.model.status import Status


class RunDiffers(Failure):
    """The program as a whole does otherwise than the original did."""

    def __init__(self, reason: str) -> None:
        super().__init__(Status.WRONG, reason)


def check_words(words: frozenset[str], originals: Sequence[TracedRun], ignored: Set[str] = frozenset()) -> None:
    if unusual := unusual_words(words - ignored, [one.words - ignored for one in originals]):
        listed = shorten(", ".join(unusual), 100)
        raise RunDiffers(f"its program prints other words than the original. They differ in: {listed}")


def check_refusals(run: TracedRun, originals: Sequence[TracedRun]) -> None:
    if run.refusals > max(one.refusals for one in originals):
        raise RunDiffers("the driver refuses a launch in its program, as for too much shared memory")


def check_call_count(calls: int, usual: Collection[int]) -> None:
    """`usual` has each count that the original's runs had. If those vary, any will do."""
    if len(usual) == 1 and calls not in usual:
        raise RunDiffers(f"its program makes {calls:,} calls, and the original {min(usual):,}")


def check_readbacks(run: TracedRun, originals: Sequence[TracedRun], comparison: Comparison) -> None:
    for process in originals[0].logs:
        usual = [one.readbacks(process) for one in originals]
        if difference := first_difference(run.readbacks(process), usual, comparison):
            raise RunDiffers(f"its program {difference}")


def check_inputs(inputs: FirstInputs, original: FirstInputs, reference: Reference) -> None:
    """`original` is of another run than the reference's own."""
    if inputs.changed(reference.inputs, original, _given_memory(reference)):
        raise RunDiffers("it changes what the kernel is given to read, and so solves another problem")


def _given_memory(reference: Reference) -> Collection[str]:
    """What the first call may read, as FirstInputs names it."""
    first = next((one for one in reference.recorded if one.call.place == (reference.inputs.process, 0)), None)
    if first is None:
        return ()
    unread = [one for one in first.capture.memory if one.kind == "output" or not one.compared]
    held = (memory_at(first.capture, allocation.start) for allocation in first.call.allocations)
    others = {str(number) for number, memory in enumerate(held) if memory is None or memory in unread}
    return reference.inputs.checksums.keys() - others - {names.variable_name(one.symbol) for one in unread}
