"""Kernel Tuner's tune_kernel."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tuner.device.group import GpuAddress
from tuner.doors.script.options import TuneOptions
from tuner.doors.script.support import USUAL_ATOL, check_options
from tuner.measure.workers import open_workers
from tuner.workspace import PathLike

if TYPE_CHECKING:
    from tuner.doors.script.job import Job


def tune_kernel(
    kernel_name: str,
    kernel_source: Any,
    problem_size: Any,
    arguments: Sequence[Any],
    tune_params: Mapping[str, Sequence[Any]],
    grid_div_x: Any = None,
    grid_div_y: Any = None,
    grid_div_z: Any = None,
    restrictions: Any = None,
    answer: Sequence[Any] | None = None,
    atol: float = USUAL_ATOL,
    verify: Callable[..., Any] | None = None,
    verbose: bool = False,
    lang: str | None = None,
    device: int = 0,
    platform: int = 0,
    smem_args: Mapping[str, Any] | None = None,
    cmem_args: Mapping[str, Any] | None = None,
    texmem_args: Any = None,
    compiler: str | None = None,
    compiler_options: Sequence[str] | None = None,
    defines: Mapping[str, Any] | None = None,
    log: int | None = None,
    iterations: int = 7,
    block_size_names: list[str] | None = None,
    quiet: bool = False,
    strategy: Any = None,
    strategy_options: Mapping[str, Any] | None = None,
    cache: PathLike | None = None,
    metrics: Mapping[str, Any] | None = None,
    simulation_mode: bool | None = None,
    parallel: bool | int | None = None,
    observers: Sequence[Any] | None = None,
    objective: str | list[str] | None = None,
    objective_higher_is_better: bool | list[bool] | None = None,
    objectives: Mapping[str, bool] | None = None,
    seed: int | None = None,
    *,
    scopes: Mapping[str, str | Sequence[str]] | None = None,
    profile: bool = False,
    keep_data: bool = False,
    workspace: PathLike = ".",
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Kernel Tuner 1.5's call, for CUDA kernels. It returns a result for each configuration, and the environment.

    `scopes` says which of several constants of one name a knob sets.
    `profile` adds the Nsight Compute comparison and writes a report. The results are also stored in `workspace`.
    `keep_data` keeps the arguments and the answer there too, in a private file, for `bench` and `profile`.
    """
    options = TuneOptions(**locals())
    started = time.perf_counter()
    if simulation_mode:
        return _job(options, started).simulate()
    check_options(lang, platform, texmem_args, compiler, device)
    with open_workers([GpuAddress(int(device))], None, options.listener.note) as workers:
        arch = workers.start()
        return _job(options, started).tune(workers, arch.result())


def _job(options: TuneOptions, started: float) -> "Job":
    """The rest of the package, and Kernel Tuner, load while the GPU opens."""
    from tuner.doors.script.job import Job

    return Job(options, started)
