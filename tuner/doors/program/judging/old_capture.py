"""The old side as a capture: its one launch, in the form of a recorded call."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tuner.device.replies import Failure
from tuner.doors.program import names
from tuner.doors.program.capture_format import Capture, check_files, read_capture
from tuner.doors.program.description import Description, PointerWord
from tuner.doors.program.tuning.calls import Call, CallRule, function_of
from tuner.doors.program.tuning.comparison import Comparison, memory_at
from tuner.doors.program.tuning.reference import RecordedCall
from tuner.doors.program.tuning.traced_run import TracedRun
from tuner.errors import BadInput, shorten
from tuner.model.parameter import POINTER_BYTES
from tuner.model.plan import Dim3
from tuner.model.status import Status


def captured_call(folder: Path, name: str, comparison: Comparison) -> RecordedCall:
    capture = read_capture(folder)
    check_files(folder, capture)
    if not names.matching(name, [capture.symbol]):
        raise BadInput(f"{folder} is a capture of {names.short_name(capture.symbol)}, and not of {shorten(name)}.")
    call = Call(0, capture.launch - 1, (_description(capture),), capture.launch, 0)
    comparison.check_names([call], [names.variable_name(one.symbol) for one in capture.memory if one.symbol])
    left_out = comparison.left_out(call, capture)
    if any(one.kind == "output" and one.name in left_out for one in capture.memory):
        raise BadInput("--compare cannot leave out an array that a capture's kernel only writes. Give a revision.")
    capture = capture.updated({name: {"compared": False} for name in left_out})
    capture = capture.updated(comparison.tolerances(call, capture, folder))
    return RecordedCall(call, (), 1, capture, folder, 0, comparison.labels(call, capture))


def same_launch(run: TracedRun, recorded: RecordedCall) -> Call:
    """The new side's launch with the capture's number, among those of its instantiation if it still has that."""
    symbol = recorded.capture.symbol
    calls = list(run.calls(CallRule(frozenset([function_of(symbol)]))).values())
    calls = [one for one in calls if names.full_name(one.launches[0].symbol) == names.full_name(symbol)] or calls
    calls = [one for one in calls if one.process == calls[0].process]
    if len(calls) < recorded.capture.launch:
        raise Failure(Status.WRONG, f"its program ends without {recorded.call}")
    return replace(calls[recorded.capture.launch - 1], number=recorded.call.number)


def _description(capture: Capture) -> Description:
    parameters = tuple(map(bytes.fromhex, capture.parameters))
    return Description(
        symbol=capture.symbol,
        grid=Dim3(*capture.grid),
        block=Dim3(*capture.block),
        shared_bytes=capture.shared_bytes,
        in_graph=False,
        parameters=parameters,
        pointers=tuple(_pointers(capture, parameters)),
        registers=0,
        cooperative=capture.cooperative,
        cluster=Dim3(*capture.cluster) if capture.cluster else None,
        carveout=capture.carveout,
        device=0,
        capability=capture.capability,
        module=0,
        library=0,
    )


def _pointers(capture: Capture, parameters: tuple[bytes, ...]) -> Iterator[PointerWord]:
    """As the watcher finds them: each aligned word that lies in an allocation."""
    for index, data in enumerate(parameters):
        for offset in range(0, len(data) - POINTER_BYTES + 1, POINTER_BYTES):
            if memory := memory_at(capture, int.from_bytes(data[offset : offset + POINTER_BYTES], "little")):
                yield PointerWord(index, offset, memory.address, memory.size)
