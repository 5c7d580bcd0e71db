"""Nsight Compute's counters, printed and as JSON."""

from collections.abc import Sequence

from tuner.cli.output import Printer
from tuner.nsight.diagnosis import diagnose
from tuner.nsight.metrics import Counters
from tuner.nsight.terminal import counter_lines


def show_counters(printer: Printer, profiles: Sequence[Counters], baseline: int = 0) -> None:
    for line in counter_lines(profiles, baseline):
        printer.line(line)


def counters_document(profiles: Sequence[Counters]) -> list[dict[str, object]]:
    return [
        vars(one)
        | {
            "occupancy_limit": one.occupancy_limit,
            "diagnosis": diagnose(one),
            "launches": counters_document(one.launches),
        }
        for one in profiles
    ]
