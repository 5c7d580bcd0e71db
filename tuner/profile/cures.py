"""Looking among stored profiles for the knob that ends a variant's fault. Variants are in their written form."""

from collections.abc import Iterator, Mapping

from tuner.profile.faults import LEAST_GAIN, Neighbour, kinds_of_fault, with_cures
from tuner.profile.metrics import Counters
from tuner.store.records import Profile, Trial

_TRIED_EACH = 3  # A cure that gains much is among a variant's fastest neighbours.
_MOST_TRIED = 6  # In all. Each costs a compile and a slow call.


def diagnosed(name: str, variant: str, profiles: Mapping[str, Profile], trials: Mapping[str, Trial]) -> Counters:
    """Its counters, with the cures that the other profiles show."""
    neighbours = [
        Neighbour(setting, speed_up, Counters.of_profile("", profiles[other]))
        for other, setting, speed_up in _faster_neighbours(variant, {v: trials[v] for v in profiles if v in trials})
    ]
    return with_cures(Counters.of_profile(name, profiles[variant]), neighbours)


def possible_cures(variants: list[str], profiles: Mapping[str, Profile], trials: Mapping[str, Trial]) -> list[str]:
    """Neighbours that have no profile yet, of those with a fault and no known cure. Those that gain most are first."""
    gains = dict[str, float]()
    for variant in (variant for variant in variants if variant in profiles):
        counters = diagnosed("", variant, profiles, trials)
        if len(counters.cures) < len(kinds_of_fault(counters)):
            fastest = sorted(_faster_neighbours(variant, trials), key=lambda found: -found[2])[:_TRIED_EACH]
            gains |= {other: max(gain, gains.get(other, 0)) for other, _, gain in fastest if other not in profiles}
    return sorted(gains, key=lambda other: -gains[other])[:_MOST_TRIED]


def _faster_neighbours(variant: str, trials: Mapping[str, Trial]) -> Iterator[tuple[str, str, float]]:
    """Each with its one other setting, and its speed-up."""
    if variant not in trials or not trials[variant].ok:
        return
    own, time_ns = set(variant.split(",")), trials[variant].time_ns
    for other, trial in trials.items():
        theirs = set(other.split(","))
        if len(theirs - own) == len(own - theirs) == 1 and trial.ok and time_ns >= LEAST_GAIN * trial.time_ns:
            yield other, (theirs - own).pop(), time_ns / trial.time_ns
