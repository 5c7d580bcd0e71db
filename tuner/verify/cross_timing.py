"""Giving chosen variants the finalists' checks at one problem, and timing them in turns."""

from collections.abc import Sequence

from tuner.measure.testbed import Testbed
from tuner.model.space import Variant
from tuner.store.records import Stage, Trial
from tuner.verify.rechecks import Rechecks


def time_together(testbed: Testbed, variants: Sequence[Variant], command: str) -> dict[Variant, Trial]:
    """With the checks of finals. The times and any failures are stored."""
    scheduler = testbed.start_run(variants, "bench", command)
    with scheduler.log as log:
        testbed.listener.step("Checking and timing the other problems' winners")
        fitting = list(filter(scheduler.fits, variants))
        log.record(Rechecks(scheduler).compare(lambda: [v for v in fitting if v not in log.known], Stage.BENCH))
    return log.known
