"""Tuning with no GPU: the same job over recorded trials. Nothing is stored."""

from tuner.compile.pool import CompilePool
from tuner.compile.program import program_for
from tuner.device.interface import current_backend
from tuner.errors import BadInput, TunerError
from tuner.measure.listener import Listener
from tuner.model.kernel import Kernel
from tuner.model.space import Variant
from tuner.search.candidates import Candidates
from tuner.search.ledger import fastest_first
from tuner.search.plan import replay_search
from tuner.search.request import Request
from tuner.search.run import Winner
from tuner.search.warm_start import Start, start_for
from tuner.select.known import KnownResults
from tuner.select.leaders import check_objective, first_to_ship, leaders, objective_for
from tuner.select.objective import TIME
from tuner.select.target import for_installed_nvrtc
from tuner.store.records import Trial
from tuner.store.results import Results


def replay(
    request: Request, given: dict[str, int], gpu: str | None, known: KnownResults, listener: Listener, is_first: bool
) -> Winner:
    """On the recorded GPU of that name, or else on the most relevant one."""
    kernel, problem = request.kernel, request.kernel.problem(given)
    if not known.results:
        raise TunerError(f"{kernel.name} has no recorded results to replay. `tuner check` compiles it with no GPU.")
    relevant = [one for _, one in known.by_relevance(None if gpu is None else known.target_named(gpu), problem)]
    searched = (
        one for one in relevant if one.setup.gpu == relevant[0].setup.gpu and any(one.database.fastest_first(one.id))
    )
    results = next(searched, relevant[0])  # At some problems, variants were only compared.
    setup, label = results.setup, results.label
    listener.note(f"{kernel.name}, {label}, as recorded on {setup.gpu} ({setup.arch})")
    if given and results.problem != problem:
        listener.note(f"That is the nearest problem to {problem.label(kernel.dimensions)} that was recorded.")
    if results.stale:
        listener.note("The template has changed since, so these times are stale.")
    request, passed_over = request.on(for_installed_nvrtc(kernel).platform(setup.capability))
    for note in passed_over if is_first else ():
        listener.note(note)
    check_objective(request.objective, [results])
    objective = objective_for(results, request.objective) or TIME
    ranked = [(variant, trial) for variant, trial in leaders(results, objective) if variant in request.space]
    if request.search.is_given:
        start = start_for(request, known.workspace, results.target, results.problem, own_gpu=False)
        found = _search_again(request, results, start, listener)
        ranked = [(variant, trial) for variant, trial in ranked if variant in found]
    if not ranked:
        kind = "working variants" if objective is TIME else f"variants with their {objective.name}"
        raise BadInput(f"None of the {kind} recorded on {setup.gpu} is within these settings.")
    proven = None if request.search.is_given else first_to_ship(results, objective, iter(ranked))
    winner, trial = proven or ranked[0]
    if isinstance(kernel, Kernel):
        with CompilePool(current_backend().compiler, 1) as pool:
            binary = pool.submit(program_for(kernel, winner, setup.arch)).result()
        size = f"{binary.registers} registers, {len(binary.image):,} bytes"
        listener.note(f"Compiled the winner for {setup.arch}: {size}.")
    return Winner(results, winner, trial, measured=0, objective=objective)


def _search_again(request: Request, results: Results, start: Start, listener: Listener) -> dict[Variant, Trial]:
    trials = {variant: trial for variant, trial in results.standings().items() if variant in request.space}
    found = replay_search(
        Candidates(request.space, list(trials)),
        trials,
        request.search.budget,
        start.seeds,
        request.search.strategy,
        request.search.seed,
        start.foreign,
    )
    name = request.search.strategy or "The default search"
    listener.note(f"{name} tried {len(found):,} of the {len(trials):,} recorded variants.")
    if ranked := fastest_first(found):
        share = min(trial.time_ns for trial in trials.values()) / found[ranked[0]].time_ns
        listener.note(f"It reached {share:.1%} of the speed of the fastest.")
    return found
