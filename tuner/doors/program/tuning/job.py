"""One job: learning what the knobs touch, recording the original, the search, and the confirmation."""

import contextlib
import resource
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from tuner.device.group import GpuAddress
from tuner.device.replies import Failure
from tuner.digest import digest
from tuner.doors.program import cubins, names
from tuner.doors.program.build_farm import BuildFarm, free_memory
from tuner.doors.program.capture_folder import CUBIN
from tuner.doors.program.description import explaining_unreplayable
from tuner.doors.program.knob_options import KnobOption, with_values
from tuner.doors.program.running import Command, on_the_gpu
from tuner.doors.program.tree_copy import Tree
from tuner.doors.program.tuning.builds import ProgramBuilds
from tuner.doors.program.tuning.calls import CallRule, function_of, passed_along, read_elsewhere
from tuner.doors.program.tuning.comparison import Comparison
from tuner.doors.program.tuning.confirmation import Confirmation, Verdict
from tuner.doors.program.tuning.knob_effects import idle_knobs, probes_of
from tuner.doors.program.tuning.program import Program, original_failed
from tuner.doors.program.tuning.reference import Original, Reference
from tuner.doors.program.tuning.replays import Entrant, Replays
from tuner.doors.program.tuning.traced_run import TracedRun, changed_kernels, differing
from tuner.errors import BadInput, TunerError
from tuner.export.patch import originals
from tuner.measure.listener import Listener
from tuner.measure.testbed import open_testbed
from tuner.measure.workers import open_workers
from tuner.model.expr import Value
from tuner.model.kernel import IN_A_PROGRAM, Kernel
from tuner.model.program_source import ProgramSource
from tuner.model.space import Space, Variant
from tuner.model.tunable import Preset
from tuner.process import time_limit
from tuner.search.request import Measuring, Request, SearchOptions
from tuner.search.run import TuningRun, Winner
from tuner.select.total_time import changed_knobs
from tuner.verify.sanitizing import Sanitizer
from tuner.workspace import Workspace

_CONTEXT_BYTES = 2**30  # Of GPU memory, for a program's context and its libraries' code.
_MEMORY_SHARE = 0.5  # Of what is free, for the programs that run at once. The builds and the replays need the rest.
_FEW_VARIANTS = 2  # The original, and one more. Their real builds cost no more than setting quick ones up.
CLOCK_STEP_S = 1.05  # Two runs within one second of the clock would get the same seed from time().


@dataclass(frozen=True)
class ProgramJob:
    """What the user has asked for."""

    name: str  # Any part of the kernel's.
    stored_as: str
    root: Path
    build: str
    run: Command
    source: ProgramSource
    knobs: Sequence[KnobOption]
    space: Space
    plain_space: Space  # Less what has more static shared memory than a target with no `a` allows.
    are_knobs_found: bool
    comparison: Comparison
    search: SearchOptions
    measuring: Measuring
    command: str  # That repeats the job.
    revise: Callable[[Tree], Tree] | None = None  # Turns the tree into the version that is tuned.
    leave_out: Sequence[Path] = ()  # Of the copies, beside the workspace's own outputs.


@contextlib.contextmanager
def tuned_in_its_program(
    job: ProgramJob, workspace: Workspace, gpus: Sequence[GpuAddress], jobs: int | None, listener: Listener
) -> Iterator[tuple[Winner, Verdict]]:
    """The winner's results are open until this ends, and nothing of the copies or the recordings is left then."""
    original = job.space.complete({})
    job = replace(job, run=replace(job.run, environment=on_the_gpu(gpus[0].index)))
    with contextlib.ExitStack() as stack, explaining_unreplayable(job.name):
        workers = stack.enter_context(open_workers(gpus, jobs, listener.note))
        gpu = workers.gpus.lock()
        gpu_bytes = workers.gpus.lead.free_memory()
        workers.gpus.each(lambda session: session.close())  # The program may need all of the GPU.
        leave_out = [*workspace.outputs, *job.leave_out]
        build = with_values(job.build, original.values)
        farm = stack.enter_context(
            BuildFarm(job.root, build, workers.pool.jobs, job.run.timeout_s, leave_out, gpu.arch.capability, job.revise)
        )
        _require_unchanged(job.source, farm)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tuner-", ignore_cleanup_errors=True)))
        program = Program(farm, job.source, job.build, job.run, folder)
        known, probes = _first_runs(job, program, gpus[0].index, gpu_bytes, listener)
        replays = Replays(workers, job.space, gpu.arch.name, program.turns)
        with original_failed(program):
            reference = _reference(known, probes, replays)
        kernel = _kernel(job, known.function, reference, farm.digest)
        builds = ProgramBuilds(program, reference, kernel.fingerprint, {**probes, original: reference.runs[-1]})
        builds.is_fresh = job.search.fresh
        stack.callback(builds.close)
        if job.space.count > len(probes) + _FEW_VARIANTS:
            builds.try_quick_builds(workers.pool, job.space)
        kernel = replace(kernel, builds=builds)
        for session in workers.gpus.sessions:
            session.alone = program.turns.timing
        opening = open_testbed(
            kernel.workload(), {}, workspace, seed=job.search.seed, listener=listener, started=workers
        )
        testbed = stack.enter_context(opening)
        space = job.space if cubins.is_for_one_architecture(reference.timed.folder / CUBIN) else job.plain_space
        space = space.narrow(_fixed(job, known, probes))
        if builds.quick:
            listener.note("The search compiles the kernel alone, and foretells its launch. Leaders get your build.")
        run = TuningRun.start(testbed, Request(kernel, space, job.search, job.measuring), job.command)
        run = replace(run, seeds=list(dict.fromkeys([*run.seeds, *(one for one in probes if one in space)])))
        approves = Sanitizer(testbed, run.scheduler).passes if job.measuring.sanitize else bool
        confirmation = Confirmation(program, reference, builds, replays, run.scheduler, space, job.comparison, approves)

        def confirm() -> list[Variant]:
            builds.cancel_waiting()
            _say_what_is_idle(job, run, known, probes)
            return confirmation.hold()

        winner = run.finish(confirm=confirm)
        verdict = confirmation.verdict
        if verdict is None or verdict.winner != winner.variant:
            raise TunerError("The winner failed its last check, after it had passed them all. Run this again.")
        yield winner, verdict


def _require_unchanged(source: ProgramSource, farm: BuildFarm) -> None:
    for name, content in originals(source).items():
        if farm.snapshot.read(name) != content:
            raise BadInput(f"{name} changed while its knobs were being read. Run this again.")


def _first_runs(
    job: ProgramJob, program: Program, device: int, gpu_bytes: int, listener: Listener
) -> tuple[Original, dict[Variant, TracedRun | Failure]]:
    """The original runs alone at first, and then again beside the variants that show what each knob touches."""
    original = job.space.complete({})
    probes = probes_of(job.plain_space, original)
    listener.step(f"Building and running the original, and {len(probes)} variants of it")
    threads = ThreadPoolExecutor(program.farm.jobs)
    with threads, program.stopping_at_an_error(), original_failed(program):
        first_run = threads.submit(program.traced, original, exact=True, alone=True)
        runs = {variant: threads.submit(program.traced, variant) for variant in probes}
        first = first_run.result()
        function = function_named(job.name, first, job.run)
        most_programs = _most_programs(first, gpu_bytes, program.farm.jobs)
        patience = first.seconds * (2 + most_programs) + time_limit("TUNER_TRIAL_TIMEOUT", 30)
        program.limit_s, program.original = min(program.limit_s, patience), original
        program.turns.most_programs = most_programs
        time.sleep(max(CLOCK_STEP_S - first.seconds, 0))
        second = program.traced(original, exact=True)
        found = dict[Variant, TracedRun | Failure]()
        for variant, future in runs.items():
            try:
                found[variant] = future.result()
            except Failure as failure:
                found[variant] = failure
    traced = tuple(run for run in found.values() if isinstance(run, TracedRun))
    return Original(program, original, function, (first, second), traced, job.comparison, device, listener), found


def function_named(name: str, run: TracedRun, command: Command) -> str:
    """Template arguments in the name do not count, since a knob may change them."""
    symbols = list(dict.fromkeys(launch.symbol for _, launch in run.launches))
    if not symbols:
        raise TunerError(f"{command} {'launched no kernel' if run.events else 'never started CUDA'}.")
    functions = set(map(function_of, names.matching(name, symbols)))
    return functions.pop() if len(functions) == 1 else function_of(names.the_one(name, symbols))


def _most_programs(run: TracedRun, gpu_bytes: int, jobs: int) -> int:
    allocations = {(process, word.start): word.size for process, launch in run.launches for word in launch.pointers}
    on_the_gpu = sum(allocations.values()) + _CONTEXT_BYTES * len(run.events)
    on_the_host = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10  # The largest of any child so far.
    room = min(gpu_bytes / on_the_gpu, free_memory() / max(on_the_host, 1))
    return max(1, min(jobs, int(_MEMORY_SHARE * room)))


def _reference(original: Original, probes: Mapping[Variant, TracedRun | Failure], replays: Replays) -> Reference:
    """Launches are compared one by one, unless the knobs change what passes between them."""
    first = original.runs[0]
    changed = {function for probe in original.probes for function in changed_kernels(probe, original.runs)}
    functions = frozenset({original.function, *changed}.intersection(first.activities))
    if others := sorted(functions - {original.function}):
        original.listener.note(f"The knobs also change {', '.join(others)}, which is checked and timed too.")
    single, chained = CallRule(functions), CallRule(functions, chained=True)
    if all(len(call.launches) == 1 for call in first.calls(chained).values()):
        return original.reference(single)
    resized = (differing(probe, original.runs, ("sizes", "launches")) & functions for probe in original.probes)
    if any(resized) or not original.comparison.names_all_in(first.calls(single).values()):
        return original.reference(chained)
    reference = original.reference(single)
    if _passes_results_along(first, chained) and (failing := _failing(reference, probes, replays)):
        with contextlib.suppress(TunerError):  # The launches that follow need not be replayable.
            other = original.reference(chained)
            return other if _failing(other, probes, replays) < failing else reference
    return reference


def _passes_results_along(run: TracedRun, rule: CallRule) -> bool:
    every_call = run.calls(rule)
    process, _ = min(every_call)
    calls = [call for call in every_call.values() if call.process == process]
    elsewhere = read_elsewhere(run.events[process], calls)
    return any(passed_along(call, calls, elsewhere) for call in {one.shape: one for one in calls}.values())


def _failing(reference: Reference, probes: Mapping[Variant, TracedRun | Failure], replays: Replays) -> int:
    entrants = {v: Entrant(run, run.calls(reference.rule)) for v, run in probes.items() if isinstance(run, TracedRun)}
    return len(replays.hold(reference.timed, {v: one.code_at for v, one in entrants.items()}, timed=False).failures)


def _kernel(job: ProgramJob, function: str, reference: Reference, tree: str) -> Kernel:
    """Its fingerprint leaves the recorded data out, which a seed from the clock changes at every run."""
    timed = reference.timed
    layout = [[one.size, one.kind, one.type, one.rtol, one.compared] for one in timed.capture.memory]
    places = [[one.knob, one.file, one.start, one.stop] for one in job.source.places]
    code = cubins.code_digest(timed.folder / CUBIN, [launch.symbol for launch in timed.call.launches])
    rule = [sorted(reference.rule.functions), reference.rule.chained, timed.call.place, timed.call.shape]
    defaults = str(job.space.complete({}))
    version = digest([tree, job.build, job.run.text, places, defaults, code, rule, layout])
    return replace(
        timed.kernel(),
        name=job.stored_as,
        reference=job.stored_as,
        fingerprint=f"{IN_A_PROGRAM}{digest([function, sorted(knob.name for knob in job.space.knobs)])}.{version}",
        description=f"{function}, in its program",
        space=job.space,
        presets={"original": Preset(job.space.complete({}), "As the program has it.")},
        program=job.source,
        files=(),
    )


def _single_changes(name: str, original: Variant, probes: Mapping[Variant, TracedRun | Failure]) -> list[TracedRun]:
    alone = (v for v in probes if changed_knobs(v, original) == 1 and v.values[name] != original.values[name])
    return [run for run in map(probes.get, alone) if isinstance(run, TracedRun)]


def _fixed(job: ProgramJob, known: Original, probes: Mapping[Variant, TracedRun | Failure]) -> dict[str, list[Value]]:
    """The found knobs that changed no kernel, each with today's value alone."""
    runs = {knob: _single_changes(knob.name, known.variant, probes) for knob in job.space.knobs}
    idle = [knob for knob, own in runs.items() if own and not any(changed_kernels(run, known.runs) for run in own)]
    return {knob.name: [knob.default] for knob in idle if job.are_knobs_found}


def _say_what_is_idle(
    job: ProgramJob, run: TuningRun, known: Original, probes: Mapping[Variant, TracedRun | Failure]
) -> None:
    """The leader is also tried with each such knob as it was, so that the patch leaves that alone."""
    scheduler, space = run.scheduler, run.request.space
    for name, alike in list(idle_knobs(space, scheduler.known)):
        if alike:
            values = ", ".join(map(str, alike))
            scheduler.listener.note(f"{name}={values} gave the same code and launch. The program may clamp it.")
        elif not any(changed_kernels(one, known.runs) for one in _single_changes(name, known.variant, probes)):
            remedy = "Does --build compile its file?" if name in {one.knob for one in job.source.places} else ""
            scheduler.listener.note(f"{name} changes neither the kernel's code nor its launch. {remedy}".strip())
        for leader in run.ranked()[:1]:
            reverted = space.complete(leader.values | {name: space.knob(name).default})
            scheduler.measure_all([reverted] if reverted in space else [])
