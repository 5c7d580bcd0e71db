"""The workspace's past runs."""

from dataclasses import dataclass

from tuner.store.database import Database
from tuner.workspace import PathLike, Workspace


@dataclass(frozen=True)
class PastRun:
    """One stored run, as `tuner runs` lists it."""

    id: int
    started: str
    status: str
    seconds: float | None
    kernel: str
    gpu: str
    trials: int
    command: str


def runs(*, workspace: PathLike = ".") -> list[PastRun]:
    """Oldest first."""
    with Database(Workspace.at(workspace).database) as database:
        counts = database.trial_counts()
        found = [
            PastRun(
                run.id,
                run.started,
                run.status,
                run.seconds,
                setup.kernel,
                setup.gpu,
                counts.get(run.id, 0),
                run.command,
            )
            for key, setup in database.setups().items()
            for run in database.runs(key)
        ]
    return sorted(found, key=lambda run: run.id)
