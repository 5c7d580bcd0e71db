"""The verdict on an edit, for a terminal or a pull request."""

import re
from collections.abc import Iterator

from tuner.columns import in_columns
from tuner.errors import shorten
from tuner.profile.changes import FIGURES
from tuner.search.judging import Judged

_MOST_SHAPES = 12  # Those that take the most time. The JSON has all.


def verdict_lines(judged: Judged) -> Iterator[str]:
    yield f"{judged.verdict}: {_summary(judged)}"
    yield from filter(None, [judged.reason])
    if rows := _rows(judged):
        yield ""
        yield from in_columns(rows, "<>>")
        yield ""
    yield from _remarks(judged)
    if judged.worst_line and judged.worst_line.text:
        yield f"    {shorten(judged.worst_line.text, 110)}"
    yield from (f"Warning: {warning}" for warning in judged.warnings)


def verdict_markdown(judged: Judged) -> str:
    blocks = [f"**{judged.verdict}**: {_escaped(_summary(judged))}"]
    blocks += [_fenced(judged.reason)] if judged.reason else []
    blocks += [f"> **Warning:** {_escaped(warning)}" for warning in judged.warnings]
    if rows := _rows(judged):
        header, *body = (f"| {' | '.join(map(_escaped, row))} |" for row in rows)
        blocks.append("\n".join([header, "| --- | ---: | ---: |", *body]))
    blocks += map(_escaped, _remarks(judged))
    blocks += [_fenced(judged.worst_line.text)] if judged.worst_line and judged.worst_line.text else []
    return "\n\n".join(blocks)


def _summary(judged: Judged) -> str:
    if judged.speedup is None or judged.interval is None:
        return f"{judged.kernel} fails its checks against {judged.against}."
    low, high = judged.interval
    return (
        f"{judged.kernel} is {judged.speedup:.3f}x as fast as in {judged.against}, on {judged.gpu}. "
        f"The 99% interval is {low:.3f} to {high:.3f}."
    )


def _rows(judged: Judged) -> list[list[str]]:
    rows = list[list[str]]()
    for shape in sorted(judged.shapes, key=lambda one: -one.calls * one.before_ns)[:_MOST_SHAPES]:
        label = shape.call if shape.calls == 1 else f"{shape.call}, {shape.calls:,.0f} times"
        rows.append([label, *(f"{ns / 1e3:,.2f} us" for ns in (shape.before_ns, shape.after_ns))])
    for change in judged.changes:
        label, form = FIGURES[change.name]
        rows.append([label, *("n/a" if one is None else form.format(one) for one in (change.before, change.after))])
    return [["", "before", "after"], *rows] if rows else []


def _remarks(judged: Judged) -> Iterator[str]:
    if judged.before_variant != judged.after_variant:
        yield f"Knobs before: {judged.before_variant or 'none'}"
        yield f"Knobs after: {judged.after_variant or 'none'}"
    elif judged.after_variant:
        yield f"Knobs: {judged.after_variant}"
    yield from filter(None, [judged.what_is_left])
    if line := judged.worst_line:
        yield f"The worst line is {line.file}:{line.line}: {line.cost}"


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~@#])", r"\\\1", " ".join(text.split()))


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
