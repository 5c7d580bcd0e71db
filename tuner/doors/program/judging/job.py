"""One verdict on a program: building and running the working tree, and holding its calls against the old side's."""

import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from tuner.device.group import GpuAddress
from tuner.device.replies import Failure
from tuner.doors.program.build_farm import BuildFailed, BuildFarm
from tuner.doors.program.capture_folder import is_capture
from tuner.doors.program.description import Unreplayable
from tuner.doors.program.judging.bouts import Bouts
from tuner.doors.program.judging.kept import kept_for
from tuner.doors.program.judging.old_capture import captured_call, same_launch
from tuner.doors.program.judging.old_program import (
    AS_IT_STANDS,
    OldProgram,
    OldRuns,
    compare_runs,
    may_have_other_data,
    require_same_inputs,
)
from tuner.doors.program.judging.old_tree import OldTree, old_tree
from tuner.doors.program.running import USUAL_TIMEOUT_S, Command, on_the_gpu
from tuner.doors.program.settings import ProgramSettings
from tuner.doors.program.source_tree import source_files
from tuner.doors.program.tuning.comparison import Comparison
from tuner.doors.program.tuning.inputs import FirstInputs
from tuner.doors.program.tuning.program import AtLaunch, Program, ProgramFailed
from tuner.doors.program.tuning.reference import RecordedCall, Reference
from tuner.doors.program.tuning.traced_run import TracedRun
from tuner.errors import TunerError, shorten
from tuner.measure.listener import Listener
from tuner.measure.workers import open_workers
from tuner.model.program_source import ProgramSource
from tuner.model.status import Status
from tuner.search.judging import Bout, Judged, verdict_of, verdict_on
from tuner.workspace import Workspace

_NO_BUILD = "true"


def judge_program(
    settings: ProgramSettings,
    against: str,
    workspace: Workspace,
    device: int,
    profile: bool,
    fresh: bool,
    listener: Listener,
) -> Judged:
    comparison = Comparison(False, settings.tolerance, tuple(settings.compare), source_files(settings.root))
    with ExitStack() as stack:
        job = _Job(settings, comparison, workspace, device, listener, stack)
        old: RecordedCall | OldTree
        if is_capture(against):
            old = captured_call(Path(against), settings.kernel, comparison)
        else:
            old = stack.enter_context(old_tree(settings.root, against))
            against = old.label
            job.warnings += old.warnings
        workers = stack.enter_context(open_workers([GpuAddress(device)], None, listener.note))
        workers.start()  # While the new side is built.
        try:
            new, root = job.built_new_side()
            gpu = workers.gpus.lock()
            workers.gpus.lead.close()  # The program may need all of the GPU.
            bouts = Bouts(workers, gpu, workspace, root, profile, listener)
            if isinstance(old, OldTree):
                held = job.against_a_tree(new, old, bouts, fresh)
            else:
                held = job.against_a_capture(new, old, bouts)
        except Failure as failure:
            return verdict_on(failure, settings.kernel, against, job.warnings)
        except Unreplayable as error:
            raise TunerError(f"{shorten(settings.kernel, 200)} cannot be replayed, since {error}.") from error
        return verdict_of(held, settings.kernel, against, gpu.name, job.warnings)


@dataclass
class _Job:
    """Its methods raise Failure if the new side is wrong. What they make lasts as long as `stack`."""

    settings: ProgramSettings
    comparison: Comparison
    workspace: Workspace
    device: int
    listener: Listener
    stack: ExitStack
    warnings: list[str] = field(default_factory=list)

    def built_new_side(self) -> tuple[Program, Path]:
        """With the root of its copy."""
        self.listener.step("Building the new side")
        folder = self.stack.enter_context(tempfile.TemporaryDirectory(prefix="tuner-", ignore_cleanup_errors=True))
        program = self._program(self._farm(OldTree(self.settings.root, "")), Path(folder))
        try:
            with program.farm.built({}, program.build, exact=True) as copy:
                return program, copy.root
        except BuildFailed as error:
            raise Failure(Status.COMPILE_ERROR, str(error)) from error

    def against_a_capture(self, new: Program, recorded: RecordedCall, bouts: Bouts) -> list[Bout]:
        run = self._run(new, None)
        return bouts.hold(run, [(recorded, same_launch(run, recorded))], recorded)

    def against_a_tree(self, new: Program, tree: OldTree, bouts: Bouts, fresh: bool) -> list[Bout]:
        settings = self.settings
        farm = self._farm(tree)
        asked = [settings.kernel, settings.run, settings.tolerance, list(settings.compare)]
        kept = self.stack.enter_context(
            kept_for([str(tree.root), farm.digest, asked, bouts.gpu.uuid, bouts.gpu.driver])
        )
        if fresh:
            kept.clear()
        old = OldProgram(
            self._program(farm, kept.folder), kept, settings.kernel, self.comparison, self.device, self.listener
        )
        runs = old.runs()
        new.usual_lines = runs.command_lines
        inputs = FirstInputs(runs.inputs.rule, runs.inputs.process)
        run = self._run(new, inputs.at_launch)
        reference = old.reference(runs, run)
        try:
            return self._hold(run, inputs, runs, reference, bouts)
        except Failure as failure:
            if not (kept.was_reused and may_have_other_data(failure, run, reference)):
                raise
        self.listener.note("The program's data may have changed since the old side was recorded, so that runs again.")
        bouts.workers.gpus.lead.close()
        kept.clear()
        runs = old.runs()
        return self._hold(run, inputs, runs, old.reference(runs, run), bouts)

    def _hold(
        self, run: TracedRun, inputs: FirstInputs, runs: OldRuns, reference: Reference, bouts: Bouts
    ) -> list[Bout]:
        require_same_inputs(inputs, runs, reference)
        calls = run.calls(reference.rule)
        held = bouts.hold(run, [(one, calls.get(one.call.place)) for one in reference.recorded], reference.timed)
        self.warnings += compare_runs(run, reference, self.comparison)
        return held

    def _farm(self, tree: OldTree) -> BuildFarm:
        leave_out = [path.absolute() for path in (*self.workspace.folders, self.workspace.database)]
        build = self._moved(self._build, tree.root)
        return self.stack.enter_context(BuildFarm(tree.root, build, 1, self._timeout_s, leave_out, revise=tree.revise))

    def _program(self, farm: BuildFarm, folder: Path) -> Program:
        root = farm.snapshot.tree.root
        build = self._moved(self._build, root)
        run = Command(self._moved(self.settings.run, root), self._timeout_s, environment=on_the_gpu(self.device))
        program = Program(farm, ProgramSource({}, ()), build, run, folder)
        program.turns.most_programs = 1
        return program

    def _moved(self, command: str, root: Path) -> str:
        """Its paths into the working tree lead into `root` instead."""
        return command.replace(str(self.settings.root.resolve()), str(root.resolve()))

    @property
    def _build(self) -> str:
        return _NO_BUILD if self.settings.build is None else self.settings.build

    @property
    def _timeout_s(self) -> float:
        return USUAL_TIMEOUT_S if self.settings.timeout is None else self.settings.timeout

    def _run(self, new: Program, at_launch: AtLaunch | None) -> TracedRun:
        self.listener.step("Running the new side")
        try:
            return new.traced(AS_IT_STANDS, True, at_launch)
        except ProgramFailed as failure:
            raise Failure(failure.status, f"{failure.reason}.\n{failure.printed}".strip()) from failure
