"""Running one of Kernel Tuner's strategies, and finding the best of its results."""

import random
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from tuner.doors.script.cache_file import Result
from tuner.doors.script.library import Options, strategy_map, util
from tuner.errors import BadInput, unknown
from tuner.search.kernel_tuner import seeded
from tuner.select.objective import MetricObjective, ranked_rows

_FOR_EVERY_STRATEGY = ("max_fevals", "time_limit", "searchspace_construction_options")
BY_TIME = MetricObjective("time")  # As a result has it.


@dataclass(frozen=True)
class Objectives:
    """Keys of the results, each with whether higher is better."""

    higher_is_better: dict[str, bool]

    @classmethod
    def read(cls, objective: Any, higher: Any, objectives: Any) -> "Objectives":
        if objectives:
            if not isinstance(objectives, Mapping):
                raise BadInput("objectives must be a dict that says for each whether higher is better.")
            return cls(dict(objectives))
        names = objective if isinstance(objective, list) else [objective or "time"]
        if higher is None and (new := [name for name in names if name not in util.objective_default_map]):
            raise BadInput(f"Say with objective_higher_is_better which way the objective {new[0]!r} goes.")
        ways = [util.objective_default_map[name] for name in names] if higher is None else higher
        if len(ways := ways if isinstance(ways, list) else [ways]) != len(names):
            raise BadInput("objective and objective_higher_is_better must be lists of one length.")
        return cls(dict(zip(names, map(bool, ways), strict=True)))

    def require_among(self, keys: Sequence[str]) -> None:
        for name in self.higher_is_better:
            if name not in keys:
                raise unknown("objective", name, keys)

    @property
    def each(self) -> list[MetricObjective]:
        return [MetricObjective(name, bool(higher)) for name, higher in self.higher_is_better.items()]

    def ranked(self, results: Sequence[Result], first: MetricObjective | None = None) -> list[Result]:
        """Those that worked, by `first` or else the first objective. The others break ties, and then time."""
        working = [result for result in results if "__error__" not in result]
        for result in working[:1]:
            self.require_among(list(result))
        objectives = [*filter(None, [first]), *self.each, BY_TIME]
        ranked = ranked_rows(working, objectives)
        if working and not ranked:
            name = objectives[0].name
            raise BadInput(f"The objective {name!r} must be a finite number, not {working[0].get(name)!r}.")
        return ranked

    def best(self, results: Sequence[Result], winner: Result | None) -> Any:
        """The `winner` of the finals, if there were any. With several objectives, the list of the Pareto front."""
        ranked = self.ranked(results)
        if len(self.higher_is_better) > 1:
            return util.get_pareto_results(ranked, list(self.higher_is_better), list(self.higher_is_better.values()))
        return winner or ranked[0]


@dataclass(frozen=True)
class Strategy:
    """One of Kernel Tuner's by its name, the caller's own, or None for every configuration."""

    given: Any
    options: Mapping[str, Any]
    seed: int | None

    def __post_init__(self) -> None:
        if isinstance(self.given, str) and self.given not in strategy_map:
            raise unknown("strategy", self.given, strategy_map)
        if not (self.given is None or isinstance(self.given, str) or hasattr(self.given, "tune")):
            raise BadInput("strategy must be the name of one of Kernel Tuner's, or an object with a `tune` method.")
        if self.tries_all and (others := [name for name in self.options if name not in _FOR_EVERY_STRATEGY]):
            raise BadInput(f"strategy_options has {others[0]!r}, which needs a strategy.")
        for name in _FOR_EVERY_STRATEGY[:2]:
            if (limit := self.options.get(name)) is not None and not (hasattr(limit, "__float__") and limit > 0):
                raise BadInput(f"strategy_options[{name!r}] must be a number above zero.")

    @property
    def tries_all(self) -> bool:
        return self.given in (None, "brute_force")

    def run(self, space: Any, runner: Any, objectives: Objectives, **settings: Any) -> list[Result]:
        """`settings` are the rest of what Kernel Tuner calls its tuning options."""
        limits = {name: self.options[name] for name in _FOR_EVERY_STRATEGY[:2] if self.options.get(name) is not None}
        options = Options(
            tune_params=space.tune_params,
            restrictions=space.restrictions,
            restrictions_unmodified=space.original_restrictions,
            strategy=self.given,
            strategy_options=Options(self.options),
            objective=list(objectives.higher_is_better),
            objective_higher_is_better=list(objectives.higher_is_better.values()),
            budget=util.TuningBudget(
                limits.get("time_limit"), int(min(limits.get("max_fevals", space.size), space.size))
            ),
            seed=self.seed,
            **limits,
            **settings,
        )
        try:
            with nullcontext() if self.seed is None else seeded(random.Random(self.seed).getrandbits(32)):
                if self.tries_all:
                    results = runner.run(space.sorted_list(), options)
                else:
                    chosen = strategy_map[self.given] if isinstance(self.given, str) else self.given
                    results = chosen.tune(space, runner, options)
        except (ValueError, ImportError) as error:
            raise BadInput(f"The strategy {self.given or 'brute_force'} stopped: {error}") from error
        return [result for result in results if result]
