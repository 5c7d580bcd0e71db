"""From --device and --scheduler to groups of like GPUs."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import astuple

from tuner.compile.pool import CompilePool
from tuner.device.group import GpuAddress, GpuGroup
from tuner.device.interface import Backend, current_backend
from tuner.device.session import GpuSession
from tuner.errors import BadInput, TunerError, shorten
from tuner.measure.listener import Listener
from tuner.process import HERE, Host

Devices = int | str | Sequence[int] | None

_MOST_DEVICES = 256  # More than one machine has, so a longer list is a mistake.
_COUNTING_S = 120.0  # Counting starts the driver, which is slow where it is not kept loaded.


def parse_devices(device: Devices) -> list[int] | None:
    """None is all of them."""
    text = str(device) if isinstance(device, int | str) else ",".join(map(str, device or ()))
    if text.strip().lower() == "all":
        return None
    parts = text.split(",")
    if len(parts) > _MOST_DEVICES or not all(re.fullmatch(r"\s*[0-9]{1,6}\s*", part) for part in parts):
        raise BadInput(f"Cannot read --device {shorten(text)!r}. Give a GPU's number, several as in 0,2, or all.")
    return list(dict.fromkeys(map(int, parts)))


@contextmanager
def fleet(
    indices: list[int] | None, scheduler: str | None, listener: Listener
) -> Iterator[dict[str, list[GpuAddress]]]:
    """Each group under a name for its files, which is empty if there is no other."""
    if scheduler is None and indices and not indices[1:]:
        yield {"": [GpuAddress(indices[0])]}
        return
    with ExitStack() as stack:
        hosts = [HERE]
        if scheduler is not None:
            from tuner.cluster.client import cluster_hosts

            listener.step(f"Connecting to {scheduler}")
            hosts = stack.enter_context(cluster_hosts(scheduler, listener.note))
        listener.step("Finding the GPUs")
        yield _groups(current_backend(), hosts, indices, listener)


def _groups(
    backend: Backend, hosts: list[Host], indices: list[int] | None, listener: Listener
) -> dict[str, list[GpuAddress]]:
    """GPUs are alike if a time on one would be stored as a time on the other."""
    places, compilers = list[GpuAddress](), dict[Host, str]()
    for host in hosts:
        try:
            with CompilePool(backend.compiler, 1, [host]) as pool:
                compilers[host] = pool.identity
            places += [GpuAddress(index, host) for index in indices or range(_count(backend, host))]
        except TunerError as error:
            if not hosts[1:]:
                raise
            listener.note(f"Going on without {host.name}: {error}")
    if not places:
        raise TunerError("No GPU was found. Check CUDA_VISIBLE_DEVICES, and that a batch job asks for GPUs.")
    with GpuGroup(backend, places, listener.note) as gpus:
        distinct = {gpu.uuid: (session, gpu) for session, gpu in reversed(gpus.each(GpuSession.gpu).items())}
    groups: dict[tuple[object, ...], list[GpuAddress]] = {}
    for session, gpu in reversed(distinct.values()):
        key = gpu.name, gpu.arch, gpu.sm_count, gpu.mig, gpu.driver, compilers[session.host]
        groups.setdefault(key, []).append(GpuAddress(session.index, session.host))
    named: dict[str, list[GpuAddress]] = {}
    for (model, *_), group in groups.items():
        name = "-" + re.sub(r"[^a-z0-9]+", "-", str(model).lower().removeprefix("nvidia")).strip("-")
        named[name if name not in named else f"{name}-{len(named) + 1}"] = group
    return named if len(named) > 1 else {"": next(iter(named.values()))}


def _count(backend: Backend, host: Host) -> int:
    with closing(host.start("tuner.device.interface:Backend", *astuple(backend))) as worker:
        return int(worker.call("count_devices", timeout=_COUNTING_S))
