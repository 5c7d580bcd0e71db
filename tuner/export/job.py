"""What `export` was asked for, and what it made."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PosixPath
from typing import Self

from tuner.errors import BadInput
from tuner.model.command_line import command_line, problem_option
from tuner.model.flags import target_name
from tuner.model.kernel import Kernel
from tuner.model.space import Variant
from tuner.model.tunable import Tunable
from tuner.outputs.formats import Format
from tuner.outputs.writer import Output, Writer, writer_for
from tuner.select.best import Best
from tuner.select.known import KnownResults
from tuner.select.named import misfit
from tuner.select.query import VariantQuery, VariantSet
from tuner.select.target import local_target, target_for
from tuner.store.records import format_throughput
from tuner.store.results import Target
from tuner.workspace import PathLike, Workspace


@dataclass(frozen=True)
class Verified:
    """The speed of an exported example, beside the tuned one."""

    throughput: float  # Of nvcc's code, which gave the known answer.
    tuned: float | None  # Of NVRTC's, if that was measured on this GPU model at this problem.
    unit: str


class Exported(PosixPath):
    """The first file that an export wrote, or the example's folder. It also tells of all the rest.

    Where a program's kernel needs no patch, it has no `files`, and its path is only where the patch would have gone.
    """

    files: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()
    verified: Verified | None = None
    selection_files: tuple[Path, ...] = ()  # A selection's other cubins. `files` has a cubin and a manifest in turn.

    @classmethod
    def at(cls, path: Path, files: Iterable[Path], notes: Iterable[str], selection_files: Iterable[Path] = ()) -> Self:
        made = cls(path)
        made.files = tuple(files)
        made.notes = tuple(notes)
        made.selection_files = tuple(selection_files)
        return made

    @property
    def path(self) -> Path:
        return Path(self)

    def __reduce__(self) -> tuple[object, ...]:
        """A copy or a pickle of a Path would keep only its name."""
        return type(self), (str(self),), vars(self)


@dataclass(frozen=True)
class Job:
    """One export: of which kernel and variant, for which architectures, and to where."""

    known: KnownResults
    query: VariantQuery
    archs: list[str]
    workspace: Workspace
    output: PathLike | None
    options: dict[str, object]  # As the command line spells them.
    with_data: bool = False  # The template's own data may go into a manifest or an example.

    @property
    def kernel(self) -> Tunable:
        return self.known.kernel

    def kernel_with_source(self) -> Kernel:
        if not isinstance(kernel := self.kernel, Kernel):
            raise BadInput(f"{kernel.name} is imported results, with no source. Use --format wisdom, t4 or results.")
        return kernel

    def targets(self) -> list[Target | None]:
        named = [target_for(self.known, name, None) for name in self.archs]
        return list(dict.fromkeys(named or [local_target()]))

    def variant_sets(self) -> list[VariantSet]:
        variant_sets = [self.query.choose(self.known, target) for target in self.targets()]
        for variant_set in variant_sets:
            for variant, _, problem in variant_set.members:
                if variant_set.target and (reason := misfit(self.kernel, variant, variant_set.target.arch, problem)):
                    raise BadInput(reason)
        return variant_sets

    def command(self, variant_sets: Sequence[VariantSet]) -> str:
        suffix = self.kernel.arch_suffix if isinstance(self.kernel, Kernel) else ""
        targets = [variant_set.target for variant_set in variant_sets if self.archs]
        named = [target_name(target.arch.capability, suffix) for target in targets if target]
        options: dict[str, object] = {"arch": named}
        options |= problem_option(self.kernel, self.query.problem)
        if not self.query.any_size and self._would_select(variant_sets):
            options["problem"] = self.query.problem.label(self.kernel.dimensions)
        return command_line("export", self.kernel, [self.query.text], options | self.options)

    def _would_select(self, variant_sets: Sequence[VariantSet]) -> bool:
        """With no problem given. Even the default one must then be named, to repeat this export."""
        unsized = replace(self.query, any_size=True)
        return any(unsized.selected(self.known, variant_set.target, variant_set.best) for variant_set in variant_sets)

    def writer(self, data_files: Iterable[Path] = ()) -> Writer:
        """With `with_data`, the outputs are as private as the template's `data_files`."""
        if self.with_data:
            return writer_for(self.workspace, [self.kernel], inputs=data_files)
        return writer_for(self.workspace, [self.kernel], data=data_files)

    def write(self, usual: Path, text: str | bytes, format: Format, *notes: str) -> Exported:
        writer = self.writer()
        files = writer.write(Output(self.workspace.output(self.output, usual), text, format))
        return Exported.at(files[0], files, (*notes, *writer.notes))


def cautions(best: Best) -> list[str]:
    """What the user must be told of a variant that is exported."""
    needs = " and ".join(f"{name} to {size} bytes" for name, size in best.alignment.items())
    notes = [best.caution] if best.caution else []
    if needs:
        notes.append(f"{best.variant} needs more alignment than its template says, so callers must align {needs}.")
    return notes


def provenance(best: Best, arch: str | None) -> str:
    risk = f" It may be wrong: {best.risk}." if best.risk else ""
    if best.throughput is None:
        return risk.strip() or "Checked on a GPU, but not tuned."
    text = f"{format_throughput(best.throughput)} {best.unit} on {best.gpu} ({best.arch}), {best.problem}."
    if best.chosen_by:
        text += f" {best.chosen_by}"
    if best.stale:
        text += " Stale: that time is of an earlier version of the template or its data."
    return text + (f" Never run on {arch}." if arch and arch != best.arch else "") + risk


def common_tags(kernel: Tunable, variants: Sequence[Variant]) -> list[str]:
    return [tag for tag in kernel.tags if all(tag in kernel.tags_of(variant) for variant in variants)]
