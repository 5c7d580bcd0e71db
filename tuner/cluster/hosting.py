"""What runs inside a Dask worker: it starts our worker processes, and ends those whose client has gone."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from tuner.errors import TunerError
from tuner.process import Worker

_THREADS = ThreadPoolExecutor(1024)  # Each only waits for a process.
_LOCK = threading.Lock()


@dataclass
class _Lease:
    """One tuner's workers on this machine, and when they end unless it renews."""

    until: float
    workers: dict[int, Worker] = field(default_factory=dict)


_LEASES: dict[str, _Lease] = {}


async def serve(function: Callable[..., Any], *arguments: object) -> tuple[bool, Any]:
    """Errors come back as values, so that any exception at the client is the cluster's."""
    try:
        return True, await asyncio.get_running_loop().run_in_executor(_THREADS, function, *arguments)
    except (TunerError, RuntimeError) as error:
        return False, error


def release() -> str:
    try:
        return version("kernel-variant-tuner")
    except PackageNotFoundError:
        return "not installed"


def renew(client: str, seconds: float) -> None:
    """The client's workers live for this much longer."""
    with _LOCK:
        if client not in _LEASES:
            _LEASES[client] = _Lease(time.monotonic() + seconds)
            threading.Thread(target=_evict_in_time, args=(client, _LEASES[client]), daemon=True).start()
        _LEASES[client].until = time.monotonic() + seconds


def _evict_in_time(client: str, lease: _Lease) -> None:
    while (left := lease.until - time.monotonic()) > 0:
        time.sleep(left)
    evict(client)


def evict(client: str) -> None:
    with _LOCK:
        lease = _LEASES.pop(client, _Lease(0))
    for worker in lease.workers.values():
        worker.close()


def start(client: str, key: int, target: str, arguments: tuple[object, ...], background: bool) -> None:
    with _LOCK:
        if client in _LEASES:
            _LEASES[client].workers[key] = Worker(target, *arguments, background=background)


def call(client: str, key: int, method: str, arguments: tuple[object, ...], timeout: float | None) -> Any:
    if (worker := _LEASES.get(client, _Lease(0)).workers.get(key)) is None:
        raise LookupError("its lease ran out")
    return worker.call(method, *arguments, timeout=timeout)


def close(client: str, key: int) -> None:
    with _LOCK:
        worker = _LEASES.get(client, _Lease(0)).workers.pop(key, None)
    if worker:
        worker.close()
