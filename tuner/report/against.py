"""Two runs of one kernel and problem: what got faster or slower."""

from dataclasses import dataclass
from typing import Literal

from tuner.errors import BadInput, unknown
from tuner.select.objective import TIME
from tuner.store.database import Database
from tuner.store.records import Run, Setup, Stage, Trial, format_throughput

NOISE = 0.02  # Two runs are not interleaved, so the GPU's temperature and clock may differ.

Verdict = Literal["faster", "slower", "within noise"]


@dataclass(frozen=True)
class Change:
    """One variant's throughput in two runs."""

    name: str  # A variant, or "best" for the two winners.
    before: float | None  # Throughput; None where it failed.
    after: float | None
    change: float | None
    verdict: Verdict
    reason: str  # Why it fails now.


@dataclass(frozen=True)
class Comparison:
    """Two runs, and what changed from the first to the second."""

    before: tuple[Run, Setup]
    after: tuple[Run, Setup]
    changes: tuple[Change, ...]


def change_cells(change: Change) -> list[str]:
    """Before, after and the difference, the same in a terminal and a report."""
    speeds = ["failed" if speed is None else format_throughput(speed) for speed in (change.before, change.after)]
    return [*speeds, "" if change.change is None else f"{change.change:+.1%}"]


def verdict(before: Trial, after: Trial) -> Verdict:
    """A variant that stopped working counts as slower."""
    if before.ok and after.ok and (abs(before.time_ns / after.time_ns - 1) <= NOISE or TIME.are_tied(before, after)):
        return "within noise"
    return "faster" if after.time_ns < before.time_ns else "slower"


def compare_runs(database: Database, against: int, run: int | None = None) -> Comparison:
    """`run` is by default the latest finished one like `against`: on the same GPU model, if there is one."""
    setups = database.setups()
    runs = {one.id: (one, key) for key in setups for one in database.runs(key)}
    for wanted in (against, run):
        if wanted is not None and wanted not in runs:
            raise BadInput(f"{unknown('run', str(wanted), sorted(runs))} `tuner runs` lists them.")
    old_run, old_key = runs[against]
    old = setups[old_key]
    alike = {
        number: (setups[key].gpu == old.gpu, one.kind == old_run.kind, one.started, number)
        for number, (one, key) in runs.items()
        if setups[key].job == old.job
    }
    if run is not None and (method := setups[runs[run][1]].timing) is not old.timing:
        raise BadInput(f"Run {against} was timed by {old.timing} and run {run} by {method}, which do not compare.")
    if run is None:
        if not (later := [number for number in alike if number > against and runs[number][0].status == "done"]):
            raise BadInput(
                f"No later run has the kernel, problem and timing of run {against}. Repeat it: {old_run.command}"
            )
        run = max(later, key=alike.__getitem__)
    if run not in alike or run == against:
        raise BadInput(f"Runs {against} and {run} are not two runs of one kernel and problem. See `tuner runs`.")
    new_run, new_key = runs[run]
    new = setups[new_key]
    before, after = (_by_variant(database.trials(key, number)) for key, number in ((old_key, against), (new_key, run)))
    pairs = [
        (name, one, after[name])
        for name, one in before.items()
        if name in after and (one.ok or after[name].ok) and (one.stage, after[name].stage) != (Stage.SWEEP,) * 2
    ]
    if not pairs:
        raise BadInput(f"Runs {against} and {run} timed no variant in common. Repeat the first: {old_run.command}")
    changes = (
        Change(
            name,
            old.throughput(first.time_ns) if first.ok else None,
            new.throughput(second.time_ns) if second.ok else None,
            first.time_ns / second.time_ns - 1 if first.ok and second.ok else None,
            verdict(first, second),
            second.reason,
        )
        for name, first, second in pairs
    )
    return Comparison((old_run, old), (new_run, new), tuple(changes))


def _by_variant(trials: list[Trial]) -> dict[str, Trial]:
    """The winner first, as "best", and then each variant's last trial by speed."""
    last = sorted({trial.variant: trial for trial in trials}.values(), key=lambda trial: trial.time_ns)
    winners = [("best", trial) for trial in trials if trial.place == 1]
    return dict(winners) | {trial.variant: trial for trial in last}
