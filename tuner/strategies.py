"""Kernel Tuner's `strategies`, for a script in which only the package's name has changed."""

import sys

from tuner.doors.script.library import strategies

sys.modules[__name__] = strategies
