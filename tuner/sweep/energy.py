"""Sustained speed and energy of chosen variants, and the search for the one that needs least."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from tuner.device.outcome import Failure
from tuner.errors import TunerError
from tuner.process import time_limit
from tuner.spec.space import Variant
from tuner.store.objective import ENERGY
from tuner.store.records import Energy, Stage
from tuner.sweep.finals import Finals
from tuner.sweep.scheduler import TrialScheduler

# Windows, as multiples of TUNER_ENERGY_WINDOW.
SHORT, USUAL, LONG = 0.5, 1.0, 2.0

_MOST_CANDIDATES = 48  # Each holds the GPU for a window and its settling time: about a minute in all.
_FINALISTS = 4  # These are measured again, for four times as long.
_MOST_LAG = 1.25  # A variant that is slower than this would have to save over a fifth of the power.


def measure_energy(scheduler: TrialScheduler, windows: Mapping[Variant, float]) -> dict[Variant, Energy]:
    """Of variants that have passed their checks. Each is stored as it ends."""
    base, found = time_limit("TUNER_ENERGY_WINDOW", 1.0), {}
    for number, (variant, window) in enumerate(windows.items(), 1):
        scheduler.listener.step(f"Measuring sustained speed and energy: {number} of {len(windows)}")
        try:
            held = scheduler.session.sustain(variant, scheduler.binary(variant), window * base, base)
        except Failure as failure:
            scheduler.fail(variant, failure, scheduler.stage)
            continue
        found[variant] = Energy(
            str(variant), held.time_ns, round(held.seconds, 2), held.watts, held.joules, held.reason,
            held.conditions.clock_mhz, held.conditions.throttle, run=scheduler.log.run,
        )  # fmt: skip
        scheduler.log.record_measurements([found[variant]])
    return found


def least_energy(finals: Finals, starts: Iterable[Variant]) -> Variant:
    """Climbs by joules from `starts`. The leaders are then checked again and measured for longer."""
    scheduler, space = finals.scheduler, finals.space
    found = measure_energy(scheduler, dict.fromkeys(starts, SHORT))
    while ranked := ENERGY.ranked(found):
        leader, limit = ranked[0], _MOST_LAG * scheduler.known[ranked[0]].time_ns
        trials = scheduler.measure_all(variant for variant in space.neighbours(leader) if variant not in found)
        near = sorted((v for v, trial in trials.items() if trial.time_ns <= limit), key=lambda v: trials[v].time_ns)
        found |= measure_energy(scheduler, dict.fromkeys(near[: max(_MOST_CANDIDATES - len(found), 0)], SHORT))
        if ENERGY.are_tied(found[ENERGY.ranked(found)[0]], found[leader]):
            break

    def field() -> list[Variant]:
        return finals.choose(ENERGY.ranked(found), lambda ranked: list(ranked[:_FINALISTS]), Stage.BENCH)

    while True:
        cleared = finals.rechecks.compare(field, Stage.BENCH)
        measured = measure_energy(scheduler, dict.fromkeys(cleared, LONG))
        if not (ranked := ENERGY.ranked(measured)):
            reason = next((energy.reason for energy in found.values() if energy.reason), "no variant lasted")
            raise TunerError(f"Cannot rank by energy: {reason}. The times are stored.")
        if finals.approves(ranked[0]):
            break
    scheduler.log.record_aside({variant: cleared[variant] for variant in ranked})
    scheduler.log.record_measurements([replace(measured[v], place=place) for place, v in enumerate(ranked, 1)])
    return ranked[0]
