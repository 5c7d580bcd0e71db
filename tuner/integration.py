"""Kernel Tuner's `integration`, for a script in which only the package's name has changed."""

import sys

from tuner.doors.script.library import integration

sys.modules[__name__] = integration
