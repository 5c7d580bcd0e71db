"""Finds the fastest variant of a CUDA kernel for a GPU, says why, and exports it.

    >>> import tuner
    >>> tuner.tune("aes128-ctr").best[0].throughput  # doctest: +SKIP

Everything is imported on first use, so that the command line starts at once.
"""

import importlib
from typing import TYPE_CHECKING

from tuner.errors import BadInput, Rejected, TunerError

__version__ = "0.3.0"

_HOMES = {
    name: f"tuner.api.{name}"
    for name in (
        "bench",
        "best",
        "capture",
        "check",
        "export",
        "judge",
        "load",
        "new",
        "profile",
        "report",
        "run",
        "survey",
        "tune",
    )
}
_HOMES |= {"compare": "tuner.api.report", "trials": "tuner.api.report", "import_files": "tuner.api.imports"}
_HOMES |= {"tune_transfer": "tuner.api.transfer"}
_HOMES |= {"Listener": "tuner.measure.listener", "autotune": "tuner.doors.decorator.autotune"}
_HOMES |= {"workload_of": "tuner.doors.template.borrowing", "on_all_cores": "tuner.doors.template.parallel"}
_HOMES |= {name: f"tuner.doors.script.{name}" for name in ("run_kernel", "tune_kernel")}
_HOMES |= dict.fromkeys(("Pointer", "Struct", "TensorMap", "Variable"), "tuner.api.parameters")
# These are Kernel Tuner's own, for a script that says `import tuner as kernel_tuner`.
_HOMES |= dict.fromkeys(("create_device_targets", "store_results"), "tuner.doors.script.library")
_MODULES = ("file_utils", "integration", "observers", "strategies", "util")

__all__ = [
    "BadInput", "Listener", "Pointer", "Rejected", "Struct", "TensorMap", "TunerError", "Variable", "autotune",
    "bench", "best", "capture", "check", "compare", "export", "import_files", "judge", "load", "new", "on_all_cores",
    "profile", "report", "run", "run_kernel", "survey", "trials", "tune", "tune_kernel", "tune_transfer", "workload_of",
]  # fmt: skip

if TYPE_CHECKING:
    from tuner.api.bench import bench
    from tuner.api.best import best
    from tuner.api.capture import capture
    from tuner.api.check import check
    from tuner.api.export import export
    from tuner.api.imports import import_files
    from tuner.api.judge import judge
    from tuner.api.load import load
    from tuner.api.new import new
    from tuner.api.parameters import Pointer, Struct, TensorMap, Variable
    from tuner.api.profile import profile
    from tuner.api.report import compare, report, trials
    from tuner.api.run import run
    from tuner.api.survey import survey
    from tuner.api.transfer import tune_transfer
    from tuner.api.tune import tune
    from tuner.doors.decorator.autotune import autotune
    from tuner.doors.script.run_kernel import run_kernel
    from tuner.doors.script.tune_kernel import tune_kernel
    from tuner.doors.template.borrowing import workload_of
    from tuner.doors.template.parallel import on_all_cores
    from tuner.measure.listener import Listener
else:
    # Three subpackages share a function's name. Python binds a subpackage here only when it is first imported.
    for _name in ("export", "profile", "report"):
        importlib.import_module(f"tuner.{_name}")
        del globals()[_name]

    def __getattr__(name):
        if name in _MODULES:
            return importlib.import_module(f"tuner.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'tuner' has no attribute {name!r}")
        return getattr(importlib.import_module(_HOMES[name]), name)
