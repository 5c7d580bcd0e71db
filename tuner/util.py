"""Kernel Tuner's `util`, for a script in which only the package's name has changed."""

import sys

from tuner.doors.script.library import util

sys.modules[__name__] = util
