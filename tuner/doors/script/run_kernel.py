"""Kernel Tuner's run_kernel."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tuner.api import choose
from tuner.compile.pool import CompilePool
from tuner.compile.program import program_for
from tuner.device.interface import DeviceError, current_backend
from tuner.doors.script.call import Call
from tuner.doors.script.configurations import Configurations
from tuner.doors.script.recipes import Recipes, block_names, read_compiler_options
from tuner.doors.script.run_workers import run_workers
from tuner.doors.script.signature import Signature
from tuner.doors.script.support import check_knobs, check_options, start_log
from tuner.errors import BadInput, TunerError
from tuner.measure.workers import likely_arch
from tuner.model.arrays import NUMPY, library_of
from tuner.process import Worker, WorkerDied, WorkerTimedOut, time_limit


def run_kernel(
    kernel_name: str,
    kernel_source: Any,
    problem_size: Any,
    arguments: Sequence[Any],
    params: Mapping[str, Any],
    grid_div_x: Any = None,
    grid_div_y: Any = None,
    grid_div_z: Any = None,
    lang: str | None = None,
    device: int = 0,
    platform: int = 0,
    smem_args: Mapping[str, Any] | None = None,
    cmem_args: Mapping[str, Any] | None = None,
    texmem_args: Any = None,
    compiler: str | None = None,
    compiler_options: Sequence[str] | None = None,
    defines: Mapping[str, Any] | None = None,
    block_size_names: list[str] | None = None,
    quiet: bool = False,
    log: int | None = None,
    *,
    scopes: Mapping[str, str | Sequence[str]] | None = None,
) -> list[Any]:
    """Kernel Tuner 1.5's call: runs one configuration on copies of the arguments, and returns them all."""
    if not isinstance(params, Mapping):
        raise BadInput('params must be a dict with one value for each name, such as {"block_size_x": 128}.')
    check_options(lang, platform, texmem_args, compiler, device)
    check_knobs(params)
    start_log(kernel_name, log)
    names, divisors = block_names(block_size_names, params, tuning=False), (grid_div_x, grid_div_y, grid_div_z)
    with run_workers(int(device)) as workers:  # The GPU opens while the kernel is read.
        options = read_compiler_options(compiler_options)
        recipes = Recipes(
            kernel_name, kernel_source, problem_size, divisors, names, defines, smem_args, options, scopes
        )
        knobs = {name: [value] for name, value in params.items()}
        configurations = Configurations(recipes, arguments, knobs)
        nesting = configurations.nesting
        if reason := configurations.refusal(params):
            raise BadInput(reason)
        signature = Signature(recipes, workers.pool, likely_arch(current_backend()), nesting.passed, [params])
        call = Call(knobs, signature, configurations, cmem_args)
        choose.require_driver("run_kernel needs a GPU")
        assert workers.gpu is not None
        written = _run(call, workers.pool, workers.gpu, quiet)
    results = [
        _like(argument, one.shaped(written.get(one.argument.name) or one.input.tobytes()))
        if one.argument.kind.on_device
        else argument
        for (_, argument, _), one in zip(nesting.leaves, call.given, strict=True)
    ]
    return nesting.nested(results)


def _run(call: Call, pool: CompilePool, worker: Worker, quiet: bool) -> dict[str, bytes]:
    kernel, variant = call.kernel, call.kernel.default
    gpu = worker.call("gpu", timeout=None)
    if not quiet:
        print(f"Using: {gpu.name}")
    unmet = kernel.unmet(variant, kernel.platform(gpu.arch.capability))
    if reason := unmet or gpu.arch.misfit(kernel.threads(variant), kernel.shared_bytes(variant)):
        raise BadInput(f"{kernel.name} with {variant} {reason}.")
    compiling = pool.submit(program_for(kernel, variant, gpu.arch.name))
    worker.call("upload", call.workload.case(kernel.problem(), np.random.default_rng(0)), timeout=None)
    binary = compiling.result()
    try:
        worker.call("call", variant, binary, timeout=time_limit("TUNER_TRIAL_TIMEOUT", 30))
    except WorkerTimedOut as error:
        raise TunerError(f"{kernel.name} hung: {error} (TUNER_TRIAL_TIMEOUT sets the limit).") from error
    except (DeviceError, WorkerDied) as error:
        raise TunerError(f"{kernel.name} failed: {error}.") from error
    written: dict[str, bytes] = worker.call("finish", timeout=None)
    return written


def _like(argument: Any, array: Any) -> Any:
    """As in Kernel Tuner, a tensor comes back on the CPU, and CuPy's array on its GPU."""
    return (library_of(argument) or NUMPY).from_numpy(array)
