"""Profiling chosen variants by ncu where it may read the counters, and else by counting."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace

from tuner.compile.program import Binary, labelled_program, with_label
from tuner.device.session import checks_program
from tuner.errors import TunerError
from tuner.measure.log import TrialLog
from tuner.measure.testbed import Testbed
from tuner.model.space import Variant
from tuner.outputs.formats import PROFILE
from tuner.outputs.writer import Output, Writer
from tuner.process import HERE
from tuner.profile.ceilings import ceilings_of, compile_ceilings_ahead
from tuner.profile.cures import possible_cures
from tuner.profile.metrics import DURATION, Counters, profile_of
from tuner.profile.nsight import ncu
from tuner.profile.nsight.target import Job
from tuner.profile.without_counters import compile_instrumented, count_variants
from tuner.profile.work import Arrays, profiled_work, share_metrics
from tuner.store.records import Profile, Trial

_LONGEST_PATCHED_NS = 25e6  # Of all the calls. Patched, they may take 400 times as long, and so 10 s.


def compile_ahead(testbed: Testbed, variants: Sequence[Variant], counters: bool = True) -> None:
    """Starts the compiles that their profiles will probably need."""
    if variants:
        compile_ceilings_ahead(testbed)
    if counters and testbed.session.host.run(ncu.find_ncu):
        _compile_labelled(testbed, variants)
    else:
        compile_instrumented(testbed, variants)


def _compile_labelled(testbed: Testbed, variants: Iterable[Variant]) -> dict[Variant, Future[Binary]]:
    return {
        v: testbed.pool.submit(labelled_program(testbed.kernel, v, testbed.gpu.arch.name, ncu.label_of(v)))
        for v in variants
    }


def _checks(testbed: Testbed) -> Future[Binary]:
    """Under other names if machine code has one of theirs, since ncu would profile both."""
    program = checks_program(testbed.gpu.arch.name)
    if testbed.kernel.machine_code and not set(testbed.kernel.entries).isdisjoint(program.entries):
        program = with_label(program, "of_tuner")
    return testbed.pool.submit(program)


def _are_short(log: TrialLog, variants: Iterable[Variant]) -> bool:
    return sum(log.known[variant].time_ns for variant in variants) <= _LONGEST_PATCHED_NS


def start_ncu(testbed: Testbed, log: TrialLog, variants: Iterable[Variant]) -> ncu.NcuRun | None:
    """Ahead of `try_counters`, which meets any failure again and reports it."""
    with suppress(TunerError, OSError):
        if testbed.session.host is HERE:
            return ncu.NcuRun(testbed.kernel, (), _are_short(log, variants))
    return None


def try_counters(
    testbed: Testbed,
    log: TrialLog,
    variants: Sequence[Variant],
    extra: Sequence[str] = (),
    started: ncu.NcuRun | None = None,
) -> dict[Variant, Profile]:
    """Empty, with a note of why, if ncu gives none. Nothing can stand in for `extra` metrics, so then it raises."""
    try:
        testbed.session.host.run(ncu.require_ncu)
        return _collect_counters(testbed, log, variants, extra, started)
    except ncu.NsightError as error:
        if extra:
            raise
        code = testbed.kernel.machine_code
        instead = " Bank conflicts and sectors are counted in an instrumented copy instead."
        testbed.listener.note(str(error) if code and not code.ptx else f"{error}{instead}")
        return {}


def _collect_counters(
    testbed: Testbed, log: TrialLog, variants: Sequence[Variant], extra: Sequence[str], started: ncu.NcuRun | None
) -> dict[Variant, Profile]:
    """Runs ncu and stores what it found. Whatever goes wrong with that is an NsightError."""
    binaries = _compile_labelled(testbed, variants)
    ceilings = ceilings_of(testbed)
    testbed.listener.step(f"Profiling {len(variants)} variant{'s' if len(variants) > 1 else ''} with Nsight Compute")
    short = _are_short(log, variants)
    if not short:
        testbed.listener.note("These calls are too long for ncu to count sectors. `tuner profile --no-counters` does.")
    session = testbed.session
    session.close()  # The profiled process needs the memory.
    report = testbed.workspace.profile(testbed.kernel.name, log.run)
    try:
        entrants = tuple((variant, future.result()) for variant, future in binaries.items())
        device, checks = testbed.backend.device, _checks(testbed).result()
        job = Job(device, session.index, testbed.workload, testbed.problem, testbed.seed, checks, entrants)
        if started and started.can_profile(short) and session.host is HERE:
            launches, content = started.profile(job)
        else:
            launches, content = session.host.run(ncu.profile, job, extra, short)
        writer = Writer(testbed.workspace, testbed.kernel.files)
        report = writer.write_or_divert(Output(report, content, PROFILE))
    except ncu.NsightError:
        raise
    except (TunerError, OSError) as error:
        raise ncu.NsightError(f"No Nsight Compute counters: {error}") from error
    for note in writer.notes:
        testbed.listener.note(note)
    place = report.relative_to(testbed.workspace.root).as_posix()
    profiles = {}
    arrays = Arrays.of(testbed.kernel, testbed.problem)
    for variant, own in launches.items():
        longest = max(own, key=lambda launch: launch.metrics.get(DURATION, 0))
        counters = [Counters.of(one.name, one.metrics, one.lines) for one in own]
        work = profiled_work(arrays, counters, testbed.gpu, ceilings) if ceilings else None
        time_ns = log.known[variant].time_ns
        longest.metrics.update(share_metrics(work, ceilings, testbed.gpu, log.results.setup, time_ns))
        profiles[variant] = replace(profile_of(variant, log.run, own, longest), report=place)
    log.record_measurements(profiles.values())
    return profiles


def count_possible_cures(
    testbed: Testbed, log: TrialLog, variants: Sequence[Variant], trials: Mapping[str, Trial]
) -> None:
    """Faster neighbours of those with a fault. Counting is quicker than ncu, and tells whether they have it too."""
    names = possible_cures(list(map(str, variants)), log.results.profiles(), trials)
    neighbours = {variant: trials[name] for name in names if (variant := testbed.kernel.space.adopt(name))}
    if neighbours:
        count_variants(testbed, log, neighbours)
