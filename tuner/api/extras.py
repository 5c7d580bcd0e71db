"""What `tune` measures beside its search, so that the report can say why the winner wins."""

from collections.abc import Mapping

from tuner.api.lab import Testbed
from tuner.api.profile import collect_counters, compile_labelled
from tuner.api.request import Request
from tuner.errors import BadInput
from tuner.nsight.failure import NsightError
from tuner.nsight.ncu import require_ncu
from tuner.process import HostLost
from tuner.spec.space import Variant
from tuner.store.knowledge import Results
from tuner.store.records import Baseline, Energy, Profile, Trial
from tuner.sweep.energy import LONG, SHORT, USUAL, measure_energy
from tuner.sweep.scheduler import TrialScheduler
from tuner.sweep.search import fastest_first

_NEIGHBOURS = 3
_MOST_OF_EACH = 64


def survey(request: Request, scheduler: TrialScheduler) -> None:
    """The leader's neighbours, and each heat map through the fastest variant that has its knobs."""
    space = request.space
    ranked = [variant for variant in fastest_first(scheduler.known) if variant in space]
    if ranked and "survey" in request.extras:
        planes = [next(filter(None, (m.plane(space, v) for v in ranked)), []) for m in request.kernel.heat_maps]
        scheduler.measure_all(v for some in (space.neighbours(ranked[0]), *planes) for v in some[:_MOST_OF_EACH])


def compile_ahead(
    testbed: Testbed, request: Request, results: Results, scheduler: TrialScheduler, winner: Variant
) -> None:
    """What `explain` will profile, while the GPU is busy with the finalists' energy."""
    if "profile" in request.extras:
        compile_labelled(testbed, _to_profile(testbed, request, results, scheduler, winner))


def measure_finalists(
    request: Request, results: Results, scheduler: TrialScheduler, finals: Mapping[Variant, Trial]
) -> None:
    """Sustained speed and energy, where they are not known yet."""
    if "energy" not in request.extras:
        return
    known = set() if request.fresh else {energy.variant for energy in results.database.all(Energy, results.id)}
    presets = {preset.variant for preset in request.kernel.presets.values()}
    windows = {v: LONG if t.place == 1 else SHORT if v in presets else USUAL for v, t in finals.items()}
    found = measure_energy(
        scheduler, {variant: window for variant, window in windows.items() if str(variant) not in known}
    )
    for reason in {energy.reason for energy in found.values() if energy.reason}:
        scheduler.listener.note(f"Watts are unknown: {reason}.")


def explain(testbed: Testbed, request: Request, results: Results, scheduler: TrialScheduler, winner: Variant) -> None:
    """Counters and CPU baselines, where they are not known yet. No failure here costs the search."""
    try:
        if "profile" in request.extras and (missing := _to_profile(testbed, request, results, scheduler, winner)):
            testbed.session.host.run(require_ncu)
            collect_counters(testbed, results, scheduler.run, compile_labelled(testbed, missing))
    except (NsightError, HostLost) as error:
        testbed.listener.note(str(error))
    try:
        if "baselines" in request.extras and (request.fresh or not testbed.database.all(Baseline, results.id)):
            testbed.time_baselines(results, scheduler.run)
    except BadInput as error:
        testbed.listener.note(f"No CPU baselines: {error}")


def _to_profile(
    testbed: Testbed, request: Request, results: Results, scheduler: TrialScheduler, winner: Variant
) -> list[Variant]:
    presets = [preset.variant for preset in testbed.kernel.presets.values() if scheduler.known[preset.variant].ok]
    stored = [] if request.fresh else testbed.database.all(Profile, results.id)
    have = {profile.variant for profile in stored if (testbed.workspace.root / profile.report).is_file()}
    if have.issuperset(map(str, [winner, *presets])):
        return []
    wanted = [winner, *presets, *_rival_family(scheduler, winner), *_telling_neighbours(scheduler, winner)]
    return [variant for variant in dict.fromkeys(wanted) if variant == winner or str(variant) not in have]


def _rival_family(scheduler: TrialScheduler, winner: Variant) -> list[Variant]:
    """The best finalist that is not of the winner's family."""
    others = set(scheduler.kernel.families) - set(winner.items)
    finalists = {variant: trial for variant, trial in scheduler.known.items() if trial.place}
    return [variant for variant in fastest_first(finalists) if others.intersection(variant.items)][:1]


def _telling_neighbours(scheduler: TrialScheduler, winner: Variant) -> list[Variant]:
    """The next best value of the knobs where that loses most. Another family would change too much to tell."""
    space, known = scheduler.kernel.space, scheduler.known
    runners_up = [
        variant
        for knob, neighbours in space.neighbours_by_knob(winner).items()
        for variant in fastest_first({v: known[v] for v in neighbours if v in known})[:1]
        if not space.knob(knob).family and variant.values.keys() == winner.values.keys()
    ]
    return sorted(runners_up, key=lambda variant: -known[variant].time_ns)[:_NEIGHBOURS]
