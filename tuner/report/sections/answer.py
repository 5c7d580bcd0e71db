"""The best variant, how far ahead it is, and how sure that is."""

import math

from tuner.profile.diagnosis import verdict
from tuner.report.document import Block, Cell, Figure, Row, Section, Table, Text
from tuner.report.summary import Entry, Summary
from tuner.select.objective import ENERGY, TIME, median_error
from tuner.store.records import Baseline, Stage, Trial, format_throughput

PLACE = 10


def figures(summary: Summary) -> list[Figure]:
    setup, winner = summary.results.setup, summary.winner
    presets = [entry for entry in summary.named[1:] if entry.is_preset]
    found = [Figure(f"{format_throughput(winner.throughput)} {setup.unit}", "the best variant, in a burst")]
    if not summary.has_knobs:
        found = [Figure(f"{winner.trial.time_ns / 1e3:,.2f} us", "a launch" if summary.is_capture else "a call")]
        found += [] if summary.is_capture else [Figure(setup.describe(winner.trial.time_ns), "in a burst")]
    if summary.scores:
        found.insert(0, Figure(_score(summary, winner), f"{_goal(summary)}, which it won by"))
    found += [Figure(f"{e.speed_up:.2f}x", f"the speed of {e.name}, the fastest preset") for e in presets[:1]]
    for library in summary.library_baselines[:1]:
        if library.throughput:
            found.append(Figure(f"{winner.throughput / library.throughput:.2f}x", f"the speed of {library.name}"))
    if energy := winner.energy:
        per_watt = setup.per_watt(energy)
        power = f" at {energy.watts:,.0f} W: {format_throughput(per_watt)} {setup.unit}/W" if per_watt else ""
        found.append(Figure(f"{format_throughput(setup.throughput(energy.time_ns))} {setup.unit}", f"sustained{power}"))
    return found


def build(summary: Summary) -> Section:
    winner, unit = summary.winner, summary.results.setup.unit
    blocks: list[Block] = [Text("", winner.trial.variant)] if summary.has_knobs else []
    if winner.counters:
        blocks.append(Text(verdict(winner.counters)))
    blocks.append(Text(_certainty(summary)))
    libraries = summary.library_baselines
    if not summary.has_knobs and not libraries:
        return Section("", [*blocks, *_resources(winner.trial)])
    fastest = max(*(entry.throughput for entry in summary.entries), 0, *(one.throughput or 0 for one in libraries))
    rows = [_variant_row(summary, entry, fastest) for entry in summary.entries]
    rows[1:1] = [_library_row(one, winner, fastest) for one in libraries]
    rivals = f"{'Library, preset' if libraries else 'Preset'}, or how a finalist differs from the best"
    header = [
        rivals if summary.has_knobs else "",
        unit,
        "The best is" if summary.has_knobs else "The kernel is",
        "Registers",
        "Shared bytes",
    ]
    if summary.scores:
        scores = [_score(summary, entry) for entry in summary.entries]
        scores[1:1] = [""] * len(libraries)
        rows = [[*row, score] for row, score in zip(rows, scores, strict=True)]
        header.append(summary.objective.name)
    return Section("", [*blocks, Table(header, rows, "<" + ">" * len(header[1:]))])


def _resources(trial: Trial) -> list[Text]:
    text = f"It has {trial.registers} registers a thread, and {trial.shared_bytes:,} bytes of shared memory a block."
    return [] if trial.registers is None else [Text(text)]


def _score(summary: Summary, entry: Entry) -> str:
    score = summary.scores.get(entry.trial.variant)
    return "" if score is None else f"{score:,.6g}"


def _goal(summary: Summary) -> str:
    return f"the {'highest' if summary.objective.higher_is_better else 'lowest'} {summary.objective.name}"


def _variant_row(summary: Summary, entry: Entry, fastest: float) -> Row:
    is_best = entry is summary.winner
    trial = entry.trial
    name = Cell(summary.label_of(entry), code=not entry.name, strong=is_best, note=", ".join(_marks(summary, entry)))
    speed = Cell(format_throughput(entry.throughput), strong=is_best, bar=entry.throughput / fastest)
    lead = "" if is_best else Cell(f"{entry.speed_up:.3f}x", note=_margin(entry, summary.winner))
    resources = ["", ""] if trial.registers is None else [str(trial.registers), f"{trial.shared_bytes:,}"]
    return [name, speed, lead, *resources]


def _library_row(baseline: Baseline, winner: Entry, fastest: float) -> Row:
    if (speed := baseline.throughput) is None:
        return [Cell(baseline.name, note=baseline.reason), "not run", "", "", ""]
    figure = Cell(format_throughput(speed), bar=speed / fastest)
    return [Cell(baseline.name, note=baseline.library), figure, f"{winner.throughput / speed:.3f}x", "", ""]


def _marks(summary: Summary, entry: Entry) -> list[str]:
    kernel = summary.results.kernel
    variant = kernel.space.adopt(entry.trial.variant)
    tags = [tag for tag in (kernel.tags_of(variant) if variant else ()) if tag not in entry.label]
    return ["tied", *tags] if summary.is_tied(entry) else tags


def _error(trial: Trial) -> float:
    """Two standard errors of its median, relative."""
    return 2 * median_error(trial.samples_ns) / trial.time_ns


def _margin(entry: Entry, winner: Entry) -> str:
    if min(len(entry.trial.samples_ns), len(winner.trial.samples_ns)) < 3:
        return ""
    return f"±{max(entry.speed_up * math.hypot(_error(entry.trial), _error(winner.trial)), 0.001):.3f}"


def _certainty(summary: Summary) -> str:
    trial, count = summary.winner.trial, len(summary.trials)
    chosen_by = f" It was chosen for {_goal(summary)}." if summary.objective is not TIME else ""
    if summary.results.setup.imported:
        return f"The file gives it {trial.time_ns / 1e6:.4f} ms, and has {count:,} variants.{chosen_by}"
    output = "was compared with no reference" if summary.results.setup.unchecked else "equals the reference"
    output = "equals what it gave in the program" if summary.is_capture else output
    text = f"Its output {output}, and its speed is the median of {len(trial.samples_ns)} launches"
    text += f", good to {max(_error(trial), 0.0001):.2%} (two standard errors)." if len(trial.samples_ns) > 2 else "."
    if not summary.has_knobs:
        return text
    if summary.objective is ENERGY:
        return f"{text} It won by energy: of the variants measured, it needs the fewest joules for the job."
    if chosen_by:
        return text + chosen_by
    if trial.stage is Stage.SWEEP:
        return f"{text} It has not been through the finals, so its time is that of the sweep."
    if trial.stage is Stage.BENCH:
        return f"{text} It is the fastest of {count:,} chosen by hand; no search has finished."
    ties = f", and is tied with {summary.ties} of them" if summary.ties else ""
    return f"{text} It was timed in turns with the other leaders of {count:,} variants{ties}."
