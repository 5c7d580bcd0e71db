"""Tuning with no GPU: the same job over recorded trials. Nothing is stored."""

from collections.abc import Generator, Sequence

from tuner.api.outcome import Tuned, conclude
from tuner.api.request import Request
from tuner.device.interface import current_backend
from tuner.errors import BadInput, TunerError
from tuner.jit.pool import CompilePool
from tuner.jit.program import program_for
from tuner.spec.space import Variant
from tuner.store.knowledge import Knowledge, Results
from tuner.store.records import Trial
from tuner.sweep.listener import Listener
from tuner.sweep.search import Search
from tuner.workspace import Workspace


def replay_one(
    request: Request, given: dict[str, int], gpu: str | None, workspace: Workspace, suffix: str, listener: Listener
) -> Tuned:
    kernel, problem = request.kernel, request.kernel.problem(given)
    with Knowledge(kernel, workspace, request.warm_cache) as knowledge:
        if not knowledge.results:
            raise TunerError(f"{kernel.name} has no recorded results to replay. `tuner check` compiles it with no GPU.")
        _, results = knowledge.by_relevance(None if gpu is None else knowledge.target_named(gpu), problem)[0]
        setup, label = results.setup, results.label
        listener.note(f"{kernel.name}, {label}, as recorded on {setup.gpu} ({setup.arch})")
        if given and results.problem != problem:
            listener.note(f"That is the nearest problem to {problem.label(kernel.dimensions)} that was recorded.")
        if results.stale:
            listener.note("The template has changed since, so these times are stale.")
        ranked = results.thriftiest() if request.by_energy else results.leaders()
        leaders = {variant: trial for variant, trial in ranked if variant in request.space}
        if request.strategy is not None:
            found = _search_again(request, results, listener)
            leaders = {variant: trial for variant, trial in leaders.items() if variant in found}
        if not leaders:
            kind = "variants with their energy" if request.by_energy else "working variants"
            raise BadInput(f"None of the {kind} recorded on {setup.gpu} is within these settings.")
        winner, trial = next(iter(leaders.items()))
        with CompilePool(current_backend().compiler, 1) as pool:
            binary = pool.submit(program_for(kernel, winner, setup.arch)).result()
        listener.note(
            f"Compiled the winner for {setup.arch}: {binary.registers} registers, {len(binary.image):,} bytes."
        )
        return conclude(results, winner, trial, workspace, suffix, request.command(problem), 0, request.by_energy)


def _search_again(request: Request, results: Results, listener: Listener) -> dict[Variant, Trial]:
    from tuner.sweep.plan import conduct

    trials = {variant: trial for variant, trial in results.standings().items() if variant in request.space}

    def look_up(variants: Sequence[Variant]) -> Generator[tuple[Variant, Trial]]:
        yield from ((variant, trials[variant]) for variant in variants)

    search = Search(look_up, request.budget, len(trials), results.setup, Listener())
    conduct(search, request.space, request.seeds(()), request.strategy, request.seed, only=list(trials))
    listener.note(f"{request.strategy} tried {len(search.trials):,} of the {len(trials):,} recorded variants.")
    return search.trials
