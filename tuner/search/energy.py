"""Sustained speed and energy of chosen variants, and the search for the one that needs least."""

import time
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from dataclasses import replace

from tuner.compile.program import Binary
from tuner.device.replies import Failure
from tuner.errors import TunerError
from tuner.measure.scheduler import TrialScheduler, binary_of
from tuner.model.space import Variant
from tuner.process import time_limit
from tuner.search.finals import Finals
from tuner.select.objective import ENERGY
from tuner.store.records import Energy, Stage

# Windows, as multiples of TUNER_ENERGY_WINDOW.
SHORT, USUAL, LONG = 0.5, 1.0, 2.0

_SHORTEST_EARLY_NS = 200e3  # A busy host could not launch shorter calls back to back.
_MOST_CANDIDATES = 48  # Each holds the GPU for a window and its settling time: about a minute in all.
_FINALISTS = 4  # These are measured again, for four times as long.
_MOST_LAG = 1.25  # A variant that is slower than this would have to save over a fifth of the power.


def measure_energy(scheduler: TrialScheduler, windows: Mapping[Variant, float]) -> dict[Variant, Energy]:
    """Of variants that have passed their checks. Each is stored as it ends."""
    found = {}
    for number, (variant, window) in enumerate(windows.items(), 1):
        scheduler.listener.step(f"Measuring sustained speed and energy: {number} of {len(windows)}")
        if energy := _measure(scheduler, variant, window, scheduler.compile(variant)):
            found[variant] = energy
    return found


def _base_window() -> float:
    return time_limit("TUNER_ENERGY_WINDOW", 1.0)


def _measure(scheduler: TrialScheduler, variant: Variant, window: float, compiled: Future[Binary]) -> Energy | None:
    try:
        held = scheduler.session.sustain(variant, binary_of(compiled), window * _base_window(), _base_window())
    except Failure as failure:
        scheduler.fail(variant, failure, scheduler.stage)
        return None
    scheduler.log.sustained[variant] = held
    energy = Energy(
        str(variant), held.time_ns, round(held.seconds, 2), held.watts, held.joules, held.reason,
        held.conditions.clock_mhz, held.conditions.throttle, run=scheduler.log.run,
    )  # fmt: skip
    scheduler.log.record_measurements([energy])
    return energy


class EarlyEnergy:
    """Measures the presets while the GPU would wait for the compilers. They are in the finals whatever is found."""

    def __init__(self, scheduler: TrialScheduler, presets: Iterable[Variant]) -> None:
        self._scheduler = scheduler
        self._waiting = {variant: scheduler.compile(variant) for variant in presets}

    def measure_one(self) -> None:
        """One that slows the clock is the last, and is followed by a rest, so that no trial is timed at that clock."""
        known = self._scheduler.known
        ready = (v for v in self._waiting if v in known and known[v].ok and known[v].time_ns >= _SHORTEST_EARLY_NS)
        if (variant := next((one for one in ready if self._waiting[one].done()), None)) is None:
            return
        energy = _measure(self._scheduler, variant, SHORT, self._waiting.pop(variant))
        if energy and energy.throttle:
            self._waiting.clear()
            time.sleep(_base_window())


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
