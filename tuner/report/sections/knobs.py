"""What each knob is worth."""

from collections.abc import Sequence

from tuner.model.space import Variant, knob_values
from tuner.profile.diagnosis import PIPES
from tuner.profile.metrics import Counters
from tuner.profile.side_by_side import difference
from tuner.report.document import Block, Cell, Row, Section, Table, Text, Tiles
from tuner.report.summary import Entry, Summary, changes
from tuner.select.objective import TIME
from tuner.store.records import format_throughput

PLACE = 40
_MOST_VALUES = 16  # The fastest are shown. A knob may have thousands.
_EFFECTS = {
    "shared loads": "shared_loads",
    "wavefronts a load": "wavefronts_per_load",
    "instructions": "instructions",
    "registers": "registers",
}


def build(summary: Summary) -> Section | None:
    blocks: list[Block] = []
    if rows := _one_knob_away(summary):
        header = ["The best has", "Next best value", "Speed", "Worst value", "Speed", "What the next best does"]
        blocks += [
            Text("The best variant with one knob changed, as far as the search tried that.", soft=True),
            Table(header, rows, "<<><><"),
        ]
    if tables := _best_with_each_value(summary):
        unit = summary.results.setup.unit
        caveat = (
            f"The best seen with each value, in {unit}. The search stays near the leaders, so most are lower bounds."
        )
        blocks += [Text(caveat, soft=True), Tiles(tables)]
    return Section("What each knob is worth", blocks) if blocks else None


def _one_knob_away(summary: Summary) -> list[list[str | Cell]]:
    space, winner = summary.results.kernel.space, summary.winner
    variant, found = space.adopt(winner.trial.variant), []
    for knob, neighbours in space.neighbours_by_knob(variant).items() if variant else ():
        if entries := summary.entries_of(_other_values(summary, knob, neighbours)):
            pairs = [[_value(entry, knob, winner), f"{1 / entry.speed_up - 1:+z.1%}"] for entry in entries]
            row: list[str | Cell] = [Cell(f"{knob}={knob_values(winner.trial.variant).get(knob)}", code=True)]
            row += [*pairs[0], *(pairs[-1] if pairs[1:] else ["", ""]), _effects(entries[0].counters, winner.counters)]
            found.append((entries[0].throughput, row))
    return [row for _, row in sorted(found, key=lambda item: item[0])]


def _other_values(summary: Summary, knob: str, neighbours: Sequence[Variant]) -> list[str]:
    """A variant for each. A value that brings other knobs is judged by its best, since their defaults may be poor."""
    kernel, own = summary.results.kernel, knob_values(summary.winner.trial.variant)
    if kernel.space.knob(knob).family:
        others = [f"{name}={value}" for name, value in kernel.families if name == knob and str(value) != own[knob]]
        return [variant for setting in others for variant in _best_with(summary, {setting})]
    family, found = {f"{name}={own[name]}" for name, _ in kernel.families if name in own}, []
    for neighbour in neighbours:
        if neighbour.values.keys() <= own.keys():
            found.append(str(neighbour))
        else:
            found += _best_with(summary, {*family, f"{knob}={neighbour.values[knob]}"})
    return found


def _best_with(summary: Summary, settings: set[str]) -> list[str]:
    """None, or one."""
    leader = TIME.leader(summary.working_with(settings), any_finalist=True)
    return [leader.variant] if leader else []


def _value(entry: Entry, knob: str, winner: Entry) -> str | Cell:
    value, changed = knob_values(entry.trial.variant)[knob], changes(entry.trial.variant, winner.trial.variant)
    return Cell(value, note="its best variant") if "," in changed else value


def _effects(changed: Counters | None, best: Counters | None) -> str:
    """The counters that moved by 2% or 2 points at least."""
    if changed is None or best is None:
        return ""
    effects = [
        f"{name} {difference(value, base, False)}"
        for name, attribute in _EFFECTS.items()
        if (value := getattr(changed, attribute))
        and (base := getattr(best, attribute))
        and abs(value / base - 1) >= 0.02
    ]
    shares = {"occupancy": (changed.achieved_occupancy, best.achieved_occupancy)}
    shares |= {f"{PIPES.get(p, p)} pipe": (changed.pipes[p], best.pipes.get(p)) for p in list(changed.pipes)[:1]}
    effects += [
        f"{name} {difference(value, base, True)}"
        for name, (value, base) in shares.items()
        if value is not None and base is not None and abs(value - base) >= 2
    ]
    return ", ".join(effects) or "no counter moves much"


def _best_with_each_value(summary: Summary) -> list[Table]:
    setup, fastest = summary.results.setup, dict[str, float]()
    for trial in sorted((trial for trial in summary.trials.values() if trial.ok), key=lambda trial: -trial.time_ns):
        fastest |= dict.fromkeys(trial.variant.split(","), trial.time_ns)
    tables, winning, shortest = [], summary.winner.trial.variant.split(","), min(fastest.values())
    for knob in summary.results.kernel.space.knobs:
        times = {str(value): fastest[part] for value in knob.values if (part := f"{knob.name}={value}") in fastest}
        shown = sorted(times, key=times.__getitem__)[:_MOST_VALUES]
        rows = list[Row]()
        for value, time in times.items():
            if value in shown:
                speed = format_throughput(setup.throughput(time))
                rows.append([value, Cell(speed, strong=f"{knob.name}={value}" in winning, bar=shortest / time)])
        if len(rows) > 1:
            tables.append(Table([knob.name, ""], rows, "<>"))
    return tables
