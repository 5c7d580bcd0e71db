"""The compiler and the GPU's worker of `run_kernel`. They take a second to start, so a next call may take them over."""

import atexit
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from tuner.compile.pool import CompilePool
from tuner.device.interface import current_backend
from tuner.process import Worker

_KEPT_S = 3.0  # Longer than a script takes between the calls of a loop. The worker's context holds GPU memory.
_SETTINGS = ("TUNER_", "CUDA", "NV", "LD_")  # How the environment variables begin that the workers read.


class RunWorkers:
    """With no driver there is no `gpu`, and a call can still be checked for mistakes."""

    def __init__(self, device: int) -> None:
        backend, self._stack = current_backend(), ExitStack()
        self.pool = self._stack.enter_context(CompilePool(backend.compiler, 1))
        self.gpu: Worker | None = None
        if backend.driver_present():
            worker = Worker(*backend.worker("tuner.device.one_call:OneCall", device))
            self.gpu = self._stack.enter_context(closing(worker))

    def close(self) -> None:
        self._stack.close()


_KEPT = dict[object, tuple[RunWorkers, threading.Timer]]()  # By all that they were started with.


@contextmanager
def run_workers(device: int) -> Iterator[RunWorkers]:
    """They are kept after a call that worked, unless the GPU admits only one process."""
    key = (device, *(item for item in os.environ.items() if item[0].startswith(_SETTINGS)))
    workers = _take(key) or RunWorkers(device)
    with ExitStack() as ending:
        ending.callback(workers.close)
        yield workers
        if workers.gpu and not workers.gpu.call("gpu", timeout=None).exclusive:
            timer = threading.Timer(_KEPT_S, _close, [key])
            timer.daemon = True
            if _KEPT.setdefault(key, (workers, timer))[0] is workers:  # Another thread may have left its own.
                ending.pop_all()
                timer.start()


def _take(key: object) -> RunWorkers | None:
    workers, timer = _KEPT.pop(key, (None, None))
    if timer:
        timer.cancel()
    return workers


def _close(key: object) -> None:
    if workers := _take(key):
        workers.close()


@atexit.register
def close_kept_workers() -> None:
    for key in list(_KEPT):
        _close(key)


os.register_at_fork(after_in_child=_KEPT.clear)  # They are the parent's.
