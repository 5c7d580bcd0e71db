"""The report as GitHub's Markdown. A chart becomes the table of its points."""

import html
import re
from collections.abc import Iterator, Sequence

from tuner.report.document import Article, Cell, Table, Text, flat_blocks


def render_markdown(articles: Sequence[Article]) -> str:
    return "\n\n".join(part for article in articles for part in _parts(article)) + "\n"


def _escape(text: str) -> str:
    return html.escape(re.sub(r"([\\`*_\[\]|~$#])", r"\\\1", re.sub(r"[\s\x00-\x1f\x7f]+", " ", text)), quote=False)


def _code(text: str) -> str:
    return f"`{text}`" if re.fullmatch(r"[\w=,./: -]+", text) else _escape(text)


def _cell(cell: Cell) -> str:
    text = _code(cell.text) if cell.code else _escape(cell.text)
    return (f"**{text}**" if cell.strong and text else text) + (f" ({_escape(cell.note)})" if cell.note else "")


def _table(table: Table) -> str:
    width = len(table.align)
    rows = [list(map(_escape, table.header)), ["---:" if side == ">" else "---" for side in table.align]]
    rows += [[f"**{_cell(row[0])}**"] if len(row) == 1 else list(map(_cell, row)) for row in table.cells]
    return "\n".join(f"| {' | '.join([*row, *[''] * width][:width])} |" for row in rows)


def _parts(article: Article) -> Iterator[str]:
    yield f"# {_escape(article.title)}"
    yield _escape(article.subtitle)
    yield from (f"> {_escape(notice)}" for notice in article.notices)
    if article.figures:
        yield "\n".join(f"- **{_escape(figure.value)}** {_escape(figure.meaning)}" for figure in article.figures)
    for section in article.sections:
        if section.title:
            yield f"## {_escape(section.title)}"
        for block in flat_blocks(section):
            if isinstance(block, Text):
                yield f"{_escape(block.text)} {_code(block.command)}".strip()
            else:
                if block.caption:
                    yield f"*{_escape(block.caption)}*"
                yield _table(block)
