"""The part of `tune_kernel` that is on the GPU: the search, the finals, and what is said of them."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from tuner.api.caller import CallerListener, warn
from tuner.digest import digest
from tuner.doors.script.cache_file import CacheFile, Result
from tuner.doors.script.call import Call
from tuner.doors.script.library import util
from tuner.doors.script.recipes import Params
from tuner.doors.script.runner import EngineRunner, key_of
from tuner.doors.script.search import BY_TIME, Objectives, Strategy
from tuner.doors.script.support import Power
from tuner.errors import TunerError
from tuner.measure.testbed import Testbed, open_testbed
from tuner.model.space import Variant
from tuner.model.status import Status
from tuner.search.finals import LEADERS
from tuner.search.request import Measuring, Request, SearchOptions
from tuner.search.run import TuningRun, Winner
from tuner.select.objective import MetricObjective, ranked_rows
from tuner.store.database import Database
from tuner.store.kept_case import KeptCase
from tuner.store.records import Score, Trial
from tuner.workspace import Workspace

_COMPILED_EARLY = 4  # Configurations for each core, while the GPU takes the arrays.
_TOO_LARGE = re.compile(r"too much (shared|local) data|local memory.*(limit|exceed)")


@dataclass(frozen=True)
class Tuning:
    """One call, ready to run."""

    call: Call
    space: Any
    strategy: Strategy
    objectives: Objectives
    cache: CacheFile
    power: Power
    metrics: Any
    iterations: int
    verbose: bool
    quiet: bool
    profile: bool
    keep_data: bool

    def run(self, workspace: Workspace, device: int) -> tuple[list[Result], Result | None, dict[str, Any], list[str]]:
        """The results, that of the winner, the environment, and lines to close with."""
        with Database(workspace.database) as database:
            self.call.leave_faults_behind(database)
        kernel, listener = self.call.kernel, CallerListener(print if self.verbose or self.profile else None)
        workload = replace(self.call.workload, measure=self._measure() or self.call.workload.measure)
        measuring = Measuring(warm_cache=True, energy=False, profile=self.profile, baselines=False)
        request = Request(kernel, kernel.space, SearchOptions(is_given=True, history=False, fresh=True), measuring)
        with open_testbed(workload, {}, workspace, device, listener=listener) as opened, self.cache:
            testbed = replace(opened, launches=self.iterations)
            self.cache.expect(device_name=testbed.gpu.name, source_digest=digest(kernel.sources))
            if not self.quiet:
                print(f"Using: {testbed.gpu.name}")
            if self.power.observables and (reason := testbed.session.why_no_energy()):
                raise TunerError(f"The observer cannot read power: {reason}.")
            self._compile_early(testbed)
            run = TuningRun.start(testbed, request, f"tuner.tune_kernel({kernel.entries[0]!r}, ...)")
            runner = EngineRunner(self.call, run.scheduler, self.space, self.cache, self.power, self.quiet)
            results = list[Result]()
            try:
                winner = run.finish(lambda: self._search(run, runner, results))
            finally:
                testbed.database.store_kernel(run.scheduler.log.run, self.call.kernel_with_only(run.scheduler.known))
                self._strike_failures(run, runner, results)
            if self.keep_data:
                KeptCase.of(kernel, workspace).write(workload)
            _warn_of_failures(run.scheduler.known)
            _warn_of_disagreement(run)
            best = next((one for one in results if self.call.named(self._params(one)) == winner.variant), None)
            return results, best, self._environment(testbed), self._closing(winner, workspace)

    def _params(self, result: Result) -> Params:
        return {name: result[name] for name in self.space.tune_params}

    def _measure(self) -> tuple[float, str] | None:
        """The work and its unit, from a metric that is a fixed amount over the time, such as GFLOP/s."""
        ends = [dict(zip(self.space.tune_params, self.space.list[end], strict=True)) for end in (0, -1)]
        with suppress(LookupError, NameError, TypeError, ValueError, ArithmeticError):  # It may need a real result.
            slow, fast = (
                util.process_metrics(one | {"time": ms}, self.metrics) for one, ms in zip(ends, (1e3, 1.0), strict=True)
            )
            for unit in self.metrics or ():
                if 0 < slow[unit] < math.inf and math.isclose(1e3 * slow[unit], fast[unit], rel_tol=1e-6):
                    return float(slow[unit]), str(unit)
        return None

    def _compile_early(self, testbed: Testbed) -> None:
        testbed.checks()
        configs = self.space.sorted_list()[: _COMPILED_EARLY * testbed.pool.jobs] if self.strategy.tries_all else []
        for config in (one for one in configs if key_of(one) not in self.cache.results):
            variant = self.call.variant(dict(zip(self.space.tune_params, config, strict=True)))
            testbed.compile(variant)

    def _search(self, run: TuningRun, runner: EngineRunner, results: list[Result]) -> Variant | None:
        """Leaders that came from the cache are run too, since nothing that is unchecked may win."""
        settings = {"metrics": self.metrics, "verbose": self.verbose, "iterations": self.iterations}
        results += self.strategy.run(
            self.space, runner, self.objectives, cache=self.cache.results, simulation_mode=False, **settings
        )
        while True:
            run.scheduler.check_drift()
            self._strike_failures(run, runner, results)
            fastest = ranked_rows((one for one in results if "__error__" not in one), [BY_TIME])
            leaders = [self.call.variant(self._params(one)) for one in fastest[:LEADERS]]
            if all(variant in run.scheduler.known for variant in leaders):
                run.scheduler.log.record_measurements(list(self._scores(run, results)))
                return next(iter(leaders), None)
            run.scheduler.measure_all(leaders)

    def _scores(self, run: TuningRun, results: Sequence[Result]) -> Iterator[Score]:
        """Best first, by each objective that is neither time nor a fixed amount over it. Those the finals judge."""
        as_time = BY_TIME, MetricObjective(run.results.setup.unit, higher_is_better=True)
        for place, objective in enumerate(self.objectives.each):
            for result in [] if objective in as_time else self.objectives.ranked(results, objective):
                variant = str(self.call.variant(self._params(result)))
                value = float(result[objective.name])
                yield Score(
                    variant, objective.name, value, objective.higher_is_better, place == 0, None, run.scheduler.log.run
                )

    def _strike_failures(self, run: TuningRun, runner: EngineRunner, results: Sequence[Result]) -> None:
        """A variant may fail after its result was given."""
        failed = {variant: trial for variant, trial in run.scheduler.known.items() if not trial.ok}
        for result in (one for one in results if failed and "__error__" not in one):
            variant = self.call.named(self._params(result))
            if variant in failed:
                for name in ("time", "times", *(self.metrics or ()), *self.power.observables):
                    result.pop(name, None)
                result |= runner.outcome(variant, failed[variant])
                self.cache.add(key_of(list(self._params(result).values())), result)

    def _environment(self, testbed: Testbed) -> dict[str, Any]:
        gpu = testbed.gpu
        version = re.search(r"CUDA (\d+)\.(\d+)", gpu.driver)
        return {
            "uuid": gpu.uuid,
            "device_name": gpu.name,
            "cuda_version": version and 1000 * int(version[1]) + 10 * int(version[2]),
            "compute_capability": str(gpu.arch.capability),
            "iterations": self.iterations,
            "device_properties": f"multiProcessorCount: {gpu.sm_count}, totalGlobalMem: {gpu.memory_bytes}",
            "pci_bus_id": gpu.bus,
        }

    def _closing(self, winner: Winner, workspace: Workspace) -> list[str]:
        name, lines = self.call.kernel.name, list[str]()
        if self.profile:
            from tuner.api.report import report  # These take a while to load.
            from tuner.profile.terminal import counter_lines
            from tuner.report.summary import Summary

            summary = Summary(winner.results, winner.trial, objective=winner.objective)
            profiled = [entry.counters for entry in summary.entries_of(list(summary.profiles)) if entry.counters]
            lines += counter_lines(profiled) if profiled else []
            lines.append(f"Wrote {report(name, workspace=workspace.root)}")
        option = "" if workspace.root.resolve() == workspace.root.cwd() else f" --workspace {workspace.root}"
        unchecked = ", and marked unchecked, since there is no answer" if self.call.kernel.unchecked else ""
        export = f"tuner export {name}{' --unchecked' if unchecked else ''}{option}"
        return [
            *lines,
            f"The results are stored in {workspace.database} as {name}{unchecked}.",
            f"Next: tuner best {name}{option}, tuner report {name}{option}, or {export}",
        ]


def _warn_of_failures(trials: Mapping[Variant, Trial]) -> None:
    """Kernel Tuner stops at any of these. It passes in silence only over what does not fit the GPU."""
    failed = [
        one for one in trials.values() if not (one.ok or one.status is Status.UNFIT or _TOO_LARGE.search(one.reason))
    ]
    for status, count in Counter(trial.status for trial in failed).items():
        first = next(trial for trial in failed if trial.status is status)
        ending = f"ended as {status.replace('_', ' ')}, and cannot win"
        warn(f"{count} of {len(trials)} configurations {ending}. The first is {first.variant}: {first.reason}")


def _warn_of_disagreement(run: TuningRun) -> None:
    timings = run.scheduler.log.timings
    if differing := [(variant, one.disagreement) for variant, one in timings.items() if one.disagreement]:
        warn(
            f"The configurations disagree: {len(differing)} of {len(timings)} give other results than the first that "
            f"ran, so some may be wrong. For {differing[0][0]} {differing[0][1]}. Give `answer` to find out which."
        )
