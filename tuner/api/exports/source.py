"""A header, a .h and .cu pair, or an example project around either."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from tuner.api.exports.job import Exported, Job, Pick, Verified, cautions, provenance
from tuner.errors import BadInput, TunerError
from tuner.export.header import Choice, nvcc_flags, render_header, render_split
from tuner.jit.arch import PORTABLE_SHARED, capability_of, portable
from tuner.spec.kernel import Kernel
from tuner.spec.problem import Problem
from tuner.store.knowledge import Knowledge
from tuner.store.records import format_throughput
from tuner.store.results import Best, Target
from tuner.workspace import write_file

if TYPE_CHECKING:
    from tuner.spec.case import Case


def choices(knowledge: Knowledge, picks: Sequence[Pick], problem: Problem) -> list[Choice]:
    """Adds a variant that fits every GPU, unless one of `picks` does."""
    found = [_choice(knowledge, best, target) for best, target in picks]
    flags = {_flags(knowledge, choice) for choice in found}
    if len(flags) > 1:
        raise BadInput(
            "These architectures' variants need different compiler flags or sources. Export each to its own header."
        )
    if all(choice.shared_bytes > PORTABLE_SHARED for choice in found):
        best, target = picks[0]
        like = portable(target.arch.capability if target else capability_of(best.arch or "sm_75"))
        try:
            fallback = _choice(knowledge, knowledge.best(Target(like, target.gpu if target else None), problem), None)
            if _flags(knowledge, fallback) in flags:
                found.append(replace(fallback, provenance=f"For GPUs with less shared memory. {fallback.provenance}"))
        except BadInput:
            pass  # The template has no such variant. On a smaller GPU the function returns an error.
    return found


def _flags(knowledge: Knowledge, choice: Choice) -> tuple[object, ...]:
    """With the sources, which all variants of a header share too."""
    if not isinstance(kernel := knowledge.kernel, Kernel):
        return ()
    return *kernel.flags_of(choice.variant), *kernel.sources_of(choice.variant).values()


def _choice(knowledge: Knowledge, best: Best, target: Target | None) -> Choice:
    arch = target.arch if target else None
    variant = knowledge.kernel.space.parse(best.variant)
    origin, capability = provenance(best, arch.name if arch else None), arch.capability if arch else None
    return Choice(variant, capability, best.shared_bytes, origin, best.alignment, tuple(cautions(best)))


def header_notes(kernel: Kernel, chosen: Sequence[Choice]) -> tuple[str, ...]:
    notes = [note for choice in chosen for note in choice.cautions]
    if flags := nvcc_flags(kernel, chosen):
        notes.append(f"Compile it with: {' '.join(flags)}")
    return tuple(dict.fromkeys(notes))


def export_source(job: Job, namespace: str, split: bool, example: bool, verify: bool) -> Exported:
    kernel, picks = job.kernel_with_source(), job.picks()
    usual = job.workspace.header(kernel.identifier)
    if example:
        path = Path(job.output or usual.with_name(f"{kernel.identifier}_example"), usual.name)
    else:
        path = job.workspace.output(job.output, usual)
    chosen = choices(job.knowledge, picks, job.problem)
    notes = header_notes(kernel, chosen)
    arguments = kernel, chosen, job.command(picks), namespace
    texts = render_split(*arguments, path.stem) if split else {path.name: render_header(*arguments)}
    if not example:
        files = tuple(write_file(path.with_name(name), text) for name, text in texts.items())
        return Exported(files[0], files, notes)
    from tuner.export.example import is_example, render_example
    from tuner.spec.script_workload import ScriptWorkload

    folder = path.parent
    if not is_example(folder) and (
        taken := [n for n in ("CMakeLists.txt", "main.cu", "support.cuh") if (folder / n).exists()]
    ):
        raise BadInput(f"{folder / taken[0]} is there already, and is no example of ours. Give -o another folder.")
    capabilities = [target.arch.capability if target else int((best.arch or "sm_75")[3:]) for best, target in picks]
    project, known = render_example(
        ScriptWorkload(kernel),
        [choice.variant for choice in chosen],
        job.problem,
        namespace,
        texts,
        capabilities,
        nvcc_flags(kernel, chosen),
    )
    made = Exported(folder, tuple(write_file(folder / name, content) for name, content in project.items()), notes)
    return _verify(made, known, [best for best, _ in picks]) if verify else made


def _verify(made: Exported, known: "Case", picks: Sequence[Best]) -> Exported:
    from tuner.export.toolchain import build_and_run

    output, written = build_and_run(made.path)
    if known.verify:
        if wrong := known.first_wrong(written):
            raise TunerError(f"{made.path} builds, but its program gives a wrong {wrong!r} for its known answer.")
        output = re.sub(r"(?m)^known answer: .*", "known answer: right", output)
    if not (match := re.search(r"^speed: (\S+) (.*) at (.*?) on (.*)$", output, re.MULTILINE)):
        raise TunerError(f"The program of {made.path} printed no speed:\n{output}")
    speed, unit = float(match[1]), match[2]
    tuned = next((b.throughput for b in picks if (b.problem, b.gpu, b.stale) == (match[3], match[4], False)), None)
    against = f"That is {speed / tuned:.1%} of the tuned {format_throughput(tuned)} {unit}." if tuned else ""
    notes = (
        *made.notes,
        *output.splitlines(),
        against or "There is no tuned speed for this GPU and problem to compare with.",
    )
    return replace(made, notes=notes, verified=Verified(speed, tuned, unit))
