"""Compiling on all cores, in processes that can be killed, behind the disk cache."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, cast

from tuner.compile.cache import BinaryCache, cache_key
from tuner.compile.cores import usable_cores
from tuner.compile.headers import reads_toolkit
from tuner.compile.program import Binary, Program, program_for
from tuner.errors import BadInput
from tuner.process import HERE, Host, HostLost, Remote, WorkerDied, WorkerTimedOut, time_limit

if TYPE_CHECKING:
    from tuner.model.kernel import Kernel
    from tuner.model.space import Variant

MAX_JOBS = 256  # Each is a process with a compiler in memory.
# More than this outrun any GPU's measuring, and each holds a compiler in memory.
_MOST_DEFAULT_JOBS = 32


@dataclass(eq=False)
class _Slot:
    """Room for one compiler on a host. Its process starts on first use."""

    host: Host
    worker: Remote | None = None

    def stop(self) -> None:
        if self.worker:
            self.worker.close()
            self.worker = None


def _kill_all(slots: Sequence[_Slot]) -> None:
    """All at once, since each kill waits for its process to end."""
    workers = filter(None, [slot.worker for slot in slots])
    killers = [threading.Thread(target=worker.kill) for worker in workers]
    for killer in killers:
        killer.start()
    for killer in killers:
        killer.join()


class CompilePool:
    """Turns Programs into Binaries, several at a time."""

    def __init__(self, compiler: str, jobs: int | None = None, hosts: Sequence[Host] = (HERE,)) -> None:
        """`compiler` names a Compiler class as "module:name". `jobs` is for each host."""
        if jobs is not None and not 1 <= jobs <= MAX_JOBS:
            raise BadInput(f"--jobs goes from 1 to {MAX_JOBS}, not {jobs}.")
        self._compiler = compiler
        self._timeout = time_limit("TUNER_COMPILE_TIMEOUT", 120)
        self._cache = BinaryCache()
        self._slots = [
            _Slot(host) for host in hosts for _ in range(jobs or min(host.cores or usable_cores(), _MOST_DEFAULT_JOBS))
        ]
        self._free, self.jobs = self._slots[::-1], len(self._slots)
        self._threads = ThreadPoolExecutor(self.jobs)
        self._change = threading.Condition()
        self._lost: HostLost | None = None
        self._pending: dict[str, Future[Binary]] = {}
        self._closed = False
        self._identity = self._threads.submit(self._call, "identity")  # The first compiler loads in the meantime.
        self._stamps = {False: self._threads.submit(self._stamp_after_identity, False)}

    @property
    def identity(self) -> str:
        return str(self._identity.result())

    def _stamp_after_identity(self, toolkit: bool) -> str:
        self._identity.result()  # So that the same process answers.
        return str(self._call("stamp", toolkit))

    def _stamp(self, toolkit: bool) -> str:
        if toolkit not in self._stamps:
            self._stamps[toolkit] = self._threads.submit(self._stamp_after_identity, toolkit)
        return self._stamps[toolkit].result()

    def submit(self, program: Program) -> Future[Binary]:
        """Fails with CompileError, WorkerTimedOut, WorkerDied or HostLost. Equal programs share one compile."""
        key = cache_key(self.identity, self._stamp(reads_toolkit(program.files)), program)
        future = self._pending.get(key)
        if future is None:
            future = self._pending[key] = self._threads.submit(self._build, key, program)
            future.add_done_callback(lambda _: self._pending.pop(key, None))
        return future

    def submit_variant(self, kernel: "Kernel", variant: "Variant", arch: str) -> Future[Binary]:
        """It does not wait for the build of a variant's program either."""
        if kernel.builds:
            return kernel.builds.when_built(variant, lambda: self.submit(program_for(kernel, variant, arch)).result())
        return self.submit(program_for(kernel, variant, arch))

    def _build(self, key: str, program: Program) -> Binary:
        if program.is_precompiled:
            return cast(Binary, self._call("compile", program))
        binary = self._cache.get(key, program.machine_code)
        if binary is None:
            binary = self._call("compile", program)
            self._cache.put(key, binary)
        return binary

    def _call(self, method: str, *arguments: object) -> Any:
        """On any free slot, and on another if that one's machine is lost."""
        while True:
            slot = self._take()
            try:
                return self._started(slot).call(method, *arguments, timeout=self._timeout)
            except (WorkerDied, WorkerTimedOut):
                slot.stop()
                raise
            except HostLost as error:
                self._lost = error
                self._slots.remove(slot)
            finally:
                with self._change:
                    if slot in self._slots:
                        self._free.append(slot)
                    self._change.notify_all()

    def _take(self) -> _Slot:
        with self._change:
            self._change.wait_for(lambda: self._free or not self._slots)
            if not self._slots:
                raise self._lost or HostLost("No machine is left to compile on.")
            return self._free.pop()

    def _started(self, slot: _Slot) -> Remote:
        worker = slot.worker = slot.worker or slot.host.start(self._compiler, background=True)
        if self._closed:
            raise WorkerDied("the compilers have been stopped")
        return worker

    def start(self, count: int) -> None:
        """Starts so many of the compilers that are next in line, so that they are loaded when the work comes."""
        with self._change:
            for slot in self._free[::-1][:count]:
                self._started(slot)

    def stop_idle(self) -> None:
        """Gives back, in the background, the memory of compilers that have no work. They start again on demand."""
        self._threads.submit(self._stop_idle)

    def _stop_idle(self) -> None:
        with self._change:
            _kill_all(self._free)
            for slot in self._free:
                slot.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        _kill_all(self._slots)
        self._threads.shutdown()
        for slot in self._slots:
            slot.stop()
        self._cache.prune()
