"""Choosing the variants that say why a winner wins, and collecting their counters."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress

from tuner.compile.program import Binary, labelled_program
from tuner.errors import TunerError
from tuner.measure.log import TrialLog
from tuner.measure.testbed import Testbed
from tuner.model.space import Variant
from tuner.model.tunable import Tunable
from tuner.outputs.formats import PROFILE
from tuner.outputs.writer import Output, Writer
from tuner.process import HERE
from tuner.profile.metrics import DURATION
from tuner.profile.nsight import ncu
from tuner.profile.nsight.failure import NsightError
from tuner.profile.nsight.target import Job
from tuner.select.objective import TIME
from tuner.store.records import Profile, Trial

_NEIGHBOURS = 3  # Each costs ncu about two seconds, and a column of the report's table.
_LONGEST_PATCHED_NS = 25e6  # Of all the calls. Patched, they may take 400 times as long, and so 10 s.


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


def compile_labelled(testbed: Testbed, variants: Iterable[Variant]) -> dict[Variant, Future[Binary]]:
    return {
        v: testbed.pool.submit(labelled_program(testbed.kernel, v, testbed.gpu.arch.name, ncu.label_of(v)))
        for v in variants
    }


def _are_short(log: TrialLog, variants: Iterable[Variant]) -> bool:
    return sum(log.known[variant].time_ns for variant in variants) <= _LONGEST_PATCHED_NS


def start_ncu(testbed: Testbed, log: TrialLog, variants: Iterable[Variant]) -> ncu.NcuRun | None:
    """Ahead of `collect_counters`, which meets any failure again and reports it."""
    with suppress(TunerError, OSError):
        if testbed.session.host is HERE:
            return ncu.NcuRun(testbed.kernel.sources, (), _are_short(log, variants))
    return None


def collect_counters(
    testbed: Testbed,
    log: TrialLog,
    variants: Mapping[Variant, Future[Binary]],
    extra: Sequence[str] = (),
    started: ncu.NcuRun | None = None,
) -> dict[Variant, Profile]:
    """Runs ncu and stores what it found. Whatever goes wrong with that is an NsightError."""
    testbed.listener.step(f"Profiling {len(variants)} variant{'s' if len(variants) > 1 else ''} with Nsight Compute")
    if not (short := _are_short(log, variants)):
        testbed.listener.note("These calls are too long for ncu to count sectors. `tuner profile --no-counters` does.")
    (session := testbed.session).close()  # The profiled process needs the memory.
    report = testbed.workspace.profile(testbed.kernel.name, log.run)
    try:
        entrants = tuple((variant, future.result()) for variant, future in variants.items())
        device, checks = testbed.backend.device, testbed.checks().result()
        job = Job(device, session.index, testbed.workload, testbed.problem, testbed.seed, checks, entrants)
        if started and started.can_profile(short) and session.host is HERE:
            launches, content = started.profile(job)
        else:
            launches, content = session.host.run(ncu.profile, job, extra, short)
        writer = Writer(testbed.workspace, testbed.kernel.files)
        report = writer.write_or_divert(Output(report, content, PROFILE))
    except NsightError:
        raise
    except (TunerError, OSError) as error:
        raise NsightError(f"No Nsight Compute counters: {error}") from error
    place = report.relative_to(testbed.workspace.root).as_posix()
    profiles = {}
    for variant, own in launches.items():
        longest = max(own, key=lambda launch: launch.metrics.get(DURATION, 0))
        each = tuple((launch.entry, launch.metrics) for launch in own) if own[1:] else ()
        lines = tuple(line for launch in own for line in launch.lines)
        profiles[variant] = Profile(str(variant), longest.metrics, place, log.run, each, lines)
    log.record_measurements(profiles.values())
    return profiles
