"""Profiles as their source, with heat in the margin."""

from collections.abc import Iterator, Sequence

from tuner.profile.diagnosis import describe_line
from tuner.profile.faults import worst_lines
from tuner.profile.metrics import Counters
from tuner.report.document import Block, ListedLine, Listing, Listings, Text
from tuner.store.lines import CONTEXT_LINES, Origin, SourceLine

MOST_LISTED = 8  # Profiles. `tuner profile` names the worst lines of any other.
_MOST_HOT_LINES = 8  # With the lines round them, a screenful.
_WASTEFUL = 0.1  # The share of a line's wavefronts and sectors that marks it.
_ORIGINS = {Origin.COUNTERS: "from the hardware's counters", Origin.COUNTING: "counted in an instrumented copy"}
_HOW = (
    "The margin has each line's wavefronts and sectors together, and its share of the stalls. Red marks bank conflicts "
    "or uncoalesced accesses. Inlined library code counts for the line that calls it."
)


def source_blocks(profiles: Sequence[Counters]) -> list[Block]:
    """Two at a time, and all but the first two folded."""
    shown = [counters for counters in profiles if worst_lines(counters)][:MOST_LISTED]
    blocks: list[Block] = [Text(_HOW, soft=True)] if shown else []
    for start in range(0, len(shown), 2):
        pair = shown[start : start + 2]
        most_work = max(line.memory_work for counters in pair for line in counters.lines)
        listings = [_listing(counters, max(most_work, 1)) for counters in pair]
        blocks.append(Listings(" and ".join(counters.name for counters in pair), listings, folded=start > 0))
    return blocks


def _listing(counters: Counters, most_work: int) -> Listing:
    worst = worst_lines(counters)
    hot = worst[:_MOST_HOT_LINES] + [line for line in worst[_MOST_HOT_LINES:] if line.unseen]
    near = [line for line in counters.lines if any(_is_near(line, one) for one in hot)]
    by_file = {one.file: [line for line in near if line.file == one.file] for one in hot}  # The worst is first.
    files = {file: list(_listed(own, counters, most_work)) for file, own in by_file.items()}
    return Listing(counters.name, _ORIGINS[counters.origin], files)


def _is_near(line: SourceLine, hot: SourceLine) -> bool:
    return line.file == hot.file and abs(line.line - hot.line) <= CONTEXT_LINES


def _listed(lines: Sequence[SourceLine], counters: Counters, most_work: int) -> Iterator[ListedLine]:
    samples = sum(line.stall_samples for line in counters.lines)
    indent = min((len(line.text) - len(line.text.lstrip()) for line in lines if line.text), default=0)
    for line in lines:
        yield ListedLine(
            line.line,
            line.text[indent:],
            work=_work(line),
            heat=line.memory_work / most_work,
            stalls=line.stall_samples / samples if samples else 0,
            wasteful=line.waste > _WASTEFUL * line.memory_work,
            note=describe_line(line, counters),
        )


def _work(line: SourceLine) -> str:
    if line.unseen:
        return f"{_short(line.memory_work)} + ?" if line.memory_work else "?"
    return f"{'' if line.exact else '~'}{_short(line.memory_work)}" if line.memory_work else ""


def _short(count: int) -> str:
    scale, suffix = next(step for step in ((1e9, " G"), (1e6, " M"), (1e3, " k"), (1, "")) if count >= 0.9995 * step[0])
    return f"{count / scale:.3g}{suffix}" if count < 9.995e11 else f"{count / scale:,.0f}{suffix}"
