"""Running a program under the watcher, to learn what it has the GPU do."""

import math
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from tuner.doors.program.definitions import find_definitions
from tuner.doors.program.names import replacing_bad_bytes, unambiguous_name
from tuner.doors.program.origins import with_origin
from tuner.doors.program.records import WatchedProcess
from tuner.doors.program.running import Command, watch_folder, watching
from tuner.doors.program.tally import Tally
from tuner.errors import BadInput, TunerError
from tuner.store.survey import Survey, SurveyedKernel


def survey_program(command: Command, seconds: float | None = None) -> Survey:
    """With where each kernel comes from, and what to run next."""
    survey = tally_launches(command, seconds)
    found = find_definitions(command.folder, [kernel.symbol for kernel in survey.kernels], survey.programs)
    kernels = tuple(with_origin(kernel, found.by_symbol.get(kernel.symbol, [])) for kernel in survey.kernels)
    warnings = survey.warnings
    if found.was_cut_short and not all(kernel.library or kernel.generator or kernel.sources for kernel in kernels):
        warnings += ("This folder is too large to search in full for kernels' sources. Run from the program's own.",)
    if _is_only_in_graphs(kernels[0]):
        warnings += (f"{kernels[0].name} ran only inside CUDA graphs, so it cannot be captured or profiled.",)
    return replace(survey, kernels=kernels, warnings=warnings, next_commands=_next_commands(kernels, survey.command))


def tally_launches(command: Command, seconds: float | None = None) -> Survey:
    """Runs it to its end, or for `seconds`. Raises if it fails, or launches no kernel."""
    if seconds is not None and not 0 < seconds < math.inf:
        raise BadInput(f"--seconds must be a number above 0, not {seconds:g}.")
    started = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    with watch_folder() as folder:
        with watching(command, "survey", folder) as program:
            program.wait(seconds)
            exit_status = None if program.was_stopped else program.status
            cautions = program.cautions
        processes = program.processes()  # Only now has any child that outlived it stopped writing.
        warnings = (*cautions, *_losses(processes, program.was_stopped))
        tally = Tally(processes)
        kernels = tally.kernels()
        if not kernels:
            when = f" in the {seconds:g} s that --seconds gave it" if program.was_stopped else ""
            why = "though it started CUDA" if processes else "and never started CUDA"
            raise TunerError(" ".join([f"{command} launched no kernel{when}, {why}.", *warnings]))
        programs = tuple(process.program for process in processes)
        return Survey(
            replacing_bad_bytes(command.text), started, exit_status, programs, tally.span_ns,
            kernels, tally.copies(), tally.fills(), tally.gpus(), warnings,
        )  # fmt: skip


def _losses(processes: Sequence[WatchedProcess], was_stopped: bool) -> Iterator[str]:
    if dropped := sum(process.dropped for process in processes):
        yield (
            f"{dropped:,} records were dropped, for want of memory or of room in the temporary folder. "
            "Counts and times are too low, and idle time too high."
        )
    cut_off = Counter(process.program for process in processes if not process.has_ended and not was_stopped)
    for name, count in cut_off.items():
        who = name if count == 1 else f"{count} processes of {name}"
        yield f"{who} ended without flushing, as by a signal or _exit, so the last launches may be missing."


def _next_commands(kernels: Sequence[SurveyedKernel], survey_command: str) -> tuple[str, ...]:
    """Of the kernels that can be captured: the one that takes the most time, and the tunable one that does."""
    symbols = [kernel.symbol for kernel in kernels]
    capturable = [kernel for kernel in kernels if not _is_only_in_graphs(kernel)]
    tunable = [kernel for kernel in capturable if kernel.tunable]
    chosen = dict.fromkeys(kernel.symbol for kernel in capturable[:1] + tunable[:1])
    return tuple(
        shlex.join(["tuner", "profile", unambiguous_name(symbol, symbols), "--run", survey_command])
        for symbol in chosen
    )


def _is_only_in_graphs(kernel: SurveyedKernel) -> bool:
    return all(shape.in_graphs == shape.launches for shape in kernel.shapes)
