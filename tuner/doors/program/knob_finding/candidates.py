"""Which of the numbers that a kernel uses are knobs, and which of them must move together."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tuner.doors.program.constants.syntax import Spot
from tuner.doors.program.knob_finding.leaves import Leaf
from tuner.doors.program.knob_finding.uses import Role, Use

_LARGEST = 65534  # From the limit of a grid upward, a number is a limit or a size.
_WARP = 32
_OF_THE_PROBLEM = re.compile(r"radius|head_?(dim|size)", re.IGNORECASE)
_OF_THREADS = re.compile(r"thread|block_?(size|dim)|^block$|^nt$", re.IGNORECASE)
_FIRST_OF_SEVERAL = re.compile(r"[({]\w+\s*,\s*(?!1\b)\w")
_BY_WARPS = re.compile(r"warp|shfl", re.IGNORECASE)
_LABELS = {Role.BLOCK: "BLOCK", Role.BOUNDS: "MAX_THREADS", Role.MIN_BLOCKS: "MIN_BLOCKS", Role.GRID: "GRID"}


@dataclass
class Candidate:
    """Leaves of one value that move together. The first gives the name."""

    name: str
    leaves: list[Leaf]
    role: Role  # The likeliest of its uses.

    @property
    def value(self) -> int:
        return self.leaves[0].value


def candidates(uses: Sequence[Use]) -> list[Candidate]:
    """The likeliest first."""
    barred = _sizes(uses) | _dispatched(uses) | {use.leaf for use in uses if _is_a_warp(use)}
    usable = sorted((use for use in uses if use.leaf not in barred), key=lambda use: use.role)
    choices = list(filter(_is_a_choice, usable))
    followers = list(filter(_follows, usable))
    found = dict[Leaf, Candidate]()
    for use in choices:
        if use.leaf not in found:
            partners = (found[one.leaf] for one in choices if one.leaf in found and _ties(use, one, followers))
            partner = next(partners, None)
            found[use.leaf] = partner or Candidate(_name(use), [], use.role)
            found[use.leaf].leaves.append(use.leaf)
            if partner and use.role is Role.TEMPLATE and partner.name == _LABELS[Role.BLOCK]:
                partner.name = _name(use)
    for use in followers:
        leader = next((one for one in choices if _leads(one, use)), None)
        if leader and use.leaf not in found:
            found[use.leaf] = found[leader.leaf]
            found[use.leaf].leaves.append(use.leaf)
    return list({id(one): one for one in found.values()}.values())


def _name(use: Use) -> str:
    if use.role is Role.UNROLL and not use.leaf.constant:
        return f"UNROLL_{use.leaf.file.line(use.leaf.start)}"
    return use.leaf.constant or use.route.variable or _LABELS.get(use.role) or use.where.text


def _is_a_choice(use: Use) -> bool:
    """Whether it makes a knob by itself. A literal in arithmetic can only follow one."""
    if use.role >= Role.ARRAY or _OF_THE_PROBLEM.search(_name(use)) or not 0 < use.leaf.value <= _LARGEST:
        return False
    if use.role is Role.TEMPLATE and _OF_THE_PROBLEM.search(use.where.text):
        return False
    if use.leaf.constant:
        return use.role is not Role.GRID or use.route.is_divisor or not use.route.is_dividend
    may_be_one = use.role in (Role.UNROLL, Role.MIN_BLOCKS)
    return use.route.is_whole and use.role is not Role.SHARED and (use.leaf.value > 1 or may_be_one)


def _follows(use: Use) -> bool:
    is_derived = use.role in (Role.GRID, Role.SHARED) and not use.route.is_whole and not use.route.calls_up
    return not use.leaf.constant and use.leaf.value > 1 and (is_derived or use.role is Role.ARRAY)


def _leads(leader: Use, follower: Use) -> bool:
    """A number in the grid's arithmetic, or an array's length, goes with an equal one that shapes the kernel."""
    is_near = leader.role is Role.BLOCK or (leader.role is Role.TEMPLATE and follower.role is not Role.ARRAY)
    return is_near and leader.leaf.value == follower.leaf.value and _are_together(leader, follower)


def _are_together(a: Use, b: Use) -> bool:
    return a.launch == b.launch if a.launch and b.launch else a.kernel == b.kernel


def _ties(new: Use, known: Use, followers: Sequence[Use]) -> bool:
    """Whether a literal must move with a knob that has been found."""
    if new.leaf.constant or new.leaf.value != known.leaf.value:
        return False
    if new.role is known.role is Role.TEMPLATE and new.where == known.where:
        return True  # The same argument, in another launch.
    if not _are_together(new, known):
        return False
    if new.role is Role.BOUNDS:
        return known.role is Role.BLOCK
    if (new.role, known.role) == (Role.TEMPLATE, Role.BLOCK):
        return not known.leaf.constant or bool(_OF_THREADS.search(new.where.text))
    if new.role in (Role.BLOCK, Role.TEMPLATE) and new.role is known.role and not known.leaf.constant:
        return any(_leads(new, one) for one in followers)  # It could follow either of the two.
    return False


def _sizes(uses: Iterable[Use]) -> set[Leaf]:
    """The problem's: they grow an allocation, or they grow an argument and shape nothing but the grid."""
    by_expression = defaultdict[tuple[Role, Spot], list[Use]](list)
    for use in uses:
        by_expression[use.role, use.where].append(use)
    shaping = {use.leaf for own in by_expression.values() for use in own if use.role < Role.GRID}
    sizes = set[Leaf]()
    for (role, _), own in by_expression.items():
        growing = {use.leaf for use in own} - {use.leaf for use in own if use.route.is_divisor}
        if role is Role.ALLOCATION:
            sizes |= growing
        elif role is Role.ARGUMENT:
            sizes |= growing - shaping
    return sizes


def _dispatched(uses: Sequence[Use]) -> set[Leaf]:
    """Where launches give a template's parameter different literals, the host picks the one that fits."""
    literals = defaultdict[Spot, set[Leaf]](set)
    for use in uses:
        if use.role is Role.TEMPLATE and not use.leaf.constant and use.route.is_whole:
            literals[use.where].add(use.leaf)
    picked = {leaf for own in literals.values() if len({one.value for one in own}) > 1 for leaf in own}
    return picked | set(_equal_literals(uses, picked))


def _equal_literals(uses: Sequence[Use], leaves: set[Leaf]) -> Iterator[Leaf]:
    values = {(use.launch, use.leaf.value) for use in uses if use.leaf in leaves}
    for use in uses:
        if use.launch and use.leaf.start in use.launch.span and (use.launch, use.leaf.value) in values:
            yield use.leaf


def _is_a_warp(use: Use) -> bool:
    """The 32 of `dim3(32, rows)`, in a kernel that works by warps."""
    leaf = use.leaf
    if use.role is not Role.BLOCK or use.kernel is None or leaf.constant or leaf.value != _WARP:
        return False
    return bool(_FIRST_OF_SEVERAL.match(leaf.file.text, leaf.start - 1) and _BY_WARPS.search(use.kernel.statement.text))
