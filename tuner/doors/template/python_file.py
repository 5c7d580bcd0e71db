"""One of a template's Python files, with its errors blamed on it."""

import hashlib
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType

from tuner.errors import BadInput, TunerError

TEXT = "__text__"  # A module's global that holds its source. On another machine of a cluster, the file may not exist.


class Script:
    """A module made from the file's text, which must define `functions`."""

    def __init__(self, path: Path, text: str, functions: Iterable[str]) -> None:
        self.path = str(path)
        module = f"tuner_{path.stem}_{hashlib.sha256(text.encode()).hexdigest()[:16]}"
        self.module = ModuleType(module)
        self.module.__file__ = self.path
        vars(self.module)[TEXT] = text
        sys.modules[module] = self.module  # Dataclasses look their module up.
        with self.blame("loading"):
            exec(compile(text, self.path, "exec"), vars(self.module))
        for name in functions:
            if not callable(getattr(self.module, name, None)):
                raise BadInput(f"{self.path} does not define the function {name}.")

    def defines(self, name: str) -> bool:
        return getattr(self.module, name, None) is not None

    @contextmanager
    def blame(self, doing: str, secret: bool = False) -> Iterator[None]:
        """With a `secret` among the function's arguments, its exception's text is left out: that may repeat it."""
        try:
            with redirect_stdout(sys.stderr):  # Its prints must not mix with our JSON.
                yield
        except TunerError:
            raise
        except Exception as error:  # It is the user's code, and may raise anything.
            lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == self.path]
            place = f"{self.path}:{lines[-1]}" if lines else self.path
            failed = f"{place}: {doing} failed: {type(error).__name__}"
            if secret:
                raise BadInput(f"{failed}. Its text may hold a secret, and is left out.") from None
            raise BadInput(f"{failed}: {error}") from error
