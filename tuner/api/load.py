"""The best variant for the GPU at hand, as a function."""

import pkgutil
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

from tuner.api.caller import warn
from tuner.device.interface import StreamDevice, current_backend
from tuner.errors import BadInput, TunerError
from tuner.workspace import PathLike, Workspace

if TYPE_CHECKING:
    from tuner.api.choose import Problems
    from tuner.measure.listener import Listener
    from tuner.model.kernel import Kernel
    from tuner.runtime.function import TunedKernel
    from tuner.select.query import VariantQuery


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
    from tuner.select.query import VariantQuery

    place = Workspace.at(workspace)
    loaded = choose.kernel(kernel, require, constant_time, place).allowing_timing_leaks(allow_timing_leaks)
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


def load_variant(
    kernel: "Kernel",
    query: "VariantQuery",
    workspace: Workspace,
    index: int,
    opening: Future[StreamDevice],
    warn: Callable[[str], None],
    listener: "Listener | None" = None,
) -> "TunedKernel":
    """All variants of a selection are loaded and checked now, so that no later call compiles."""
    from tuner.compile.cache import compile_here
    from tuner.compile.footprint import most_shared
    from tuner.compile.program import program_for
    from tuner.model.workload import known_answer
    from tuner.runtime.dispatch import Dispatcher
    from tuner.runtime.function import TunedKernel
    from tuner.runtime.launcher import HostSide, Launcher
    from tuner.select.checked import CheckedResults, Checking
    from tuner.select.named import check_variant_names, misfit
    from tuner.select.target import for_installed_nvrtc
    from tuner.store.results import Target

    check_variant_names(kernel, [query.text])
    kernel = for_installed_nvrtc(kernel)
    workload = kernel.workload() if kernel.cases else None
    launchers = []
    compiler = pkgutil.resolve_name(current_backend().compiler)()
    # While the driver starts, unless the variant decides which problems will do.
    known = known_answer(workload) if workload and not (kernel.size_rules or kernel.shared_varies) else None
    with CheckedResults(kernel, workspace, checking=Checking(index, listener=listener)) as known_results:
        device = opening.result()
        variant_set = query.choose(known_results, Target(device.gpu.arch, device.gpu.name))
    if passed_over := query.passed_over(kernel, workspace, variant_set.target):
        warn(f"This is not the best variant known: {passed_over}.")
    for variant, best, problem in variant_set.members:
        if reason := misfit(kernel, variant, device.gpu.arch, problem):  # It might not even compile.
            raise BadInput(reason)
        binary = compile_here(compiler, program_for(kernel, variant, device.gpu.arch.name))
        shared = most_shared(kernel, variant, problem, binary)
        if reason := misfit(kernel, variant, device.gpu.arch, problem, shared):
            raise BadInput(reason)
        host_side = HostSide(workload, known or known_answer(workload, [variant], problem), warn) if workload else None
        with device.current():
            launchers.append(Launcher(kernel, variant, binary, device, query.problem, best.alignment, host_side))
    function = TunedKernel(
        Dispatcher(launchers, variant_set.selected.selection if variant_set.selected else None), index
    )
    if workload:
        function.check_known_answer()
    return function
