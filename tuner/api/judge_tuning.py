"""Giving each side of a program its best knobs, before the two are judged."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tuner.api.tune_program import ProgramOptions, planned_job
from tuner.device.group import GpuAddress
from tuner.doors.program.judging.side_tree import SideTree
from tuner.doors.program.kernel_reach import function_in
from tuner.doors.program.knob_options import locate_knobs, parse_knobs
from tuner.doors.program.settings import ProgramSettings
from tuner.doors.program.tuning.job import tuned_in_its_program
from tuner.errors import BadInput, TunerError, shorten
from tuner.measure.listener import Listener
from tuner.model.expr import Expr
from tuner.search.request import Measuring, SearchOptions
from tuner.workspace import Workspace


class SideTuner:
    """It stores nothing, since results of the old side would pass for those of the working tree."""

    def __init__(
        self, settings: ProgramSettings, search: SearchOptions, device: int, workspace: Workspace, listener: Listener
    ) -> None:
        self._settings, self._device, self._workspace, self._listener = settings, device, workspace, listener
        measuring = Measuring(energy=False, profile=False)
        self._options = ProgramOptions(search, measuring, {}, device, None, apply=False)

    def __call__(self, new: SideTree, old: SideTree, folder: Path) -> tuple[SideTree, SideTree]:
        """`folder` gets the edited files, and must last as long as the trees."""
        if self._settings.knobs:  # A mistake in them is the user's, and no side's.
            planned_job(self._settings, new.sources(), self._options, self._listener)
        return self._tuned("new", new, folder / "new"), self._tuned("old", old, folder / "old")

    def _tuned(self, which: str, tree: SideTree, folder: Path) -> SideTree:
        """If the search fails, the tree as it stands, whose checks then say what is wrong."""
        self._listener.step(f"Tuning the {which} side")
        files = tree.sources()
        settings = self._with_its_own_knobs(tree.moved(self._settings), files)
        if lacking := len(self._settings.knobs) - len(settings.knobs):
            tree = tree.warning(f"The {which} side lacks {lacking} of the knobs.")
            if not settings.knobs:
                return tree
        try:
            job = planned_job(settings, files, self._options, self._listener)
            tree = replace(tree, knobs=job.space.complete({}))
            job = replace(job, revise=tree.revised, leave_out=self._workspace.outputs)
            gpus = [GpuAddress(self._device)]
            with tuned_in_its_program(job, Workspace.at(folder), gpus, None, self._listener) as (winner, _):
                knobs = winner.variant
        except TunerError as error:
            return tree.warning(f"The {which} side keeps its knobs, since it was not tuned: {shorten(str(error), 300)}")
        return tree.with_knobs(knobs, job.source.edited(knobs.values), folder / "edited")

    def _with_its_own_knobs(self, settings: ProgramSettings, files: Mapping[str, str]) -> ProgramSettings:
        """The edit may have added a knob."""
        if not settings.knobs:
            return settings
        function = function_in(files, settings.kernel)
        own, lacking = list[str](), set[str]()
        for option in parse_knobs(settings.knobs):
            try:
                locate_knobs([option], files, [settings.build_command, settings.run], function, settings.root)
                own.append(str(option))
            except BadInput:
                lacking.add(option.name)
        rules = [rule for rule in settings.rules if lacking.isdisjoint(Expr(rule).names)]
        return replace(settings, knobs=own, rules=rules)
