"""The value that a knob has in the source today, and how its other values are spelt there."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tuner.compile.cpp.literals import evaluated, tokens_in
from tuner.compile.cpp.places import enumerator_scope
from tuner.doors.program.knob_syntax import KnobOption
from tuner.doors.program.knob_targets import Site
from tuner.errors import BadInput
from tuner.model.expr import Value
from tuner.model.program_source import ORIGINAL, KnobPlace, is_harmless
from tuner.model.space import MOST_VALUES, Knob

_TRUTH = ("false", "true")


def placed_knob(
    option: KnobOption, sites: Sequence[Sequence[Site]], texts: Mapping[str, str]
) -> tuple[Knob, list[KnobPlace]]:
    """`sites` has those of each target. `texts` are as `plain_text` gives them."""
    values = [value for value in option.values if value != ORIGINAL]
    by_target = [[_place(option.name, values, site, texts[site.file]) for site in own] for own in sites]
    default = _default(option, [{place.original for place in own} for own in by_target])
    places = [place for own in by_target for place in own]
    if any(isinstance(place.original, float) for place in places):  # 2f is no literal, and 1 / 2 is not 1.0 / 2.
        values = [float(value) if isinstance(value, int) else value for value in values]
    knob = Knob(option.name, _with_default(values, default), default)
    if len(knob.values) > MOST_VALUES:
        raise BadInput(f"With today's value, the knob {knob.name} has over {MOST_VALUES:,} values. Leave one out.")
    return knob, [replace(place, original=default) for place in places]


def _default(option: KnobOption, today: Sequence[set[Value]]) -> Value:
    """The one value with which every place stays as it is."""
    every = set[Value]().union(*today)
    if len(every) == 1:
        return every.pop()
    if ORIGINAL in every or any(len(own) > 1 for own in today):
        return ORIGINAL
    each = ", ".join(f"{target} is {own.pop()}" for target, own in zip(option.targets, today, strict=True))
    raise BadInput(f"The places of the knob {option.name} differ today: {each}. Tie only places of equal value.")


def _with_default(values: Sequence[Value], default: Value) -> tuple[Value, ...]:
    """Numbers that are in order stay so, since the search takes neighbours in the list to be alike."""
    if default in values:
        return tuple(default if value == default else value for value in values)
    if isinstance(default, str) or any(isinstance(value, str) for value in values):
        return default, *values
    is_falling = len(values) > 1 and list(values) == sorted(values, reverse=True)
    return tuple(sorted([*values, default], reverse=is_falling))


def _place(knob: str, values: Sequence[Value], site: Site, text: str) -> KnobPlace:
    tokens = tokens_in(text, site.span)
    if len(tokens) == 3 and (tokens[0].text, tokens[-1].text) == ("(", ")"):
        tokens = tokens[1:-1]
    start = tokens[0].start if tokens else site.span.start
    stop = tokens[-1].end if tokens else start
    place = KnobPlace(knob, site.file, text.count("\n", 0, start) + 1, start, stop, ORIGINAL)
    if not tokens:
        return replace(place, before=site.before)
    place = _with_todays_value(place, values, [token.text for token in tokens])
    if site.is_one_less and isinstance(place.original, int):
        return replace(place, original=place.original + 1, after=f"{place.after} - 1")
    would_decrement = text.endswith("-", 0, start) and any(str(value).startswith("-") for value in values)
    return replace(place, before=" ") if would_decrement else place


def _with_todays_value(place: KnobPlace, values: Sequence[Value], words: Sequence[str]) -> KnobPlace:
    has_words = any(isinstance(value, str) for value in values)
    today = evaluated(words)
    if today and is_harmless(today.value):
        if today.value in (0, 1) and has_words and set(values) <= set(_TRUTH):
            return replace(place, original=_TRUTH[int(today.value)])
        kinds = int if isinstance(today.value, int) else int | float
        takes_suffix = all(isinstance(value, kinds) for value in values)
        return replace(place, original=today.value, after=today.suffix if takes_suffix else "")
    spelling = "".join(words)
    if spelling in _TRUTH:
        return replace(place, original=spelling if has_words else _TRUTH.index(spelling))
    scope = enumerator_scope(spelling)
    is_one_word = len(words) == 2 * scope.count("::") + 1 and is_harmless(words[-1])
    takes_words = all(isinstance(value, str) for value in values) if scope else has_words
    return replace(place, original=words[-1], before=scope) if is_one_word and takes_words else place
