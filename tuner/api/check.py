"""Compiling variants with no GPU, to see what they need."""

from concurrent.futures import Future
from dataclasses import dataclass

from tuner.api import choose
from tuner.device.interface import current_backend
from tuner.jit.arch import ARCHITECTURES, Arch
from tuner.jit.pool import CompilePool
from tuner.jit.program import Binary, CompileError, program_for
from tuner.process import WorkerDied, WorkerTimedOut
from tuner.spec.kernel import Kernel
from tuner.spec.script_workload import ScriptWorkload
from tuner.spec.space import Variant
from tuner.store.knowledge import Knowledge
from tuner.store.results import Target
from tuner.workspace import PathLike, Workspace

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
    occupancy: float | None = None  # Theoretical, in percent.
    reason: str = ""


def check(
    kernel: PathLike, *variants: str, workspace: PathLike = ".", arch: str | None = None, jobs: int | None = None
) -> list[Checked]:
    """Validates the template and compiles for `arch`, the GPU at hand, or sm_90. With no variants: best and presets."""
    loaded = choose.kernel_with_source(kernel, Workspace.at(workspace))
    with Knowledge(loaded, Workspace.at(workspace)) as knowledge:
        target = choose.target(knowledge, arch, None) or _WITH_NO_GPU
        chosen = choose.variants(knowledge, variants or ["best", *loaded.presets], target, loaded.problem())
    ScriptWorkload(loaded).try_out()
    with CompilePool(current_backend().compiler, jobs) as pool:
        compiling = {name: pool.submit(program_for(loaded, v, target.arch.name)) for name, v in chosen.items()}
        return [_checked(loaded, name, chosen[name], target.arch, future) for name, future in compiling.items()]


def _checked(kernel: Kernel, name: str, variant: Variant, arch: Arch, compiled: Future[Binary]) -> Checked:
    threads, dynamic = kernel.threads(variant), kernel.shared_bytes(variant)
    try:
        binary = compiled.result()
    except (CompileError, WorkerDied, WorkerTimedOut) as error:
        reason = choose.misfit(kernel, variant, arch) or f"Compiling failed: {error}"
        return Checked(name, str(variant), arch.name, False, dynamic, reason=reason)
    shared = dynamic + binary.static_shared
    reason = choose.misfit(kernel, variant, arch, binary.static_shared) or ""
    occupancy = 0.0 if reason else arch.occupancy(threads, binary.registers, shared)
    if not reason and not occupancy:
        reason = f"{variant} needs {binary.registers} registers for each of {threads} threads, more than an SM has."
    return Checked(
        name, str(variant), arch.name, not reason, shared, binary.registers, binary.spill_bytes, occupancy, reason
    )
