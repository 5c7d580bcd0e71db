"""What this machine can do, and the remedy for what it cannot."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tuner.compile import disassembly
from tuner.compile.arch import CU12_REMEDY, OLDEST_IN_CUDA_13
from tuner.compile.cache import BinaryCache
from tuner.compile.pool import CompilePool
from tuner.device.interface import Backend, Gpu, current_backend
from tuner.device.session import GpuSession, checks_program
from tuner.errors import BadInput, TunerError
from tuner.profile.nsight.ncu import INSTALL_REMEDY, PERMISSION_REMEDY, find_ncu, run_ncu
from tuner.store.database import Database
from tuner.workspace import PathLike, Workspace

_MOST_GPUS = 64  # More than one machine has. It ends the probing if a driver answers for every index.
_COUNTER_CAPABILITIES = 1 << 21 | 1 << 38  # CAP_SYS_ADMIN, CAP_PERFMON
_WITHOUT_COUNTERS = "Counters would add stalls, busy pipes, cache hit rates and achieved occupancy."


@dataclass(frozen=True)
class Finding:
    """One thing that `tuner doctor` looked at."""

    name: str
    ok: bool
    detail: str
    remedy: str = ""
    fatal: bool = False  # `tuner tune` would fail, where otherwise it would only do less.


def doctor(*, workspace: PathLike = ".") -> list[Finding]:
    backend = current_backend()
    with CompilePool(backend.compiler, 1) as pool:
        findings = [*_gpus(backend, pool), _compiler(pool)]
    return [*findings, _counting(), _ncu(), counter_permission(), _cache(), _database(Workspace.at(workspace))]


def _gpus(backend: Backend, pool: CompilePool) -> Iterator[Finding]:
    if not backend.driver_present():
        yield Finding(
            "driver", False, "none installed", "Install NVIDIA's driver to measure. Until then, tune replays."
        )
        return
    for index in range(_MOST_GPUS):
        with GpuSession(backend, index) as session:
            try:
                gpu = session.gpu()
                if index == 0:
                    yield Finding("driver", True, gpu.driver)
                if reason := needs_cu12(gpu, pool.identity):
                    yield Finding(f"GPU {index}", False, reason, CU12_REMEDY, fatal=index == 0)
                    continue
                session.try_binary(pool.submit(checks_program(gpu.arch.name)).result())
            except BadInput:
                return  # There is no such device.
            except TunerError as error:
                detail, _, remedy = str(error).partition(". ")
                yield Finding(f"GPU {index}", False, detail, remedy, fatal=index == 0)
                if "does not start" in detail:
                    return
            else:
                facts = f"{gpu.arch.name}, {gpu.sm_count} SMs, {gpu.memory_bytes / 2**30:.0f} GiB"
                yield Finding(f"GPU {index}", True, f"{gpu.name} ({facts}); it loads our compiled code")


def needs_cu12(gpu: Gpu, compiler: str) -> str | None:
    """Why this compiler is too new for the GPU or its driver, if it is."""
    nvrtc, driver = re.search(r"NVRTC (\d+)", compiler), re.search(r"CUDA (\d+)", gpu.driver)
    if not nvrtc or int(nvrtc[1]) < 13:
        return None
    if gpu.arch.capability < OLDEST_IN_CUDA_13:
        return f"{gpu.name} is {gpu.arch.name}, and CUDA 13 compiles only for sm_{OLDEST_IN_CUDA_13} and later"
    return f"driver {gpu.driver} cannot run CUDA 13's code" if driver and int(driver[1]) < 13 else None


def _compiler(pool: CompilePool) -> Finding:
    try:
        return Finding("NVRTC", True, pool.identity)
    except TunerError as error:
        detail, _, remedy = str(error).rpartition(". ")
        return Finding("NVRTC", False, detail, remedy, fatal=True)


def _counting() -> Finding:
    if disassembly.find_nvdisasm() is None:
        return Finding("counting", False, "nvdisasm was not found, so no line is named", disassembly.INSTALL_REMEDY)
    return Finding("counting", True, "bank conflicts, sectors and active lanes by line work without permission")


def _ncu() -> Finding:
    if (ncu := find_ncu()) is None:
        return Finding("ncu", False, "not found", f"{_WITHOUT_COUNTERS} {INSTALL_REMEDY}")
    try:
        version = re.search(r"Version (\S+)", run_ncu("--version"))
    except TunerError as error:
        return Finding("ncu", False, str(error), INSTALL_REMEDY)
    return Finding("ncu", True, f"{version[1] if version else 'unknown version'} at {ncu}")


def counter_permission(
    driver_options: Path = Path("/proc/driver/nvidia/params"), process: Path = Path("/proc/self/status")
) -> Finding:
    def field(path: Path, name: str) -> str | None:
        try:
            match = re.search(rf"^{name}:\s*(\w+)", path.read_text(errors="replace"), re.MULTILINE)
        except OSError:
            return None
        return match[1] if match else None

    restricted = field(driver_options, "RmProfilingAdminOnly")
    if restricted is None:
        return Finding(
            "counters",
            False,
            "unknown: the driver's options cannot be read",
            f"{_WITHOUT_COUNTERS} `tuner profile` finds out.",
        )
    if restricted == "0":
        return Finding("counters", True, "open to all users")
    if int(field(process, "CapEff") or "0", 16) & _COUNTER_CAPABILITIES:
        return Finding("counters", True, "open to administrators, which this process is")
    return Finding("counters", False, "open to administrators only", f"{_WITHOUT_COUNTERS} {PERMISSION_REMEDY}")


def _writable(path: Path) -> bool:
    existing = next(place for place in (path.absolute(), *path.absolute().parents) if place.exists())
    return existing.is_dir() and os.access(existing, os.W_OK)


def _cache() -> Finding:
    folder = BinaryCache().folder
    if _writable(folder):
        return Finding("cache", True, str(folder))
    return Finding("cache", False, f"{folder} cannot be written", "Set TUNER_CACHE_DIR, or every run compiles afresh.")


def _database(workspace: Workspace) -> Finding:
    try:
        with Database(workspace.database) as database:
            kernels = {setup.kernel for setup in database.setups().values()}
    except TunerError as error:
        detail, _, remedy = str(error).rpartition(". ")
        return Finding("workspace", False, detail, remedy, fatal=True)
    if not _writable(workspace.database.parent):
        return Finding(
            "workspace", False, f"{workspace.root} cannot be written", "Use another --workspace.", fatal=True
        )
    return Finding("workspace", True, f"{workspace.root.absolute()}, with results of {len(kernels)} kernels")
