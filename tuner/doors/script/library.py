"""What is used of Kernel Tuner itself: its spaces, strategies and helpers, so that they mean what they do there."""

from tuner.search.kernel_tuner import without_torch

with without_torch():
    from constraint import Constraint, FunctionConstraint
    from kernel_tuner import file_utils, integration, observers, strategies, util
    from kernel_tuner.accuracy import Tunable as MixedPrecision
    from kernel_tuner.integration import create_device_targets, store_results
    from kernel_tuner.interface import Options, strategy_map
    from kernel_tuner.runners.simulation import SimulationRunner
    from kernel_tuner.searchspace import Searchspace

__all__ = [
    "Constraint", "FunctionConstraint", "MixedPrecision", "Options", "Searchspace", "SimulationRunner",
    "create_device_targets", "file_utils", "integration", "observers", "store_results", "strategies",
    "strategy_map", "util",
]  # fmt: skip
