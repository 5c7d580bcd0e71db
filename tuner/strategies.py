"""Kernel Tuner's `strategies`, for a script in which only the package's name has changed."""

from typing import Any

from tuner.doors.script.library import strategies, strategy_map

__path__ = strategies.__path__


def __getattr__(name: str) -> Any:
    """A script may name a strategy without importing its module."""
    if name not in strategy_map:
        raise AttributeError(f"module 'tuner.strategies' has no attribute {name!r}")
    return strategy_map[name]
