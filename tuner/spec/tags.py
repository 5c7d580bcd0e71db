"""Promises that a template makes of some variants, and that a user can require."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from tuner.errors import BadInput, shorten, unknown
from tuner.spec.expr import Expr
from tuner.spec.space import Rule, Space, Variant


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
