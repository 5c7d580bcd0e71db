"""Tuning one kernel's problems as one job, on one model of GPU."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace

from tuner.device.group import GpuAddress
from tuner.measure.listener import Listener
from tuner.measure.testbed import Testbed, open_testbed
from tuner.measure.workers import Workers, open_workers
from tuner.model.command_line import command_line, problem_option
from tuner.model.kernel import Kernel
from tuner.model.problem import Problem
from tuner.model.space import Space, Variant
from tuner.model.tunable import Tunable
from tuner.search.crossovers import problem_for, time_unstored
from tuner.search.replay import replay
from tuner.search.request import Request
from tuner.search.run import TuningRun, Winner
from tuner.search.warm_start import after_neighbours
from tuner.select.by_size import SizeSelection, TunedProblem, contenders, untimed
from tuner.select.checked import STORED_ONLY, CheckedResults
from tuner.select.known import KnownResults
from tuner.select.objective import TIME
from tuner.select.selection import Question
from tuner.store.database import Database
from tuner.store.findings import Findings
from tuner.store.records import Crossover
from tuner.verify.rechecks import time_together
from tuner.workspace import Workspace


@dataclass(frozen=True, eq=False)
class Task:
    """A request, with its problem and what its outputs are named by."""

    request: Request
    given: dict[str, int]  # The dimensions that the user set.
    options: dict[str, object]  # As the command line spells them.
    suffix: str = ""  # Tells apart the files of one kernel's several problems.

    @property
    def problem(self) -> Problem:
        return self.request.kernel.problem(self.given)

    def command(self, problem: Problem) -> str:
        """`problem` is the one that was run, which may have had to shrink to fit the GPU."""
        kernel = self.request.kernel
        return command_line("tune", kernel, options=problem_option(kernel, problem) | self.options)


def tasks_at(
    problems: Sequence[dict[str, int]],
    request: Request,
    options: dict[str, object],
    space_at: Callable[[Problem], Space],
) -> list[Task]:
    kernel = request.kernel
    workload = kernel.workload() if isinstance(kernel, Kernel) else None
    tasks = []
    for given in problems:
        problem = kernel.problem(given)
        if workload:  # A mistake in it is found before any GPU is opened.
            workload.work(problem)
        label = problem.label(kernel.dimensions).replace("=", "").replace(",", "-")
        suffix = f"-{label}" if len(problems) > 1 else ""
        tasks.append(Task(replace(request, space=space_at(problem)), given, options, suffix))
    return tasks


class WinnerListener:
    """Hears of each task's winner while its results are open. `command` repeats that task."""

    def prepare(self) -> None:
        """While the GPU is being set up."""

    def decided(self, task: Task, winner: Winner, command: str) -> None:
        """As soon as it is certain, before the other finalists' energy, baselines and profiles."""

    def finished(self, task: Task, winner: Winner, command: str) -> None:
        """When all is measured."""


@dataclass
class Series:
    """The tasks, and their winners so far."""

    tasks: list[Task]
    max_variants: int | None
    workspace: Workspace
    listener: Listener
    _winners: dict[Task, Winner] = field(default_factory=dict, init=False)
    _requests: dict[Task, Request] = field(default_factory=dict, init=False)  # For a task's second finals.
    _measured: Counter[Task] = field(default_factory=Counter, init=False)
    _to_compare: list[tuple[Problem, list[Variant]]] = field(default_factory=list, init=False)
    _crossovers_are_due: bool = field(default=False, init=False)

    @property
    def kernel(self) -> Tunable:
        return self._request.kernel

    @property
    def is_done(self) -> bool:
        return len(self._winners) == len(self.tasks) and not (self._to_compare or self._crossovers_are_due)

    def advance(self, gpus: Sequence[GpuAddress], jobs: int | None, hears: WinnerListener) -> None:
        """Tunes the next problem. After the last, it times the others' winners at one, and in the end between them."""
        if waiting := [task for task in self.tasks if task not in self._winners]:
            self._tune(min(waiting, key=self._distance), gpus, jobs, hears)
            self._to_compare = self._still_to_compare() if len(waiting) == 1 and self._selects else []
            self._crossovers_are_due = len(waiting) == 1 and self._selects
            return
        if not self._to_compare:
            self._crossovers_are_due = False
            self._find_crossovers(gpus, jobs)
            return
        problem, variants = self._to_compare.pop()
        options = problem_option(self.kernel, problem) | {"warm-cache": self._request.measuring.warm_cache}
        with self._testbed(problem.values, gpus, jobs) as testbed:
            time_together(testbed, variants, command_line("bench", self.kernel, list(map(str, variants)), options))

    def replay(self, gpu: str | None, hears: WinnerListener) -> None:
        """All tasks, over recorded trials."""
        for task in self.tasks:
            with KnownResults(self.kernel, self.workspace, self._request.measuring.warm_cache) as known:
                is_first = task is self.tasks[0]
                self._winners[task] = replay(task.request, task.given, gpu, known, self.listener, is_first)
                hears.finished(task, self._winners[task], task.command(task.problem))

    def reopen_if_barred(self, task: Task, shipped: Iterable[Variant]) -> bool:
        """If one of them has since proved wrong elsewhere, the task gets new finals."""
        with Database(self.workspace.database) as database:
            findings = Findings(self.kernel, database)
            faults = [fault for variant in shipped for fault in findings.faults(variant)]
        is_barred = any(fault.run.id > self._winners[task].trial.run for fault in faults)
        if is_barred:
            del self._winners[task]
        return is_barred

    @contextmanager
    def selection(self) -> Iterator[tuple[KnownResults, SizeSelection] | None]:
        """The best at every size. With one problem there is none."""
        if not self._selects:
            yield None
            return
        with self._problems() as (known, tuned):
            proven = [one for one in tuned if one.winner in one.results.passed]
            proven = [one for one in proven if one.results.target == proven[0].results.target]  # A replay may mix GPUs.
            selected = SizeSelection.of_several(
                proven, self.max_variants, lambda variant: self._admits(variant) and known.has_passed(variant)
            )
            yield (known, selected) if selected else None

    @property
    def _request(self) -> Request:
        """For what all tasks share."""
        return self.tasks[0].request

    @property
    def _selects(self) -> bool:
        by_time = all(winner.objective is TIME for winner in self._winners.values())
        return len(self.tasks) > 1 and isinstance(self.kernel, Kernel) and by_time

    def _distance(self, task: Task) -> float:
        """From the nearest that is tuned. The first, which gets the most effort, is the nearest to the default."""
        tuned = [done.problem for done in self._winners] or [self.kernel.problem()]
        return min(map(task.problem.distance, tuned))

    def _tune(self, task: Task, gpus: Sequence[GpuAddress], jobs: int | None, hears: WinnerListener) -> None:
        request = self._requests.get(task) or self._first_request(task)
        self._requests[task] = replace(request, search=replace(request.search, fresh=False))
        with self._testbed(task.given, gpus, jobs) as testbed:
            command = task.command(testbed.problem)
            run = TuningRun.start(testbed, request, command, hears.prepare)
            as_run = replace(task, request=request)
            winner = run.finish(decided=lambda decided: hears.decided(as_run, decided, command))
            self._measured[task] += winner.measured
            winner = replace(winner, measured=self._measured[task])
            self.listener.step("Writing the report")
            hears.finished(task, winner, command)
            self._winners[task] = winner

    def _first_request(self, task: Task) -> Request:
        if not self._winners:
            return task.request
        with self._problems() as (_, tuned):
            nearest = sorted((one.results for one in tuned), key=lambda results: task.problem.distance(results.problem))
            return after_neighbours(task.request, nearest)

    def _still_to_compare(self) -> list[tuple[Problem, list[Variant]]]:
        with self._problems() as (_, tuned):
            variants = contenders(tuned, self._admits, self.max_variants)
            missing = [(one, untimed(one, variants, self._request.search.fresh)) for one in tuned]
            return [(one.problem, [one.winner, *others]) for one, others in missing if others]

    def _find_crossovers(self, gpus: Sequence[GpuAddress], jobs: int | None) -> None:
        asked = set[Question]()
        with open_workers(gpus, jobs, self.listener.note) as workers:
            while questions := self._open_questions(asked):
                asked.update(questions)
                for question, below in questions.items():
                    self._answer(question, below, workers)

    def _open_questions(self, asked: set[Question]) -> dict[Question, Winner]:
        """Each with the winner of the problem below it."""
        winners = {one.results.problem: one for one in self._winners.values()}
        with self.selection() as found:
            questions = found[1].selection.questions if found else ()
        return {one: winners[one.below] for one in questions if one not in asked}

    def _answer(self, question: Question, below: Winner, workers: Workers) -> None:
        """A variant that fails there is run again on the record, so that the fault bars it."""
        assert isinstance(self.kernel, Kernel)
        if (problem := problem_for(self.kernel, question)) is None:
            return
        self.listener.step(f"Finding where two variants cross, at {problem.label(self.kernel.dimensions)}")
        with self._testbed(problem.values, None, None, workers) as testbed:
            trials = time_unstored(testbed, question)
            if not all(trial.ok for trial in trials):
                self._to_compare.append((problem, list(question.variants)))
            elif trials[1:] and not any(trial.disturbed for trial in trials):
                first, second = trials
                ratio = first.time_ns / second.time_ns
                found = Crossover(first.variant, second.variant, str(question.problem), ratio, below.trial.run)
                testbed.database.add(below.results.id, [found])

    def _admits(self, variant: Variant) -> bool:
        return any(variant in task.request.space for task in self.tasks)

    def _testbed(
        self, given: dict[str, int], gpus: Sequence[GpuAddress] | None, jobs: int | None, started: Workers | None = None
    ) -> AbstractContextManager[Testbed]:
        assert isinstance(self.kernel, Kernel)
        seed = self._request.search.seed
        warm_cache = self._request.measuring.warm_cache
        listener = Listener() if started else self.listener  # Each of many short timings would say the same.
        workload = self.kernel.workload()
        return open_testbed(workload, given, self.workspace, gpus, jobs, seed, listener, warm_cache, started)

    @contextmanager
    def _problems(self) -> Iterator[tuple[KnownResults, list[TunedProblem]]]:
        """Those that are done, as they are stored now."""
        with CheckedResults(self.kernel, self.workspace, self._request.measuring.warm_cache, STORED_ONLY) as known:
            stored = {(results.recorded, results.id): results for results in known.results}
            winners = {(one.results.recorded, one.results.id): one for one in self._winners.values()}
            found = [(stored[key], winner) for key, winner in winners.items()]
            tuned = [TunedProblem(own, winner.variant, winner.trial, own.target.arch) for own, winner in found]
            fresh = self._request.search.fresh
            yield known, [replace(one, crossovers_since=one.trial.run if fresh else 0) for one in tuned]
