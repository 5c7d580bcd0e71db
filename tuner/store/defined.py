"""Finding again, by its name, a kernel that was tuned from Python."""

from dataclasses import replace

from tuner.model.defined import DefinedKernel, ListedKernel, kernel_of
from tuner.store.database import Database
from tuner.store.records import Setup


def defined_kernel(database: Database, name: str, fingerprint: str = "") -> DefinedKernel | None:
    """As its latest run with a working variant had it. With a `fingerprint`, only runs of that version count."""
    by_problem = dict[str, list[tuple[int, Setup]]]()
    for run, _, setup in database.defined_runs(name):
        if fingerprint in ("", setup.fingerprint):
            by_problem.setdefault(setup.problem, []).append((run, setup))
    kernels = (_latest(database, runs) for runs in by_problem.values())
    if isinstance(kernel := next(kernels, None), ListedKernel):
        return replace(kernel, others=tuple(one for one in kernels if isinstance(one, ListedKernel)))
    return kernel and kernel.for_any_size()


def _latest(database: Database, runs: list[tuple[int, Setup]]) -> DefinedKernel:
    if not isinstance(kernel := kernel_of(database.definition(runs[0][0])), ListedKernel):
        return kernel
    family = kernel.fingerprint.partition(".")[0]
    by_gpu = {setup.gpu: setup.fingerprint for _, setup in reversed(runs) if setup.fingerprint.startswith(family)}
    return replace(kernel, peers=frozenset(by_gpu.values()))
