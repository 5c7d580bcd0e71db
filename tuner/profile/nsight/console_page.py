"""What ncu prints with no --csv: for each launch, tables whose columns are marked by rules of dashes."""

import re
from collections.abc import Sequence

from tuner.profile.nsight.printed_launch import PrintedLaunch

# After the name come the launch's shape, or in old versions its date; a summary of a kernel has no context.
_LAUNCH_ENDS = re.compile(r" \([0-9, ]+\)x\([0-9, ]+\), (?:Context|Device) |, [0-9]{4}-[\w -]+[0-9:]+, Context ")
_CAPABILITY = re.compile(r", CC ([0-9.,]+[0-9])")
_RULE = re.compile(r" *-{3,}( -{3,}){2,} *")


def console_launches(lines: Sequence[str], notes: list[str]) -> list[PrintedLaunch]:
    launches, columns, after_header = list[PrintedLaunch](), list[tuple[int, int]](), False
    for number, line in enumerate(lines, 1):
        if end := _LAUNCH_ENDS.search(line):
            capability = _CAPABILITY.search(line, end.start())
            launches.append(PrintedLaunch(line[: end.start()].strip(), capability[1] if capability else ""))
            columns = []
        elif launches and _RULE.fullmatch(line):  # One opens a table, one follows any header, and one closes it.
            opens = after_header or not columns
            columns, after_header = [rule.span() for rule in re.finditer("-+", line)] if opens else [], False
        elif columns and line.lstrip().startswith("Metric Name"):
            after_header = True
        elif columns and line.strip():
            (_, name_ends), (_, unit_ends), *_, (value_starts, value_ends) = columns
            if len(line.rstrip()) == value_ends and line[name_ends] == line[value_starts - 1] == " ":
                launches[-1].add(line[:name_ends], line[value_starts:].strip(), line[name_ends:unit_ends])
            else:
                notes.append(f"line {number:,} does not fit the columns of its table, and is left out.")
    return launches
