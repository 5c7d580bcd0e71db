"""Profiling by ncu where it may read the counters, and else by counting."""

from collections.abc import Mapping, Sequence

from tuner.measure.log import TrialLog
from tuner.measure.testbed import Testbed
from tuner.model.space import Variant
from tuner.profile.cures import possible_cures
from tuner.profile.nsight.failure import NsightError
from tuner.profile.nsight.ncu import NcuRun, find_ncu, require_ncu
from tuner.profile.with_ncu import collect_counters, compile_labelled
from tuner.profile.without_counters import compile_instrumented, count_variants
from tuner.store.records import Profile, Trial


def compile_ahead(testbed: Testbed, variants: Sequence[Variant], counters: bool = True) -> None:
    """Starts the compiles that their profiles will probably need."""
    (compile_labelled if counters and testbed.session.host.run(find_ncu) else compile_instrumented)(testbed, variants)


def try_counters(
    testbed: Testbed,
    log: TrialLog,
    variants: Sequence[Variant],
    extra: Sequence[str] = (),
    started: NcuRun | None = None,
) -> dict[Variant, Profile]:
    """Empty, with a note of why, if ncu gives none. Nothing can stand in for `extra` metrics, so then it raises."""
    try:
        testbed.session.host.run(require_ncu)
        return collect_counters(testbed, log, compile_labelled(testbed, variants), extra, started)
    except NsightError as error:
        if extra:
            raise
        testbed.listener.note(f"{error} Bank conflicts and sectors are counted in an instrumented copy instead.")
        return {}


def count_possible_cures(
    testbed: Testbed, log: TrialLog, variants: Sequence[Variant], trials: Mapping[str, Trial]
) -> None:
    """Faster neighbours of those with a fault. Counting is quicker than ncu, and tells whether they have it too."""
    names = possible_cures(list(map(str, variants)), log.results.profiles(), trials)
    neighbours = {variant: trials[name] for name in names if (variant := testbed.kernel.space.adopt(name))}
    if neighbours:
        count_variants(testbed, log, neighbours)
