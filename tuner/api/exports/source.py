"""A header, a .h and .cu pair, or an example project around either."""

from pathlib import Path

from tuner.api.exports.contents import Contents
from tuner.api.exports.job import Exported, Job
from tuner.api.writing import common_tags
from tuner.export.header import render_header, render_split
from tuner.outputs.formats import HEADER
from tuner.outputs.writer import Output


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
    tags = common_tags(kernel, [choice.variant for choice in contents.choices])
    headers = [Output(path.with_name(name), text, HEADER, tags) for name, text in texts.items()]
    if example:
        from tuner.api.exports.example import export_example

        return export_example(job, variant_sets, contents, namespace, headers, verify)
    writer = job.writer()
    files = writer.write(*headers)
    return Exported.at(files[0], files, (*contents.notes, *writer.notes))
