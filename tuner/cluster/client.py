"""A Dask cluster's workers as Hosts. All that passes between the machines goes through Dask's connections."""

import asyncio
import itertools
import logging
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tuner.cluster import hosting
from tuner.errors import BadInput, TunerError, shorten
from tuner.process import Host, HostLost, Remote, time_limit

_PULSE_S = 1.0  # Well within a lease, so that a few can be missed.
_FAREWELL_S = 0.5  # Ctrl-C must not wait for a lost machine. Its lease ends anyway.


class _Link:
    """A Dask client on a thread of its own, so that every call can be given up."""

    def __init__(self, patience: float) -> None:
        self.name, self.patience = uuid.uuid4().hex, patience
        self.client: Any = None
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    def begin(self, action: Callable[[], Any]) -> Future[Any]:
        async def awaited() -> Any:
            return await action()

        return asyncio.run_coroutine_threadsafe(awaited(), self.loop)


class DaskHost(Host):
    """A Dask worker's machine, on which our own workers are started."""

    def __init__(self, link: _Link, address: str, cores: int) -> None:
        self.name, self.cores, self._link = address, cores, link
        self._keys, self._calls = itertools.count(), set[Future[Any]]()
        self._lost = ""

    def begin(self, function: Callable[..., Any], *arguments: object) -> Future[Any]:
        link = self._link
        future = link.begin(lambda: link.client.run(hosting.serve, function, *arguments, workers=[self.name]))
        self._calls.add(future)
        future.add_done_callback(self._calls.discard)
        if self._lost:
            future.cancel()
        return future

    def finish(self, future: Future[Any], timeout: float | None = None) -> Any:
        try:
            succeeded, value = future.result(timeout)[self.name]
        except CancelledError:
            raise HostLost(f"{self.name} is gone: {self._lost or 'the call was given up'}.") from None
        except Exception as error:  # Dask raises whatever its connections and the far side do.
            self.lose(shorten(str(error).partition("\n")[0], 200) or "it does not answer")
            raise HostLost(f"{self.name} is gone: {self._lost}.") from error
        if not succeeded:
            raise value
        return value

    def lose(self, reason: str) -> None:
        self._lost = self._lost or reason
        for future in list(self._calls):
            future.cancel()

    def run(self, function: Callable[..., Any], *arguments: object) -> Any:
        return self.finish(self.begin(function, *arguments))

    def start(self, target: str, *arguments: object, background: bool = False) -> Remote:
        key = next(self._keys)
        self.run(hosting.start, self._link.name, key, target, arguments, background)
        return _DaskWorker(self, self._link.name, key)

    def keep_alive(self, stop: threading.Event) -> None:
        link = self._link
        with suppress(HostLost):
            while not stop.wait(_PULSE_S):
                self.finish(self.begin(hosting.renew, link.name, link.patience), link.patience)


class _DaskWorker:
    """One of our workers on such a machine."""

    def __init__(self, host: DaskHost, client: str, key: int) -> None:
        self._host, self._name = host, (client, key)
        self._calling: Future[Any] | None = None
        self._closing: Future[Any] | None = None

    def call(self, method: str, *arguments: object, timeout: float | None) -> Any:
        if self._closing:
            raise HostLost(f"The worker on {self._host.name} has been stopped.")
        self._calling = self._host.begin(hosting.call, *self._name, method, arguments, timeout)
        if self._closing:
            self._calling.cancel()
        return self._host.finish(self._calling)

    def kill(self) -> None:
        self._closing = self._closing or self._host.begin(hosting.close, *self._name)
        if self._calling:
            self._calling.cancel()

    def close(self) -> None:
        if not self._closing:
            self.kill()
            wait(filter(None, [self._closing]), _FAREWELL_S)


@contextmanager
def cluster_hosts(scheduler: str, note: Callable[[str], None]) -> Iterator[list[Host]]:
    """The workers that it has now, or else the first to join. `scheduler` is an address or a scheduler file."""
    try:
        from distributed import Client
    except ImportError as error:
        raise TunerError("--scheduler needs Dask: pip install 'kernel-variant-tuner[dask]'") from error
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    if scheduler.endswith(".json") and not Path(scheduler).is_file():
        raise BadInput(f"There is no scheduler file {shorten(scheduler, 200)}.")
    link, stop, hosts = _Link(time_limit("TUNER_CLUSTER_TIMEOUT", 60)), threading.Event(), list[DaskHost]()
    where = {"scheduler_file" if scheduler.endswith(".json") else "address": scheduler}
    try:
        try:
            options = {"asynchronous": True, "set_as_default": False, "timeout": min(link.patience, 10)}
            link.client = link.begin(lambda: Client(**where, **options)).result()
        except (OSError, ValueError, TypeError, LookupError, RuntimeError) as error:
            cause = shorten(str(error).partition("\n")[0], 200)
            raise TunerError(f"Cannot reach a Dask scheduler at {shorten(scheduler, 200)}: {cause}.") from error
        hosts += (DaskHost(link, address, cores) for address, cores in sorted(_workers(link, note).items()))
        if not (usable := [host for host in hosts if _admit(host, link, stop, note)]):
            raise TunerError(f"No worker of {scheduler} can run this release of the tuner.")
        yield list(usable)
    finally:
        stop.set()
        wait([host.begin(hosting.evict, link.name) for host in hosts], _FAREWELL_S)
        if link.client:
            wait([link.begin(link.client.close)], _FAREWELL_S)
        link.loop.call_soon_threadsafe(link.loop.stop)


def _workers(link: _Link, note: Callable[[str], None]) -> dict[str, int]:
    """Their addresses and threads."""
    try:
        if not link.begin(link.client.nthreads).result(link.patience):
            note("The scheduler has no worker yet. Waiting for one.")
            link.begin(lambda: link.client.wait_for_workers(1)).result(link.patience)
        return dict(link.begin(link.client.nthreads).result(link.patience))
    except OSError as error:
        limit = f"{link.patience:g} s. Start the workers first, or raise TUNER_CLUSTER_TIMEOUT"
        raise TunerError(f"The scheduler had no worker within {limit}.") from error


def _admit(host: DaskHost, link: _Link, stop: threading.Event, note: Callable[[str], None]) -> bool:
    try:
        theirs = host.finish(host.begin(hosting.release), link.patience)
        host.finish(host.begin(hosting.renew, link.name, link.patience), link.patience)
    except HostLost as error:
        note(f"{error} Is the tuner installed there?")
        return False
    if theirs != hosting.release():
        note(f"{host.name} has release {theirs} of the tuner and this machine {hosting.release()}, so it is left out.")
        return False
    threading.Thread(target=host.keep_alive, args=(stop,), daemon=True).start()
    return True
