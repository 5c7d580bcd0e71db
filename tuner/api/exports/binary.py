"""A cubin and its manifest for each architecture."""

import hashlib
from pathlib import Path

from tuner.api.exports.job import Exported, Job, cautions, provenance
from tuner.device.interface import current_backend
from tuner.errors import BadInput
from tuner.export.cubin import render_manifest
from tuner.jit.arch import capability_of
from tuner.jit.pool import CompilePool
from tuner.jit.program import program_for
from tuner.spec.compiling import target_name
from tuner.spec.script_workload import ScriptWorkload
from tuner.workspace import write_file


def export_cubins(job: Job) -> Exported:
    """With no GPU and no --arch, it is for the architecture that the variant was measured on."""
    kernel, picks, contents = job.kernel_with_source(), job.picks(), dict[Path, bytes]()
    with CompilePool(current_backend().compiler) as pool:
        for best, target in picks:
            if not (arch := target.arch.name if target else best.arch):
                raise BadInput("A cubin is for one architecture, and there is no GPU to ask. Give --arch, as in sm_90.")
            usual = job.workspace.header(kernel.identifier).with_suffix(f".{arch}.cubin")
            path = job.workspace.output(job.output, usual)
            if path in contents or path.suffix == ".json":
                raise BadInput("Each architecture gets a .cubin and a .json. Give -o a folder, ending in a slash.")
            variant = kernel.space.parse(best.variant)
            binary = pool.submit(program_for(kernel, variant, arch)).result()
            about: dict[str, object] = {
                "arch": arch,
                "target": target_name(capability_of(arch), kernel.arch_suffix),
                "flags": kernel.flags_of(variant),
                "cubin": path.name,
                "sha256": hashlib.sha256(binary.image).hexdigest(),
                "compiler": pool.identity,
                "provenance": provenance(best, arch),
                "run_on_arch": best.arch == arch and not best.stale,
                "command": job.command(picks),
            }
            demanding = kernel.demanding(best.alignment)
            described = ScriptWorkload(demanding) if kernel.template else demanding
            manifest = render_manifest(described, variant, binary, about, job.problem).encode()
            contents |= {path: binary.image, path.with_suffix(".json"): manifest}
    files = tuple(write_file(path, content) for path, content in contents.items())
    return Exported(files[0], files, tuple(dict.fromkeys(note for best, _ in picks for note in cautions(best))))
