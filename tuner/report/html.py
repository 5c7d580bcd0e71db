"""The report as one HTML file that needs no network."""

from collections.abc import Sequence
from pathlib import Path

import jinja2

from tuner.nsight.metrics import rows
from tuner.report.frames import best_by_knob
from tuner.report.summary import Summary
from tuner.store.records import format_throughput

MOST_TRIALS_SHOWN = 1000


def render_html(summaries: Sequence[Summary]) -> str:
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"speed": format_throughput, "counter_rows": rows, "best_by_knob": best_by_knob}
    page = environment.from_string(Path(__file__).with_name("page.html.j2").read_text("utf-8"))
    return page.render(summaries=summaries, most_trials=MOST_TRIALS_SHOWN)
