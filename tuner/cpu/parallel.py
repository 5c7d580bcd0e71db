"""Spreading a slow reference over the cores, for Python that threads cannot speed up."""

import inspect
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

from tuner.errors import BadInput
from tuner.jit.cores import usable_cores
from tuner.process import Worker
from tuner.spec.script import TEXT, Script

_Value = TypeVar("_Value")

_ALONE_S = 0.2  # About what a process takes to start, so a shorter job is done here.
_MOST_PROCESSES = 32  # With more, handing out the arguments sets the pace.
_CALLS_AHEAD = 2  # For each process, so that none waits while the caller uses a result.


def on_all_cores(function: Callable[..., _Value], calls: Iterable[Sequence[Any]]) -> Iterator[_Value]:
    """Yields `function(*arguments)` for each of `calls`, in order. A long job moves to a process for each core.

    The function stands at the top level of a template's file, and its arguments and results can be pickled. Where
    Python imported that file as an ordinary module, all calls stay in this process.
    """
    if not inspect.isfunction(function) or function.__globals__.get(function.__name__) is not function:
        raise BadInput("on_all_cores takes a function that is defined at the top level of workload.py.")
    cores = min(usable_cores(), _MOST_PROCESSES) if TEXT in function.__globals__ else 1
    calls, spent = iter(calls), 0.0
    while (cores == 1 or spent < _ALONE_S) and (arguments := next(calls, None)) is not None:
        start = time.monotonic()
        result = function(*arguments)
        spent += time.monotonic() - start
        yield result
    if first := list(islice(calls, cores)):
        yield from _in_processes(function, chain(first, calls), len(first))


def _in_processes(function: Callable[..., _Value], calls: Iterable[Sequence[Any]], count: int) -> Iterator[_Value]:
    """They are started afresh and not forked, since the caller may hold a CUDA context."""
    idle, pending = SimpleQueue[Worker](), deque[Future[_Value]]()
    path, text = Path(function.__code__.co_filename), function.__globals__[TEXT]

    def call(arguments: Sequence[Any]) -> Any:
        worker = idle.get()
        try:
            return worker.call("call", arguments, timeout=None)
        finally:
            idle.put(worker)

    with ExitStack() as closing, ThreadPoolExecutor(count) as threads, ExitStack() as killing:
        for _ in range(count):
            worker = Worker(f"{__name__}:FunctionOfFile", path, text, function.__name__)
            closing.callback(worker.close)
            killing.callback(worker.kill)  # First, so that no thread is left waiting for an answer.
            idle.put(worker)
        for arguments in calls:
            pending.append(threads.submit(call, arguments))
            if len(pending) >= _CALLS_AHEAD * count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


class FunctionOfFile:
    """The function, in one of those processes."""

    def __init__(self, path: Path, text: str, name: str) -> None:
        self._script, self._name = Script(path, text, [name]), name

    def call(self, arguments: Sequence[Any]) -> object:
        with self._script.blame(f"{self._name}()"):
            return getattr(self._script.module, self._name)(*arguments)
