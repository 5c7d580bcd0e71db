"""The leaders, checked again on fresh inputs and then timed against each other."""

import secrets
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from tuner.device.outcome import Failure
from tuner.errors import TunerError
from tuner.jit.arch import ARCHITECTURES, PORTABLE_SHARED
from tuner.spec.space import Space, Variant
from tuner.spec.status import Status
from tuner.store.objective import TIME
from tuner.store.records import Stage, Trial
from tuner.sweep.scheduler import TrialScheduler
from tuner.sweep.search import fastest_first

LEADERS = 6  # The sweep's short timings can misorder the first few, but seldom by more places than this.
_ATTEMPTS = 3  # At timing the finalists together, when each passes alone.
# What other GPUs give a block. Their advice, and an exported header's fallback, come from these classes' leaders.
_SHARED_CLASSES = sorted({PORTABLE_SHARED, *(arch.shared_per_block for arch in ARCHITECTURES.values())})
_UNBEATABLE_NS = 1e-3  # A trial that is only wanted for its checks then stops after one timed launch.


def finalists(trials: Mapping[Variant, Trial]) -> list[Variant]:
    """The leaders, of which no two are the same code, and the best for each amount of shared memory."""
    ranked, distinct = fastest_first(trials), dict[object, Variant]()
    for variant in ranked:
        distinct.setdefault(trials[variant].digest or variant, variant)
    by_class = (next((v for v in ranked if trials[v].shared_bytes <= limit), None) for limit in _SHARED_CLASSES)
    return list(dict.fromkeys([*list(distinct.values())[:LEADERS], *filter(None, by_class)]))


def hold_finals(scheduler: TrialScheduler, space: Space, incumbent: Variant | None) -> dict[Variant, Trial]:
    """Winner first. Presets outside `space` are timed for comparison, and cannot win."""
    guests = [*(preset.variant for preset in scheduler.kernel.presets.values()), *filter(None, [incumbent])]
    scheduler.measure_all(guests)

    def field() -> list[Variant]:
        eligible = {variant: trial for variant, trial in scheduler.known.items() if variant in space}
        if not any(trial.ok for trial in eligible.values()):
            raise TunerError(f"No variant of {scheduler.kernel.name} works here. {_commonest_failure(eligible)}")
        kinds = scheduler.kernel.first_of_each_kind(fastest_first(eligible))
        return [v for v in dict.fromkeys([*finalists(eligible), *kinds, *guests]) if scheduler.known[v].ok]

    timed = compare(scheduler, field, Stage.FINAL)
    result = TIME.award_places({variant: trial for variant, trial in timed.items() if variant in space}, incumbent)
    result |= {variant: replace(trial, stage=Stage.BENCH) for variant, trial in timed.items() if variant not in space}
    scheduler.log.record(result)
    return result


def compare(scheduler: TrialScheduler, field: Callable[[], Sequence[Variant]], stage: Stage) -> dict[Variant, Trial]:
    """Checks and times `field()`, asking for it again whenever one of them fails. Stores only the failures."""
    seed = secrets.randbits(32)
    cleared: set[Variant] = set()
    attempts = 0
    while entrants := field():
        suspects = [variant for variant in entrants if variant not in cleared]
        for variant in suspects:
            try:
                binary = scheduler.binary(variant)
                scheduler.session.trial(variant, binary, _UNBEATABLE_NS)
                scheduler.session.recheck(variant, binary, seed)
            except Failure as failure:
                scheduler.fail(variant, failure, stage)
            else:
                scheduler.limits.passed()
                cleared.add(variant)
        if suspects:
            continue
        binaries = [(variant, scheduler.binary(variant)) for variant in entrants]
        try:
            timings = scheduler.session.interleave(binaries)
        except Failure as failure:  # Checking each alone again may find whose fault it was.
            cleared.clear()
            attempts += 1
            if attempts == _ATTEMPTS:
                raise TunerError(f"The variants pass alone but fail when timed together: {failure}") from failure
        else:
            timed = zip(binaries, timings, strict=True)
            return {v: scheduler.log.trial_of(v, binary, timing, stage) for (v, binary), timing in timed}
    return {}


def _commonest_failure(trials: dict[Variant, Trial]) -> str:
    if not trials:
        return "The budget ended before any was tried."
    counts = Counter[Status](trial.status for trial in trials.values())
    status, count = counts.most_common(1)[0]
    example = next(trial for trial in trials.values() if trial.status is status)
    return f"{count} of {len(trials)} ended as {status}, such as {example.variant}:\n{example.reason}"
