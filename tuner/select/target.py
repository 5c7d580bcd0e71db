"""The GPU, architecture and compiler that a variant is chosen for."""

import pkgutil
from dataclasses import replace
from typing import TypeVar

from tuner.compile.arch import ARCHITECTURES, parse_arch
from tuner.device.interface import current_backend
from tuner.errors import BadInput, TunerError
from tuner.model.requirements import nvrtc_version
from tuner.model.tunable import Tunable
from tuner.select.known import KnownResults
from tuner.store.results import Target

_Tunable = TypeVar("_Tunable", bound=Tunable)


def local_target(device: int = 0) -> Target | None:
    """The GPU at hand, or None on a machine with no driver."""
    backend = current_backend()
    if not backend.driver_present():
        return None
    seen = pkgutil.resolve_name(backend.glance)(device)
    if seen and (arch := ARCHITECTURES.get(f"sm_{seen[1]}")):  # Only the driver knows a newer one's limits.
        return Target(arch, seen[0])
    from tuner.device.session import GpuSession

    try:
        with GpuSession(backend, device) as session:
            gpu = session.gpu()
    except TunerError as error:
        raise TunerError(f"{error} With --arch, this command needs no GPU.") from error
    return Target(gpu.arch, gpu.name)


def target_for(known: KnownResults, arch: str | None, gpu: str | None, or_newer: bool = False) -> Target | None:
    if arch is not None and gpu is not None:
        raise BadInput("Give --arch or --gpu, not both.")
    if arch is not None:
        seen = next((results for results in known.results if results.setup.arch == arch), None)
        return Target(seen.target.arch if seen else parse_arch(arch, or_newer))
    return local_target() if gpu is None else known.target_named(gpu)


def for_installed_nvrtc(kernel: _Tunable) -> _Tunable:
    """So that only variants which that can compile are chosen. It is loaded only if some requirement asks."""
    if not any(requirement.needs.compiler for requirement in kernel.requirements):
        return kernel
    return replace(kernel, nvrtc=nvrtc_version(pkgutil.resolve_name(current_backend().compiler)().identity()))
