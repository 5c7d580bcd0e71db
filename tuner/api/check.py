"""Compiling variants with no GPU, to see what they need."""

import re
import threading
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

from tuner.api import choose
from tuner.compile.arch import ARCHITECTURES, Arch
from tuner.compile.footprint import footprints
from tuner.compile.nvcc import find_nvcc
from tuner.compile.pool import CompilePool
from tuner.compile.program import Binary, CompileError, program_for
from tuner.device.interface import current_backend
from tuner.errors import BadInput
from tuner.export.header import Choice, nvcc_flags, render_header
from tuner.export.toolchain import nvcc_version, rejection
from tuner.measure.hints import missing_cluster
from tuner.measure.listener import Listener
from tuner.model.flags import target_name
from tuner.model.kernel import Kernel
from tuner.model.plan import CallPlan
from tuner.model.space import Variant
from tuner.model.workload import known_answer
from tuner.process import WorkerDied, WorkerTimedOut
from tuner.select.known import KnownResults
from tuner.select.named import misfit, named_variants
from tuner.select.target import for_installed_nvrtc, target_for
from tuner.store.results import Target
from tuner.verify.parameters import (
    parameter_faults,
    require_fitting_parameters,
    signatures_of,
    variable_faults,
    with_every_launch,
)
from tuner.workspace import PathLike, Workspace

_SLOW_REFERENCE_S = 2.0  # A longer silence looks like a hang.
_NEEDS_A_GPU = re.compile(r"CUDA|\bcudaError|libcuda|NVIDIA driver|No module named '(torch|cupy)'")
_WITH_NO_GPU = Target(ARCHITECTURES["sm_90"])


@dataclass(frozen=True)
class Checked:
    """What one variant needs of a GPU, or why it cannot run there."""

    name: str
    variant: str
    arch: str
    ok: bool
    shared_bytes: int
    registers: int | None = None
    spill_bytes: int | None = None
    occupancy: float | None = None  # Theoretical, in percent. Of several launches, the lowest.
    reason: str = ""
    header: bool | None = None  # Whether nvcc compiles its exported header. None where that was not tried.
    note: str = ""  # Why not.
    skipped: bool = False  # The architecture or NVRTC does not meet its requirement, as `reason` says. It is `ok`.


def check(
    kernel: PathLike,
    *variants: str,
    workspace: PathLike = ".",
    arch: str | None = None,
    jobs: int | None = None,
    header: bool = True,
    listener: Listener | None = None,
) -> list[Checked]:
    """Validates the template and compiles for `arch`, the GPU at hand, or sm_90. With no variants: best and presets.

    Unless `header` is false, nvcc also compiles each variant's header, where it is installed.
    """
    loaded = choose.for_archs(choose.kernel_with_source(kernel, Workspace.at(workspace)), [arch] if arch else [])
    choose.refuse_a_capture(loaded)
    choose.refuse_a_program(loaded, "compiled by itself")
    loaded = for_installed_nvrtc(loaded)
    with KnownResults(loaded, Workspace.at(workspace)) as known:
        target = target_for(known, arch, None) or _WITH_NO_GPU
        chosen = named_variants(known, variants or ["best", *loaded.presets], target, loaded.problem())
    listener = listener or Listener()
    derived = _try_workload(loaded, listener) if loaded.cases else {}
    for hint in dict.fromkeys(filter(None, (missing_cluster(loaded, variant) for variant in chosen.values()))):
        listener.note(f"Warning: {hint}")
    with CompilePool(current_backend().compiler, jobs) as pool:
        skipped = {name: row for name, v in chosen.items() if (row := _skipped(loaded, name, v, target.arch))}
        compiling = {
            name: pool.submit(program_for(loaded, v, target.arch.name))
            for name, v in chosen.items()
            if name not in skipped
        }
        rows = [
            skipped.get(name) or _checked(loaded, name, v, target.arch, compiling[name]) for name, v in chosen.items()
        ]
        if not loaded.is_stored:  # Its door has read its signature, and built it to suit.
            rows = _with_signatures(loaded, rows, target.arch, pool, derived)
            others = with_every_launch(loaded, loaded.space, list(chosen.values()))[len(chosen) :]
            require_fitting_parameters(loaded, [] if variants else others, target.arch.name, pool)
    return _with_headers(loaded, rows, target.arch, pool.jobs) if header else rows


def _try_workload(kernel: Kernel, listener: Listener) -> Mapping[str, bytes]:
    """Runs each of its functions once, on a small problem, to find mistakes with no GPU. Gives its parameters there."""
    slow = threading.Timer(
        _SLOW_REFERENCE_S, listener.step, ["Still running the workload's reference, on a small problem"]
    )
    slow.start()
    try:
        workload = kernel.workload()
        workload.work(kernel.problem())
        workload.unit(kernel.problem())
        known = known_answer(workload)
        known.whole_outputs()
    except BadInput as error:
        if current_backend().driver_present() or not _NEEDS_A_GPU.search(str(error.__cause__ or "")):
            raise
        listener.note(f"Warning: the workload is not tried, since it needs a GPU or a library for one. {error}")
        return {}
    finally:
        slow.cancel()
    return known.parameters


def _with_signatures(
    kernel: Kernel, rows: list[Checked], arch: Arch, pool: CompilePool, derived: Mapping[str, bytes]
) -> list[Checked]:
    def judged(row: Checked) -> Checked:
        variant = kernel.space.parse(row.variant)
        if row.skipped or not row.ok or not (signatures := signatures_of(kernel, variant, arch.name, pool)):
            return row
        faults = [
            *parameter_faults(CallPlan.of(kernel, variant), signatures, derived),
            *variable_faults(kernel, variant, kernel.problem(), signatures),
        ]
        return replace(row, ok=not faults, reason=" ".join(faults))

    with ThreadPoolExecutor(pool.jobs) as threads:
        return list(threads.map(judged, rows))


def _with_headers(kernel: Kernel, rows: list[Checked], arch: Arch, jobs: int) -> list[Checked]:
    if (nvcc := find_nvcc()) is None:
        return [replace(row, note="Headers are not compiled, since nvcc was not found.") for row in rows]

    def compiled(variant: str) -> str:
        choice = Choice(kernel.space.parse(variant), arch.capability, 0, "")
        return rejection(nvcc, render_header(kernel, [choice], ""), nvcc_flags(kernel, [choice]), arch.name)

    rows = [replace(row, note=_too_old(nvcc, kernel, row)) for row in rows]
    working = list(dict.fromkeys(row.variant for row in rows if row.ok and not (row.skipped or row.note)))
    with ThreadPoolExecutor(jobs) as threads:
        errors = dict(zip(working, threads.map(compiled, working), strict=True))
    if any(errors.values()) and (trouble := rejection(nvcc, "__global__ void empty() {}", [], arch.name)):
        return [
            replace(row, note=f"Headers are not compiled, since {nvcc} does not work for {arch.name}. {trouble}")
            for row in rows
        ]
    return [_judged(row, errors[row.variant]) if row.variant in errors else row for row in rows]


def _too_old(nvcc: str, kernel: Kernel, row: Checked) -> str:
    """Such an nvcc leaves the variant out of the header, which then compiles and proves nothing."""
    needed = kernel.needs(kernel.space.parse(row.variant)).compiler
    if needed and not row.skipped and (version := nvcc_version(nvcc)) and version < needed:
        return f"The header of {row.name} is not compiled, since it needs nvcc {needed} or later, not {version}."
    return ""


def _judged(row: Checked, error: str) -> Checked:
    reason = f"The source compiles, but its exported header fails in {error}" if error else ""
    return replace(row, ok=not error, header=not error, reason=reason)


def _skipped(kernel: Kernel, name: str, variant: Variant, arch: Arch) -> Checked | None:
    if not (unmet := kernel.unmet(variant, kernel.platform(arch.capability))):
        return None
    target, reason = target_name(arch.capability, kernel.arch_suffix), f"{name} is skipped. It {unmet}."
    return Checked(name, str(variant), target, True, kernel.shared_bytes(variant), reason=reason, skipped=True)


def _checked(kernel: Kernel, name: str, variant: Variant, arch: Arch, compiled: Future[Binary]) -> Checked:
    target = target_name(arch.capability, kernel.arch_suffix)
    try:
        binary = compiled.result()
    except (CompileError, WorkerDied, WorkerTimedOut) as error:
        reason = misfit(kernel, variant, arch, kernel.problem()) or f"Compiling failed: {error}"
        return Checked(name, str(variant), target, False, kernel.shared_bytes(variant), reason=reason)
    blocks = footprints(kernel, variant, kernel.problem(), binary)
    shared = max(one.shared_bytes for one in blocks)
    reason = misfit(kernel, variant, arch, kernel.problem(), shared) or ""
    occupancy = 0.0 if reason else min(arch.occupancy(*block) for block in blocks)
    if not reason and not occupancy:
        threads, registers, _ = min(block for block in blocks if not arch.occupancy(*block))
        reason = f"{variant} needs {registers} registers for each of {threads} threads, more than an SM has."
    return Checked(
        name, str(variant), target, not reason, shared, binary.registers, binary.spill_bytes, occupancy, reason
    )
