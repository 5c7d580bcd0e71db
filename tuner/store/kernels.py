"""Finding a stored kernel again by its name."""

from dataclasses import replace

from tuner.model.fixed_size import for_any_size
from tuner.model.kernel import Kernel
from tuner.store.database import Database
from tuner.store.records import Setup
from tuner.workspace import Workspace


def stored_kernel(workspace: Workspace, name: str, fingerprint: str = "") -> Kernel | None:
    """As its latest run with a working variant had it. With a `fingerprint`, only runs of that version count."""
    with Database(workspace.database) as database:
        runs = [(run, setup) for run, _, setup in database.runs_with_a_kernel(name)]
        runs = [(run, setup) for run, setup in runs if fingerprint in ("", setup.fingerprint)]
        if not runs:
            return None
        latest = for_any_size(database.kernel(runs[0][0]))
        by_problem = dict[str, list[tuple[int, Setup]]]()
        for run, setup in runs:
            if latest.listing or setup.fingerprint == latest.fingerprint:  # Each listed call has a fingerprint.
                by_problem.setdefault(setup.problem, []).append((run, setup))
        versions = tuple(_at_one_problem(database, workspace, own) for own in by_problem.values())
        if latest.program:
            peers = _program_peers(database, latest, runs)
            versions = tuple(replace(one, peers=peers) for one in versions)
    return replace(versions[0] if latest.only_at else latest, stored_versions=versions)


def _program_peers(database: Database, latest: Kernel, runs: list[tuple[int, Setup]]) -> frozenset[str]:
    """Each GPU has a build of its own. Its latest run counts if it had the same knobs in the same files."""
    by_gpu = {setup.gpu: run for run, setup in reversed(runs)}
    kernels = map(database.kernel, by_gpu.values())
    return frozenset(one.fingerprint for one in kernels if _program_identity(one) == _program_identity(latest))


def _program_identity(kernel: Kernel) -> tuple[object, ...]:
    return kernel.fingerprint.partition(".")[0], kernel.program, kernel.sources


def _at_one_problem(database: Database, workspace: Workspace, runs: list[tuple[int, Setup]]) -> Kernel:
    from tuner.store.kept_case import KeptCase  # It loads NumPy, which an answer about a template does without.

    kernel = database.kernel(runs[0][0])
    code = kernel.fingerprint.partition(".")[0]
    by_gpu = {setup.gpu: setup.fingerprint for _, setup in reversed(runs) if setup.fingerprint.startswith(code)}
    kept = KeptCase.of(kernel, workspace)
    return replace(kernel, peers=frozenset(by_gpu.values()), cases=kept if kept.is_for(kernel) else None)
