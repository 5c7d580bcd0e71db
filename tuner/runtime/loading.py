"""From a query to a function: choosing its variants for the GPU at hand, compiling them and loading them."""

import pkgutil
from collections.abc import Callable
from concurrent.futures import Future

from tuner.compile.cache import compile_here
from tuner.compile.footprint import most_shared
from tuner.compile.program import program_for
from tuner.device.interface import StreamDevice, current_backend
from tuner.errors import BadInput
from tuner.measure.listener import Listener
from tuner.model.kernel import Kernel
from tuner.model.workload import known_answer
from tuner.runtime.dispatch import Dispatcher
from tuner.runtime.function import TunedKernel
from tuner.runtime.launcher import HostSide, Launcher
from tuner.select.checked import CheckedResults, Checking
from tuner.select.named import check_variant_names, misfit
from tuner.select.query import VariantQuery
from tuner.select.target import for_installed_nvrtc
from tuner.store.results import Target
from tuner.workspace import Workspace


def load_variant(
    kernel: Kernel,
    query: VariantQuery,
    workspace: Workspace,
    index: int,
    opening: Future[StreamDevice],
    warn: Callable[[str], None],
    listener: Listener | None = None,
) -> TunedKernel:
    """All variants of a selection are loaded and checked now, so that no later call compiles."""
    check_variant_names(kernel, [query.text])
    kernel = for_installed_nvrtc(kernel)
    workload = kernel.workload() if kernel.cases else None
    launchers = []
    compiler = pkgutil.resolve_name(current_backend().compiler)()
    # While the driver starts, unless the variant decides which problems will do.
    answer = known_answer(workload) if workload and not (kernel.size_rules or kernel.shared_varies) else None
    with CheckedResults(kernel, workspace, checking=Checking(index, listener=listener)) as known:
        device = opening.result()
        variant_set = query.choose(known, Target(device.gpu.arch, device.gpu.name))
    if passed_over := query.passed_over(kernel, workspace, variant_set.target):
        warn(f"This is not the best variant known: {passed_over}.")
    for variant, best, problem in variant_set.members:
        if reason := misfit(kernel, variant, device.gpu.arch, problem):  # It might not even compile.
            raise BadInput(reason)
        binary = compile_here(compiler, program_for(kernel, variant, device.gpu.arch.name))
        shared = most_shared(kernel, variant, problem, binary)
        if reason := misfit(kernel, variant, device.gpu.arch, problem, shared):
            raise BadInput(reason)
        host_side = HostSide(workload, answer or known_answer(workload, [variant], problem), warn) if workload else None
        with device.current():
            launchers.append(Launcher(kernel, variant, binary, device, query.problem, best.alignment, host_side))
    function = TunedKernel(
        Dispatcher(launchers, variant_set.selected.selection if variant_set.selected else None), index
    )
    if workload:
        function.check_known_answer()
    return function
