"""The best variant for the GPU at hand, as a function."""

import pkgutil
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

from tuner.api.caller import warn
from tuner.device.interface import StreamDevice, current_backend
from tuner.errors import TunerError
from tuner.workspace import PathLike, Workspace

if TYPE_CHECKING:
    from tuner.api.choose import Problems
    from tuner.runtime.function import TunedKernel


def load(
    kernel: PathLike,
    variant: str = "best",
    *,
    workspace: PathLike = ".",
    device: int = 0,
    size: str | int | None = None,
    problem: "Problems" = (),
    require: str | Sequence[str] = (),
    constant_time: bool = False,
    objective: str | None = None,
    max_variants: int | None = None,
    allow_timing_leaks: bool = False,
) -> "TunedKernel":
    """Compiles it or takes it from the cache. A variant that has not had the finalists' checks gets them now.

    `size` or `problem` takes that problem's best, for every size. With neither, each call gets its own size's.
    A kernel that was tuned from Python takes only arrays of one problem that was tuned, by default the latest.
    """
    opening = start_opening(device)
    from tuner.api import choose  # These imports take about as long as the driver does to start.
    from tuner.runtime.loading import load_variant
    from tuner.select.query import VariantQuery

    place = Workspace.at(workspace)
    loaded = choose.admitting(choose.kernel(kernel, place), require, constant_time, allow_timing_leaks)
    choose.refuse_a_program(loaded, "loaded")
    given = choose.one_problem(loaded, size, problem)
    loaded = choose.runnable(loaded, given)
    query = VariantQuery(variant, loaded.problem(given), objective, not given, max_variants)
    return load_variant(loaded, query, place, device, opening, warn)


def start_opening(index: int) -> Future[StreamDevice]:
    def open_device() -> StreamDevice:
        if not backend.driver_present():
            raise TunerError(
                "No NVIDIA driver is installed, and running a kernel needs a GPU. `tuner export` needs none."
            )
        opened: StreamDevice = pkgutil.resolve_name(backend.streams)(index)
        return opened

    backend, thread = current_backend(), ThreadPoolExecutor(1)
    opening = thread.submit(open_device)
    thread.shutdown(wait=False)
    return opening
