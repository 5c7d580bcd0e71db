"""A tuned kernel, or the results, to take away."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tuner.api import choose
from tuner.errors import BadInput, TunerError, unknown
from tuner.export.header import Choice, render_header
from tuner.jit.arch import PORTABLE_SHARED, portable
from tuner.spec.problem import Problem
from tuner.store import recording
from tuner.store.database import Database
from tuner.store.knowledge import Best, Knowledge, Target
from tuner.store.records import format_throughput
from tuner.workspace import PathLike, Workspace, write_file

FORMATS = ("header", "results")


def export(
    kernel: PathLike,
    variant: str = "best",
    *,
    workspace: PathLike = ".",
    arch: choose.Texts = (),
    format: str = "header",
    output: PathLike | None = None,
    size: choose.Size = None,
    problem: choose.Texts = (),
    require: choose.Texts = (),
    constant_time: bool = False,
) -> Path:
    """Writes a CUDA header for each `arch` or else the GPU at hand, or the workspace's results as text."""
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    loaded, place = choose.kernel(kernel, require, constant_time), Workspace.at(workspace)
    wanted = loaded.problem(choose.one_problem(loaded, size, problem))
    if format == "results":
        if loaded.required:
            raise BadInput("--format results writes every trial, so it cannot go with a required tag.")
        return write_file(place.output(output, place.results(loaded.name)), _results_text(loaded.name, place))
    names = [name for text in choose.as_list(arch) for name in text.split(",")]
    with Knowledge(loaded, place) as knowledge:
        picks = []
        for target in dict.fromkeys(
            [choose.target(knowledge, name, None) for name in names] or [choose.local_target()]
        ):
            (chosen,) = choose.variants(knowledge, variant, target, wanted).values()
            if target and (reason := choose.misfit(loaded, chosen, target.arch)):
                raise BadInput(reason)
            picks.append((knowledge.about(chosen, target, wanted), target))
        options = {"arch": [target.arch.name for _, target in picks if target and names]}
        command = choose.command_line("export", loaded, [variant], options | choose.problem_option(loaded, wanted))
        text = header_text(knowledge, picks, wanted, command)
    return write_file(place.output(output, place.header(loaded.identifier)), text)


def header_text(
    knowledge: Knowledge, picks: Sequence[tuple[Best, Target | None]], problem: Problem, command: str
) -> str:
    """Adds a variant that fits every GPU, unless one of `picks` does."""
    choices = [_choice(knowledge, best, target) for best, target in picks]
    if all(choice.shared_bytes > PORTABLE_SHARED for choice in choices):
        best, target = picks[0]
        like = portable(target.arch.capability if target else int((best.arch or "sm_75").removeprefix("sm_")))
        try:
            fallback = _choice(knowledge, knowledge.best(Target(like, target.gpu if target else None), problem), None)
            choices.append(replace(fallback, provenance=f"For GPUs with less shared memory. {fallback.provenance}"))
        except BadInput:
            pass  # The template has no such variant. On a smaller GPU the function returns an error.
    return render_header(knowledge.kernel, choices, command)


def _choice(knowledge: Knowledge, best: Best, target: Target | None) -> Choice:
    if best.throughput is None:
        provenance = "Never measured or checked on a GPU."
    else:
        provenance = f"{format_throughput(best.throughput)} {best.unit} on {best.gpu} ({best.arch}), {best.problem}."
        if best.stale:
            provenance += " Stale: that was an earlier version of the template."
        if target and target.arch.name != best.arch:
            provenance += f" Never run on {target.arch.name}."
    capability = target.arch.capability if target else None
    return Choice(knowledge.kernel.space.parse(best.variant), capability, best.shared_bytes, provenance)


def _results_text(kernel: str, workspace: Workspace) -> str:
    with Database(workspace.database) as database:
        if not (setups := database.setups(kernel)):
            raise TunerError(f"{workspace.database} has no results of {kernel}. Run `tuner tune {kernel}` on a GPU.")
        return recording.dump(database, setups)
