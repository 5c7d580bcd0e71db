"""Which configurations are wrong where there is no answer, going by how their outputs compare. All of it is pure."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

from tuner.device.sketch import Sketch
from tuner.model.space import Variant

GRID = "the grid"  # Outputs may depend on it as on a knob.
_CLEAR_MAJORITY = 2 / 3  # The least that two against one have.
_NEARLY_ALL = 0.9  # A few faulty configurations may give the same nonsense for several values of a knob.
_OTHER_EXTENT = 1.25  # Counts of written numbers that are nearer may differ by a missed edge, or by chance.
_MOST_PAIRED = 32  # Outputs that are compared in all pairs. Partial sums show among the first few.

Output = Sketch | None  # None for an array that was left as it was.


@dataclass(frozen=True)
class Ballot:
    """One configuration's word on one array."""

    variant: Variant
    settings: Mapping[str, Hashable]  # Its knobs, and its GRID.
    blocks: int
    output: Output  # The same object for all that agree number by number.


Group = list[Ballot]  # Those that agree.


@dataclass
class Verdict:
    """What the comparison of one array shows."""

    losers: dict[Variant, str] = field(default_factory=dict)  # Each with what is wrong with the array.
    depends_on: set[str] = field(default_factory=set)  # Settings of which no two values give the same output.
    tied: bool = False  # Some disagree, and nothing tells which are right.

    def outvote(self, losing: Iterable[Group], winning: Group) -> None:
        others = f"the {len(winning)} configurations that agree with {winning[0].variant}"
        self.losers |= {one.variant: f"differs from that of {others}" for group in losing for one in group}


def first_like(output: Sketch, earlier: Iterable[Sketch], atol: float) -> Sketch:
    """The earlier output that it agrees with, or else itself."""
    return next((one for one in earlier if one.is_like(output, atol)), output)


def count_votes(ballots: Sequence[Ballot], atol: float) -> Verdict:
    groups = _grouped(ballots, lambda one: one.output)
    if _are_partial_sums(groups, atol):
        groups = _joined_by_total(groups, atol)
    verdict = Verdict()
    _decide(groups, verdict)
    return verdict


def _decide(groups: list[Group], verdict: Verdict) -> None:
    """Mistakes seldom coincide, so agreement is evidence. A knob that changes every output may be meant to."""
    if len(groups) < 2:
        return
    groups = sorted(groups, key=len, reverse=True)
    largest = groups[0]
    voters = sum(map(len, groups))
    if len(largest) < _CLEAR_MAJORITY * voters and (rest := _without_the_incomplete(groups, verdict)) != groups:
        _decide(rest, verdict)
        return
    leads = 2 * len(largest) >= voters and len(largest) >= 2 * len(groups[1])
    if not leads and (deciding := _deciding_settings(groups)):
        _decide_for_each_value(groups, deciding, verdict)
        return
    verdict.outvote((group for group in groups if len(group) < len(largest)), largest)
    verdict.tied |= len(groups[1]) == len(largest)


def _decide_for_each_value(groups: list[Group], deciding: list[str], verdict: Verdict) -> None:
    """Values whose configurations all disagree even with each other lose to one whose configurations agree."""
    group_of = {one.variant: index for index, group in enumerate(groups) for one in group}
    everyone = [one for group in groups for one in group]
    alike = _grouped(everyone, lambda one: tuple(one.settings[name] for name in deciding))
    parts = [_grouped(ballots, lambda one: group_of[one.variant]) for ballots in alike]
    steady = next((group for part in parts for group in part if len(group) > 1), None)
    left = 0
    for part in parts:
        if steady and len(part) > 1 and all(len(group) == 1 for group in part):
            verdict.outvote(part, steady)
        else:
            _decide(part, verdict)
            left += 1
    if left > 1:
        verdict.depends_on.update(deciding)


def _deciding_settings(groups: list[Group]) -> list[str]:
    """Those that have several values, and across whose values next to nothing agrees."""
    voters = sum(map(len, groups))
    deciding = []
    for name in groups[0][0].settings:
        values = [{one.settings[name] for one in group} for group in groups]
        with_one_value = sum(len(group) for group, own in zip(groups, values, strict=True) if len(own) == 1)
        if len(set().union(*values)) > 1 and with_one_value >= _NEARLY_ALL * voters:
            deciding.append(name)
    return deciding


def _without_the_incomplete(groups: list[Group], verdict: Verdict) -> list[Group]:
    """Those lose that write only a part of what another writes, as when a tile is in the grid but not in the code."""
    fullest = max((one for group in groups for one in group), key=lambda one: _written(one.output))
    rest = []
    for group in groups:
        if fullest not in group and any(_is_part_of(output, fullest.output) for output in {o.output for o in group}):
            reason = f"lacks numbers that {fullest.variant} writes"
            verdict.losers |= {one.variant: reason for one in group}
        else:
            rest.append(group)
    return rest


def _is_part_of(part: Output, whole: Output) -> bool:
    if part is None or whole is None:
        return whole is not None
    return part.written < whole.written and part.share_unlike(whole) == 0


def _are_partial_sums(groups: list[Group], atol: float) -> bool:
    """Whether two outputs have other numbers but the same total, and look like a result for each block."""
    sizes = Counter({group[0].output: len(group) for group in groups})
    is_contested = max(sizes.values(), default=0) < _CLEAR_MAJORITY * sizes.total()
    firsts = [(group[0].output, group[0].blocks) for group in groups[:_MOST_PAIRED] if group[0].output]
    for (one, its_blocks), (other, other_blocks) in combinations(firsts, 2):
        other_extent = max(one.written, other.written) >= _OTHER_EXTENT * min(one.written, other.written)
        one_a_block = is_contested and one.written <= its_blocks and other.written <= other_blocks
        same_total = (other_extent or one_a_block) and one.has_the_total_of(other, atol, closely=True)
        if same_total and one.share_unlike(other) > 0.5:
            return True
    return False


def _joined_by_total(groups: list[Group], atol: float) -> list[Group]:
    def is_alike(one: Output, other: Output) -> bool:
        return one is not None and other is not None and one.has_the_total_of(other, atol)

    joined = list[Group]()
    for group in groups:
        alike = next((one for one in joined if is_alike(one[0].output, group[0].output)), None)
        if alike is None:
            joined.append(list(group))
        else:
            alike += group
    return joined


def _written(output: Output) -> int:
    return output.written if output else 0


def _grouped(ballots: Iterable[Ballot], key: Callable[[Ballot], Hashable]) -> list[Group]:
    groups = defaultdict[Hashable, Group](list)
    for ballot in ballots:
        groups[key(ballot)].append(ballot)
    return list(groups.values())
