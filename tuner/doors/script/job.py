"""One call of `tune_kernel`: checking its options, searching on the GPU or in a cache, and naming the best."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import suppress
from numbers import Integral, Real
from typing import Any

from tuner.api import choose
from tuner.compile.arch import MAX_THREADS
from tuner.doors.script.cache_file import CacheFile, Result, without_our_keys
from tuner.doors.script.call import Call
from tuner.doors.script.configurations import Configurations
from tuner.doors.script.library import Options, SimulationRunner, util
from tuner.doors.script.observers import Observers
from tuner.doors.script.options import TuneOptions
from tuner.doors.script.recipes import Params, Recipes, block_names, read_compiler_options
from tuner.doors.script.reuse import recipe_digests
from tuner.doors.script.runner import UNITS
from tuner.doors.script.search import Objectives, Strategy
from tuner.doors.script.signature import Signature
from tuner.doors.script.space import listed_values, samples, search_space, variations
from tuner.doors.script.support import check_knobs, start_log, unsupported
from tuner.doors.script.tuning import Tuned, Tuning
from tuner.errors import BadInput, TunerError
from tuner.measure.workers import Workers

MOST_ITERATIONS = 100_000  # Each has two events, and all are queued at once.

Returned = tuple[list[Result], dict[str, Any]]  # The results and the environment.


class Job:
    """What a real search and a simulated one share."""

    def __init__(self, options: TuneOptions, started: float) -> None:
        """`started` is the performance counter at the start of the call."""
        self._options = options
        self._started = started
        self._values = listed_values(options.tune_params)
        if options.parallel:
            raise unsupported("parallel, for several GPUs,", "Compiles use all cores without it")
        if options.metrics is not None and not isinstance(options.metrics, dict):
            raise BadInput("metrics must be a dict of functions or expressions.")
        start_log(options.kernel_name, options.log)
        self._goals = Objectives.read(options.objective, options.objective_higher_is_better, options.objectives)
        self._strategy = Strategy(options.strategy or None, dict(options.strategy_options or {}), options.seed)
        self._cache = CacheFile(options.cache)
        if options.simulation_mode and not self._cache.results:
            raise BadInput(
                f"simulation_mode needs a cache with results, and {self._cache.path or 'this call'} has none."
            )
        size = options.problem_size
        self._cache.expect(
            kernel_name=options.kernel_name,
            problem_size=self._cache.header.get("problem_size", "callable") if callable(size) else size,
            tune_params_keys=list(self._values),
            tune_params=self._values,
            objective=list(self._goals.higher_is_better),
            objective_higher_is_better=list(self._goals.higher_is_better.values()),
        )

    def _conclude(self, tuned: Tuned) -> Returned:
        results, winner, environment, closing = tuned
        goals = self._goals
        if not goals.ranked(results):
            raise TunerError(f"None of the {len(results)} configurations that were tried has a time.")
        environment["best_config"] = best = goals.best(results, winner)
        logging.getLogger(__name__).debug("best: %s", best)
        if not self._options.quiet:
            keys = [*self._values, *goals.higher_is_better, *(self._options.metrics or ())]
            bests = [util.get_config_string(one, keys, UNITS) for one in (best if isinstance(best, list) else [best])]
            print("", f"Best by {' and '.join(goals.higher_is_better)}:", *bests, *closing, sep="\n")
        return results, util.get_total_timings(results, environment, 1e3 * (time.perf_counter() - self._started))

    def _space(self, max_threads: int) -> Any:
        building = self._strategy.options.get("searchspace_construction_options", {})
        return search_space(self._values, self._options.restrictions, max_threads, building)

    def _configurations(self) -> Configurations:
        options = self._options
        recipes = Recipes(
            options.kernel_name,
            options.kernel_source,
            options.problem_size,
            (options.grid_div_x, options.grid_div_y, options.grid_div_z),
            block_names(options.block_size_names, self._values, tuning=True),
            options.defines,
            options.smem_args,
            read_compiler_options(options.compiler_options),
            options.scopes,
        )
        return Configurations(recipes, options.arguments, self._values)

    def simulate(self) -> Returned:
        options = self._options
        if options.profile or options.keep_data:
            wanted = "profile" if options.profile else "keep_data"
            raise BadInput(f"{wanted}=True needs a GPU, and simulation_mode uses none.")
        space = self._space(2**30)  # The cache may be of a GPU with other limits.
        self._refuse_if_outdated(space)
        kernel, device = Options(kernel_name=options.kernel_name), Options(quiet=options.quiet)
        runner = SimulationRunner(None, kernel, device, options.iterations, options.observers)
        runner.dev.name = str(self._cache.header.get("device_name"))
        stored = {key: without_our_keys(one) for key, one in self._cache.results.items()}
        settings = {"metrics": options.metrics, "verbose": options.verbose, "simulation_mode": True}
        results = self._strategy.run(space, runner, self._goals, cache=stored, **settings)
        return self._conclude(Tuned(results, None, runner.get_environment(None), []))

    def _refuse_if_outdated(self, space: Any) -> None:
        outdated = False
        if self._cache.knows_its_code:
            with suppress(BadInput):  # A simulation needs no source, and is often given none.
                outdated = self._cache.has_other_recipes(recipe_digests(self._cache, self._configurations(), space))
        if outdated:
            raise BadInput(
                f"The kernel, its options or its launch have changed since {self._cache.path} was filled. "
                "Tune again, or simulate the old kernel with an empty kernel_source."
            )

    def tune(self, workers: Workers, arch: str) -> Returned:
        """`arch` is what to compile for until the GPU is open."""
        options = self._options
        check_knobs(self._values)
        if not isinstance(options.iterations, Integral) or not 1 <= int(options.iterations) <= MOST_ITERATIONS:
            raise BadInput(f"iterations goes from 1 to {MOST_ITERATIONS:,}, not {options.iterations!r}.")
        if not isinstance(options.atol, Real) or not 0 <= float(options.atol) < math.inf:
            raise BadInput(f"atol must be one number that is not negative, not {options.atol!r}.")
        observers = Observers.read(options.observers, options.device)
        space = self._space(MAX_THREADS)
        if not observers.of_the_code:
            self._goals.require_among(["time", *(options.metrics or ()), *observers.names, *self._values])
        configurations = self._configurations()
        passed = configurations.nesting.passed
        probed = samples(space, configurations.refusal)

        def possible_variations(params: Params) -> Iterator[Params]:
            return (one for one in variations(space, params) if not configurations.refusal(one))

        signature = Signature(configurations.recipes, workers.pool, arch, passed, probed, possible_variations)
        call = Call(
            self._values, signature, configurations, options.cmem_args, options.answer, options.atol, options.verify
        )
        if options.keep_data and call.workload.verify:
            raise BadInput(
                "keep_data cannot keep a comparison that runs in Python. "
                "Give no `verify`, an `answer` with the dtypes of the arguments, and for integers an `atol` below 1."
            )
        choose.require_driver("tune_kernel needs a GPU, except with simulation_mode")
        tuning = Tuning(options, call, space, self._strategy, self._goals, self._cache, observers)
        return self._conclude(tuning.run(workers, arch))
