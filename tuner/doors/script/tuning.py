"""The part of `tune_kernel` that is on the GPU: the search, the finals, and what is said of them."""

import math
import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tuner.api.caller import warn
from tuner.compile.program import program_for
from tuner.doors.script.cache_file import CacheFile, Result, key_of
from tuner.doors.script.call import Call
from tuner.doors.script.library import util
from tuner.doors.script.observers import Observers
from tuner.doors.script.options import TuneOptions
from tuner.doors.script.poll import Poll
from tuner.doors.script.recipes import Params
from tuner.doors.script.reuse import keep_only_reusable
from tuner.doors.script.runner import EngineRunner
from tuner.doors.script.search import BY_TIME, Objectives, Strategy
from tuner.doors.script.space import params_of
from tuner.doors.script.support import USUAL_ATOL
from tuner.errors import TunerError
from tuner.measure.testbed import Testbed, open_testbed
from tuner.measure.workers import Workers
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

_COMPILED_EARLY = 4  # Configurations for each core, while the GPU opens and takes the arrays.
_WITNESSES = 16  # Of the cached configurations. So many outnumber the leaders, should those all be wrong.
_TOO_LARGE = re.compile(r"too much (shared|local) data|local memory.*(limit|exceed)")


class Tuned(NamedTuple):
    """What a search ends with."""

    results: list[Result]
    winner: Result | None  # Of the finals, if there were any.
    environment: dict[str, Any]
    closing: list[str]  # Lines to print after the best.


@dataclass(frozen=True)
class Tuning:
    """One call, ready to run."""

    options: TuneOptions
    call: Call
    space: Any
    strategy: Strategy
    objectives: Objectives
    cache: CacheFile
    observers: Observers

    def run(self, workers: Workers, likely_arch: str) -> Tuned:
        options = self.options
        workspace = Workspace.at(options.workspace)
        with Database(workspace.database) as database:
            self.call.leave_faults_behind(database)
        self._compile_early(workers, likely_arch)
        kernel = self.call.kernel
        workload = replace(self.call.workload, measure=self._measure() or self.call.workload.measure)
        measuring = Measuring(warm_cache=True, energy=False, profile=options.profile, baselines=False)
        request = Request(kernel, kernel.space, SearchOptions(is_given=True, history=False, fresh=True), measuring)
        with open_testbed(workload, {}, workspace, listener=options.listener, started=workers) as opened, self.cache:
            testbed = replace(opened, launches=int(options.iterations))
            self.cache.expect(device_name=testbed.gpu.name)
            keep_only_reusable(self.cache, self.call, self.space, self.observers)
            if not options.quiet:
                print(f"Using: {testbed.gpu.name}")
            if self.observers.power and (reason := testbed.session.why_no_energy()):
                raise TunerError(f"The observer cannot read power: {reason}.")
            testbed.session.reads_sensors = bool(self.observers.sensors)
            testbed.session.sketched_as = self.call.hidden_floats
            run = TuningRun.start(testbed, request, f"tuner.tune_kernel({kernel.entries[0]!r}, ...)")
            results, winner = self._finish(run)
            if options.keep_data:
                KeptCase.of(kernel, workspace).write(workload)
            best = next((one for one in results if self._named(one) == winner.variant), None)
            return Tuned(results, best, self._environment(testbed), self._closing(winner, workspace))

    def _finish(self, run: TuningRun) -> tuple[list[Result], Winner]:
        scheduler = run.scheduler
        poll = Poll(scheduler, 0.0 if self.options.atol is USUAL_ATOL else float(self.options.atol))
        runner = EngineRunner(self.call, scheduler, self.space, self.cache, self.observers, poll)
        runner.quiet = self.options.quiet
        results = list[Result]()
        try:
            winner = run.finish(lambda: self._search(run, runner, poll, results))
        finally:
            run.testbed.database.store_kernel(scheduler.log.run, self.call.kernel_with_only(scheduler.known))
            self._strike_failures(run, runner, results)
        _warn_of_refusals(list(runner.refusals.values()))
        _warn_of_failures(scheduler.known, poll.outvoted)
        _warn_of_doubts(poll.doubts)
        return results, winner

    def _named(self, result: Result) -> Variant:
        return self.call.named(self._params(result))

    def _params(self, result: Result) -> Params:
        return {name: result[name] for name in self.space.tune_params}

    def _measure(self) -> tuple[float, str] | None:
        """The work and its unit, from a metric that is a fixed amount over the time, such as GFLOP/s."""
        metrics = self.options.metrics
        ends = [params_of(self.space, self.space.list[end]) for end in (0, -1)]
        with suppress(LookupError, NameError, TypeError, ValueError, ArithmeticError):  # It may need a real result.
            slow, fast = (
                util.process_metrics(one | {"time": ms}, metrics) for one, ms in zip(ends, (1e3, 1.0), strict=True)
            )
            for unit in metrics or ():
                if 0 < slow[unit] < math.inf and math.isclose(1e3 * slow[unit], fast[unit], rel_tol=1e-6):
                    return float(slow[unit]), str(unit)
        return None

    def _compile_early(self, workers: Workers, arch: str) -> None:
        configs = self.space.sorted_list()[: _COMPILED_EARLY * workers.pool.jobs] if self.strategy.tries_all else []
        for params in (params_of(self.space, one) for one in configs if key_of(one) not in self.cache.results):
            if not self.call.refusal(params):
                workers.pool.submit(program_for(self.call.kernel, self.call.variant(params), arch))

    def _search(self, run: TuningRun, runner: EngineRunner, poll: Poll, results: list[Result]) -> Variant | None:
        """Leaders that came from the cache are run too, since nothing that is unchecked may win."""
        options, scheduler = self.options, run.scheduler
        settings = {"metrics": options.metrics, "verbose": options.verbose, "iterations": int(options.iterations)}
        try:
            results += self.strategy.run(
                self.space, runner, self.objectives, cache=self.cache.results, simulation_mode=False, **settings
            )
        except BaseException:  # The trials so far are stored, and `tuner best` will go by them.
            poll.settle()
            raise
        while True:
            scheduler.check_drift()
            self._strike_failures(run, runner, results)
            untried = [variant for variant in self._to_be_tried(results, poll) if variant not in scheduler.known]
            if untried:
                scheduler.measure_all(untried)
            elif not poll.settle():
                break
        scheduler.log.record_measurements(list(self._scores(run, results)))
        fastest = ranked_rows((one for one in results if "__error__" not in one), [BY_TIME])
        return self._named(fastest[0]) if fastest else None

    def _to_be_tried(self, results: Sequence[Result], poll: Poll) -> list[Variant]:
        """The leaders. With no answer, others must vote on them: a few, or all if those few would fail any."""
        working = [one for one in results if "__error__" not in one]
        wanted = ranked_rows(working, [BY_TIME])[:LEADERS]
        if self.call.kernel.unchecked:
            witnesses = working[:: math.ceil(len(working) / _WITNESSES) or 1]
            leaders = self.objectives.ranked(working)[:LEADERS]
            wanted += working if poll.count().losers else [*leaders, *witnesses]
        return [self.call.variant(self._params(one)) for one in wanted]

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
            variant = self._named(result)
            if variant in failed:
                for name in ("time", "times", *(self.options.metrics or ()), *self.observers.names):
                    result.pop(name, None)
                result |= runner.outcome(variant, failed[variant])
                runner.store(list(self._params(result).values()), result)

    def _environment(self, testbed: Testbed) -> dict[str, Any]:
        gpu = testbed.gpu
        version = re.search(r"CUDA (\d+)\.(\d+)", gpu.driver)
        return {
            "uuid": gpu.uuid,
            "device_name": gpu.name,
            "cuda_version": version and 1000 * int(version[1]) + 10 * int(version[2]),
            "compute_capability": str(gpu.arch.capability),
            "iterations": int(self.options.iterations),
            "compiler_options": list(self.options.compiler_options or ()),
            "device_properties": f"multiProcessorCount: {gpu.sm_count}, totalGlobalMem: {gpu.memory_bytes}",
            "pci_bus_id": gpu.bus,
        }

    def _closing(self, winner: Winner, workspace: Workspace) -> list[str]:
        name, lines = self.call.kernel.name, list[str]()
        if self.options.profile:
            from tuner.api.report import report  # These take a while to load.
            from tuner.profile.terminal import counter_lines
            from tuner.report.summary import Summary

            summary = Summary(winner.results, winner.trial, objective=winner.objective)
            profiled = [entry.counters for entry in summary.entries_of(list(summary.profiles)) if entry.counters]
            lines += counter_lines(profiled) if profiled else []
            lines.append(f"Wrote {report(name, workspace=workspace.root)}")
        option = (
            ""
            if workspace.root.resolve() == workspace.root.cwd()
            else f" --workspace {shlex.quote(str(workspace.root))}"
        )
        unchecked = ", and marked unchecked, since there is no answer" if self.call.kernel.unchecked else ""
        export = f"tuner export {name}{' --unchecked' if unchecked else ''}{option}"
        return [
            *lines,
            f"The results are stored in {workspace.database} as {name}{unchecked}.",
            f"Next: tuner best {name}{option}, tuner report {name}{option}, or {export}",
        ]


def _warn_of_refusals(reasons: Sequence[str]) -> None:
    if reasons:
        warn(f"{len(reasons)} of the configurations cannot be launched. {reasons[0]}")


def _warn_of_failures(trials: Mapping[Variant, Trial], outvoted: Collection[Variant]) -> None:
    """Kernel Tuner stops at any of these. It passes in silence only over what does not fit the GPU."""
    others = (trial for variant, trial in trials.items() if variant not in outvoted)
    failed = [one for one in others if not (one.ok or one.status is Status.UNFIT or _TOO_LARGE.search(one.reason))]
    if outvoted:
        first = trials[next(iter(outvoted))]
        warn(
            f"{len(outvoted)} of {len(trials)} configurations disagree with the others, and cannot win. The first is "
            f"{first.variant}: {first.reason}. If they are right too, give `answer`, `verify` or a larger `atol`."
        )
    for status, count in Counter(trial.status for trial in failed).items():
        first = next(trial for trial in failed if trial.status is status)
        ending = f"ended as {status.replace('_', ' ')}, and cannot win"
        warn(f"{count} of {len(trials)} configurations {ending}. The first is {first.variant}: {first.reason}")


def _warn_of_doubts(doubts: Sequence[str]) -> None:
    if doubts:
        warn(
            f"The configurations disagree, and nothing tells which are right: {'; '.join(doubts)}. Unless that is "
            "meant, the winner may be wrong. Give `answer` or `verify` to find out."
        )
