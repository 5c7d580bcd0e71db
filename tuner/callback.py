"""Functions that cannot be pickled. They stay in the caller's process, and its workers call back to them."""

import weakref
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, ClassVar, NamedTuple

from tuner.messages import receive_message, send_message


class CallBack(NamedTuple):
    """What a worker sends in the middle of a call, and then waits for the answer to."""

    key: int
    arguments: tuple[object, ...]

    def answer(self) -> object:
        return ParentFunction.living[self.key](*self.arguments)


class ParentFunction:
    """In a process that is no Worker, such as a profiler's, a pickled copy does nothing and returns None."""

    living: ClassVar = weakref.WeakValueDictionary[int, "ParentFunction"]()
    parent: ClassVar[Connection | None] = None  # Set in a worker.

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function: Callable[..., Any] | None = function
        self._key = id(self)
        self.living[self._key] = self

    def __getstate__(self) -> dict[str, object]:
        return {"_function": None, "_key": self._key}

    def __call__(self, *arguments: object) -> Any:
        if self._function is not None:
            return self._function(*arguments)
        if self.parent is None:
            return None
        send_message(self.parent, CallBack(self._key, arguments))
        return receive_message(self.parent)
