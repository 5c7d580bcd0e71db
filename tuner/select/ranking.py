"""One setup's stored trials in the order of an objective, whatever may be served of them."""

from collections.abc import Iterator
from itertools import chain

from tuner.select.objective import TIME, AnyObjective, MetricObjective
from tuner.store.database import Database
from tuner.store.records import Trial
from tuner.store.scores import StoredScores


def champion(database: Database, setup: int) -> Trial | None:
    fastest = next(database.fastest_first(setup), None)
    whole_space_runs = {run.id for run in database.runs(setup) if run.whole_space}
    return fastest and TIME.champion(database.winners_of_finals(setup), whole_space_runs, fastest)


def by_time(database: Database, setup: int) -> Iterator[Trial]:
    """The variants that work: the champion, and then the rest by time."""
    first = champion(database, setup)
    if first is None:
        return database.fastest_first(setup)
    return chain([first], (trial for trial in database.fastest_first(setup) if trial.variant != first.variant))


def by_score(scores: StoredScores, objective: MetricObjective) -> list[Trial]:
    """Equal ones stay in the order that they were stored in, so a tie goes as it went when they were tuned."""
    values = scores.values(objective.name)
    return [scores.trials[variant] for variant in sorted(values, key=lambda one: objective.cost(values[one]))]


def tuned_for(scores: StoredScores) -> AnyObjective:
    name = scores.tuned_for
    return TIME if name is None else MetricObjective(name, scores.higher_is_better[name])


def store_champion(database: Database, setup: int) -> None:
    """For whoever reads the database with SQL: its views show this and decide nothing."""
    scores = StoredScores(database, setup)
    objective = tuned_for(scores)
    first = by_score(scores, objective)[0] if isinstance(objective, MetricObjective) else champion(database, setup)
    database.set_champion(setup, first.variant if first else None, objective.name)
