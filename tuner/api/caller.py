"""Speaking to a Python program: warnings that name its line, and errors that name its function."""

import inspect
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import takewhile

from tuner.errors import BadInput, TunerError, shorten
from tuner.measure.listener import Listener


def warn(text: str) -> None:
    """From the first frame outside this package, so that the warning names the user's line."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    inside = sum(1 for _ in takewhile(lambda frame: frame.f_globals.get("__name__", "").startswith("tuner."), frames))
    warnings.warn(text.removeprefix("Warning: "), stacklevel=inside + 1)


@contextmanager
def blaming(what: str) -> Iterator[None]:
    """For the caller's own functions and expressions. Their exception stays as the cause."""
    try:
        yield
    except TunerError:
        raise
    except Exception as error:
        raise BadInput(f"{type(error).__name__} in {what}: {shorten(str(error), 300)}") from error


class CallerListener(Listener):
    """Warnings become Python's. Other notes go to `say`, if there is one."""

    def __init__(self, say: Callable[[str], None] | None = None) -> None:
        self._say = say

    def note(self, text: str) -> None:
        if text.startswith("Warning: "):
            warn(text)
        elif self._say:
            self._say(text)
