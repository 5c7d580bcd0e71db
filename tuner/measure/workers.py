"""The processes of a job on the GPU. They are slow to start, so a caller may start them before it knows the job."""

import contextlib
import pkgutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass

from tuner.compile.pool import CompilePool
from tuner.device.group import GpuAddress, GpuGroup
from tuner.device.interface import Backend, current_backend
from tuner.device.session import checks_program

_USUAL_CAPABILITY = 90


@dataclass(frozen=True)
class Workers:
    """The compilers and the GPUs' sessions. Each process starts on first use."""

    backend: Backend
    pool: CompilePool
    gpus: GpuGroup

    def start(self) -> Future[str]:
        """In the background, it opens the GPUs and compiles the checks. It gives the architecture that is likely.

        Only half of the compilers load now, since more would slow the opening.
        """
        if self.backend.driver_present():
            self.gpus.start()
            self.pool.start(self.pool.jobs // 2)
        return self.gpus.begin(self._compile_checks)

    def _compile_checks(self) -> str:
        arch = likely_arch(self.backend)
        if self.backend.driver_present():
            self.pool.submit(checks_program(arch))
        return arch


@contextlib.contextmanager
def open_workers(places: Sequence[GpuAddress], jobs: int | None, note: Callable[[str], None]) -> Iterator[Workers]:
    backend = current_backend()
    hosts = list(dict.fromkeys(place.host for place in places))
    with CompilePool(backend.compiler, jobs, hosts) as pool, GpuGroup(backend, places, note) as gpus:
        try:
            yield Workers(backend, pool, gpus)
        finally:
            pool.stop_idle()  # While the GPUs' workers end, which takes the driver a while.


def likely_arch(backend: Backend) -> str:
    """For compiling while a GPU is still being opened. Where only that can tell, it is a guess."""
    seen = pkgutil.resolve_name(backend.glance)(0) if backend.driver_present() else None
    return f"sm_{seen[1] if seen else _USUAL_CAPABILITY}"
