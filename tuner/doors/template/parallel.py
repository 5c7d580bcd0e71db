"""Spreading a slow reference over the cores, for Python that threads cannot speed up."""

import inspect
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

from tuner.compile.cores import usable_cores
from tuner.doors.template.python_file import TEXT, Script
from tuner.errors import BadInput
from tuner.process import Worker

_Value = TypeVar("_Value")

_ALONE_S = 0.2  # About what a process takes to start, so a shorter job is done here.
_MOST_PROCESSES = 32  # With more, handing out the arguments sets the pace.
_CALLS_AHEAD = 2  # For each process, so that none waits while the caller uses a result.
_LINGER_S = 5.0  # The processes wait for another job, since checks ask for many sizes in a row.
_SHARE_WHEN_STARTED = 0.1  # Of _ALONE_S, while they wait.


class _Source(NamedTuple):
    """Where a process finds a function."""

    path: Path
    text: str
    name: str


_resting: dict[_Source, tuple[list[Worker], threading.Timer]] = {}


def on_all_cores(function: Callable[..., _Value], calls: Iterable[Sequence[Any]]) -> Iterator[_Value]:
    """Yields `function(*arguments)` for each of `calls`, in order. A long job moves to a process for each core.

    The function stands at the top level of a template's file, and its arguments and results can be pickled. Where
    Python imported that file as an ordinary module, all calls stay in this process.
    """
    if not inspect.isfunction(function) or function.__globals__.get(function.__name__) is not function:
        raise BadInput("on_all_cores takes a function that is defined at the top level of workload.py.")
    cores = min(usable_cores(), _MOST_PROCESSES) if TEXT in function.__globals__ else 1
    calls, spent = iter(calls), 0.0
    source = _Source(Path(function.__code__.co_filename), function.__globals__.get(TEXT, ""), function.__name__)
    alone_s = _ALONE_S * (_SHARE_WHEN_STARTED if source in _resting else 1)
    while (cores == 1 or spent < alone_s) and (arguments := next(calls, None)) is not None:
        start = time.monotonic()
        result = function(*arguments)
        spent += time.monotonic() - start
        yield result
    if first := list(islice(calls, cores)):
        with _processes(source, len(first)) as workers:
            yield from _shared_out(chain(first, calls), workers)


def _shared_out(calls: Iterable[Sequence[Any]], workers: Sequence[Worker]) -> Iterator[Any]:
    idle, pending = SimpleQueue[Worker](), deque[Future[Any]]()
    for worker in workers:
        idle.put(worker)

    def call(arguments: Sequence[Any]) -> Any:
        worker = idle.get()
        try:
            return worker.call("call", arguments, timeout=None)
        finally:
            idle.put(worker)

    with ThreadPoolExecutor(len(workers)) as threads, ExitStack() as killing:
        for worker in workers:
            killing.callback(worker.kill)  # So that after a failure no thread is left waiting for an answer.
        for arguments in calls:
            pending.append(threads.submit(call, arguments))
            if len(pending) >= _CALLS_AHEAD * len(workers):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
        killing.pop_all()


@contextmanager
def _processes(source: _Source, count: int) -> Iterator[list[Worker]]:
    """They are started afresh and not forked, since the caller may hold a CUDA context."""
    with ExitStack() as closing:
        workers = _wake(source)
        closing.callback(_close, workers)
        workers.extend(Worker(f"{__name__}:FunctionOfFile", *source) for _ in range(count - len(workers)))
        yield workers
        closing.pop_all()
    timer = threading.Timer(_LINGER_S, lambda: _close(_wake(source)))
    timer.daemon = True
    if _resting.setdefault(source, (workers, timer))[0] is workers:
        timer.start()
    else:  # Another job of the same function ran beside this one.
        _close(workers)


def _wake(source: _Source) -> list[Worker]:
    workers, timer = _resting.pop(source, ([], None))
    if timer:
        timer.cancel()
    return workers


def _close(workers: Iterable[Worker]) -> None:
    for worker in workers:
        worker.close()


class FunctionOfFile:
    """The function, in one of those processes."""

    def __init__(self, path: Path, text: str, name: str) -> None:
        self._script, self._name = Script(path, text, [name]), name

    def call(self, arguments: Sequence[Any]) -> object:
        with self._script.blame(f"{self._name}()"):
            return getattr(self._script.module, self._name)(*arguments)
