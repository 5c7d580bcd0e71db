"""Answering a strategy's requests from the engine, with results as Kernel Tuner's own runner makes them."""

import logging
import math
import statistics
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from tuner.api.caller import blaming
from tuner.compile.arch import MAX_THREADS
from tuner.compile.program import Binary, program_for
from tuner.doors.script.cache_file import CAUSE, RECIPE, CacheFile, Result, key_of, without_our_keys
from tuner.doors.script.call import Call
from tuner.doors.script.library import util
from tuner.doors.script.observers import Observers
from tuner.doors.script.poll import Poll
from tuner.doors.script.reuse import OUTVOTED
from tuner.doors.script.space import params_of
from tuner.measure.scheduler import TrialScheduler
from tuner.model.space import Variant
from tuner.model.status import Status
from tuner.search.kernel_tuner import StandInRunner
from tuner.search.ledger import LARGEST_BATCH
from tuner.store.records import Trial

Config = tuple[Any, ...]
UNITS = {"time": "ms"}
_TIMINGS = ("compile_time", "verification_time", "benchmark_time")


class EngineRunner(StandInRunner):
    """Each request is compiled on all cores. Every configuration that is asked for counts against the budget."""

    def __init__(
        self, call: Call, scheduler: TrialScheduler, space: Any, cache: CacheFile, observers: Observers, poll: Poll
    ) -> None:
        super().__init__(scheduler.gpu.name)
        self.units = UNITS
        self.quiet = False
        self.simulation_mode = False
        self.refusals = dict[Config, str]()  # Of the configurations that could not be launched.
        self._call, self._scheduler, self._space, self._cache = call, scheduler, space, cache
        self._observers = observers
        self._poll = poll
        self._guesses = list[Future[Binary]]()
        self.accumulated_strategy_time: float = 0.0

    def available_parallelism(self) -> int:
        return self._scheduler.pool.jobs

    def variant(self, config: Sequence[Any]) -> Variant:
        return self._call.variant(params_of(self._space, config))

    def run(self, parameter_space: Sequence[Sequence[Any]], tuning_options: Any) -> list[Result | None]:
        """None for those that the budget leaves out."""
        configs, budget = list(map(tuple, parameter_space)), tuning_options.budget
        wanted = configs[: 0 if budget.is_done() else min(budget.get_evaluations_remaining(), len(configs))]
        for config in wanted:
            self._refuse_if_invalid(config, tuning_options)
        new = list({key_of(one): one for one in wanted if key_of(one) not in self._cache.results}.values())
        strategy_ms = 1e3 * self.accumulated_strategy_time / max(len(wanted), 1)
        self.accumulated_strategy_time, fresh = 0.0, set[str]()
        with closing(self._measured(new, tuning_options)) as measured:
            for config, result in measured:
                self._print(result, tuning_options)
                self.store(config, result | {"strategy_time": strategy_ms})
                fresh.add(key_of(config))
                if budget.is_done():
                    break
        results: list[Result | None] = [None] * len(configs)
        for index, config in enumerate(wanted):
            if (stored := self._cache.results.get(key := key_of(config))) is not None:
                params = params_of(self._space, config)
                result = (
                    params | without_our_keys(stored) | params | {"strategy_time": strategy_ms, "framework_time": 0.0}
                )
                if key not in fresh:
                    result = _with_metrics(result | dict.fromkeys(_TIMINGS, 0), tuning_options.metrics)
                fresh.discard(key)
                results[index] = result
                budget.add_evaluations(1)
        return results

    def _print(self, result: Result, options: Any) -> None:
        util.print_config_output(self._space.tune_params, result, self.quiet, options.metrics, UNITS)

    def store(self, config: Sequence[Any], result: Result) -> None:
        """In the cache, with what a later call needs to know whether it still holds."""
        variant = self.variant(config)
        marks = {RECIPE: self._call.configurations.digest(params_of(self._space, config))} if self._cache.path else {}
        if "__error__" in result:
            marks[CAUSE] = OUTVOTED if variant in self._poll.outvoted else self._scheduler.known[variant].status.value
        self._cache.add(key_of(config), result | marks)

    def _refuse_if_invalid(self, config: Config, options: Any) -> None:
        params = params_of(self._space, config)
        if config in self.refusals or not (reason := self._call.refusal(params)):
            return
        self.refusals[config] = reason
        if options.verbose:
            print(f"Skipping {self._call.named(params)}: {reason}")
        result = params | {"__error__": util.InvalidConfig(), "timestamp": str(datetime.now(UTC))}
        result |= dict.fromkeys([*_TIMINGS, "strategy_time", "framework_time"], 0.0)
        self._print(result, options)
        self._cache.add(key_of(config), result)

    def _measured(self, configs: Sequence[Config], options: Any) -> Any:
        """Each with its result, as it ends. The wait for it, less its time on the GPU, counts as its compile time."""
        scheduler, last = self._scheduler, time.monotonic()
        step = scheduler.pool.jobs if self._observers.power else LARGEST_BATCH
        for first in range(0, len(configs), step):
            batch = {self.variant(config): config for config in configs[first : first + step]}
            if len(configs) == 1:
                self._compile_ahead(configs[0])
            with closing(scheduler.measure(list(batch))) as trials:
                for variant, _ in list(trials) if self._observers.power else trials:
                    self._poll.enter(variant)
                    result = params_of(self._space, batch[variant])
                    observed = self._observers.observe(scheduler, variant, result)
                    trial = scheduler.known[variant]
                    timing, waited = scheduler.log.timings.get(variant), time.monotonic() - last
                    on_gpu = (timing.checking_s, timing.timing_s) if timing else (0.0, 0.0)
                    seconds, last = (max(waited - sum(on_gpu), 0.0), *on_gpu), last + waited
                    result |= self.outcome(variant, trial) | observed
                    result |= {name: 1e3 * one for name, one in zip(_TIMINGS, seconds, strict=True)}
                    result = _with_metrics(result, options.metrics)
                    logging.getLogger(__name__).debug("%s: %s %s", variant, trial.status, trial.reason)
                    if options.verbose and not trial.ok:
                        print(f"Skipping {variant}: {trial.status.replace('_', ' ')}: {trial.reason}")
                    yield batch[variant], result | {"timestamp": str(datetime.now(UTC)), "framework_time": 0.0}

    def outcome(self, variant: Variant, trial: Trial) -> Result:
        if trial.ok:
            times = [sample / 1e6 for sample in trial.samples_ns]
            return {"time": statistics.fmean(times), "times": times}
        if trial.status is Status.COMPILE_ERROR:
            return {"__error__": util.CompilationFailedConfig()}
        too_many_threads = self._call.kernel.threads(variant) > MAX_THREADS
        return {"__error__": util.InvalidConfig() if too_many_threads else util.RuntimeFailedConfig()}

    def _compile_ahead(self, config: Config) -> None:
        """Most strategies ask for one configuration at a time, and next for one of its neighbours."""
        scheduler = self._scheduler
        for guess in self._guesses:
            guess.cancel()
        variants = map(self.variant, [config, *islice(self._neighbours(config), scheduler.pool.jobs - 1)])
        programs = (
            program_for(scheduler.kernel, one, scheduler.gpu.arch.name) for one in variants if scheduler.fits(one)
        )
        self._guesses = list(map(scheduler.pool.submit, programs))

    def _neighbours(self, config: Config) -> Iterator[Config]:
        """Those that are still unmeasured, the nearest first."""
        near = list[tuple[float, Config]]()
        for place, values in enumerate(self._space.params_values):
            own = values.index(config[place]) if config[place] in values else math.inf
            near += [(abs(at - own), (*config[:place], one, *config[place + 1 :])) for at, one in enumerate(values)]
        for distance, other in sorted(near, key=lambda pair: pair[0]):
            is_new = distance and key_of(other) not in self._cache.results and self._space.is_param_config_valid(other)
            if is_new and not self._call.refusal(params_of(self._space, other)):
                yield other


def _with_metrics(result: Result, metrics: Any) -> Result:
    with blaming("metrics"):
        return result if "__error__" in result else util.process_metrics(result, metrics)
