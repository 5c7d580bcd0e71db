"""Kernel Tuner's `file_utils`, for a script in which only the package's name has changed."""

import sys

from tuner.doors.script.library import file_utils

sys.modules[__name__] = file_utils
