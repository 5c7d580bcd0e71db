"""Profiles in a table's cells, and as JSON."""

from collections.abc import Sequence

from tuner.profile.diagnosis import diagnose
from tuner.profile.faults import faults
from tuner.profile.metrics import Counters
from tuner.store.lines import SourceLine


def conflicts_and_occupancy(counters: Counters | None) -> list[str]:
    """Two cells of a table. Without counters, only the most that occupancy could be is known."""
    cells = ["n/a", "n/a"]
    if counters and counters.bank_conflicts is not None:
        cells[0] = f"{'' if counters.exact else '~'}{counters.bank_conflicts:,.0f}"
    if counters and counters.achieved_occupancy is not None:
        cells[1] = f"{counters.achieved_occupancy:.1f}%"
    elif counters and counters.theoretical_occupancy is not None:
        cells[1] = f"up to {counters.theoretical_occupancy:.0f}%"
    return cells


def counters_document(profiles: Sequence[Counters]) -> list[dict[str, object]]:
    return [
        vars(one)
        | {
            "occupancy_limit": one.occupancy_limit,
            "diagnosis": diagnose(one),
            "launches": counters_document(one.launches),
            "lines": [_line_document(line) for line in one.lines if line.touches_memory],
            "exact": one.exact,
            "faults": faults(one.main_launch()),
            "origins": {name: one.origin_of(name) for name, value in vars(one).items() if type(value) in (int, float)},
        }
        for one in profiles
    ]


def _line_document(line: SourceLine) -> dict[str, object]:
    figures = {name: value for name, value in vars(line).items() if name != "launch"}
    return figures | {"bank_conflicts": line.bank_conflicts}
