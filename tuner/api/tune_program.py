"""Tuning a kernel inside its own program: from what the user typed to a patch."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tuner.api import choose
from tuner.api.tune_outputs import ProgramResult, Tuned, TuneResult, report_page
from tuner.compile.arch import ARCHITECTURES, PORTABLE_SHARED
from tuner.doors.program.asserted_rules import asserted_rules
from tuner.doors.program.found_knobs import find_knobs
from tuner.doors.program.kernel_reach import function_in
from tuner.doors.program.knob_options import locate_knobs, parse_knobs, with_values
from tuner.doors.program.knob_syntax import KnobOption
from tuner.doors.program.names import replacing_bad_bytes
from tuner.doors.program.running import Command
from tuner.doors.program.settings import NO_BUILD, ProgramSettings, plain_name
from tuner.doors.program.source_tree import source_files
from tuner.doors.program.tuning.comparison import Comparison
from tuner.doors.program.tuning.confirmation import Verdict
from tuner.doors.program.tuning.job import ProgramJob, tuned_in_its_program
from tuner.errors import BadInput, shorten, unknown
from tuner.export.patch import apply_to, command_changes, patch_output
from tuner.measure.fleet import Devices, fleet, parse_devices
from tuner.measure.listener import Listener
from tuner.measure.testbed import check_seed
from tuner.model.command_line import option_words
from tuner.model.expr import Expr
from tuner.model.kernel import Kernel
from tuner.model.space import Rule, Space
from tuner.outputs.formats import PATCH
from tuner.outputs.writer import Writer, writer_for
from tuner.report.articles import tuning_article
from tuner.report.summary import Summary
from tuner.search.request import Measuring, SearchOptions
from tuner.search.run import Winner
from tuner.select.checked import STORED_ONLY, CheckedResults
from tuner.store.imported import kernel_name
from tuner.workspace import Workspace


@dataclass(frozen=True)
class ProgramOptions:
    """Those that `tune` has for any kernel."""

    search: SearchOptions
    measuring: Measuring
    spelt: Mapping[str, object]  # As the command line has them.
    device: Devices
    jobs: int | None
    apply: bool


def tune_program(
    settings: ProgramSettings,
    options: ProgramOptions,
    workspace: Workspace,
    listener: Listener,
) -> TuneResult:
    choose.require_driver("tuning a program needs a GPU")
    check_seed(options.search.seed)
    job = planned_job(settings, source_files(settings.root), options, listener)
    with fleet(parse_devices(options.device or 0), None, listener) as groups:
        gpus, *others = groups.values()
    if others:
        raise BadInput("A program is tuned for one model of GPU at a time. Give --device only GPUs that are alike.")
    with tuned_in_its_program(job, workspace, gpus, options.jobs, listener) as (winner, verdict):
        listener.step("Writing the report")
        command = _command(settings, job.knobs if settings.knobs else _working(job.knobs, winner), options)
        return _result(job, winner, verdict, command, options.apply, workspace)


def planned_job(
    settings: ProgramSettings, files: Mapping[str, str], options: ProgramOptions, listener: Listener
) -> ProgramJob:
    """With its knobs found and placed. `files` are as `source_files` gives them."""
    build, run = settings.build_command, Command(settings.run, settings.timeout_s)
    typed = plain_name(settings.kernel)
    function = function_in(files, settings.kernel)
    named = parse_knobs(settings.knobs or find_knobs(files, function, settings.root))
    if not named:
        raise BadInput(
            f"No knob of {shorten(function, 100)} was found in the sources under {settings.root.absolute()}. "
            "Give the kernel's whole name, or name a knob, as in --knob BLOCK=128,256."
        )
    if not settings.knobs:
        listener.note(f"Trying these as knobs: {' '.join(map(str, named))}")
    knobs, source = locate_knobs(named, files, [build, run.text], function, settings.root)
    ruled = Space(knobs, tuple(_rules(settings.rules, Space(knobs, (), {}))), {})
    space, plain_space = (
        ruled.narrow({}, asserted_rules(files, source, knobs, function, shared_bytes))
        for shared_bytes in (max(arch.shared_per_block for arch in ARCHITECTURES.values()), PORTABLE_SHARED)
    )
    _require_choice(space)
    return ProgramJob(
        name=settings.kernel,
        stored_as=choose.name_from_python(typed),
        root=settings.root,
        build=build,
        run=run,
        source=replace(source, name=typed),
        knobs=named,
        space=space,
        plain_space=plain_space,
        are_knobs_found=not settings.knobs,
        comparison=Comparison(not settings.knobs, settings.tolerance, tuple(settings.compare), files),
        search=options.search,
        measuring=replace(options.measuring, baselines=False, warm_cache=True),
        command=_command(settings, named if settings.knobs else [], options),
    )


def _rules(texts: Sequence[str], space: Space) -> list[Rule]:
    rules = [Rule(Expr(text), f"--rule {text}") for text in texts]
    names = [knob.name for knob in space.knobs]
    for rule in rules:
        if strange := rule.require.names.difference(names):
            raise BadInput(f"--rule: {unknown('knob', min(strange), names)}")
        if not rule.require(space.scope(space.complete({}))):
            raise BadInput(f"The program's own values, {space.complete({})}, break {shorten(rule.because, 200)}.")
    return rules


def _require_choice(space: Space) -> None:
    if space.count < 2:
        broken = map(space.broken_rule, replace(space, rules=()).neighbours(space.complete({})))
        causes = "; ".join(dict.fromkeys(rule.because for rule in broken if rule))
        raise BadInput(f"The knobs leave no variant but the original: {shorten(causes, 600) or 'give more values'}.")


def _working(found: Sequence[KnobOption], winner: Winner) -> list[KnobOption]:
    """Those with another value that was right, and made a difference."""
    trials, original = winner.results.standings(), winner.results.kernel.default
    changed = [variant for variant, trial in trials.items() if trial.ok and trial.digest != trials[original].digest]
    return [one for one in found if any(v.values[one.name] != original.values[one.name] for v in changed)]


def _command(settings: ProgramSettings, knobs: Sequence[KnobOption], options: ProgramOptions) -> str:
    own = {"build": settings.build, "run": settings.run, "knob": list(map(str, knobs)), "rule": list(settings.rules)}
    spelt = own | {"tolerance": settings.tolerance, "compare": list(settings.compare)} | dict(options.spelt)
    line = shlex.join(["tuner", "tune", settings.kernel, *option_words(spelt)])
    return replacing_bad_bytes(line if settings.root == Path() else f"cd {shlex.quote(str(settings.root))} && {line}")


def _remove_earlier_patch(writer: Writer, path: Path) -> list[str]:
    """This job may have proved it wrong."""
    if not path.exists():
        return []
    return [f"Removed {path}, of an earlier job." if writer.remove(path, PATCH) else f"Warning: {path} is out of date."]


def _result(
    job: ProgramJob, winner: Winner, verdict: Verdict, command: str, apply: bool, workspace: Workspace
) -> TuneResult:
    results, kernel = winner.results, winner.results.kernel
    assert isinstance(kernel, Kernel)
    writer = writer_for(workspace, [kernel])
    speedup = verdict.before_ns / verdict.after_ns if verdict.shapes else 1.0
    about = [f"On {results.setup.gpu}, it makes {job.source.name} {speedup:.2f} times as fast."]
    output = patch_output(kernel, winner.variant, workspace.patch(kernel.patch_name), command, about)
    patch = writer.write_or_divert(output) if output else None
    notes = [] if output else _remove_earlier_patch(writer, workspace.patch(kernel.patch_name))
    if kernel.name != kernel_name(job.source.name):
        notes.append(f"Its results are stored as {kernel.name}, since another kernel has its name.")
    with CheckedResults(kernel, workspace, results.setup.warm_cache, STORED_ONLY) as known:
        others = [one for one in known.results if one.id != results.id and not one.stale]
        summary = Summary(results, winner.trial, others, winner.objective)
        page = writer.write_or_divert(report_page(workspace, kernel.name, tuning_article(summary)))
        files = [page, *filter(None, [patch])]
        tuned = Tuned.of(known.judged(winner.best, winner.variant), summary, winner.measured, workspace, files)
    values, today = winner.variant.values, kernel.default.values
    has_new_commands = bool(command_changes(kernel, winner.variant))
    program = ProgramResult(
        speedup=speedup,
        patch=patch,
        changes={name: (today[name], new) for name, new in values.items() if new != today[name]},
        shapes=verdict.shapes,
        program_s=verdict.program_s,
        build=with_values(job.build, values) if has_new_commands and job.build != NO_BUILD else None,
        run=with_values(job.run.text, values) if has_new_commands else None,
        command=command,
        root=job.root,
        found_knobs=job.are_knobs_found,
        applied=tuple(apply_to(job.root, job.source, values)) if apply else (),
    )
    return TuneResult(False, (replace(tuned, warnings=(*notes, *writer.notes)),), program=program)
