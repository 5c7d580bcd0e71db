"""The GPUs of one model that share a sweep. It goes on for as long as one is left."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Self, TypeVar

from tuner.device.interface import Backend, Gpu
from tuner.device.session import GpuSession
from tuner.errors import BadInput, TunerError
from tuner.process import HERE, Host, HostLost, Remote

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class GpuAddress:
    """A GPU's index on a machine."""

    index: int = 0
    host: Host = HERE


class GpuGroup:
    """A session on each of the GPUs, and a thread to wait for each."""

    def __init__(self, backend: Backend, places: Sequence[GpuAddress], note: Callable[[str], None]) -> None:
        self._all = [GpuSession(backend, place.index, place.host) for place in places]
        self.sessions, self._note = self._all[:], note
        self._threads, self._locks = ThreadPoolExecutor(len(places)), ExitStack()
        self._lockers = dict[GpuSession, Remote]()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._locks:
            for session in self._all:
                session.end()
            self._threads.shutdown(cancel_futures=True)
            for session in self._all:
                session.close()

    @property
    def lead(self) -> GpuSession:
        """Whatever compares variants runs on this one."""
        return self.sessions[0]

    def begin(self, work: Callable[[], _Value]) -> Future[_Value]:
        return self._threads.submit(work)

    def each(
        self, work: Callable[[GpuSession], _Value], meanwhile: Callable[[], object] | None = None
    ) -> dict[GpuSession, _Value]:
        """On all at once, while this thread does `meanwhile`. Those that fail are retired."""
        futures, values = {session: self._threads.submit(work, session) for session in self.sessions}, {}
        if meanwhile:
            meanwhile()
        for session, future in futures.items():
            try:
                values[session] = future.result()
            except TunerError as error:
                self.retire(session, error)
        return values

    def retire(self, session: GpuSession, error: TunerError) -> None:
        """Raises `error` if it is the user's mistake, or no other GPU is left."""
        if isinstance(error, BadInput) or self.sessions == [session]:
            raise error
        self.sessions.remove(session)
        session.end()
        self._note(f"Going on without {session}: {error}")

    def on_any_lead(self, work: Callable[[], _Value]) -> _Value:
        """Starts `work` over if the lead's machine is lost."""
        while True:
            try:
                return work()
            except HostLost as error:
                self.retire(self.lead, error)

    def start(self) -> None:
        """Starts the processes that `lock` needs, and does not wait for them."""
        for session in self.sessions:
            session.start()
            self._locker(session)

    def _locker(self, session: GpuSession) -> Remote:
        if session not in self._lockers:
            self._lockers[session] = session.host.start("tuner.device.lock:GpuLock")
            self._locks.callback(self._lockers[session].close)
        return self._lockers[session]

    def lock(self) -> Gpu:
        """Waits until no other tuner uses these GPUs. All take them in one order, so that none waits in a ring."""
        locks = self.each(self._locker)
        gpus = self.each(GpuSession.gpu)
        for session, gpu in sorted(gpus.items(), key=lambda item: item[1].uuid):
            try:
                if not locks[session].call("take", gpu.uuid, False, timeout=None):
                    self._note(f"Another tuner is using {session}. Waiting for it to finish.")
                    self.each(GpuSession.close)
                    locks[session].call("take", gpu.uuid, True, timeout=None)
            except HostLost as error:
                self.retire(session, error)
        return gpus[self.lead]
