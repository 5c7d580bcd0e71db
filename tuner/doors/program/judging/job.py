"""One verdict on a program: building and running the working tree, and holding its calls against the old side's."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from tuner.device.group import GpuAddress
from tuner.device.replies import Failure
from tuner.doors.program.build_farm import BuildFailed, BuildFarm
from tuner.doors.program.capture_folder import is_capture
from tuner.doors.program.description import explaining_unreplayable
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
from tuner.doors.program.judging.side_tree import SideTree, old_tree
from tuner.doors.program.running import Command, on_the_gpu
from tuner.doors.program.settings import ProgramSettings
from tuner.doors.program.source_tree import source_files
from tuner.doors.program.tuning.comparison import Comparison
from tuner.doors.program.tuning.inputs import FirstInputs
from tuner.doors.program.tuning.program import AtLaunch, Program, ProgramFailed
from tuner.doors.program.tuning.reference import RecordedCall, Reference
from tuner.doors.program.tuning.traced_run import TracedRun
from tuner.measure.listener import Listener
from tuner.measure.workers import open_workers
from tuner.model.program_source import ProgramSource
from tuner.model.status import Status
from tuner.search.judging import Bout, Judged, verdict_of, verdict_on
from tuner.workspace import Workspace

# From the new side and the old to the same with their best knobs. It may write to the folder.
Tune = Callable[[SideTree, SideTree, Path], tuple[SideTree, SideTree]]


def judge_program(
    settings: ProgramSettings,
    against: str,
    workspace: Workspace,
    device: int,
    profile: bool,
    fresh: bool,
    listener: Listener,
    tune: Tune | None = None,
) -> Judged:
    comparison = Comparison(False, settings.tolerance, tuple(settings.compare), source_files(settings.root))
    with ExitStack() as stack, explaining_unreplayable(settings.kernel):
        job = _Job(settings, comparison, workspace, device, listener, stack)
        new = SideTree(settings.root.resolve(), "")
        if is_capture(against):
            return job.verdict(new, captured_call(Path(against), settings.kernel, comparison), against, profile, fresh)
        old = stack.enter_context(old_tree(settings.root, against))
        if tune:
            new, old = tune(new, old, job.temporary_folder())
        job.warnings += [*old.warnings, *new.warnings]
        judged = job.verdict(new, old, old.label, profile, fresh)
        return replace(judged, before_variant=str(old.knobs), after_variant=str(new.knobs))


@dataclass
class _Job:
    """Its private methods raise Failure if the new side is wrong. What they make lasts as long as `stack`."""

    settings: ProgramSettings
    comparison: Comparison
    workspace: Workspace
    device: int
    listener: Listener
    stack: ExitStack
    warnings: list[str] = field(default_factory=list)

    def verdict(self, tree: SideTree, old: RecordedCall | SideTree, against: str, profile: bool, fresh: bool) -> Judged:
        kernel = self.settings.kernel
        workers = self.stack.enter_context(open_workers([GpuAddress(self.device)], None, self.listener.note))
        workers.start()  # While the new side is built.
        try:
            new, root = self._built_new_side(tree)
            gpu = workers.gpus.lock()
            if gpu.exclusive:  # Otherwise the idle worker stays, since a new one takes a second to start.
                workers.gpus.lead.close()
            bouts = Bouts(workers, gpu, self.workspace, root, profile, self.listener)
            if isinstance(old, SideTree):
                held = self._against_a_tree(new, old, bouts, fresh)
            else:
                held = self._against_a_capture(new, old, bouts)
        except Failure as failure:
            return verdict_on(failure, kernel, against, self.warnings)
        return verdict_of(held, kernel, against, gpu.name, self.warnings)

    def temporary_folder(self) -> Path:
        return Path(self.stack.enter_context(tempfile.TemporaryDirectory(prefix="tuner-", ignore_cleanup_errors=True)))

    def _built_new_side(self, tree: SideTree) -> tuple[Program, Path]:
        """With the root of its copy."""
        self.listener.step("Building the new side")
        folder = self.temporary_folder()
        program = self._program(tree, self._farm(tree), folder)
        try:
            with program.farm.built({}, program.build, exact=True) as copy:
                return program, copy.root
        except BuildFailed as error:
            raise Failure(Status.COMPILE_ERROR, str(error)) from error

    def _against_a_capture(self, new: Program, recorded: RecordedCall, bouts: Bouts) -> list[Bout]:
        run = self._run(new, None)
        return bouts.hold(run, [(recorded, same_launch(run, recorded))], recorded)

    def _against_a_tree(self, new: Program, tree: SideTree, bouts: Bouts, fresh: bool) -> list[Bout]:
        settings = tree.moved(self.settings)
        farm = self._farm(tree)
        asked = [settings.kernel, settings.run, settings.tolerance, list(settings.compare)]
        kept = self.stack.enter_context(
            kept_for([str(tree.root), farm.digest, asked, bouts.gpu.uuid, bouts.gpu.driver])
        )
        if fresh:
            kept.clear()
        old = OldProgram(
            self._program(tree, farm, kept.folder), kept, settings.kernel, self.comparison, self.device, self.listener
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

    def _farm(self, tree: SideTree) -> BuildFarm:
        own = tree.moved(self.settings)
        farm = BuildFarm(tree.root, own.build_command, 1, own.timeout_s, self.workspace.outputs, revise=tree.revised)
        return self.stack.enter_context(farm)

    def _program(self, tree: SideTree, farm: BuildFarm, folder: Path) -> Program:
        own = tree.moved(self.settings)
        run = Command(own.run, own.timeout_s, environment=on_the_gpu(self.device))
        program = Program(farm, ProgramSource({}, ()), own.build_command, run, folder)
        program.turns.most_programs = 1
        return program

    def _run(self, new: Program, at_launch: AtLaunch | None) -> TracedRun:
        self.listener.step("Running the new side")
        try:
            return new.traced(AS_IT_STANDS, True, at_launch)
        except ProgramFailed as failure:
            raise Failure(failure.status, f"{failure.reason}.\n{failure.printed}".strip()) from failure
