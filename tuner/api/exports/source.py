"""A header, a .h and .cu pair, or an example project around either."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from tuner.api.exports.contents import Contents
from tuner.api.exports.job import Exported, Job, Verified
from tuner.errors import BadInput, TunerError
from tuner.export.header import nvcc_flags, render_header, render_split
from tuner.jit.arch import capability_of
from tuner.store.records import format_throughput
from tuner.store.results import Best
from tuner.workspace import write_file

if TYPE_CHECKING:
    from tuner.spec.case import Case


def export_source(job: Job, namespace: str, split: bool, example: bool, verify: bool) -> Exported:
    kernel, picks = job.kernel_with_source(), job.picks()
    usual = job.workspace.header(kernel.identifier)
    if example:
        path = Path(job.output or usual.with_name(f"{kernel.identifier}_example"), usual.name)
    else:
        path = job.workspace.output(job.output, usual)
    contents = Contents.of(kernel, job.knowledge, picks, problem := job.wish.problem)
    chosen, notes = contents.choices, contents.notes
    arguments = kernel, chosen, job.command(picks), namespace, contents.dispatches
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
    capabilities = [p.target.arch.capability if p.target else capability_of(p.best.arch or "sm_75") for p in picks]
    capabilities += filter(
        None, (kernel.needs(one.variant).capability for p in picks if not p.target for one in p.each)
    )
    has_a_choice = any(one.branches for one in contents.dispatches) or any(one.fallback is not None for one in chosen)
    project, known = render_example(
        ScriptWorkload(kernel),
        [choice.variant for choice in chosen if not kernel.refusal(choice.variant, problem)],
        problem,
        namespace,
        texts,
        capabilities,
        nvcc_flags(kernel, chosen),
        len(chosen) if has_a_choice else 0,
    )
    made = Exported(folder, tuple(write_file(folder / name, content) for name, content in project.items()), notes)
    return _verify(made, known, [one.best for pick in picks for one in pick.each]) if verify else made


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
