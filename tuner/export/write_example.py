"""An example project around an exported function, and building it to verify that function."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tuner.compile.arch import capability_of
from tuner.errors import TunerError
from tuner.export import toolchain
from tuner.export.contents import Contents
from tuner.export.example import ExampleCases, render_example
from tuner.export.job import Exported, Job, Verified
from tuner.model.case import Case
from tuner.model.data_files import OwnData, files_read
from tuner.model.kernel import Kernel
from tuner.outputs.formats import EXAMPLE_CMAKE, EXAMPLE_DATA, EXAMPLE_SOURCE
from tuner.outputs.writer import Output
from tuner.select.best import Best
from tuner.select.query import VariantSet
from tuner.store.records import format_throughput
from tuner.workspace import write_file

_NO_DATA = "The example has stand-in inputs and no known answer, to leave your own data out. --with-data puts it in."


def export_example(
    job: Job,
    variant_sets: Sequence[VariantSet],
    contents: Contents,
    namespace: str,
    headers: Sequence[Output],
    verify: bool,
) -> Exported:
    """`headers` are the exported function's files, in the project's folder."""
    kernel = job.kernel_with_source()
    workload = kernel.as_run_near(job.query.problem).workload()
    problem = job.query.problem if workload.resizes else workload.kernel.problem()
    folder = headers[0].path.parent
    takers = [choice.variant for choice in contents.choices if not kernel.refusal(choice.variant, problem)]
    with files_read() as read:
        cases = ExampleCases.of(workload, takers, problem)
    data = OwnData.of(workload.kernel, read)
    exported = [header.path.name for header in headers]
    capabilities = _capabilities(kernel, variant_sets)

    def project(with_data: bool) -> list[Output]:
        texts = render_example(workload, cases, namespace, exported, capabilities, contents, with_data)
        arrays = [Output(folder / name, array, EXAMPLE_DATA) for name, array in cases.files.items() if with_data]
        formats = {name: EXAMPLE_CMAKE if name == "CMakeLists.txt" else EXAMPLE_SOURCE for name in texts}
        return [*headers, *arrays, *(Output(folder / name, text, formats[name]) for name, text in texts.items())]

    is_withheld = data.is_used and not job.with_data
    writer = job.writer(data.files)
    files = writer.write(*project(with_data=not is_withheld))
    for name in cases.files if is_withheld else ():  # An earlier export may have left them.
        writer.remove(folder / name, EXAMPLE_DATA)
    made = Exported.at(folder, files, (*contents.notes, *([_NO_DATA] if is_withheld else []), *writer.notes))
    if not verify:
        return made
    bests = [one.best for variant_set in variant_sets for one in variant_set.members]
    if not is_withheld:
        return _verify(made, folder, cases.known, bests)
    with tempfile.TemporaryDirectory(prefix="tuner-") as private:
        for output in project(with_data=True):
            write_file(Path(private, output.path.relative_to(folder)), output.content)
        return _verify(made, Path(private), cases.known, bests)


def _capabilities(kernel: Kernel, variant_sets: Sequence[VariantSet]) -> list[int]:
    targets = [p.target.arch.capability if p.target else capability_of(p.best.arch or "sm_75") for p in variant_sets]
    needed = (kernel.needs(one.variant).capability for p in variant_sets if not p.target for one in p.members)
    return [*targets, *filter(None, needed)]


def _verify(made: Exported, project: Path, known: Case, bests: Sequence[Best]) -> Exported:
    output, written = toolchain.build_and_run(project)
    if known.verify:
        if wrong := known.first_wrong(written):
            raise TunerError(f"{made.path} builds, but its program gives a wrong {wrong!r} for its known answer.")
        output = re.sub(r"(?m)^known answer: .*", "known answer: right", output)
    if not (match := re.search(r"^speed: (\S+) (.*) at (.*?) on (.*)$", output, re.MULTILINE)):
        raise TunerError(f"The program of {made.path} printed no speed:\n{output}")
    speed, unit = float(match[1]), match[2]
    tuned = next((b.throughput for b in bests if (b.problem, b.gpu, b.stale) == (match[3], match[4], False)), None)
    against = f"That is {speed / tuned:.1%} of the tuned {format_throughput(tuned)} {unit}." if tuned else ""
    made.notes += (
        *output.splitlines(),
        against or "There is no tuned speed for this GPU and problem to compare with.",
    )
    made.verified = Verified(speed, tuned, unit)
    return made
