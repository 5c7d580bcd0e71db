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
_WRAPS_AT = 48  # Characters.
_PAGE = 170  # Characters across, in small type.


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


def _widths(table: Table) -> list[int]:
    rows = [row for row in (*table.cells, list(map(Cell, table.header))) if len(row) == len(table.align)]
    columns = zip(*rows, strict=True)
    return [3 + max(len(cell.text) + len(cell.note) * 2 // 3 for cell in column) for column in columns]


def _table(table: Table) -> str:
    """Long text wraps. Figures that are too wide for the page go on in another table, beside the same labels."""
    widths = _widths(table) or [0] * len(table.align)
    wraps = [side == "<" and width > _WRAPS_AT for side, width in zip(table.align, widths, strict=True)]
    least = [_WRAPS_AT if wrap else width for wrap, width in zip(wraps, widths, strict=True)]
    groups = [[0]]
    for column in range(1, len(widths)):
        if groups[-1][1:] and sum(least[index] for index in (*groups[-1], column)) > _PAGE:
            groups.append([0])
        groups[-1].append(column)
    parts = []
    for group in groups:
        wanted = sum(widths[index] for index in group if wraps[index])
        room = min(wanted, max(_PAGE - sum(widths[index] for index in group if not wraps[index]), _WRAPS_AT))
        columns = (
            rf">{{\raggedright\arraybackslash}}p{{{room / _PAGE * widths[index] / wanted:.2f}\linewidth}}"
            if wraps[index]
            else "lr"[table.align[index] == ">"]
            for index in group
        )
        parts.append(_longtable(table, group, "".join(columns)))
    return "\n\n".join(parts)


def _longtable(table: Table, shown: Sequence[int], columns: str) -> str:
    lines = [r"{\footnotesize\setlength{\tabcolsep}{4pt}", rf"\begin{{longtable}}{{{columns}}}", r"\toprule"]
    if table.header:
        lines += [" & ".join(_breakable(table.header[index]) for index in shown) + r" \\", r"\midrule", r"\endhead"]
    for row in table.cells:
        group = rf"\multicolumn{{{len(shown)}}}{{l}}{{\emph{{{_cell(row[0])}}}}}"
        lines.append((group if len(row) == 1 else " & ".join(_cell(row[index]) for index in shown)) + r" \\")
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
                if block.caption:
                    yield rf"\emph{{{_escape(block.caption)}}}"
                yield _table(block)
