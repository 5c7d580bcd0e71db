"""Checking and timing each problem's winner at the other problems of a job, so that a selection can be made."""

from collections.abc import Callable, Sequence

from tuner.measure.testbed import Testbed
from tuner.model.space import Variant
from tuner.select.by_size import TunedProblem
from tuner.select.selection import fewest
from tuner.store.records import Stage, Trial
from tuner.verify.rechecks import Rechecks


def contenders(tuned: Sequence[TunedProblem], admits: Callable[[Variant], bool], most: int | None) -> list[Variant]:
    """The winners, and what the searches' short timings suggest: a variant that wins nowhere may be good at several."""
    rows = []
    for one in tuned:
        standings = one.results.standings().items()
        times = {v: t.time_ns for v, t in standings if t.ok and admits(v) and one.may_ship(v, t)}
        least = min(times.values(), default=1)
        rows.append({variant: time / least for variant, time in times.items()})
    return list(dict.fromkeys([*(one.winner for one in tuned), *fewest(rows, most), *fewest(rows, 1)]))


def untimed(one: TunedProblem, variants: Sequence[Variant], fresh: bool) -> list[Variant]:
    """Those that take its problem, and have neither failed there nor been timed in turns with its winner."""
    results = one.results
    since = one.trial.run if fresh else 0
    trials = (trial for trial in results.database.trials(results.id) if trial.run >= since)
    failed = {trial.variant for trial in trials if not trial.ok and trial.settled}
    timed = {variant for variant, (trial, _) in one.rivals.items() if trial.run >= since}
    return [
        variant
        for variant in variants
        if not (variant in timed or str(variant) in failed or results.kernel.refusal(variant, one.problem))
        and not results.findings.faults(variant)
    ]


def time_together(testbed: Testbed, variants: Sequence[Variant], command: str) -> dict[Variant, Trial]:
    """With the checks of finals. The times and any failures are stored."""
    scheduler = testbed.start_run(variants, "bench", command)
    with scheduler.log as log:
        testbed.listener.step("Checking and timing the other problems' winners")
        fitting = list(filter(scheduler.fits, variants))
        log.record(Rechecks(scheduler).compare(lambda: [v for v in fitting if v not in log.known], Stage.BENCH))
    return log.known
