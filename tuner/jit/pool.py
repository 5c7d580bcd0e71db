"""Compiling on all cores, in processes that can be killed, behind the disk cache."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

from tuner.errors import BadInput
from tuner.jit.cache import BinaryCache, cache_key
from tuner.jit.cores import usable_cores
from tuner.jit.program import Binary, Program
from tuner.process import Worker, WorkerDied, WorkerTimedOut, time_limit

MAX_JOBS = 256
# More than this outrun any GPU's measuring, and each holds a compiler in memory.
_MOST_DEFAULT_JOBS = 32


class CompilePool:
    def __init__(self, compiler: str, jobs: int | None = None) -> None:
        """`compiler` names a Compiler class as "module:name"."""
        if jobs is not None and not 1 <= jobs <= MAX_JOBS:
            raise BadInput(f"--jobs goes from 1 to {MAX_JOBS}, not {jobs}.")
        self._compiler = compiler
        self._timeout = time_limit("TUNER_COMPILE_TIMEOUT", 120)
        self._cache = BinaryCache()
        self._threads = ThreadPoolExecutor(jobs or min(usable_cores(), _MOST_DEFAULT_JOBS))
        self._lock = threading.Lock()
        self._workers: list[Worker] = []
        self._idle: list[Worker] = []
        self._pending: dict[str, Future[Binary]] = {}
        self._closed = False
        self._identity: str | None = None

    @property
    def identity(self) -> str:
        if self._identity is None:
            self._identity = self._call("identity")
        return self._identity

    def submit(self, program: Program) -> Future[Binary]:
        """Fails with CompileError, WorkerTimedOut or WorkerDied. Equal programs in flight share one compile."""
        key = cache_key(self.identity, program)
        future = self._pending.get(key)
        if future is None:
            future = self._pending[key] = self._threads.submit(self._build, key, program)
            future.add_done_callback(lambda _: self._pending.pop(key, None))
        return future

    def _build(self, key: str, program: Program) -> Binary:
        binary = self._cache.get(key)
        if binary is None:
            binary = self._call("compile", program)
            self._cache.put(key, binary)
        return binary

    def _call(self, method: str, *arguments: object) -> Any:
        with self._lock:
            if self._closed:
                raise WorkerDied("the compilers have been stopped")
            if not self._idle:
                self._workers.append(Worker(self._compiler, background=True))
                self._idle.append(self._workers[-1])
            worker = self._idle.pop()
        alive = True
        try:
            return worker.call(method, *arguments, timeout=self._timeout)
        except (WorkerDied, WorkerTimedOut):
            alive = False
            raise
        finally:
            if alive:
                self._idle.append(worker)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.kill()
        self._threads.shutdown()
        for worker in self._workers:
            worker.close()
        self._cache.prune()
