"""Every variant that was tried, failures included."""

from tuner.errors import shorten
from tuner.report.document import Block, Cell, Section, Table, Text
from tuner.report.summary import Summary
from tuner.store.records import Trial, format_throughput

PLACE = 120
MOST_LISTED = 300  # Of working variants, and of failed ones.
_LONGEST_REASON = 300  # A compiler's errors would swell a page of many trials.


def build(summary: Summary) -> Section | None:
    if not summary.has_knobs:
        return None
    setup, trials = summary.results.setup, sorted(summary.trials.values(), key=lambda trial: trial.time_ns)

    def row(trial: Trial) -> list[str]:
        speed = format_throughput(setup.throughput(trial.time_ns)) if trial.ok else ""
        note = shorten(trial.reason, _LONGEST_REASON) or ("disturbed" if trial.disturbed else trial.throttle)
        note = _passed_over(summary, trial) or note
        registers = "" if trial.registers is None else str(trial.registers)
        shared = "" if setup.imported else f"{trial.shared_bytes:,}"
        return [trial.variant, speed, trial.status.replace("_", " "), registers, shared, note]

    listed = [t for t in trials if t.ok][:MOST_LISTED] + [t for t in trials if not t.ok][:MOST_LISTED]
    rows: list[list[str | Cell]] = [[Cell(variant, code=True), *rest] for variant, *rest in map(row, listed)]
    counts = ", ".join(f"{count:,} {status.replace('_', ' ')}" for status, count in summary.outcomes.items())
    blocks: list[Block] = [Text(f"{len(trials):,} variants: {counts}.")]
    everything = list(map(row, trials)) if len(listed) < len(trials) else []
    if everything:
        command = f"tuner report {summary.results.kernel.reference} --format csv"
        blocks.append(Text(f"At most {MOST_LISTED} of each kind are listed at once. For all:", command, soft=True))
    header = ["Variant", setup.unit, "Status", "Registers", "Shared bytes", "Note"]
    return Section("Trials", [*blocks, Table(header, rows, "<><>><", all_rows=everything)])


def _passed_over(summary: Summary, trial: Trial) -> str:
    """Why a variant that worked here may still not be the best."""
    results = summary.results
    if not (trial.ok and results.findings and (variant := results.kernel.space.adopt(trial.variant))):
        return ""
    if faults := results.findings.faults(variant, results.setup.fingerprint):
        return shorten(f"barred: {results.findings.describe(variant, faults[0])}", _LONGEST_REASON)
    return ", ".join(f"needs {name} aligned to {size} bytes" for name, size in results.alignment(variant).items())
