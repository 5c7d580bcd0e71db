"""Tuning one kernel's problems as one job, on one model of GPU."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace

from tuner.api.exports.contents import Contents
from tuner.api.outcome import Task, Tuned, TunedSelection, conclude, write_header
from tuner.api.writing import common_tags, writer_for
from tuner.device.group import GpuAddress
from tuner.export.header import render_header
from tuner.measure.listener import Listener
from tuner.measure.testbed import Testbed, open_testbed
from tuner.model.command_line import command_line, problem_option
from tuner.model.kernel import Kernel
from tuner.model.problem import Problem
from tuner.model.space import Variant
from tuner.model.tunable import Tunable
from tuner.outputs.formats import HEADER, REPORTS
from tuner.outputs.writer import Output, Writer
from tuner.report.html import load_renderers, render_html
from tuner.report.selection import selection_article
from tuner.search.request import Request
from tuner.search.run import TuningRun, Winner
from tuner.search.warm_start import after_neighbours
from tuner.select.by_size import SizeSelection, TunedProblem
from tuner.select.checked import STORED_ONLY, CheckedResults
from tuner.select.known import KnownResults
from tuner.select.objective import TIME
from tuner.select.query import VariantSet
from tuner.store.database import Database
from tuner.store.findings import Findings
from tuner.verify.cross_timing import contenders, time_together, untimed
from tuner.workspace import Workspace


@dataclass
class Series:
    """The tasks, and what has come of them. The same serves a replay, which only `keep`s results."""

    tasks: list[Task]
    command: str  # Which repeats the whole job.
    max_variants: int | None
    workspace: Workspace
    listener: Listener
    suffix: str = ""  # Tells apart the files of several GPU models.
    _done: dict[int, tuple[Winner, Tuned]] = field(default_factory=dict, init=False)  # By the task's place.
    _requests: dict[int, Request] = field(default_factory=dict, init=False)
    _measured: Counter[int] = field(default_factory=Counter, init=False)
    _across: list[tuple[Problem, list[Variant]]] = field(default_factory=list, init=False)

    @property
    def kernel(self) -> Tunable:
        return self.tasks[0].request.kernel

    @property
    def is_done(self) -> bool:
        return len(self._done) == len(self.tasks) and not self._across

    @property
    def tuned(self) -> list[Tuned]:
        return [self._done[place][1] for place in sorted(self._done)]

    def keep(self, place: int, winner: Winner, command: str, writer: Writer | None = None) -> None:
        """`writer` is the one that has written the header already, if one has."""
        self._done[place] = winner, conclude(self._named(place), winner, writer or self._writer(), command)

    def advance(self, gpus: Sequence[GpuAddress], jobs: int | None) -> None:
        """Tunes the next problem, or after the last, times the others' winners at one."""
        if waiting := [place for place in range(len(self.tasks)) if place not in self._done]:
            self._tune(min(waiting, key=self._distance), gpus, jobs)
            self._across = self._still_to_time() if len(waiting) == 1 and self._selects else []
            return
        task, kernel, (problem, variants) = self.tasks[0], self.kernel, self._across.pop()
        options = problem_option(kernel, problem) | {"warm-cache": task.request.warm_cache}
        with self._testbed(task, problem.values, gpus, jobs) as testbed:
            time_together(testbed, variants, command_line("bench", kernel, list(map(str, variants)), options))

    def drop_barred(self) -> None:
        """A winner that has since proved wrong elsewhere loses its header, and its own problem gets new finals."""
        with Database(self.workspace.database) as database:
            findings = Findings(self.kernel, database)
            for place, (winner, tuned) in list(self._done.items()):
                shipped = map(self.kernel.space.parse, tuned.shipped)
                if any(fault.run.id > winner.trial.run for variant in shipped for fault in findings.faults(variant)):
                    header = next(path for path in tuned.files if path.suffix == ".cuh")
                    if not self._writer().remove(header, HEADER):
                        self.listener.note(f"Warning: {header} holds a wrong variant. It was edited, so it stays.")
                    del self._done[place]

    def conclude(self) -> list[TunedSelection]:
        """Writes the header that has the best at every size, and its report. With one problem there is none."""
        if not self._selects:
            return []
        with self._problems() as (known_results, tuned):
            proven = [one for one in tuned if one.winner in one.results.passed]
            proven = [one for one in proven if one.results.target == proven[0].results.target]  # A replay may mix GPUs.
            if len(proven) < 2:
                return []
            selected = SizeSelection.among(
                proven, self.max_variants, lambda v: self._admits(v) and known_results.has_passed(v)
            )
            if len(selected.tuned) < 2:
                return []
            kernel, results = selected.kernel, proven[0].results
            contents = Contents.of(kernel, known_results, [VariantSet.of(selected, results.target)], results.problem)
            header = render_header(kernel, contents.choices, self.command, dispatches=contents.dispatches)
            page = render_html([selection_article(selected)])
            tags = common_tags(kernel, [choice.variant for choice in contents.choices])
            outputs = (
                Output(self.workspace.report(f"{kernel.name}{self.suffix}-selection", "html"), page, REPORTS["html"]),
                Output(self.workspace.header(kernel.identifier + self.suffix), header, HEADER, tags),
            )
            writer = self._writer()
            files = tuple(map(writer.write_or_divert, outputs))
            warnings = (*contents.notes, *writer.notes)
            return [TunedSelection(kernel.name, results.setup.gpu, selected.table, files, warnings)]

    def _writer(self) -> Writer:
        return writer_for(self.workspace, [self.kernel])

    @property
    def _selects(self) -> bool:
        by_time = all(winner.objective is TIME for winner, _ in self._done.values())
        return len(self.tasks) > 1 and isinstance(self.kernel, Kernel) and by_time

    def _problem(self, place: int) -> Problem:
        return self.kernel.problem(self.tasks[place].given)

    def _distance(self, place: int) -> float:
        """From the nearest that is tuned. The first, which gets the most effort, is the nearest to the default."""
        known = list(map(self._problem, self._done)) or [self.kernel.problem()]
        return min(map(self._problem(place).distance, known))

    def _named(self, place: int) -> Task:
        return replace(self.tasks[place], suffix=self.tasks[place].suffix + self.suffix)

    def _tune(self, place: int, gpus: Sequence[GpuAddress], jobs: int | None) -> None:
        task, request = self.tasks[place], self._requests.get(place) or self._first_request(place)
        self._requests[place] = replace(request, fresh=False)  # For new finals.
        with self._testbed(task, task.given, gpus, jobs) as testbed:
            command = task.command(testbed.problem)
            writer = self._writer()

            def hand_over(winner: Winner) -> None:
                header = write_header(self._named(place), winner, writer, command)
                if request.profile and not request.brief:
                    self.listener.note(f"The header is ready while the profiles are taken: {header}")

            winner = TuningRun.start(testbed, request, command, load_renderers).finish(decided=hand_over)
            self._measured[place] += winner.measured
            self.listener.step("Writing the report")
            self.keep(place, replace(winner, measured=self._measured[place]), command, writer)

    def _first_request(self, place: int) -> Request:
        if not self._done:
            return self.tasks[place].request
        with self._problems() as (_, tuned):
            nearest = sorted((one.results for one in tuned), key=lambda r: self._problem(place).distance(r.problem))
            return after_neighbours(self.tasks[place].request, nearest)

    def _still_to_time(self) -> list[tuple[Problem, list[Variant]]]:
        with self._problems() as (_, tuned):
            variants, fresh = contenders(tuned, self._admits, self.max_variants), self.tasks[0].request.fresh
            return [(one.problem, [one.winner, *rest]) for one in tuned if (rest := untimed(one, variants, fresh))]

    def _admits(self, variant: Variant) -> bool:
        return any(variant in task.request.space for task in self.tasks)

    def _testbed(
        self, task: Task, given: dict[str, int], gpus: Sequence[GpuAddress], jobs: int | None
    ) -> AbstractContextManager[Testbed]:
        assert isinstance(self.kernel, Kernel)
        settings = self.workspace, gpus, jobs, task.request.seed, self.listener, task.request.warm_cache
        return open_testbed(self.kernel.workload(), given, *settings)

    @contextmanager
    def _problems(self) -> Iterator[tuple[KnownResults, list[TunedProblem]]]:
        """Those that are done, as they are stored now."""
        with CheckedResults(
            self.kernel, self.workspace, self.tasks[0].request.warm_cache, STORED_ONLY
        ) as known_results:
            stored = {(results.recorded, results.id): results for results in known_results.results}
            winners = {(one.results.recorded, one.results.id): one for one, _ in self._done.values()}
            found = [(stored[key], winner) for key, winner in winners.items()]
            yield (
                known_results,
                [TunedProblem(own, winner.variant, winner.trial, own.target.arch) for own, winner in found],
            )
