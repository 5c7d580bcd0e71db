"""The report as one HTML file that needs no network."""

import base64
import gzip
import importlib
import itertools
import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import jinja2
from markupsafe import Markup

from tuner.report.document import Article, Chart, Table

_MOST_PACKED_BYTES = 5_000_000  # Of all tables' rows, before base64 adds a third.


def render_html(articles: Sequence[Article]) -> str:
    tables = [b for a in articles for section in a.sections for b in section.blocks if isinstance(b, Table)]
    rows_in_all, salts = sum(len(table.all_rows or ()) for table in tables), map(str, itertools.count())

    def svg(chart: Chart, wide: bool) -> Markup:
        from tuner.report.charts import draw  # Matplotlib takes a while to load.

        return Markup(draw(chart, wide, next(salts)))

    def packed(rows: Sequence[Sequence[str]]) -> str:
        return _pack(rows, _MOST_PACKED_BYTES * len(rows) // rows_in_all)

    return _page().render(articles=articles, svg=svg, packed=packed)


def load_renderers() -> None:
    """For a caller that is waiting anyway, so that `render_html` is quick later."""
    importlib.import_module("tuner.report.charts")
    _page()


@cache  # Compiling it takes longer than rendering a small report.
def _page() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment.get_template("page.html.j2")


def _pack(rows: Sequence[Sequence[str]], most_bytes: int) -> str:
    """Gzipped JSON in base64, with as many of the first rows as fit."""
    while len(packed := gzip.compress(json.dumps(rows).encode(), compresslevel=6, mtime=0)) > max(most_bytes, 10_000):
        rows = rows[: int(0.9 * len(rows) * most_bytes / len(packed))]
    return base64.b64encode(packed).decode()
