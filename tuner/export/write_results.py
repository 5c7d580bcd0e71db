"""Results: for Kernel Launcher, as T4, or as our own text."""

from tuner.errors import BadInput, TunerError
from tuner.export.foreign import MOST_WISDOM_SIZE, render_t4, render_wisdom, wisdom_sizes
from tuner.export.job import Exported, Job, cautions
from tuner.model.kernel import Kernel
from tuner.model.space import Variant
from tuner.outputs.formats import RESULTS, T4, WISDOM
from tuner.select.leaders import objective_for, winner
from tuner.select.named import named_variant
from tuner.store import recording
from tuner.store.records import Setup, Trial
from tuner.store.results import Results


def _nothing(job: Job) -> TunerError:
    on = f" on {' or '.join(job.archs)}" if job.archs else ""
    return TunerError(
        f"There are no such results of {job.kernel.name}{on}. Run `tuner tune {job.kernel.reference}` on a GPU."
    )


def _available(job: Job) -> list[Results]:
    """The workspace's and then the recorded ones, of the architectures asked for."""
    return [results for results in job.known.results if _is_wanted(job, results.setup)]


def _is_wanted(job: Job, setup: Setup) -> bool:
    return not job.archs or any(target and target.arch.name == setup.arch for target in job.targets())


def _origin(results: Results) -> list[str]:
    if not results.recorded:
        return []
    return [f"This workspace has no such results, so these are those recorded on {results.setup.gpu}."]


def export_wisdom(job: Job) -> Exported:
    """One record for each GPU and problem, so that Kernel Launcher cannot prefer a lucky trial to the winner."""
    first = job.query.text.partition(",")[0].strip().lower()
    admitted = job.kernel.allowing_timing_leaks(not job.query.is_for_the_best).admitted
    winners: dict[tuple[str, str], tuple[Results, Variant, Trial]] = {}
    for results in sorted(_available(job), key=lambda r: (r.setup.warm_cache, r.stale, not r.thorough)):
        objective = objective_for(results, job.query.objective)
        leader = winner(results, objective) if objective else None
        if leader or first != "best":
            variant = named_variant(job.kernel, job.query.text, lambda: leader[0] if leader else job.kernel.default)  # noqa: B023
            trial = leader[1] if leader and leader[0] == variant else results.trial_of(variant)
            if trial and variant in admitted:
                winners.setdefault((results.setup.gpu, results.setup.problem), (results, variant, trial))
    if not winners:
        raise _nothing(job)
    usual = job.workspace.header(job.kernel.identifier).with_name(f"{job.kernel.name}.wisdom")
    records, notes = dict[object, tuple[Results, Variant, Trial]](), list[str]()
    for results, variant, trial in winners.values():
        sizes = wisdom_sizes(results.problem)
        written = [min(size, MOST_WISDOM_SIZE) for size in sizes]
        records.setdefault((results.setup.gpu, *written), (results, variant, trial))
        if written != sizes:
            notes.append(f"Sizes in a wisdom file have 32 bits, so {results.label} counts as the largest that fits.")
        notes += cautions(job.known.about(variant, results.target, results.problem))  # It refuses an unchecked one.
    return job.write(usual, render_wisdom(job.kernel, records.values()), WISDOM, *dict.fromkeys(notes))


def export_t4(job: Job) -> Exported:
    if len(targets := job.targets()) > 1:
        raise BadInput("A T4 file is of one GPU. Give --arch once.")
    available = _available(job)
    for _, results in job.known.by_relevance(targets[0], job.query.problem):
        if results in available and results.latest_trials:
            usual = job.workspace.results(job.kernel.name).with_suffix(".t4.json")
            return job.write(usual, render_t4(results), T4, f"These are of {results.label} on {results.setup.gpu}.")
    raise _nothing(job)


def export_results(job: Job) -> Exported:
    if job.kernel.required:
        raise BadInput("--format results writes every trial, so it cannot go with a required tag.")
    if not (available := _available(job)):
        raise _nothing(job)
    first = available[0]
    setups = {results.id for results in available if results.database is first.database}
    for version in job.kernel.stored_versions if isinstance(job.kernel, Kernel) else ():  # Each problem has its own.
        theirs = first.database.setups(version.name).items()
        wanted = (key for key, setup in theirs if _is_wanted(job, setup) and version.is_current(setup.fingerprint))
        setups.update(wanted)
    text = recording.dump(first.database, setups)
    return job.write(job.workspace.results(job.kernel.name), text, RESULTS, *_origin(first))
