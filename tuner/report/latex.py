"""The report as a LaTeX document, whose tables can be pasted elsewhere. A chart becomes the table of its points."""

import re
from collections.abc import Iterator, Sequence

from tuner.report.document import Article, Cell, Table, Text, flat_blocks

_PREAMBLE = r"""\documentclass{article}
\usepackage[T1]{fontenc}
\usepackage[landscape,margin=15mm]{geometry}
\usepackage{array,booktabs,longtable}
\setlength{\parindent}{0pt}
\setlength{\parskip}{1ex}
\setlength{\LTleft}{0pt}
\begin{document}
\raggedright"""
_SPECIAL = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}",
}  # fmt: skip
_WRAPS_AT = 40  # Characters.
_PAGE = 175  # Characters across, in small type.


def render_latex(articles: Sequence[Article]) -> str:
    body = "\n\n\\clearpage\n".join("\n\n".join(_parts(article)) for article in articles)
    return f"{_PREAMBLE}\n\n{body}\n\n\\end{{document}}\n"


def _escape(text: str) -> str:
    """pdfLaTeX stops at most characters beyond Latin-1, so those are spelt by number."""
    text = re.sub(
        r"[^\x00-\xff]", lambda match: f"<U+{ord(match[0]):04X}>", re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text)
    )
    return re.sub("-(?=-)", "-{}", "".join(_SPECIAL.get(character, character) for character in text))


def _breakable(text: str) -> str:
    return re.sub(r",(?=[^\d ])", r",\\allowbreak{}", _escape(text))


def _cell(cell: Cell) -> str:
    text = rf"\texttt{{{_breakable(cell.text)}}}" if cell.code else _breakable(cell.text)
    text = rf"\textbf{{{text}}}" if cell.strong else text
    return text + (rf" {{\tiny {_escape(cell.note)}}}" if cell.note else "")


def _columns(table: Table) -> str:
    """Long columns wrap, and share what the short ones leave of the page."""
    rows = [row for row in (*table.cells, list(map(Cell, table.header))) if len(row) == len(table.align)]
    widths = [max(len(cell.text) + len(cell.note) // 2 for cell in column) for column in zip(*rows, strict=True)]
    wanted = [min(width, 3 * _WRAPS_AT) if width > _WRAPS_AT else 0 for width in widths]
    room = max(_PAGE - sum(width + 3 for width in widths if width <= _WRAPS_AT), _WRAPS_AT) / _PAGE
    return "".join(
        rf">{{\raggedright\arraybackslash}}p{{{0.93 * room * want / sum(wanted):.2f}\linewidth}}"
        if want
        else "lr"[side == ">"]
        for side, want in zip(table.align, wanted or [0] * len(table.align), strict=True)
    )


def _table(table: Table) -> str:
    lines = [r"{\footnotesize\setlength{\tabcolsep}{4pt}", rf"\begin{{longtable}}{{{_columns(table)}}}", r"\toprule"]
    if table.header:
        lines += [" & ".join(map(_breakable, table.header)) + r" \\", r"\midrule", r"\endhead"]
    for row in table.cells:
        group = rf"\multicolumn{{{len(table.align)}}}{{l}}{{\emph{{{_cell(row[0])}}}}}"
        lines.append((group if len(row) == 1 else " & ".join(map(_cell, row))) + r" \\")
    return "\n".join([*lines, r"\bottomrule", r"\end{longtable}}"])


def _parts(article: Article) -> Iterator[str]:
    yield rf"\section*{{{_escape(article.title)}}}"
    yield _escape(article.subtitle)
    yield from (rf"\emph{{{_escape(notice)}}}" for notice in article.notices)
    yield from (rf"\textbf{{{_escape(figure.value)}}} {_escape(figure.meaning)}" for figure in article.figures)
    for section in article.sections:
        if section.title:
            yield rf"\subsection*{{{_escape(section.title)}}}"
        for block in flat_blocks(section):
            if isinstance(block, Text):
                yield f"{_escape(block.text)} {_cell(Cell(block.command, code=bool(block.command)))}".strip()
            else:
                yield from [rf"\emph{{{_escape(block.caption)}}}"] * bool(block.caption) + [_table(block)]
