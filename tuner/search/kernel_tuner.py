"""Kernel Tuner's search spaces and strategies, driving our Search through its public Runner interface.

Kernel Tuner sees each knob as the positions of its values, so none of a template's text reaches it.
"""

import contextlib
import io
import random
import sys
import warnings
from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from tuner.compile.arch import MAX_THREADS
from tuner.errors import BadInput, unknown
from tuner.model.space import Knob, Variant
from tuner.search.ledger import Search


@contextlib.contextmanager
def without_torch() -> Iterator[None]:
    """Where PyTorch is installed, Kernel Tuner would spend seconds and a gigabyte loading it, for nothing we use."""
    if "torch" in sys.modules:
        yield
        return
    sys.modules["torch"] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules["torch"]


with without_torch():
    from kernel_tuner import util
    from kernel_tuner.interface import Options, strategy_map
    from kernel_tuner.runners.runner import Runner
    from kernel_tuner.searchspace import Searchspace

# The others need more packages, or several objectives.
STRATEGIES = tuple(sorted(set(strategy_map) - {"skopt", "pyatf_strategies", "nsga2", "nsga3"}))
_TAKE_NO_START = ("brute_force", "random_sample", "bayes_opt", "adaptive_tabu_greywolf", "hybrid_vndx")
_FEWEST_FOR_A_STRATEGY = 16  # Several crash on tiny spaces.
_FEWEST_EVALUATIONS = 21  # bayes_opt fails with none left after its first 20. The runner keeps the real budget.
_MOST_IDLE_REQUESTS = 2000  # A strategy that has converged asks for known variants without end.

Config = tuple[int, ...]


def check_strategy(name: str) -> None:
    if name not in strategy_map:
        raise unknown("strategy", name, STRATEGIES)
    if name not in STRATEGIES:
        raise BadInput(f"Kernel Tuner's {name} is not supported here. Choices: {', '.join(STRATEGIES)}.")


class StandInRunner(Runner):  # type: ignore[misc]
    """All that a strategy needs of Kernel Tuner's runner, but `run`."""

    def __init__(self, gpu: str = "") -> None:
        super().__init__()
        self.dev = SimpleNamespace(name=gpu, max_threads=MAX_THREADS)

    def get_device_info(self) -> SimpleNamespace:
        return self.dev

    def get_environment(self, tuning_options: Any) -> dict[str, Any]:
        return {}


class _SearchRunner(StandInRunner):
    """Answers a strategy's requests from our search."""

    def __init__(self, search: Search, names: list[str], variants: dict[Config, Variant], until: float) -> None:
        super().__init__()
        self._search, self._names, self._variants, self._until = search, names, variants, until
        self._idle_requests = 0

    def run(self, parameter_space: Sequence[Sequence[int]], tuning_options: Any) -> list[dict[str, Any] | None]:
        search, configs = self._search, [tuple(map(int, config)) for config in parameter_space]
        known, charged = len(search.trials), search.charged
        search.evaluate((self._variants[config] for config in configs if config in self._variants), self._until)
        tuning_options.budget.add_evaluations(search.charged - charged)
        self._idle_requests = 0 if len(search.trials) > known else self._idle_requests + max(len(configs), 1)
        if not search.has_left(self._until) or self._idle_requests > _MOST_IDLE_REQUESTS:
            raise util.StopCriterionReached("the budget is spent, or the strategy asks for nothing new")
        return [self._result(config) for config in configs]

    def _result(self, config: Config) -> dict[str, Any]:
        trial = self._search.trials[self._variants[config]] if config in self._variants else None
        outcome = {"time": trial.time_ns / 1e6} if trial and trial.ok else {"__error__": util.RuntimeFailedConfig()}
        return dict(zip(self._names, config, strict=True)) | outcome


def run_strategy(
    name: str,
    search: Search,
    knobs: Sequence[Knob],
    variants: Sequence[Variant],
    start: Variant | None,
    until: float,
    rng: random.Random,
) -> None:
    """Runs a strategy over `variants` until that share of the budget is spent, again if it stops early."""
    untried = [variant for variant in variants if variant not in search.trials]
    all_fit = search.budget.variants is not None and len(untried) <= search.variants_left(until)
    if all_fit or len(variants) < _FEWEST_FOR_A_STRATEGY:
        search.evaluate(untried, until)
        return
    configs, parameters = _encode(knobs, variants)
    cache = {index: dict(zip(parameters, config, strict=True)) for index, config in enumerate(configs)}
    space = Searchspace(None, None, None, from_cache={"tune_params": parameters, "cache": cache})
    del cache
    first = next((config for config, variant in configs.items() if variant == start), None)
    known = -1
    while search.has_left(until) and len(search.trials) > known:
        known = len(search.trials)
        seed, left = rng.getrandbits(32), min(search.variants_left(until), space.size)
        options = Options(
            strategy=name,
            strategy_options=Options(_strategy_options(name, first, left if search.budget.variants else None)),
            tune_params=parameters,
            restrictions=[],
            restrictions_unmodified=[],
            objective=["time"],
            objective_higher_is_better=[False],
            budget=util.TuningBudget(max_fevals=left),
            max_fevals=left,
            seed=seed,
            cache={},
            simulation_mode=False,
            verbose=False,
        )
        with seeded(seed), _quiet(), contextlib.suppress(util.StopCriterionReached):
            strategy_map[name].tune(space, _SearchRunner(search, list(parameters), configs, until), options)
        if first:  # A second go starts somewhere new, even if this one found nothing.
            first, known = None, -1


def _strategy_options(name: str, start: Config | None, evaluations: int | None) -> dict[str, object]:
    """Several strategies pace themselves by the evaluations that they are given."""
    options: dict[str, object] = {"x0": list(start)} if start and name not in _TAKE_NO_START else {}
    if evaluations is not None and name != "brute_force":
        options["max_fevals"] = max(evaluations, _FEWEST_EVALUATIONS)
    return options


def _encode(knobs: Sequence[Knob], variants: Sequence[Variant]) -> tuple[dict[Config, Variant], dict[str, list[int]]]:
    positions = [(knob.name, {value: index for index, value in enumerate(knob.values)}, knob.default) for knob in knobs]
    rows = []
    for variant in variants:
        values = variant.values
        rows.append([index.get(values.get(name, default), 0) for name, index, default in positions])
    columns = {f"knob_{index}": column for index, column in enumerate(zip(*rows, strict=True)) if len(set(column)) > 1}
    configs = dict(zip(zip(*columns.values(), strict=True), variants, strict=True))
    return configs, {name: sorted(set(column)) for name, column in columns.items()}


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """The strategies draw from the global generators."""
    saved = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(saved[0])
        np.random.set_state(saved[1])


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        yield
