"""What a setup's variants scored by the objectives of a script or of another tuner."""

from tuner.store.database import Database
from tuner.store.records import Score, Trial


class StoredScores:
    """Those of finished runs, and of variants that still work."""

    def __init__(self, database: Database, setup: int) -> None:
        stored = database.all(Score, setup)
        self.trials = {trial.variant: trial for trial in database.fastest_first(setup)} if stored else {}
        runs = sorted(database.runs(setup), key=lambda run: run.started) if stored else []
        self._tunings = [run.id for run in runs if run.kind in ("tune", "import") and run.status == "done"]
        self._scores = [one for one in stored if one.run in self._tunings and _goes_with(one, self.trials)]
        self.higher_is_better = {one.objective: one.higher_is_better for one in self._scores}  # By objective.

    @property
    def tuned_for(self) -> str | None:
        """The objective that the latest tuning ranked by, unless that was time."""
        return next(
            (one.objective for one in reversed(self._scores) if one.ranks and one.run == self._tunings[-1]), None
        )

    def values(self, objective: str) -> dict[str, float]:
        """By variant, all from one run, since a script may have given that name to another formula before."""
        named = [one for one in self._scores if one.objective == objective]
        return {one.variant: one.value for one in named if one.run == named[-1].run}


def _goes_with(score: Score, trials: dict[str, Trial]) -> bool:
    return score.variant in trials and score.time_ns in (None, trials[score.variant].time_ns)
