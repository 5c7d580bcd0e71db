"""Collecting the counters of chosen variants with ncu."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress

from tuner.compile.program import Binary, labelled_program
from tuner.errors import TunerError
from tuner.measure.log import TrialLog
from tuner.measure.testbed import Testbed
from tuner.model.space import Variant
from tuner.outputs.formats import PROFILE
from tuner.outputs.writer import Output, Writer
from tuner.process import HERE
from tuner.profile.metrics import DURATION
from tuner.profile.nsight import ncu
from tuner.profile.nsight.failure import NsightError
from tuner.profile.nsight.target import Job
from tuner.store.records import Profile

_LONGEST_PATCHED_NS = 25e6  # Of all the calls. Patched, they may take 400 times as long, and so 10 s.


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
