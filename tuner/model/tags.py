"""Promises that a template makes of some variants, and that a user can require."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from tuner.errors import BadInput, shorten, unknown
from tuner.model.expr import Expr
from tuner.model.space import Rule, Space, Variant

CONSTANT_TIME = "constant-time"
TIMING_SAFE = "timing-safe"
_IMPLIED_HELP = "Its time does not depend on the secrets, since it is constant-time."


@dataclass(frozen=True)
class Tag:
    """A promise that some variants keep, such as constant time."""

    name: str
    when: Expr  # Over knobs and constants.
    help: str
    secrets: tuple[str, ...] = ()  # The arguments that the promise is about.

    @property
    def rule(self) -> Rule:
        return Rule(self.when, f"the tag {self.name} is required")

    def holds(self, space: Space, variant: Variant) -> bool:
        return bool(self.when(space.scope(variant)))


def with_timing_safe(tags: Mapping[str, Tag]) -> dict[str, Tag]:
    """Every constant-time variant is timing-safe too, whether or not its template says so."""
    strict = tags.get(CONSTANT_TIME)
    if strict is None:
        return dict(tags)
    own = tags.get(TIMING_SAFE)
    if own is None:
        return {**tags, TIMING_SAFE: replace(strict, name=TIMING_SAFE, help=_IMPLIED_HELP)}
    return {**tags, TIMING_SAFE: replace(own, when=Expr(f"({own.when.text}) or ({strict.when.text})"))}


def required_tags(kernel: str, space: Space, tags: Mapping[str, Tag], names: Iterable[str]) -> tuple[Tag, ...]:
    """The named tags, which some variant must have all at once."""
    wanted = list(dict.fromkeys(name.strip().lower() for text in names for name in text.split(",")))
    for name in wanted:
        if not tags:
            raise BadInput(f"{kernel} has no tags, so no variant of it is known to be {shorten(name)!r}.")
        if name not in tags:
            raise unknown("tag", name, tags)
    if wanted and not space.narrow({}, [tags[name].rule for name in wanted]).count:
        raise BadInput(f"No variant of {kernel} is {' and '.join(wanted)}.")
    return tuple(tags[name] for name in wanted)
