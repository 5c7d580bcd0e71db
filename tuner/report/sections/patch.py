"""What the winner changes in a program."""

from tuner.model.kernel import Kernel
from tuner.report.document import Cell, Row, Section, Table, Text
from tuner.report.summary import Summary

PLACE = 15


def build(summary: Summary) -> Section | None:
    kernel = summary.results.kernel
    winner = kernel.space.adopt(summary.winner_trial.variant)
    if not (isinstance(kernel, Kernel) and kernel.program and winner):
        return None
    rows = list[Row]()
    for name, value in (item for item in winner.items if item not in kernel.default.items):
        places = dict.fromkeys(f"{one.file}:{one.line}" for one in kernel.program.places if one.knob == name)
        today = kernel.default.values[name]
        rows.append([Cell(name, code=True), ", ".join(places) or "the command", str(today), str(value)])
    if not rows:
        return Section(
            "No gain", [Text("No variant that is right at every shape beats the original beyond the noise.")]
        )
    how = Text(
        "It was checked at every shape that the program launches, and ranked by the time of all calls.", soft=True
    )
    return Section("What changes", [Table(["Knob", "Where", "Was", "Becomes"], rows, "<<>>"), how])
