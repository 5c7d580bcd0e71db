"""Which variants are right at the least alignment that their template accepts, and what the others need.

A misaligned access crashes its worker, and a new one takes about a second. So few are tried that are likely to fail.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from tuner.device.device_case import footprint
from tuner.device.replies import Failure
from tuner.measure.scheduler import TrialScheduler
from tuner.model.expr import Value
from tuner.model.kernel import Code
from tuner.model.space import Variant
from tuner.model.workload import smallest_taken
from tuner.store.records import Alignment, Stage

ALLOCATED = 256  # The alignment of what CUDA allocates, and so of the timed case.
_SAMPLE_BYTES = 2**22  # Many whole tiles of any kernel, yet quick to make again after each crash.
_MOST_TRIED_FOR_ONE = 16  # Failures after which no variant is taken to pass. They differ in as many knobs as they can.
_MOST_FAILURES = 48  # After so many, only variants that have passed already are left in the running.

Needs = Mapping[str, int]  # Bytes, by argument.
Shortlist = Callable[[Sequence[Variant]], list[Variant]]


class AlignmentSurvey:
    """Checks variants with their arrays off their usual alignment, and stores what it finds."""

    def __init__(self, scheduler: TrialScheduler) -> None:
        self._scheduler, self._kernel = scheduler, scheduler.kernel
        self._least = {buffer.name: buffer.least_alignment for buffer in self._kernel.buffers}
        self._passed = set[Variant]()
        self._failed = dict[Code, tuple[Variant, Needs]]()
        self._to_blame = dict[tuple[str, Value], bool]()  # Whether this knob value alone spoils a variant that passes.

    def needs(self, variant: Variant) -> Needs:
        """Empty if it passes. Raises Failure if it is wrong whatever the alignment."""
        code = self._kernel.code_of(variant)
        if not self._scheduler.workload.resizes and min(self._least.values(), default=ALLOCATED) >= ALLOCATED:
            self._passed.add(variant)  # Its one case is the timed one.
        if variant not in self._passed and code not in self._failed:
            if (failure := self._failure(variant, self._least)) is None:
                self._passed.add(variant)
            else:
                self._failed[code] = variant, self._measure(variant, failure)
        return {} if variant in self._passed else self._failed[code][1]

    def choose(self, ranked: Sequence[Variant], shortlist: Shortlist, stage: Stage) -> list[Variant]:
        """What `shortlist` takes of those that pass, or of all if none does."""
        while True:
            ranked = [variant for variant in ranked if self._scheduler.known[variant].ok]
            witness = next((variant for variant in ranked if variant in self._passed), None)
            if witness is None:
                if (untried := self._least_like_the_failures(ranked)) is None:
                    return shortlist(ranked)
                self._passes(untried, stage)
                continue
            chosen = shortlist([variant for variant in ranked if self._may_pass(variant)])
            if (failing := next((variant for variant in chosen if not self._passes(variant, stage)), None)) is None:
                return chosen
            if self._scheduler.known[failing].ok:
                self._blame_knobs(failing, witness)

    def note(self, winner: Variant) -> str:
        """For the user, if the winner needs more, or a faster variant does."""
        known = self._scheduler.known
        if needs := self.needs(winner):
            return (
                f"No variant that was tried is right at the alignment that the template accepts, so the header and "
                f"`load` demand more. To say so in the template, {_raising(needs)}."
            )
        faster = [
            one for one in self._failed.values() if one[0] in known and known[one[0]].time_ns < known[winner].time_ns
        ]
        if not faster:
            return ""
        variant, needs = min(faster, key=lambda one: known[one[0]].time_ns)
        return (
            f"Faster variants are passed over, such as {variant}: they fail on arrays that are only as aligned as the "
            f"template accepts. To admit that one, {_raising(needs)}."
        )

    def _passes(self, variant: Variant, stage: Stage) -> bool:
        try:
            return not self.needs(variant)
        except Failure as failure:
            self._scheduler.fail(variant, failure, stage)
            return False

    def _may_pass(self, variant: Variant) -> bool:
        if variant in self._passed:
            return True
        if len(self._failed) >= _MOST_FAILURES or any(map(self._to_blame.get, variant.items)):
            return False
        return not self._failed or self._kernel.code_of(variant) not in self._failed

    def _least_like_the_failures(self, ranked: Sequence[Variant]) -> Variant | None:
        if len(self._failed) >= _MOST_TRIED_FOR_ONE:
            return None
        seen = Counter(item for variant, _ in self._failed.values() for item in variant.items)
        return min(filter(self._may_pass, ranked), key=lambda v: sum(seen[item] for item in v.items), default=None)

    def _blame_knobs(self, failing: Variant, witness: Variant) -> None:
        """Gives `witness` each of the other's values in turn, so that all variants with a harmful one are skipped."""
        space = self._kernel.space
        for name, value in failing.items:
            changed = space.complete(witness.values | {name: value})
            new = (name, value) not in self._to_blame and (name, value) in changed.items and changed != witness
            if new and changed in space and self._scheduler.fits(changed):
                with suppress(Failure):  # It fails for another reason, which says nothing of alignment.
                    self._to_blame[name, value] = bool(self.needs(changed))

    def _measure(self, variant: Variant, failure: Failure) -> Needs:
        """What another variant needs is tried first, since finding each array's own need costs a crash."""
        if wrong := self._failure(variant, {}):
            raise wrong
        known = sorted((needs for _, needs in self._failed.values()), key=lambda needs: sum(needs.values()))
        needs = next((one for one in known[-1:] if not self._failure(variant, self._least | dict(one))), None)
        if needs is None:
            needs = self._least_for(variant, [[name] for name in self._least])
            if needs and self._failure(variant, self._least | needs):  # The arrays must be aligned alike.
                needs = self._least_for(variant, [list(self._least)])
        if not needs:  # It was wrong once, and is right now.
            raise failure
        log = self._scheduler.log
        log.record_measurements(Alignment(str(variant), name, size, log.run) for name, size in needs.items())
        return needs

    def _least_for(self, variant: Variant, groups: Sequence[Sequence[str]]) -> dict[str, int]:
        """Each group of arrays goes down from full alignment, so that only its last step fails."""
        needs = dict[str, int]()
        for names in groups:
            size = ALLOCATED
            while size > min(map(self._least.__getitem__, names)) and not self._failure(
                variant, {name: max(size // 2, self._least[name]) for name in names}
            ):
                size //= 2
            needs |= {name: size for name in names if size > self._least[name]}
        return needs

    def _failure(self, variant: Variant, alignment: Needs) -> Failure | None:
        """With those arrays just so aligned: all at once, each at another offset, and then one at a time."""
        loose = {name: size for name, size in alignment.items() if size < ALLOCATED and ALLOCATED % size == 0}
        together = {name: (2 * index + 1) * size % ALLOCATED for index, (name, size) in enumerate(loose.items())}
        alone = [{name: size} for name, size in loose.items()] if len(loose) > 1 else []
        scheduler = self._scheduler
        binary, tuned = scheduler.binary(variant), scheduler.problem
        smaller = smallest_taken(
            scheduler.workload, variant, tuned, lambda one: footprint(self._kernel, one) <= _SAMPLE_BYTES
        )
        try:
            scheduler.session.check_shifted(variant, binary, (tuned, smaller), [together, *alone])
        except Failure as failure:
            if not failure.status.is_fault:
                raise
            return failure
        return None


def _raising(needs: Needs) -> str:
    return "raise `align` " + " and ".join(f"to {size} for {name!r}" for name, size in needs.items())
