"""The command that repeats a job, as results and exports record it."""

import shlex
from collections.abc import Mapping, Sequence

from tuner.model.problem import Problem
from tuner.model.tunable import Tunable


def command_line(
    name: str, kernel: Tunable, words: Sequence[str] = (), options: Mapping[str, object] | None = None
) -> str:
    """The command that repeats a job. Options that are None or False are left out."""
    line = ["tuner", name, kernel.reference, *words]
    admission = {"require": [tag.name for tag in kernel.required], "allow-timing-leaks": kernel.allow_timing_leaks}
    for option, value in {**admission, **(options or {})}.items():
        for item in value if isinstance(value, list) else [value]:
            if item is not None and item is not False:
                line += [f"--{option}"] if item is True else [f"--{option}", str(item)]
    return shlex.join(line)


def problem_option(kernel: Tunable, problem: Problem) -> dict[str, object]:
    return {"problem": None if problem == kernel.problem() else problem.label(kernel.dimensions)}
