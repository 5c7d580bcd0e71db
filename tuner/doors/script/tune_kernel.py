"""Kernel Tuner's tune_kernel."""

import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

from tuner.api import choose
from tuner.compile.arch import MAX_THREADS
from tuner.compile.signature import MOST_PROBED
from tuner.doors.script.arguments import USUAL_ATOL
from tuner.doors.script.cache_file import CacheFile, Result
from tuner.doors.script.call import Call
from tuner.doors.script.library import Options, SimulationRunner, util
from tuner.doors.script.recipes import Recipes, block_names, read_compiler_options
from tuner.doors.script.runner import UNITS
from tuner.doors.script.search import Objectives, Strategy
from tuner.doors.script.space import listed_values, search_space
from tuner.doors.script.support import check_knobs, check_options, start_log, unsupported, wanted_power
from tuner.doors.script.tuning import Tuning
from tuner.errors import BadInput, TunerError
from tuner.workspace import PathLike, Workspace

MOST_ITERATIONS = 100_000  # Each has two events, and all are queued at once.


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
    profile: bool = False,
    keep_data: bool = False,
    workspace: PathLike = ".",
) -> tuple[list[Result], dict[str, Any]]:
    """Kernel Tuner 1.5's call, for CUDA kernels. It returns a result for each configuration, and the environment.

    `profile` adds the Nsight Compute comparison and writes a report. The results are also stored in `workspace`.
    `keep_data` keeps the arguments and the answer there too, in a private file, for `bench` and `profile`.
    """
    started, values = time.perf_counter(), listed_values(tune_params)
    if parallel:
        raise unsupported("parallel, for several GPUs,", "Compiles use all cores without it")
    if metrics is not None and not isinstance(metrics, dict):
        raise BadInput("metrics must be a dict of functions or expressions.")
    start_log(kernel_name, log)
    goals = Objectives.read(objective, objective_higher_is_better, objectives)
    search = Strategy(strategy or None, dict(strategy_options or {}), seed)
    building = search.options.get("searchspace_construction_options", {})
    stored = CacheFile(cache)
    if simulation_mode and not stored.results:
        raise BadInput(f"simulation_mode needs a cache with results, and {stored.path or 'this call'} has none.")
    size = stored.header.get("problem_size", "callable") if callable(problem_size) else problem_size
    stored.expect(
        kernel_name=kernel_name,
        problem_size=size,
        tune_params_keys=list(values),
        tune_params=values,
        objective=list(goals.higher_is_better),
        objective_higher_is_better=list(goals.higher_is_better.values()),
    )
    if simulation_mode:
        if profile or keep_data:
            raise BadInput(f"{'profile' if profile else 'keep_data'}=True needs a GPU, and simulation_mode uses none.")
        space = search_space(values, restrictions, 2**30, building)  # The cache may be of a GPU with other limits.
        runner = SimulationRunner(None, Options(kernel_name=kernel_name), Options(quiet=quiet), iterations, observers)
        runner.dev.name, closing = str(stored.header.get("device_name")), list[str]()
        results = search.run(
            space, runner, goals, cache=stored.results, metrics=metrics, verbose=verbose, simulation_mode=True
        )
        environment = runner.get_environment(None)
        winner = None
    else:
        check_options(lang, platform, texmem_args, compiler, device)
        check_knobs(values)
        if not isinstance(iterations, Integral) or not 1 <= int(iterations) <= MOST_ITERATIONS:
            raise BadInput(f"iterations goes from 1 to {MOST_ITERATIONS:,}, not {iterations!r}.")
        if not isinstance(atol, Real) or not 0 <= float(atol) < math.inf:
            raise BadInput(f"atol must be one number that is not negative, not {atol!r}.")
        power, space = wanted_power(observers, device), search_space(values, restrictions, MAX_THREADS, building)
        goals.require_among(["time", *(metrics or ()), *power.observables, *values])
        names, divisors = block_names(block_size_names, values, tuning=True), (grid_div_x, grid_div_y, grid_div_z)
        options = read_compiler_options(compiler_options)
        recipes = Recipes(kernel_name, kernel_source, problem_size, divisors, names, defines, smem_args, options)
        spread = space.list[:: -math.ceil(len(space.list) / MOST_PROBED)]  # From the last one back.
        samples = [dict(zip(values, config, strict=True)) for config in spread]
        call = Call(recipes, values, samples, arguments, cmem_args, answer, atol, verify)
        if keep_data and call.workload.verify:
            raise BadInput(
                "keep_data cannot keep a comparison that runs in Python. "
                "Give no `verify`, an `answer` with the dtypes of the arguments, and for integers an `atol` below 1."
            )
        choose.require_driver("tune_kernel needs a GPU, except with simulation_mode")
        tuning = Tuning(
            call, space, search, goals, stored, power, metrics, int(iterations), verbose, quiet, profile, keep_data
        )
        results, winner, environment, closing = tuning.run(Workspace.at(workspace), int(device))
        environment["compiler_options"] = list(compiler_options or ())
    if not goals.ranked(results):
        raise TunerError(f"None of the {len(results)} configurations that were tried has a time.")
    environment["best_config"] = best = goals.best(results, winner)
    logging.getLogger(__name__).debug("best: %s", best)
    if not quiet:
        keys = [*values, *goals.higher_is_better, *(metrics or ())]
        bests = [util.get_config_string(one, keys, UNITS) for one in (best if isinstance(best, list) else [best])]
        print("", f"Best by {' and '.join(goals.higher_is_better)}:", *bests, *closing, sep="\n")
    return results, util.get_total_timings(results, environment, 1e3 * (time.perf_counter() - started))
