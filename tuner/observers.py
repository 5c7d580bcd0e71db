"""Kernel Tuner's `observers`, for a script in which only the package's name has changed."""

import sys

from tuner.doors.script.library import observers

sys.modules[__name__] = observers
