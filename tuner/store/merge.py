"""Another machine's results into this workspace: nothing lost, and nothing twice."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from tuner.store.database import Database
from tuner.store.records import MEASUREMENTS, Setup, Trial

_Record = TypeVar("_Record")


@dataclass(frozen=True)
class Merged:
    """What one setup of an imported file brought."""

    kernel: str
    gpu: str
    problem: str
    trials: int
    failed: int
    new: int  # Trials that were not here yet. Of another tool's, only those of variants that were not.
    replaced: int = 0  # Another tool's results that took the place of earlier ones of the same variant,
    outdated: int = 0  # and those that did not, since what is here was measured later.


def merge(database: Database, sources: Sequence[Database]) -> list[Merged]:
    """All or nothing. A run is known by its `uid`; one that was exported while it ran gets the rest later."""
    with database.transaction():
        return [
            _merge_setup(database, source, key, setup)
            for source in sources
            for key, setup in sorted(source.setups().items())
        ]


def _merge_setup(database: Database, source: Database, theirs: int, setup: Setup) -> Merged:
    ours = _our_setup(database, setup, {run.uid for run in source.runs(theirs)})
    known, runs = {run.uid: run for run in database.runs(ours)}, {}
    finished = database.kernels(ours).keys() & {run.id for run in known.values() if run.seconds is not None}
    for run in source.runs(theirs):
        runs[run.id] = known[run.uid].id if run.uid in known else database.add_run(ours, run)
        if run.uid in known and known[run.uid].seconds is None and run.seconds is not None:
            database.end_run(runs[run.id], run.status, run.seconds)
    for run_id, kernel in source.kernels(theirs).items():
        if runs[run_id] not in finished:  # A search lists more variants until it ends.
            database.store_kernel(runs[run_id], kernel)
    trials = [replace(trial, run=runs[trial.run]) for trial in source.trials(theirs)]
    present, before = database.trials(ours), _results(database.standings(ours))
    new = _missing(trials, present, _same_trial)
    database.add_trials(ours, new)
    dates = {_same_trial(trial): trial.measured for trial in present}
    database.redate(ours, (trial for trial in trials if trial.measured > dates.get(_same_trial(trial), trial.measured)))
    for trial in trials:
        if trial.disturbed:  # That mark may have been set since an earlier export.
            database.mark_disturbed(trial.run, [trial.variant])
    for kind in MEASUREMENTS.values():
        records = [replace(record, run=runs[record.run]) for record in source.all(kind, theirs)]
        database.add(ours, _missing(records, database.all(kind, ours), lambda record: record))
    database.sort_by_start(ours)
    merged = Merged(setup.kernel, setup.gpu, setup.problem, len(trials), sum(not t.ok for t in trials), len(new))
    if not setup.imported:
        return merged
    given, after = _results(trials), _results(database.standings(ours))
    return replace(
        merged,
        new=sum(trial.variant not in before for trial in new),
        replaced=sum(after[variant] != before[variant] for variant in before),
        outdated=sum(after[variant] == before[variant] != given[variant] for variant in before.keys() & given.keys()),
    )


def _same_trial(trial: Trial) -> Trial:
    """Less what may differ between two copies of it."""
    return replace(trial, disturbed=False, measured="")


def _results(trials: Iterable[Trial]) -> dict[str, object]:
    return {trial.variant: (trial.status, trial.samples_ns) for trial in trials}


def _our_setup(database: Database, setup: Setup, uids: set[str]) -> int:
    """Release 0.2 gave a setup of 0.1's another fingerprint when it tuned it again, so it is found by its runs."""
    for key, ours in database.setups(setup.kernel).items():
        if ours.conditions() == setup.conditions() and uids.intersection(run.uid for run in database.runs(key)):
            if setup.inputs:
                database.update_setup(key, setup)
            return key
    return database.add_setup(setup)


def _missing(wanted: list[_Record], present: list[_Record], key: Callable[[_Record], object]) -> list[_Record]:
    spare, missing = Counter(map(key, present)), []
    for record in wanted:
        spare[key(record)] -= 1
        if spare[key(record)] < 0:
            missing.append(record)
    return missing
