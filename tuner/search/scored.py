"""The finalists' checks for the leaders by a script's own objectives, which need not be among the fastest."""

from tuner.errors import TunerError
from tuner.model.space import Variant
from tuner.search.finals import LEADERS, Finals
from tuner.select.objective import MetricObjective
from tuner.store.records import Score, Stage


def best_scoring(finals: Finals) -> tuple[Variant, MetricObjective] | None:
    """Checks the leader by each objective that the run has scores of. Returns the one that wins, if not by time."""
    log = finals.scheduler.log
    scores = [score for score in log.results.database.all(Score, log.results.id) if score.run == log.run]
    found = None
    for name, higher_is_better, ranks in dict.fromkeys((s.objective, s.higher_is_better, s.ranks) for s in scores):
        objective = MetricObjective(name, higher_is_better)
        values = {finals.space.parse(score.variant): score.value for score in scores if score.objective == name}
        leader = _first_to_pass(finals, objective.ranked(values))
        if ranks and leader is None:
            raise TunerError(f"No variant that has a value of {name} passed the finalists' checks.")
        if ranks and leader is not None:
            found = leader, objective
    return found


def _first_to_pass(finals: Finals, ranked: list[Variant]) -> Variant | None:
    scheduler = finals.scheduler

    def field() -> list[Variant]:
        """A score may have come from a cache, with no trial."""
        while True:
            left = [variant for variant in ranked if variant not in scheduler.known or scheduler.known[variant].ok]
            untried = [variant for variant in left[:LEADERS] if variant not in scheduler.known]
            if not untried:
                tried = [variant for variant in left if variant in scheduler.known]
                return finals.choose(tried, lambda eligible: list(eligible[:1]), Stage.BENCH)
            scheduler.measure_all(untried)

    passed = finals.rechecks.compare(field, Stage.BENCH)
    scheduler.log.record_aside(
        {variant: trial for variant, trial in passed.items() if not scheduler.known[variant].place}
    )
    return next(iter(passed), None)
