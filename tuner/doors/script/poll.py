"""Gathering the outputs of a call that has no answer, and failing the configurations that lose the vote on them."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace

from tuner.device.replies import Failure
from tuner.device.sketch import Sketch
from tuner.doors.script.vote import GRID, Ballot, count_votes, first_like
from tuner.measure.scheduler import TrialScheduler
from tuner.model.space import Variant
from tuner.model.status import Status
from tuner.store.records import Stage


@dataclass
class Outcome:
    """Of the votes on all arrays."""

    losers: dict[Variant, str] = field(default_factory=dict)  # Each with the reason.
    doubts: list[str] = field(default_factory=list)  # For the user, on the disagreements that nothing settles.


class Poll:
    """The outputs so far. Of those that agree it keeps one sketch, and for a kernel that has an answer none."""

    def __init__(self, scheduler: TrialScheduler, atol: float) -> None:
        self._scheduler = scheduler
        self._atol = atol
        self._distinct = defaultdict[str, list[Sketch]](list)  # By array.
        self._by_bits = dict[tuple[str, int], Sketch]()  # By array and digest, the one among those that it is like.
        self._outputs = dict[str, dict[str, Sketch]]()  # By the digest of a trial, which equal variants share.
        self.outvoted = dict[Variant, str]()  # Each with the reason.
        self.doubts = list[str]()

    def enter(self, variant: Variant) -> None:
        """Takes the sketches out of its timing, which is kept to the end of the run."""
        log = self._scheduler.log
        timing = log.timings.get(variant)
        trial = log.known[variant]
        if timing is not None and trial.ok and trial.digest not in self._outputs:
            self._outputs[trial.digest] = {name: self._kept(name, one) for name, one in timing.sketches.items()}
            log.timings[variant] = replace(timing, sketches={})

    def _kept(self, array: str, sketch: Sketch) -> Sketch:
        key = array, sketch.digest
        if key not in self._by_bits:
            self._by_bits[key] = first_like(sketch, self._distinct[array], self._atol)
            if self._by_bits[key] is sketch:
                self._distinct[array].append(sketch)
        return self._by_bits[key]

    def count(self) -> Outcome:
        """One array after another, each among the configurations that are left."""
        for variant in list(self._scheduler.log.timings):
            self.enter(variant)
        known = self._scheduler.known
        voters = [variant for variant, trial in known.items() if trial.ok and trial.digest in self._outputs]
        outcome = Outcome()
        for array in self._distinct:
            ballots = [self._ballot(variant, array) for variant in voters if variant not in outcome.losers]
            verdict = count_votes(ballots, self._atol)
            outcome.losers |= {variant: f"{array!r} {reason}" for variant, reason in verdict.losers.items()}
            if verdict.depends_on:
                settings = " and ".join(sorted(verdict.depends_on - {GRID}) or [GRID])
                outcome.doubts.append(f"{array!r} changes with every value of {settings}")
            if verdict.tied:
                outcome.doubts.append(f"no majority agrees on {array!r}")
        return outcome

    def _ballot(self, variant: Variant, array: str) -> Ballot:
        listing = self._scheduler.kernel.listing
        assert listing is not None
        grid = listing.variants[str(variant)].grid
        output = self._outputs[self._scheduler.known[variant].digest].get(array)
        return Ballot(variant, {**variant.values, GRID: grid}, math.prod(grid), output)

    def settle(self) -> bool:
        """Fails the losers, and says whether there were any. The others may then have to be compared again."""
        outcome = self.count()
        self.doubts = outcome.doubts
        self.outvoted |= outcome.losers
        for variant, reason in outcome.losers.items():
            if self._scheduler.known[variant].ok:  # It may have failed with its twin.
                self._scheduler.fail(variant, Failure(Status.WRONG, reason), Stage.SWEEP)
        return bool(outcome.losers)
