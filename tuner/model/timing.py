"""The two ways to time a call."""

from enum import StrEnum


class TimingMethod(StrEnum):
    """Times from different methods are never compared."""

    EVENTS = "events"  # Two events round one call. They add a few microseconds, and vary by a tenth of one.
    GRAPH = "graph"  # Two events round a CUDA graph of many calls, between which the data stays in the L2.
