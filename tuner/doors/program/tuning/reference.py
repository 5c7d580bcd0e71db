"""The original's calls, recorded and proved. Their outputs are the right answer for every variant."""

import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tuner.doors.program import names
from tuner.doors.program.capture_format import Capture, Memory, contents
from tuner.doors.program.captured_kernel import kernel_of
from tuner.doors.program.description import Unreplayable
from tuner.doors.program.paused_launch import PausedLaunch
from tuner.doors.program.picking import ONLY_IN_GRAPHS
from tuner.doors.program.proof import OutputsVary, Prover
from tuner.doors.program.recording import Build, Recorder, Recording, holds_its_outputs
from tuner.doors.program.tuning.calls import (
    Call,
    CallRule,
    Place,
    function_of,
    launch_shape,
    passed_along,
    read_elsewhere,
)
from tuner.doors.program.tuning.comparison import Comparison, memory_at
from tuner.doors.program.tuning.inputs import FirstInputs
from tuner.doors.program.tuning.program import Program
from tuner.doors.program.tuning.samples import Sample, samples_of
from tuner.doors.program.tuning.traced_run import TracedRun, differing
from tuner.errors import TunerError
from tuner.measure.listener import Listener
from tuner.model.kernel import Kernel
from tuner.model.space import Variant

_OTHER_ORDER = "the program's launches differ from run to run, in their order or their shapes. Give it fixed inputs"


@dataclass(frozen=True, eq=False)
class RecordedCall:
    """One of the original's calls, ready to replay."""

    call: Call
    twins: tuple[Call, ...]  # The same in the original's other runs. What differs among them is no knob's doing.
    calls: float  # How many of a run's it stands for.
    capture: Capture
    folder: Path
    time_ns: float
    labels: Mapping[str, str]  # By memory, its name in the source.

    def kernel(self) -> Kernel:
        plain = kernel_of(self.folder, self.capture)
        return replace(
            plain, arguments=tuple(replace(a, known_as=self.labels.get(a.name, "")) for a in plain.arguments)
        )


@dataclass(frozen=True, eq=False)
class Reference:
    """All that variants are held against."""

    rule: CallRule
    recorded: tuple[RecordedCall, ...]
    timed: RecordedCall  # The one that the search times, since it takes the most time of those that knobs change.
    runs: tuple[TracedRun, ...]  # The original's.
    inputs: FirstInputs

    @property
    def call_counts(self) -> set[int]:
        return {len(run.calls(self.rule)) for run in self.runs}


@dataclass(frozen=True)
class Original:
    """The program as it is, and what its first runs and those of a few variants have shown."""

    program: Program
    variant: Variant
    function: str  # The kernel that the user named.
    runs: tuple[TracedRun, ...]
    probes: tuple[TracedRun, ...]
    comparison: Comparison
    device: int
    listener: Listener

    def reference(self, rule: CallRule) -> Reference:
        """Runs it once more, to record it."""
        _refuse_graphs(self.runs[0], rule)
        first, *others = (run.calls(rule) for run in self.runs)
        samples, left_out = samples_of(list(first.values()), all(other.keys() == first.keys() for other in others))
        if left_out:
            self.listener.note(
                f"{left_out:,} calls with other parameters are checked only by what the program reads back."
            )
        self.listener.step(f"Recording {len(samples)} of the original's {len(first):,} calls")
        with Prover(self.listener.note, has_the_gpu=True) as prover:
            prover.start(self.device)
            inputs = FirstInputs(rule, min(first)[0])
            taker = _Taker(samples, inputs, Path(tempfile.mkdtemp(dir=self.program.folder)), self.listener)
            run = self.program.traced(self.variant, True, taker.at_launch)
            variables = {one.symbol for own in taker.recordings.values() for one in own.capture.memory if one.symbol}
            self.comparison.check_names([one.call for one in samples], list(map(names.variable_name, variables)))
            self.listener.step("Replaying them")
            calls, recorded = run.calls(rule), []
            for sample in (one for one in samples if one.call.place not in taker.unchanged):
                twins = [own.get(sample.call.place) for own in (calls, first, *others)]
                if sample.call.place not in taker.recordings or not all(_is_like(one, sample.call) for one in twins):
                    raise Unreplayable(_OTHER_ORDER)
                call, *rest = filter(None, twins)
                proved = self._proved(prover, call, taker.recordings[call.place], run, rule)
                labels = self.comparison.labels(call, proved[0])
                recorded.append(RecordedCall(call, tuple(rest), sample.calls, *proved, labels))
        self.comparison.check_written([(one.call, one.capture) for one in recorded])
        writing = (one for one in recorded if any(memory.kind != "input" for memory in one.capture.memory))
        named = [one for one in writing if self.function in {function_of(own.symbol) for own in one.call.launches}]
        if not named:
            raise Unreplayable("it leaves its memory as it was, so no variant could be told from a wrong one")
        probed = [(probe, probe.calls(rule)) for probe in self.probes]
        timed = max(named, key=lambda one: (one.calls > 0, self._is_touched(one, probed), one.calls * one.time_ns))
        return Reference(rule, tuple(recorded), timed, (*self.runs, run), inputs)

    def _is_touched(self, recorded: RecordedCall, probed: Sequence[tuple[TracedRun, Mapping[Place, Call]]]) -> bool:
        """Whether a knob is known to change it. One may set the launch at some sizes only."""
        call = recorded.call
        for probe, calls in probed:
            own = calls.get(call.place)
            if own and (own.shape != call.shape or self.function in differing(probe, self.runs, ["code"])):
                return True
        return False

    def _proved(
        self, prover: Prover, call: Call, recording: Recording, run: TracedRun, rule: CallRule
    ) -> tuple[Capture, Path, float]:
        folder = recording.folder
        lenience = self.comparison.lenience(call, recording.capture, folder)
        try:
            with self.program.turns.timing():
                proved = prover.prove(recording, self.device, lenience, may_change_nothing=True)
        except OutputsVary as error:
            raise TunerError(
                f"The original's own output varies by more than rounding, at {call}. So no variant can be checked "
                "against it. Give --tolerance SHARE, or name the arrays that count with --compare."
            ) from error
        except Unreplayable as error:
            raise TunerError(f"{str(call).capitalize()} cannot be replayed, since {error}.") from error
        capture = proved.capture
        left_out = self.comparison.left_out(call, capture) or self._partial_results(call, capture, folder, run, rule)
        capture = capture.updated(
            {one.name: _uncompared(one, folder) for one in capture.memory if one.name in left_out}
        )
        return capture.updated(self.comparison.tolerances(call, capture, folder)), folder, proved.time_ns

    def _partial_results(self, call: Call, capture: Capture, folder: Path, run: TracedRun, rule: CallRule) -> set[str]:
        """What the call makes anew for itself alone, if the program reads another output or a knob sets its size."""
        if len(call.launches) == 1:
            return set()
        calls = [one for one in run.calls(rule).values() if one.process == call.process]
        elsewhere = read_elsewhere(run.events[call.process], calls)
        held = {one.start: memory_at(capture, one.start) for one in call.allocations}
        written = {start: memory for start, memory in held.items() if memory and memory.kind != "input"}
        others = filter(None, (probe.calls(rule).get(call.place) for probe in self.probes))
        pairs = (pair for other in others for pair in zip(call.allocations, other.allocations, strict=False))
        resized = {own.start for own, other in pairs if own.size != other.size}
        partial = passed_along(call, calls, elsewhere) & written.keys()
        partial &= resized if elsewhere.isdisjoint(written) else partial
        found = {written[at].name for at in partial if _is_made_anew(written[at], folder, at in resized)}
        return found if any(one.kind != "input" and one.name not in found for one in capture.memory) else set()


def _is_made_anew(memory: Memory, folder: Path, may_start_from_zeros: bool) -> bool:
    """Otherwise it is state that the next call reads. The proof has inverted each byte that is written unread."""
    if memory.kind == "output":
        return True
    before, after = contents(folder / memory.before), contents(folder / memory.after)
    return bool(np.isin(before ^ after, (0, 0xFF)).all()) or (may_start_from_zeros and not before.any())


def _is_like(call: Call | None, other: Call) -> bool:
    return call is not None and call.shape == other.shape


def _refuse_graphs(run: TracedRun, rule: CallRule) -> None:
    """A shape that the program cannot be paused at would go unchecked."""
    own = [launch for _, launch in run.launches if function_of(launch.symbol) in rule.functions]
    if {launch_shape(one) for one in own} - {launch_shape(one) for one in own if not one.in_graph}:
        raise Unreplayable(f"at some shapes {ONLY_IN_GRAPHS}")


def _uncompared(memory: Memory, folder: Path) -> dict[str, Any]:
    """It starts spoiled, or a variant could leave the original's partial results there for its later launches."""
    if memory.kind == "output":
        np.invert(contents(folder / memory.after)).tofile(folder / memory.before)
    return {"kind": "inout", "compared": False}


class _Taker:
    """Records the samples as the program comes to them."""

    def __init__(self, samples: Sequence[Sample], inputs: FirstInputs, folder: Path, listener: Listener) -> None:
        self._inputs, self._folder, self._listener = inputs, folder, listener
        calls = [sample.call for sample in samples]
        self._starts = {(one.process, names.full_name(one.launches[0].symbol), one.occurrence): one for one in calls}
        self._needed = {names.full_name(launch.symbol) for call in calls for launch in call.launches}
        self._seen = Counter[tuple[int, str]]()
        self._open = dict[int, tuple[Call, Recorder, list[object]]]()  # By process, with the launches that it has.
        self._repeats = {sample.call: sample.repeats for sample in samples}
        self.recordings = dict[Place, Recording]()
        self.unchanged = set[Place]()  # Late calls that are not recorded, since they would show nothing new.

    def at_launch(self, launch: PausedLaunch, process: int, build: Build) -> None:
        name = names.full_name(launch.symbol)
        self._inputs.see(launch, process)
        if name in self._needed and not launch.is_for_a_graph:
            self._seen[process, name] += 1
            call = self._starts.get((process, name, self._seen[process, name]))
            if call and self._finds_all_as_it_was_left(call, launch):
                self.unchanged.add(call.place)
            elif call:
                folder = self._folder / "-".join(map(str, call.place))
                self._open[process] = call, Recorder(launch, folder), []
            if process in self._open:
                self._add(launch, process, build)
        launch.resume("skip" if name in self._needed else "ignore")

    def _finds_all_as_it_was_left(self, call: Call, launch: PausedLaunch) -> bool:
        """By the earlier sample that it repeats, as in a benchmark's loop."""
        first = self._repeats[call]
        if first is None or first.launches != call.launches or first.place not in self.recordings:
            return False
        return holds_its_outputs(self.recordings[first.place], launch)

    def _add(self, launch: PausedLaunch, process: int, build: Build) -> None:
        call, recorder, taken = self._open[process]
        taken.append(launch_shape(launch.describe()))
        if tuple(taken) != call.shape[: len(taken)]:
            raise Unreplayable(_OTHER_ORDER)
        recorder.add(launch)
        if len(taken) == len(call.launches):
            del self._open[process]
            self.recordings[call.place] = recorder.finish(call.occurrence, build, self._listener.note)
