"""A cubin and its manifest for each architecture."""

import hashlib
from pathlib import Path

from tuner.compile.arch import capability_of
from tuner.compile.pool import CompilePool
from tuner.compile.program import Binary, program_for
from tuner.device.interface import current_backend
from tuner.errors import BadInput
from tuner.export.cubin import manifest_of, render_manifest
from tuner.export.job import Exported, Job, cautions, common_tags, provenance
from tuner.model.data_files import OwnData, files_read
from tuner.model.flags import target_name
from tuner.model.kernel import Kernel
from tuner.outputs.formats import CUBIN, MANIFEST
from tuner.outputs.writer import Output
from tuner.select.query import ChosenVariant

_NO_KNOWN_ANSWER = "The manifest has no known answer, since that is your own data. --with-data puts it in."


def export_cubins(job: Job) -> Exported:
    """With no GPU and no --arch, it is for the architecture that the variant was measured on."""
    kernel = job.kernel_with_source()
    variant_sets = job.variant_sets()
    pairs = list[Output]()  # A cubin and a manifest in turn.
    others = list[Output]()
    notes = [note for variant_set in variant_sets for one in variant_set.members for note in cautions(one.best)]
    data_files = set[Path]()
    with CompilePool(current_backend().compiler) as pool:
        for variant_set in variant_sets:
            if not (arch := variant_set.target.arch.name if variant_set.target else variant_set.best.arch):
                raise BadInput("A cubin is for one architecture, and there is no GPU to ask. Give --arch, as in sm_90.")
            for variant, _, _ in variant_set.members:
                if reason := kernel.unmet(variant, kernel.platform(capability_of(arch))):
                    raise BadInput(f"{variant} {reason}.")
            usual = job.workspace.header(kernel.identifier).with_suffix(f".{arch}.cubin")
            path = job.workspace.output(job.output, usual)
            if any(path == output.path for output in pairs) or path.suffix == ".json":
                raise BadInput("Each architecture gets a .cubin and a .json. Give -o a folder, ending in a slash.")
            paths = [path, *(path.with_stem(f"{path.stem}.v{number}") for number in range(1, len(variant_set.members)))]
            compiling = [pool.submit(program_for(kernel, one.variant, arch)) for one in variant_set.members]
            binaries = {own: future.result() for own, future in zip(paths, compiling, strict=True)}
            about = {"arch": arch, "compiler": pool.identity, "command": job.command(variant_sets)}
            with files_read() as read:
                manifests = [
                    _manifest(kernel, one, own, binaries[own], about)
                    for one, own in zip(variant_set.members, paths, strict=True)
                ]
            data = OwnData.of(kernel, read)
            data_files |= data.files
            if data.is_used and not job.with_data:
                manifests = [manifest | {"known_answer": None} for manifest in manifests]
                notes.append(_NO_KNOWN_ANSWER)
            tags = common_tags(kernel, [one.variant for one in variant_set.members])
            cubins = [Output(own, binary.image, CUBIN) for own, binary in binaries.items()]
            text = render_manifest(manifests, variant_set.selected)
            pairs += [cubins[0], Output(path.with_suffix(".json"), text, MANIFEST, tags)]
            others += cubins[1:]
    writer = job.writer(data_files)
    written = writer.write(*pairs, *others)
    told = tuple(dict.fromkeys([*notes, *writer.notes]))
    return Exported.at(written[0], written[: len(pairs)], told, selection_files=written[len(pairs) :])


def _manifest(
    kernel: Kernel, one: ChosenVariant, path: Path, binary: Binary, common: dict[str, str]
) -> dict[str, object]:
    arch, best = common["arch"], one.best
    about: dict[str, object] = {
        "arch": arch,
        "target": target_name(capability_of(arch), kernel.arch_suffix),
        "flags": kernel.flags_of(one.variant),
        "cubin": path.name,
        "sha256": hashlib.sha256(binary.image).hexdigest(),
        "provenance": provenance(best, arch),
        "run_on_arch": best.arch == arch and not best.stale,
        **common,
        "compiler": binary.compiler or common["compiler"],
    }
    demanding = kernel.demanding(best.alignment)
    described = demanding.workload() if kernel.cases else demanding
    return manifest_of(described, one.variant, binary, about, one.problem)
