"""What follows the finals of a tuning run: baselines and profiles, which say why the winner wins."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from tuner.device.replies import Failure
from tuner.errors import BadInput, TunerError
from tuner.measure.baselines import time_cpu, time_libraries
from tuner.measure.log import TrialLog
from tuner.measure.scheduler import TrialScheduler
from tuner.measure.testbed import Testbed
from tuner.model.space import Variant
from tuner.model.tunable import Tunable
from tuner.process import HostLost
from tuner.profile.collecting import compile_ahead, count_possible_cures, start_ncu, try_counters
from tuner.profile.nsight.ncu import NcuRun
from tuner.profile.without_counters import count_variants
from tuner.search.request import Request
from tuner.select.objective import TIME
from tuner.store.lines import Origin
from tuner.store.records import Baseline, Profile, Trial

_NEIGHBOURS = 3  # Each costs ncu about two seconds, and a column of the report's table.
_Record = TypeVar("_Record", Baseline, Profile)


@dataclass
class Explainer:
    """Measures only what is not stored yet."""

    testbed: Testbed
    request: Request
    scheduler: TrialScheduler
    _started: NcuRun | None = field(default=None, init=False)

    def get_ready(self, winner: Variant) -> None:
        """Starts the compiles and the ncu that its profiles will probably need."""
        compile_ahead(self.testbed, variants := self._to_profile(winner))
        if variants and not self._started:
            self._started = start_ncu(self.testbed, self.scheduler.log, variants)

    def close(self) -> None:
        if self._started:
            self._started.close()

    def explain(self, winner: Variant) -> None:
        """No failure here costs the search."""
        if self.request.measuring.baselines and self._compare_with(time_libraries) and not self.request.brief:
            self.testbed.pool.stop_idle()  # The baselines' processes take their place in the host's memory.
            self._compare_with(partial(time_cpu, first=partial(self._try_profiling, winner)))
        else:
            self._try_profiling(winner)

    def _try_profiling(self, winner: Variant) -> None:
        try:
            if self.request.measuring.profile:
                self._profile(winner)
        except HostLost as error:
            self.testbed.listener.note(str(error))
        except (Failure, TunerError) as error:
            self.testbed.listener.note(f"Counting failed: {error}")

    def _profile(self, winner: Variant) -> None:
        """ncu is tried again for what was only counted, since it may be allowed by now."""
        testbed, log, known = self.testbed, self.scheduler.log, self.scheduler.known
        if not (variants := self._to_profile(winner)):
            return
        if not try_counters(testbed, log, variants, started=self._started):
            if not (variants := self._to_profile(winner, counted_will_do=True)):
                return
            count_variants(testbed, log, {variant: known[variant] for variant in variants})
        if not self.request.brief:
            count_possible_cures(testbed, log, variants, {str(variant): trial for variant, trial in known.items()})

    def _compare_with(self, time_baselines: Callable[[Testbed, TrialLog, Collection[str]], object]) -> bool:
        """False if baselines.py has a mistake. A library that could not run is tried again."""
        known = {one.name for one in self._stored(Baseline) if one.throughput or not one.library}
        try:
            time_baselines(self.testbed, self.scheduler.log, known)
        except BadInput as error:
            self.testbed.listener.note(f"No baselines: {error}")
            return False
        return True

    def _to_profile(self, winner: Variant, counted_will_do: bool = False) -> list[Variant]:
        kernel, known = self.request.kernel, self.scheduler.known
        presets = [variant for variant in self.scheduler.presets if known[variant].ok]
        stored = self._stored(Profile)
        have = {profile.variant for profile in stored if (self.testbed.workspace.root / profile.report).is_file()}
        if counted_will_do:
            have |= {profile.variant for profile in stored if profile.origin is Origin.COUNTING}
        if self.request.brief:
            return [] if str(winner) in have else [winner]
        if have.issuperset(map(str, [winner, *presets])):
            return []
        wanted = [winner, *presets, *telling_variants(kernel, known, winner)]
        return [variant for variant in dict.fromkeys(wanted) if variant == winner or str(variant) not in have]

    def _stored(self, kind: type[_Record]) -> list[_Record]:
        return [] if self.request.search.fresh else self.testbed.database.all(kind, self.scheduler.log.results.id)


def telling_variants(kernel: Tunable, known: Mapping[Variant, Trial], winner: Variant) -> list[Variant]:
    """The best finalist of another family, and the next best value of the knobs where that loses most."""
    other_families = set(kernel.families) - set(winner.items)
    finalists = TIME.ranked({variant: trial for variant, trial in known.items() if trial.place})
    rivals = [variant for variant in finalists if other_families.intersection(variant.items)]
    runners_up = [  # Another family would change too much to tell what one knob does.
        variant
        for knob, neighbours in kernel.space.neighbours_by_knob(winner).items()
        for variant in TIME.ranked({v: known[v] for v in neighbours if v in known})[:1]
        if not kernel.space.knob(knob).family and variant.values.keys() == winner.values.keys()
    ]
    return [*rivals[:1], *sorted(runners_up, key=lambda variant: -known[variant].time_ns)[:_NEIGHBOURS]]
