"""A user's program with knobs: building any variant of it, and running that."""

import contextlib
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from tuner.compile.output import MOST_LOG_LINES, excerpt
from tuner.device.replies import Failure
from tuner.doors.program.build_farm import BuildFailed, BuildFarm
from tuner.doors.program.knob_options import with_values
from tuner.doors.program.paused_launch import PausedLaunch, listening, paused_launches
from tuner.doors.program.private_copy import STOPPED
from tuner.doors.program.recording import Build
from tuner.doors.program.running import Command, WatchedProgram, watching
from tuner.doors.program.tuning.calls import Call, CallRule, Place, calls_in
from tuner.doors.program.tuning.processes import command_lines, numbered_logs
from tuner.doors.program.tuning.trace import events_of
from tuner.doors.program.tuning.traced_run import TracedRun, words_in
from tuner.doors.program.tuning.turns import GpuTurns
from tuner.errors import TunerError
from tuner.model.program_source import ProgramSource
from tuner.model.space import Variant
from tuner.model.status import Status

_POLL_S = 0.002
_LAST_BYTES = 2**14  # Of what a program that failed has printed.

# Gets each launch while the program waits, and resumes it. The number is that of the launch's process.
AtLaunch = Callable[[PausedLaunch, int, Build], None]


class ProgramFailed(Failure):
    """Its reason is stored, and so has nothing that the program printed."""

    printed = ""


@dataclass(frozen=True)
class PlainRun:
    """With no watcher in it."""

    seconds: float
    words: frozenset[str]


class Program:
    """Its methods may be called from many threads. They raise Failure for a variant that does not build or run."""

    def __init__(self, farm: BuildFarm, source: ProgramSource, build: str, run: Command, folder: Path) -> None:
        """`folder` is private, and gets what the runs leave."""
        self.farm, self.source, self.folder = farm, source, folder
        self.build, self.run = build, run
        self.turns = GpuTurns()
        self.limit_s = run.timeout_s
        self.original: Variant | None = None  # Its runs are not held to `limit_s`.
        self.usual_lines = list[bytes]()  # The command lines of the first run's processes.
        self._running = set[WatchedProgram]()
        self._stopped = threading.Event()

    @contextlib.contextmanager
    def stopping_at_an_error(self) -> Iterator[None]:
        """So that Ctrl-C need not wait for other threads' builds and runs."""
        try:
            yield
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        """Ends all builds and runs, for good."""
        self._stopped.set()
        self.turns.most_programs = sys.maxsize
        self.farm.stop()
        for program in list(self._running):
            program.kill()

    def traced(
        self, variant: Variant, exact: bool = False, at_launch: AtLaunch | None = None, alone: bool = False
    ) -> TracedRun:
        """A whole run. An `exact` build takes no short cut."""
        turn = self.turns.timing() if alone else self.turns.program()
        with self._built(variant, exact) as (command, build), turn, contextlib.ExitStack() as stack:
            folder = _output_of(command).parent
            server = stack.enter_context(listening(folder)) if at_launch else None
            start = time.monotonic()
            program = stack.enter_context(self._watching(command, "whole"))
            if server and at_launch:
                numbers = dict[Path, int]()
                for launch in stack.enter_context(contextlib.closing(paused_launches(server, program))):
                    if launch.log not in numbers:
                        numbers = {log: number for number, log in self._logs(folder, build).items()}
                    with program.clock_stopped():
                        at_launch(launch, numbers[launch.log], build)
            self._wait(program)
            seconds = time.monotonic() - start
            self.usual_lines = self.usual_lines or list(command_lines(folder, build.root).values())
            return TracedRun(folder, self._logs(folder, build), seconds, words_in(_output_of(command), build.root))

    def _logs(self, folder: Path, build: Build) -> dict[int, Path]:
        return numbered_logs(folder, build.root, self.usual_lines)

    def traced_until(self, variant: Variant, rule: CallRule, place: Place) -> tuple[TracedRun, Call | None]:
        """It is stopped as soon as it has made the call at that place."""
        process, _ = place
        with (
            self._built(variant, False) as (command, build),
            self.turns.program(),
            self._watching(command, "launches") as program,
        ):

            def is_running() -> bool:
                program.check_time()
                return program.status is None

            while process not in self._logs(program.folder, build) and is_running():
                time.sleep(10 * _POLL_S)
            logs = self._logs(program.folder, build)
            events = events_of(logs[process], is_running) if process in logs else ()
            call = next((one for one in calls_in(events, rule, process) if one.place == place), None)
            if call is None:
                program.check_outcome()
            program.kill()
            return TracedRun(program.folder, logs, 0, frozenset()), call

    def plain(self, variant: Variant) -> PlainRun:
        """With the GPU to itself."""
        with self._built(variant, True) as (command, build), self.turns.timing():
            start = time.monotonic()
            unwatched = contextlib.closing(WatchedProgram(command, _output_of(command).parent, {}))
            with unwatched as program, self._minding(program):
                self._wait(program)
                return PlainRun(time.monotonic() - start, words_in(_output_of(command), build.root))

    @contextlib.contextmanager
    def _built(self, variant: Variant, exact: bool) -> Iterator[tuple[Command, Build]]:
        values = variant.values
        with contextlib.ExitStack() as stack:
            try:
                copy = stack.enter_context(
                    self.farm.built(self.source.edited(values), with_values(self.build, values), exact=exact)
                )
            except BuildFailed as error:
                status = Status.UNFIT if error.is_static_assert else Status.COMPILE_ERROR
                raise Failure(Status.TIMEOUT if error.timed_out else status, str(error)) from error
            command = replace(
                self.run,
                text=copy.command(with_values(self.run.text, values)),
                timeout_s=self.run.timeout_s if variant == self.original else self.limit_s,
                folder=copy.root,
                environment={**copy.environment, **self.run.environment},
                output=Path(tempfile.mkdtemp(dir=self.folder), "printed"),
            )
            yield command, Build(copy.root, copy.kept)

    @contextlib.contextmanager
    def _watching(self, command: Command, trace: Literal["launches", "whole"]) -> Iterator[WatchedProgram]:
        """A whole trace also has what the program copies to the host."""
        command = replace(command, environment={**command.environment, "TUNER_WATCH_TRACE": trace})
        with watching(command, "capture", _output_of(command).parent) as program, self._minding(program):
            yield program

    @contextlib.contextmanager
    def _minding(self, program: WatchedProgram) -> Iterator[None]:
        """Turns the program's own failure into its variant's."""
        self._running.add(program)
        try:
            if self._stopped.is_set():
                raise TunerError(STOPPED)
            yield
        except TunerError as error:
            if self._stopped.is_set() or not (program.status or program.is_overdue):
                raise
            raise self._failure(program) from error
        finally:
            self._running.discard(program)
        if self._stopped.is_set():
            raise TunerError(STOPPED)

    def _failure(self, program: WatchedProgram) -> ProgramFailed:
        if program.status:
            failure = ProgramFailed(Status.CRASH, f"the program {program.how_it_failed}")
        else:
            failure = ProgramFailed(Status.TIMEOUT, f"the program did not end within {program.command.timeout_s:.0f} s")
        with _output_of(program.command).open("rb") as file:
            file.seek(max(file.seek(0, 2) - _LAST_BYTES, 0))
            lines = file.read().decode(errors="replace").splitlines()[-MOST_LOG_LINES:]
        failure.printed = "\n".join([excerpt(lines), *program.cautions]).strip()
        return failure

    def _wait(self, program: WatchedProgram) -> None:
        while program.status is None:
            program.check_time()
            time.sleep(_POLL_S)
        program.check_outcome()


@contextlib.contextmanager
def original_failed(program: Program) -> Iterator[None]:
    """Around the original's builds and runs, whose failure ends the job."""
    try:
        yield
    except ProgramFailed as failure:
        what = failure.reason.removeprefix("the program ")
        limit = " --timeout sets the limit." if failure.status is Status.TIMEOUT else ""
        raise TunerError(f"{program.run} {what}, in a copy of the tree.{limit}\n{failure.printed}".strip()) from failure
    except Failure as failure:
        raise TunerError(failure.reason) from failure


def _output_of(command: Command) -> Path:
    assert command.output is not None
    return command.output
