"""Reading a template's baselines.py."""

from collections.abc import Callable
from pathlib import Path
from typing import get_args

from tuner.doors.template.python_file import Script
from tuner.errors import BadInput, unknown
from tuner.model.arrays import Library
from tuner.model.baselines import BaselineFunction, LibraryMissing
from tuner.model.problem import Problem
from tuner.text import read_text


def read_baselines(path: Path, job: Callable[[Problem], object], problem: Problem) -> dict[str, BaselineFunction]:
    if not path.exists():
        return {}
    try:
        script = Script(path, read_text(path), ["baselines"])
    except BadInput as error:
        if isinstance(error.__cause__, ModuleNotFoundError):
            raise LibraryMissing(str(error.__cause__.name)) from error
        raise
    with script.blame("baselines()"):
        given = dict(script.module.baselines(job(problem)))
        options = {str(name): {"function": one} if callable(one) else one for name, one in given.items()}
        found = {name: BaselineFunction(job, script.blame, **own) for name, own in options.items()}
    for name, one in found.items():
        if one.gpu not in (None, *get_args(Library)):
            raise BadInput(f"{path}: {name!r}: {unknown('GPU library', str(one.gpu), get_args(Library))}")
    return found
