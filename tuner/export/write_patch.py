"""The patch of a kernel that was tuned inside its program, from the stored results."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from tuner.errors import BadInput
from tuner.export.by_arch import ArchValues, changed_places, guarded_files
from tuner.export.diff import diff
from tuner.export.job import Exported, Job, cautions, provenance
from tuner.export.patch import changes, command_changes, originals, patch_header, patch_output
from tuner.model.kernel import Kernel
from tuner.model.program_source import ProgramSource
from tuner.outputs.formats import PATCH
from tuner.select.query import VariantSet


def export_patch(job: Job) -> Exported:
    kernel, _ = _in_a_program(job)
    if len(job.targets()) > 1:
        raise BadInput("A plain patch has one set of values. Give --arch once, or add --guard.")
    (chosen,) = job.variant_sets()
    usual = job.workspace.patch(kernel.patch_name)
    output = patch_output(kernel, chosen.members[0].variant, usual, job.command([chosen]), [_provenance(chosen)])
    if output is None:
        return _nothing_to_patch(job, kernel, [chosen])
    return job.write(usual, output.content, PATCH, *_notes(kernel, [chosen]))


def export_guarded_patch(job: Job, only_cuda_reads: Callable[[Collection[str]], bool]) -> Exported:
    """`only_cuda_reads` says whether no plain C++ file includes any of some files."""
    kernel, source = _in_a_program(job)
    job = replace(job, archs=job.archs or _tuned_archs(job))
    chosen = job.variant_sets()
    archs = [_values(kernel, one) for one in chosen]
    files = {place.file for place in changed_places(source, archs)}
    if not files:
        return _nothing_to_patch(job, kernel, chosen)
    command = job.command(chosen)
    is_automatic = only_cuda_reads(files)
    how = (
        f"A build for exactly one of {', '.join(map(_arch_name, chosen))} gets its values. -DTUNED_ARCH=NN chooses too."
    )
    if not is_automatic:
        how = (
            f"Compile every file with -DTUNED_ARCH={archs[0].capability} for {_arch_name(chosen[0])}, and so on: "
            "plain C++ files may read these knobs, and are not told the architecture."
        )
    how += " Any other build keeps the original values."
    about = [line for one in chosen for line in (f"{_arch_name(one)}:", *changes(kernel, one.members[0].variant))]
    new = guarded_files(kernel.identifier, source, archs, command, is_automatic)
    patch = diff(originals(source), new, patch_header(command, [*about, how]))
    return job.write(job.workspace.patch(kernel.patch_name), patch, PATCH, how, *_notes(kernel, chosen))


def _in_a_program(job: Job) -> tuple[Kernel, ProgramSource]:
    kernel = job.kernel
    if not isinstance(kernel, Kernel) or kernel.program is None:
        raise BadInput(
            f"{kernel.name} was not tuned inside a program, so there is nothing to patch. "
            "A patch comes from `tuner tune NAME --build CMD --run CMD`."
        )
    return kernel, kernel.program


def _tuned_archs(job: Job) -> list[str]:
    """Those with a winner for the source as it is stored."""
    fresh = {results.target for results in job.known.results if not results.stale}
    archs = {target.arch for target, _ in job.known.tuned(job.query.objective) if target in fresh}
    if not archs:
        raise BadInput(f"{job.kernel.name} has no winner on any architecture. Tune it again, or give --arch.")
    return [arch.name for arch in sorted(archs, key=lambda arch: arch.capability)]


def _values(kernel: Kernel, chosen: VariantSet) -> ArchValues:
    assert chosen.target is not None
    values = kernel.space.scope(chosen.members[0].variant)
    return ArchValues(chosen.target.arch.capability, values, [_provenance(chosen), *_for_commands(kernel, chosen)])


def _arch_name(chosen: VariantSet) -> str:
    return chosen.target.arch.name if chosen.target else chosen.best.arch or "this GPU"


def _provenance(chosen: VariantSet) -> str:
    return provenance(chosen.best, _arch_name(chosen))


def _for_commands(kernel: Kernel, chosen: VariantSet) -> list[str]:
    settings = ", ".join(
        f"{name}={value}" for name, value in command_changes(kernel, chosen.members[0].variant).items()
    )
    return [f"For {_arch_name(chosen)}, set {settings} in your build or run command."] if settings else []


def _notes(kernel: Kernel, chosen: Sequence[VariantSet]) -> list[str]:
    notes = list[str]()
    for one in chosen:
        if one.best.arch not in (None, _arch_name(one)):
            notes.append(f"The values for {_arch_name(one)} are those of {one.best.arch}, and were never run on it.")
        notes += [*_for_commands(kernel, one), *cautions(one.best)]
    return list(dict.fromkeys(notes))


def _nothing_to_patch(job: Job, kernel: Kernel, chosen: Sequence[VariantSet]) -> Exported:
    """It has no `files`."""
    if any(one.members[0].variant != kernel.default for one in chosen):
        reason = "No file changes"
    elif job.query.is_for_the_best:
        reason = f"No gain: the best known variant of {kernel.name} is the original"
    else:
        reason = f"That variant of {kernel.name} is the original"
    path = job.workspace.output(job.output, job.workspace.patch(kernel.patch_name))
    return Exported.at(path, (), [f"{reason}, so no patch is written.", *_notes(kernel, chosen)])
