"""The command that repeats a job, as results and exports record it."""

import shlex
from collections.abc import Mapping, Sequence

from tuner.model.problem import Problem
from tuner.model.tunable import Tunable


def command_line(
    name: str, kernel: Tunable, words: Sequence[str] = (), options: Mapping[str, object] | None = None
) -> str:
    """The command that repeats a job. Options that are None or False are left out."""
    admission = {"require": [tag.name for tag in kernel.required], "allow-timing-leaks": kernel.allow_timing_leaks}
    return shlex.join(["tuner", name, kernel.reference, *words, *option_words({**admission, **(options or {})})])


def option_words(options: Mapping[str, object]) -> list[str]:
    line = list[str]()
    for option, value in options.items():
        for item in value if isinstance(value, list) else [value]:
            if item is not None and item is not False:
                line += [f"--{option}"] if item is True else [f"--{option}", str(item)]
    return line


def problem_option(kernel: Tunable, problem: Problem) -> dict[str, object]:
    return {"problem": None if problem == kernel.problem() else problem.label(kernel.dimensions)}
