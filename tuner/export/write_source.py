"""A header, a .h and .cu pair, or an example project around either."""

from pathlib import Path

from tuner.export.contents import Contents
from tuner.export.header import render_header, render_split
from tuner.export.job import Exported, Job
from tuner.model.kernel import Kernel
from tuner.outputs.formats import HEADER
from tuner.outputs.writer import Output
from tuner.select.known import KnownResults
from tuner.select.query import VariantSet


def export_source(job: Job, namespace: str, split: bool, example: bool, verify: bool) -> Exported:
    kernel = job.kernel_with_source()
    variant_sets = job.variant_sets()
    usual = job.workspace.header(kernel.identifier)
    if example:
        path = Path(job.output or usual.with_name(f"{kernel.identifier}_example"), usual.name)
    else:
        path = job.workspace.output(job.output, usual)
    contents = Contents.of(kernel, job.known, variant_sets, job.query.problem)
    arguments = kernel, contents.choices, job.command(variant_sets), namespace, contents.dispatches
    texts = render_split(*arguments, path.stem) if split else {path.name: render_header(*arguments)}
    tags = contents.tags(kernel)
    headers = [Output(path.with_name(name), text, HEADER, tags) for name, text in texts.items()]
    if example:
        from tuner.export.write_example import export_example

        return export_example(job, variant_sets, contents, namespace, headers, verify)
    writer = job.writer()
    files = writer.write(*headers)
    return Exported.at(files[0], files, (*contents.notes, *writer.notes))


def tuned_header(known: KnownResults, chosen: VariantSet, command: str, path: Path) -> tuple[Contents, Output]:
    """The plain header that ends a tuning job."""
    kernel = known.kernel
    assert isinstance(kernel, Kernel)
    problem = chosen.selected.tuned[0].problem if chosen.selected else chosen.members[0].problem
    contents = Contents.of(kernel, known, [chosen], problem)
    text = render_header(kernel, contents.choices, command, dispatches=contents.dispatches)
    return contents, Output(path, text, HEADER, contents.tags(kernel))
