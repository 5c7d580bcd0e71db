"""Profiles with no hardware counter: from an instrumented copy, the compiler, the launches and the time."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import cache

from tuner.compile.disassembly import ATOMIC, COPY, LOAD, SHARED, STORE
from tuner.compile.program import Binary, CompileError, Site, instrumented_program
from tuner.device.instrumented_run import Counts
from tuner.device.replies import Failure
from tuner.errors import TunerError
from tuner.measure.log import TrialLog
from tuner.measure.testbed import Testbed
from tuner.model.plan import CallPlan
from tuner.model.space import Variant
from tuner.process import HostLost
from tuner.profile.ceilings import ceilings_of
from tuner.profile.counted_metrics import call_metrics, launch_metrics
from tuner.profile.metrics import ProfiledLaunch, profile_of
from tuner.profile.work import Arrays, counted_work, share_metrics
from tuner.store.lines import Origin, SourceLine, numbered, with_text
from tuner.store.records import Profile, Trial

_LONGEST_CALL_UNDER_WATCHDOG_NS = 10e6  # A hundred times as long is still well within the 2 s that Windows allows.
_WHOLE_WARPS = 0.995  # With this share of the lanes active, warps that came in parts cannot have changed a count by 1%.


def compile_instrumented(testbed: Testbed, variants: Sequence[Variant]) -> dict[Variant, Future[Binary]]:
    return {v: testbed.pool.submit(instrumented_program(testbed.kernel, v, testbed.gpu.arch.name)) for v in variants}


def count_variants(testbed: Testbed, log: TrialLog, trials: Mapping[Variant, Trial]) -> dict[Variant, Profile]:
    """Stores each profile too. A variant that cannot be counted gets a note, and the figures that need no counts."""
    ceilings = ceilings_of(testbed)
    testbed.listener.step(f"Counting the memory accesses of {len(trials)} variant{'s' if len(trials) > 1 else ''}")
    kernel, gpu, profiles = testbed.kernel, testbed.gpu, {}
    binaries = {variant: testbed.compile(variant) for variant in trials}
    instrumented, copy_speed = compile_instrumented(testbed, list(trials)), cache(testbed.session.copy_speed)
    arrays = Arrays.of(kernel, testbed.problem)
    array_bytes = arrays.inputs + arrays.outputs + 2 * arrays.inouts
    for variant, trial in trials.items():
        binary = binaries[variant].result()
        functions = dict(zip(CallPlan.of(kernel, variant, binary.call).entries, binary.functions, strict=True))
        shapes = testbed.session.launch_shapes(variant, binary)
        counts = _count(testbed, trial, variant, binary, instrumented[variant])
        sites = instrumented[variant].result().sites if counts else ()
        counted = [list(_parts(sites, counts[index])) if counts else None for index in range(len(shapes))]
        launches = [
            ProfiledLaunch(shape.entry, launch_metrics(gpu, shape, functions[shape.entry], lines), lines or [])
            for shape, lines in zip(shapes, counted, strict=True)
            if shape.blocks
        ]
        if not launches:
            continue
        # No launch is timed alone, so the one with the most instructions stands for the call.
        main = max(launches, key=lambda launch: sum(line.instructions for line in launch.lines))
        every_line = [line for launch in launches for line in launch.lines]
        speed = copy_speed(array_bytes)
        main.metrics.update(call_metrics(gpu, trial, array_bytes, speed, every_line, not kernel.machine_code))
        work = counted_work(arrays, every_line, _operations(sites, counts)) if counts else None
        main.metrics.update(share_metrics(work, ceilings, gpu, log.results.setup, trial.time_ns))
        texts = {name: numbered(text) for name, text in kernel.sources_of(variant).items()}
        launches = [replace(one, lines=with_text(one.lines, texts, index)) for index, one in enumerate(launches)]
        profiles[variant] = replace(profile_of(variant, log.run, launches, main), origin=Origin.COUNTING)
        log.record_measurements([profiles[variant]])
    return profiles


def _count(testbed: Testbed, trial: Trial, variant: Variant, binary: Binary, compiling: Future[Binary]) -> list[Counts]:
    """For each launch. Empty, with a note of why, if it cannot be counted."""
    try:
        if testbed.gpu.watchdog and trial.time_ns > _LONGEST_CALL_UNDER_WATCHDOG_NS:
            raise TunerError(
                "its instrumented copy might run too long for a GPU with a display. Give a smaller problem."
            )
        return testbed.session.count(variant, binary, compiling.result())
    except HostLost:
        raise
    except (Failure, TunerError) as error:
        cause = f"its instrumented copy failed: {error}" if isinstance(error, Failure | CompileError) else error
        testbed.listener.note(f"The accesses of {str(variant) or testbed.kernel.name} are not counted: {cause}")
        return []


def _operations(sites: Sequence[Site], counts: Sequence[Counts]) -> dict[str, int]:
    """Of all launches, by the ceiling that holds them."""
    totals = Counter[str]()
    for site in (site for site in sites if site.ceiling):
        totals[site.ceiling] += site.operations * sum(int(own[site.row, 0]) for own in counts)
    return dict(+totals)


def _parts(sites: Sequence[Site], counts: Counts) -> Iterator[SourceLine]:
    rows = counts.tolist()
    for site in sites:
        requests, lanes, actual, ideal = rows[site.row]
        if not requests or site.ceiling:
            continue
        if site.space and site.access not in (LOAD, STORE, ATOMIC, COPY):  # Only that it ran is known.
            yield SourceLine(site.file, site.line, exact=False, unseen=site.access, unseen_spaces=site.space)
            continue
        if not site.space:
            figures = {"instructions": site.instructions * requests, "instruction_lanes": site.instructions * lanes}
        elif site.space == SHARED:
            figures = {"shared_access": site.access, "shared_requests": requests}
            figures |= {"wavefronts": actual, "ideal_wavefronts": ideal, "request_lanes": lanes}
        else:
            figures = {"global_access": site.access, "global_requests": requests}
            figures |= {"sectors": actual, "ideal_sectors": ideal, "request_lanes": lanes}
        split = site.may_split and lanes < _WHOLE_WARPS * 32 * requests
        yield SourceLine(site.file, site.line, exact=site.exact and not split, **figures)
