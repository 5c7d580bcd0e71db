"""One kernel at one problem, as `tune` was asked for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from tuner.model.command_line import command_line, problem_option
from tuner.model.kernel import Kernel
from tuner.model.problem import Problem
from tuner.model.space import Space
from tuner.search.request import Request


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
