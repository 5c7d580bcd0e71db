"""The end of `tuner tune` for a kernel in a program."""

import shlex
from typing import TYPE_CHECKING

from tuner.cli.output import Printer

if TYPE_CHECKING:
    from tuner.api.tune_outputs import ProgramResult, Tuned

_MOST_SHAPES = 12
_NOTICEABLE_SHARE = 0.1  # A program's start varies by about as much.


def outcomes_line(tuned: "Tuned") -> str:
    counts = ", ".join(f"{count:,} {status.replace('_', ' ')}" for status, count in tuned.outcomes.items())
    return f"Variants: {counts}."


def show_program(printer: Printer, tuned: "Tuned", program: "ProgramResult") -> None:
    from tuner.profile.diagnosis import verdict

    if program.changes:
        printer.line(f"\n{program.speedup:.2f}x as fast on {tuned.best.gpu}, with:")
        printer.lines(f"  {name}: {old} -> {new}" for name, (old, new) in program.changes.items())
        _show_times(printer, program)
    else:
        printer.line(f"\nNo gain on {tuned.best.gpu}: nothing right beats the original beyond the noise. No patch.")
    if counters := tuned.rows[0].counters:
        printer.line(verdict(counters))
    printer.line(outcomes_line(tuned))
    if program.found_knobs:
        printer.line(f"With the knobs that were found, the command is:\n  {program.command}")
    printer.lines(tuned.warnings)
    printer.wrote(*tuned.files)
    commands = {"Build": program.build, "Run": program.run}
    printer.lines(f"{what} it with: {command}" for what, command in commands.items() if command)
    if program.applied:
        printer.line(f"Changed {', '.join(map(str, program.applied))}. Build the program again.")
    elif program.patch:
        folder = [f"--directory={program.root}"] if program.root.parts else []
        printer.line(f"Next: {shlex.join(['git', 'apply', *folder, str(program.patch)])}")


def _show_times(printer: Printer, program: "ProgramResult") -> None:
    from tuner.report.survey_tables import duration

    def row(label: str, calls: str, before_ns: float, after_ns: float) -> list[object]:
        return [label, calls, duration(before_ns), duration(after_ns), f"{before_ns / after_ns:.2f}x"]

    shapes = program.shapes
    main = sorted(shapes, key=lambda one: -one.calls * one.before_ns)[:_MOST_SHAPES]
    rows = [row(one.call, f"{one.calls:,.0f}", one.before_ns, one.after_ns) for one in shapes if one in main]
    before_ns = sum(one.calls * one.before_ns for one in shapes)
    rows.append(row("all calls", f"{sum(one.calls for one in shapes):,.0f}", before_ns, before_ns / program.speedup))
    if program.program_s:
        rows.append(["the whole program", "", *(duration(1e9 * seconds) for seconds in program.program_s), ""])
    printer.line("")
    printer.table([["", "calls", "before", "after", ""], *rows], "<>>>>")
    if program.program_s and (share := before_ns / 1e9 / program.program_s[0]) < _NOTICEABLE_SHARE:
        printer.line(f"Those calls are {share:.1%} of the program's time, so the gain may not show in that.")
    printer.line("")
